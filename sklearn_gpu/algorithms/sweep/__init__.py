"""The reductions in which each query meets every row: silhouettes, donors, and users' own."""
