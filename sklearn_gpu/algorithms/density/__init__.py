"""DBSCAN and HDBSCAN, in memory that is linear in the rows. ``docs/density.md`` explains both.

``scans`` runs a goal of ``kernels/density`` over the pairs of some rows with all, as a plan says.
``dbscan`` and ``spanning`` choose the goals, and scan only for the rows that ``lists`` of the
nearest leave undecided. ``hierarchy`` turns a spanning tree into HDBSCAN's clusters, on the host.
"""
