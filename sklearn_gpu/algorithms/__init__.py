"""Search and k-means: for these queries and these rows, reduce over the pairs that can matter.

::

    a job ──> plan ──> Plan: the route, the codecs, the sizes of slices
                         │
    queries ──> Rows ──┐ ▼
                       ├─ pairs.reduce_pairs ──> a Reduction ──> its result
    rows ──> Index ────┘   (the one loop)          └─> down the ladder of kernels.codecs

- ``rows``: any matrix, as segments on a device. Only this knows where values live.
- ``plan``: the one function that decides what runs.
- ``pairs``: the loop, and what a reduction is.
- ``search``: the index, and the reductions to the k nearest and to those within a radius.
- ``kmeans``: the reduction to the nearest one, seeding, and Lloyd's algorithm.

Results for a tensor stay on its device. Buffers are allocated before the loops.
"""
