"""Each metric's distances in NumPy, and how far from them an answer may be."""

import numpy as np

from tests.reference import squared_distances

_LEAST = np.finfo(np.float64).smallest_subnormal


def _directions(X, centred):
    if centred:
        X = X - X[:, :1]
        X = X - X.mean(axis=1, keepdims=True)
    X = X / np.abs(X).max(axis=1, keepdims=True)
    return X / np.sqrt(np.square(X).sum(axis=1, keepdims=True))


def _haversine(q, X):
    halves = np.sin((X - q) / 2) ** 2
    share = np.clip(halves[:, 0] + np.cos(q[0]) * np.cos(X[:, 0]) * halves[:, 1], 0, 1)
    return 2 * np.arcsin(np.sqrt(share))


def _minkowski(q, X, p, w=None):
    w = np.ones(len(q)) if w is None else w
    gaps = np.abs(X - q) * (w > 0)
    widest = gaps.max(axis=1)
    shares = np.nan_to_num(gaps / widest[:, None]).astype(np.float64)
    return widest * (w * shares**p).sum(axis=1) ** (1 / p)


def _mahalanobis(q, X, inverse):
    """In the documented order, since its terms may cancel."""
    gaps = q - X
    products = sum(
        column[:, None] * entries for column, entries in zip(gaps.T, inverse, strict=True)
    )
    return np.sqrt(np.maximum(np.cumsum(products * gaps, axis=1)[:, -1], 0))


def _ratio(gaps, sizes):
    return gaps / np.where(sizes == 0, 1, sizes)


_TO_EACH_ROW = {
    "manhattan": lambda q, X: np.abs(X - q).sum(axis=1),
    "chebyshev": lambda q, X: np.abs(X - q).max(axis=1),
    "minkowski": _minkowski,
    "canberra": lambda q, X: _ratio(np.abs(X - q), np.abs(X) + np.abs(q)).sum(axis=1),
    "braycurtis": lambda q, X: _ratio(np.abs(X - q).sum(1), (np.abs(X) + np.abs(q)).sum(1)),
    "hamming": lambda q, X: (q != X).mean(axis=1),
    "haversine": _haversine,
    "seuclidean": lambda q, X, variances: np.sqrt((np.square(X - q) / variances).sum(axis=1)),
    "mahalanobis": _mahalanobis,
    "jaccard": lambda q, X: _ratio(((q != 0) != (X != 0)).sum(1), ((q != 0) | (X != 0)).sum(1)),
}


@np.errstate(all="ignore")
def reference(Q, X, metric, parameters):
    """Return the keys that order the rows, the distances, and the error allowed in each."""
    Q, X = Q.astype(np.float64), X.astype(np.float64)
    if metric in ("euclidean", "sqeuclidean"):
        keys = squared_distances(Q, X)
        return keys, np.sqrt(keys) if metric == "euclidean" else keys, np.zeros_like(keys)
    if metric in ("cosine", "correlation"):
        Q, X = (_directions(rows.astype(np.longdouble), metric != "cosine") for rows in (Q, X))
        # Some CPUs take minutes over a product of extended NaNs.
        distances = (1 - np.dot(np.nan_to_num(Q), np.nan_to_num(X).T)).astype(np.float64)
        if metric == "correlation":
            distances[np.isnan(Q[:, :1]) | np.isnan(X[:, 0])] = np.nan
        return distances, distances, np.full_like(distances, 1e-14)
    if metric == "inner_product":
        return -Q @ X.T, -Q @ X.T, 1e-13 * abs(Q) @ abs(X).T + (X.shape[1] + 1) * _LEAST
    distances = np.array([_TO_EACH_ROW[metric](q, X, *parameters.values()) for q in Q])
    slack = 1e-13 * distances + (X.shape[1] + 1) * _LEAST
    if metric == "haversine":  # Its squares underflow, and its arcsine is steep at the antipodes.
        slack += 1e-150 + 1e-14 * distances / np.maximum(np.cos(distances / 2), 1e-8)
    return (
        distances,
        distances,
        slack * (metric not in ("chebyshev", "hamming", "jaccard", "mahalanobis")),
    )
