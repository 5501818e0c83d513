"""Trains a product quantiser, which stores a row in a few bytes, and searches the stored rows.

Run ``python examples/product_quantiser.py``. Each row is cut into parts of equal width. Every part
has its own k-means, all trained by one call, and a row is kept as one label for each part.
"""

import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from sklearn_gpu import NearestNeighbors, batched_kmeans, pairwise_distances_argmin_min

N_CODES = 256  # A label then fits a byte.


def split(X, n_parts):
    """Return a view of shape (n_parts, n_rows, width)."""
    if X.shape[1] % n_parts:
        raise ValueError(f"{X.shape[1]} features can't be cut into {n_parts} equal parts.")
    return X.reshape(len(X), n_parts, -1).swapaxes(0, 1)


def train(X, n_parts):
    """Return the codebooks, of shape (n_parts, N_CODES, width)."""
    return batched_kmeans(split(X, n_parts), N_CODES, max_iter=25, random_state=0)[0]


def encode(X, codebooks):
    parts = zip(split(X, len(codebooks)), codebooks, strict=True)
    labels = [pairwise_distances_argmin_min(part, book)[0] for part, book in parts]
    return np.stack(labels, axis=1).astype(np.uint8)


def decode(codes, codebooks):
    return codebooks[np.arange(len(codebooks)), codes].reshape(len(codes), -1)


def recall(X, stored, queries, k=10):
    """Return how often a query's nearest row is among its k nearest stored rows."""
    nearest = NearestNeighbors(n_neighbors=1).fit(X).kneighbors(queries)[1]
    found = NearestNeighbors(n_neighbors=k).fit(stored).kneighbors(queries)[1]
    return (found == nearest).any(axis=1).mean()


def main(n_rows=50_000, n_queries=1000, n_parts=24):
    photo = load_sample_image("china.jpg").astype(np.float32) / 255
    patches = extract_patches_2d(photo, (8, 8), max_patches=n_rows + n_queries, random_state=0)
    X, queries = np.split(patches.reshape(len(patches), -1), [n_rows])

    codebooks = train(X[:20_000], n_parts)
    codes = encode(X, codebooks)
    stored = decode(codes, codebooks)
    lost = np.square(X - stored).mean() / X.var(axis=0).mean()
    print(f"{len(X):,} patches of a photo, in {codes[0].nbytes} bytes each, from {X[0].nbytes}")
    print(f"Variance lost: {lost:.1%}")
    print(f"The true nearest is among the first 10: {recall(X, stored, queries):.0%} of queries")


if __name__ == "__main__":
    main()
