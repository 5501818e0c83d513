"""Search of sparse rows, through an inverted index. docs/sparse.md derives its bound.

``lists`` makes the index of a segment of rows, and ``search`` runs queries on it::

    a query's features ─┬─ rare: each adds its list to a tile of sums ────┬─> bound ─> float64 key
                        └─ frequent: bounded together, then dense columns ┘
"""
