"""Checks on a sample of an answer, in float64 on the host. They share no code with the kernels."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric

from ..algorithms.rows.matrix import Matrix, is_sparse
from ..kernels.basic.metrics import ANGULAR, NAN_EUCLIDEAN, Metric
from ..kernels.basic.quadratic import matrix_of
from ..kernels.inverted.program import TERMS

_SAMPLE = 16
_VALUES_PER_BLOCK, _SPARSE_ROWS = 2**22, 64
_ROUNDING = 1e-11  # Sums of the same terms in two orders agree far better than this.


class VerificationError(AssertionError):
    """An answer from the device differs from the one computed in float64 on the host."""


def _floats(X: Matrix) -> np.ndarray:
    return np.asarray(X.toarray() if is_sparse(X) else X, np.float64)


def _directions(X: np.ndarray, centres: bool) -> np.ndarray:
    """Return rows of length 1, or of NaN."""
    if centres:
        X = X - X[:, :1]
    X = X / np.abs(X).max(axis=1, keepdims=True)
    if centres:
        X = X - X.mean(axis=1, keepdims=True)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def _mahalanobis(gaps: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """In the kernel's order, since the terms of an ill-conditioned matrix cancel."""
    products = np.zeros_like(gaps)
    for column, entries in zip(gaps.T, inverse, strict=True):
        products += column[:, None] * entries
    return np.sqrt(np.maximum(np.cumsum(products * gaps, axis=1)[:, -1], 0))


def _distances(query: np.ndarray, rows: np.ndarray, metric: Metric) -> np.ndarray:
    """Return the distances from a matrix of one row."""
    name = metric.name
    if name in ANGULAR:
        query, rows = (_directions(X, name == "correlation") for X in (query, rows))
        distances = 1 - rows @ query[0]
        return np.nan_to_num(distances, nan=1) if name == "cosine" else distances
    if name in ("braycurtis", "haversine"):
        return DistanceMetric.get_metric(name).pairwise(query, rows)[0]
    if name in ("minkowski", "chebyshev"):
        weights = np.ones(rows.shape[1]) if metric.weights is None else np.array(metric.weights)
        gaps = np.abs(rows - query) * (weights > 0)
        greatest = gaps.max(axis=1)
        if name == "chebyshev":
            return greatest
        powers = np.nan_to_num(gaps / greatest[:, None]) ** metric.p
        return greatest * (powers @ weights) ** (1 / metric.p)
    if metric.allows_gaps:
        squares = np.square(rows - query)
        return np.sqrt(np.nansum(squares, axis=1) / (squares >= 0).sum(axis=1) * rows.shape[1])
    if metric.matrix:
        return _mahalanobis(query - rows, matrix_of(metric.matrix))
    if name == "jaccard":
        return cdist(query != 0, rows != 0, name)[0]
    if name == "seuclidean":
        return cdist(query, rows, name, V=metric.weights)[0]
    return cdist(query, rows, "cityblock" if name == "manhattan" else name)[0]


def _sparse_distances(query: np.ndarray, rows: Any, metric: Metric) -> Iterator[np.ndarray]:
    """Make a few rows dense at a time, without the features in which they and the query are 0."""
    own = np.union1d(np.flatnonzero(query), [0])
    width = len(own) + _SPARSE_ROWS * rows.nnz // rows.shape[0]
    step = max(1, min(_SPARSE_ROWS, _VALUES_PER_BLOCK // width))
    for first in range(0, rows.shape[0], step):
        block = rows[first : first + step]
        used = np.union1d(own, block.indices)
        narrow = block.data, used.searchsorted(block.indices), block.indptr
        values = _floats(type(block)(narrow, (block.shape[0], len(used))))
        yield _distances(query[:, used], values, metric)


def sample_of(n_rows: int) -> np.ndarray:
    return np.unique(np.linspace(0, n_rows - 1, _SAMPLE).astype(np.intp))


def sampled_distances(
    queries: Matrix | None, rows: Matrix, metric: Metric
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield some queries' distances to all rows. Without queries, a row's own distance is NaN."""
    X, step = rows if queries is None else queries, max(1, _VALUES_PER_BLOCK // rows.shape[1])
    for i in sample_of(X.shape[0]).tolist():
        query = _floats(X[i : i + 1])
        if metric.name == "precomputed":
            distances = query[0].copy()
        elif is_sparse(rows) and metric.name in TERMS:
            with np.errstate(all="ignore"):
                distances = np.concatenate([*_sparse_distances(query, rows.tocsr(), metric)])
        else:
            blocks = (_floats(rows[j : j + step]) for j in range(0, rows.shape[0], step))
            with np.errstate(all="ignore"):
                distances = np.concatenate([_distances(query, block, metric) for block in blocks])
        if queries is None:
            distances[i] = np.nan
        yield i, distances


def _slack(metric: Metric) -> float:
    return 1e-13 if metric.name in ANGULAR else 1e-300


def _require_close(found: Any, expected: Any, what: str, slack: float = 1e-300) -> None:
    rtol = 1e-6 if np.asarray(found).dtype == np.float32 else _ROUNDING
    if not np.allclose(found, expected, rtol=rtol, atol=slack, equal_nan=True):
        raise VerificationError(f"{what}: the device gave {found}, and float64 gives {expected}.")


def check_nearest(
    queries: Matrix | None, rows: Matrix, metric: Metric, indices: np.ndarray, distances: Any = None
) -> None:
    for i, expected in sampled_distances(queries, rows, metric):
        if len(set(indices[i].tolist())) < indices.shape[1]:
            raise VerificationError(f"Query {i} has a neighbour twice: {indices[i]}.")
        least, slack = np.sort(expected)[: indices.shape[1]], _slack(metric)
        _require_close(expected[indices[i]], least, f"Query {i}'s neighbours", slack)
        if distances is not None:
            _require_close(distances[i], least, f"Query {i}'s distances", slack)


def check_within(
    queries: Matrix | None,
    rows: Matrix,
    metric: Metric,
    radius: ArrayLike,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    radii = np.broadcast_to(radius, len(indices))
    for i, expected in sampled_distances(queries, rows, metric):
        _require_close(distances[i], expected[indices[i]], f"Query {i}'s distances", _slack(metric))
        inside = np.flatnonzero(expected < radii[i] * (1 - _ROUNDING) - _slack(metric))
        if not np.isin(inside, indices[i]).all() or not np.all(distances[i] <= radii[i]):
            raise VerificationError(
                f"Query {i}'s neighbours: the device gave {indices[i]}, and float64 gives {inside}."
            )


def check_distances(queries: Matrix, rows: Matrix, metric: Metric, distances: np.ndarray) -> None:
    slack = max(float(np.finfo(distances.dtype).tiny), _slack(metric))
    for i, expected in sampled_distances(queries, rows, metric):
        with np.errstate(over="ignore", under="ignore"):  # Beyond float32, a distance is infinite.
            rounded = expected.astype(distances.dtype)
        _require_close(distances[i], rounded, f"Row {i}'s distances", slack)


def check_inertia(queries: Matrix, centres: np.ndarray, inertia: float) -> None:
    """The queries must be a sample already."""
    least = [row.min() for _, row in sampled_distances(queries, centres, Metric("sqeuclidean"))]
    _require_close(inertia, sum(least), "The inertia of a sample")


def check_silhouettes(X: Matrix, labels: np.ndarray, metric: Metric, found: np.ndarray) -> None:
    counts = np.bincount(labels)
    for i, distances in sampled_distances(X, X, metric):
        distances[i], own = 0, labels[i]
        sums = np.bincount(labels, distances)
        a, b = sums[own] / max(1, counts[own] - 1), np.delete(sums / counts, own).min()
        expected = (b - a) / max(a, b) if counts[own] > 1 and max(a, b) else 0
        slack = 1e-6 + 2 * _slack(metric) / max(a, b, 1e-300)
        _require_close(found[i], expected, f"Row {i}'s silhouette", slack)


def check_imputed(
    k: int,
    rule: str | Callable | None,
    queries: np.ndarray,
    gaps: np.ndarray,
    rows: np.ndarray,
    found: np.ndarray,
) -> None:
    """A gap is passed over if its last donor nearly ties with the next, or its weights cancel."""
    starts = np.cumsum(gaps.sum(axis=1)) - gaps.sum(axis=1)
    for i, distances in sampled_distances(queries, rows, NAN_EUCLIDEAN):
        for value, column in zip(found[starts[i] :], np.flatnonzero(gaps[i]), strict=False):
            values = rows[:, column].astype(np.float64)
            donors = np.flatnonzero(~np.isnan(values + distances))
            donors = donors[np.argsort(distances[donors])[: k + 1]]
            near, weights = distances[donors], None
            if len(donors) > k and near[k] <= near[k - 1] * (1 + _ROUNDING):
                continue
            if len(donors) and callable(rule):
                weights = np.ravel(rule(near[None, :k])) if len(donors) >= k else None
                if weights is None or weights.dtype == object:
                    continue
                weights = np.where(np.isnan(weights), 0, weights)
                if not 1e-280 + 1e-3 * np.abs(weights).sum() < abs(weights.sum()):
                    continue
            elif len(donors) and rule == "distance":
                weights = near[0] / near[:k] if near[0] else near[:k] == 0
            chosen = values[donors[:k]] if len(donors) else values[~np.isnan(values)]
            expected, slack = np.average(chosen, weights=weights), _ROUNDING * np.abs(chosen).max()
            _require_close(value, expected, f"The value for column {column} of a row", slack)
