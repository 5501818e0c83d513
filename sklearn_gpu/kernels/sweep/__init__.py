"""Sweeps: reductions in which each query meets every row, in the rows' order.

What a query keeps passes from one launch to the next, so the bits depend on no slice, tile or
device. ``panels`` lays rows out for the two tuned sweeps, ``silhouette`` and ``donors``. ``fold``
runs any other over blocks of distances.
"""
