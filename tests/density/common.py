"""References for clustering by density, from whole matrices of keys, and the routes to force."""

import math

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from sklearn_gpu.algorithms.plan import PLANNER
from sklearn_gpu.kernels.codecs import FLOAT64
from sklearn_gpu.kernels.density import walks
from sklearn_gpu.kernels.density.visits import ScreenedVisits

TASKS = "dbscan", "hdbscan"


def _unscreened(plan):
    return plan._replace(codecs=(FLOAT64,)) if plan.job.task in TASKS else plan


# By the `algorithm` and the planner that lead there.
ROUTES = {
    "tree": ("kd_tree", PLANNER),
    "screen": ("brute", PLANNER),
    "float64": ("brute", PLANNER.revised(_unscreened)),
}
every_route = pytest.mark.parametrize("route", ROUTES)


def blobs(n_rows, n_features, n_blobs=6, seed=0, dtype="float64"):
    """Blobs of several widths, and a tenth of noise."""
    rng = np.random.default_rng(seed)
    centres, own = rng.uniform(-10, 10, (n_blobs, n_features)), rng.integers(n_blobs, size=n_rows)
    X = centres[own] + rng.normal(size=(n_rows, n_features)) * (0.3 + own[:, None] / n_blobs)
    X[::10] = rng.uniform(-12, 12, X[::10].shape)
    return X.astype(dtype)


def dbscan_of(distances, eps, min_samples, weights=None):
    """The core rows and the labels, by the definition."""
    is_near = (distances <= eps) | np.eye(len(distances), dtype=bool)
    sums = is_near.sum(1) if weights is None else [math.fsum(weights[row]) for row in is_near]
    cores = np.flatnonzero(np.array(sums) >= min_samples)
    # SciPy numbers components by their lowest rows.
    _, clusters = connected_components(is_near[np.ix_(cores, cores)], directed=False)
    labels = np.where(is_near[:, cores], clusters, len(cores)).min(axis=1, initial=len(cores))
    return cores, np.where(labels == len(cores), -1, labels).astype(np.intp)


def spanning_tree_of(keys, distances, min_samples, alpha=1.0):
    """Prim's algorithm under the documented order of edges. Return {(lower, higher): weight}."""
    n_rows, rows = len(keys), np.arange(len(keys))
    cores = np.sort(np.where(np.eye(n_rows, dtype=bool), 0, distances))[:, min_samples - 1]
    weights = np.maximum(np.maximum.outer(cores, cores), distances / alpha)
    lower, higher = np.triu_indices(n_rows, 1)
    order = np.lexsort((keys[lower, higher], weights[lower, higher]))
    ranks = np.empty((n_rows, n_rows), np.intp)
    ranks[lower[order], higher[order]] = ranks[higher[order], lower[order]] = np.arange(len(order))
    best, rows, edges = ranks[0, 1:], rows[1:], []
    while len(rows):
        edges.append(order[best.min()])
        row, is_left = rows[best.argmin()], best != best.min()
        rows, best = rows[is_left], np.minimum(best[is_left], ranks[row, rows[is_left]])
    return {(lower[e], higher[e]): weights[lower[e], higher[e]] for e in edges}


def as_dict(edges):
    ends = np.minimum(edges.first, edges.second), np.maximum(edges.first, edges.second)
    return dict(zip(zip(*ends, strict=True), edges.weights, strict=True))


def count_steps(monkeypatch):
    """Return a list that gets the leaves and nodes measured by each scan of a tree."""
    steps, visit = [], walks.TreeVisits.__call__
    monkeypatch.setattr(walks.TreeVisits, "__call__", lambda *call: steps.append(visit(*call)))
    return steps


def count_queries(monkeypatch):
    """Return a list that gets, for each screening, its queries and those that it leaves."""
    counts, screen = [], ScreenedVisits.__call__

    def counted(self, goal, x, *more):
        left = screen(self, goal, x, *more)
        counts.append((len(x.rows), len(left)))
        return left

    monkeypatch.setattr(ScreenedVisits, "__call__", counted)
    return counts
