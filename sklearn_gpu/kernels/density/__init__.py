"""Clustering by density: visits of the pairs of rows, which keep a few numbers for each row.

A *goal* says which pairs matter, and what is kept of them. ``goal.cl`` has its steps. Any goal runs
on any source of pairs:

==========  ===========================================  =================================
Goal        Keeps, for a row                             For
==========  ===========================================  =================================
count       The weight within the radius                 DBSCAN's core rows
link        A union with each core row in the radius     Its clusters
border      The lowest cluster within the radius         Its other rows
lightest    The lightest edge to another component       Boruvka's rounds, in HDBSCAN
==========  ===========================================  =================================

``visits`` has three sources: lists of nearest rows, a screen's candidates, and a matrix of keys.
``walks`` has the fourth, a tree. ``docs/density.md`` says why the pairs they skip can't matter.
"""
