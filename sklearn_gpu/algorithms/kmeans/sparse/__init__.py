"""The route ``sparse``: k-means in time and memory that follow the stored values."""
