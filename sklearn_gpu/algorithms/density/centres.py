"""The centres of HDBSCAN's clusters, in which each row counts by its strength."""

import numpy as np

from ...kernels.basic.metrics import Metric
from ...kernels.sweep.fold import Insert
from ...runtime import Device
from ..plan import Planner
from ..rows import Matrix
from ..rows.matrix import reordered
from ..sweep.fold import fold_pairs
from .lists import rows_on_host

_MOST_VALUES_AT_ONCE = 2**20
_WEIGHTED_SUM = Insert.of("kept[0] += distance * values[0];", width=1)


def _members(labels: np.ndarray) -> list[np.ndarray]:
    """Return each cluster's row numbers."""
    order = labels.argsort(kind="stable")
    return np.split(order, labels[order].searchsorted(np.arange(labels.max() + 1)))[1:]


def centroids(X: Matrix, labels: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    clusters, step = _members(labels), max(1, _MOST_VALUES_AT_ONCE // X.shape[1])
    means = np.zeros((len(clusters), X.shape[1]))
    for mean, rows in zip(means, clusters, strict=True):
        for own in np.split(rows, range(step, len(rows), step)):
            mean += (rows_on_host(X, own) * strengths[own, None]).sum(axis=0)
        mean /= strengths[rows].sum()
    return means


def medoids(
    X: Matrix,
    labels: np.ndarray,
    strengths: np.ndarray,
    metric: Metric,
    device: Device,
    planner: Planner,
) -> np.ndarray:
    """Return each cluster's first row with the least weighted sum of distances to its rows."""
    found = []
    for rows in _members(labels):
        own, start, weights = reordered(X, rows), np.zeros((len(rows), 1)), strengths[rows, None]
        sums = fold_pairs(own, own, metric, _WEIGHTED_SUM, start, weights, device, planner)
        found.append(rows[sums.numpy().argmin()])
    return rows_on_host(X, np.array(found)).astype("f8") if found else np.empty((0, X.shape[1]))
