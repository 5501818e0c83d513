"""K-means: the nearest centre of each row, and the exact mean of each cluster. Start at ``fit``."""
