"""The kernels of Lloyd's algorithm and of k-means++."""
