"""Fitting a ``KMeans``: ours, scikit-learn's under the plugin or the engine class, or Dask's."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from ..algorithms.kmeans.dataset import Dataset
from ..algorithms.kmeans.fit import Clusterer, Fit, Outcome
from ..algorithms.kmeans.lloyd import Lloyd
from ..algorithms.plan import Planner
from ..algorithms.plan.kmeans import LIKELY_PASSES
from ..algorithms.rows import Matrix
from .arrays import ValuesLike, device_for
from .kmeans_base import read_weights, resolve_parameters


def aims_of(model: KMeans) -> tuple[int, int, bool]:
    """Return what a plan needs of the parameters: `k`, `n_passes` and `seeds`."""
    seeds = isinstance(model.init, str) and model.init == "k-means++"
    return int(model.n_clusters), min(int(model.max_iter), LIKELY_PASSES), seeds


def place_rows(
    model: KMeans, X: Matrix, sample_weight: ValuesLike | None, planner: Planner
) -> Lloyd:
    """Check the parameters against the rows, and bring those to a device."""
    resolve_parameters(model, X)
    weights = read_weights(sample_weight, X)
    rows = Lloyd(Dataset(X, weights, device_for(X), planner, "kmeans", *aims_of(model)))
    rows.check_room_for_sums(int(model.n_clusters))
    set_tolerance(model, rows)
    return rows


def set_tolerance(model: KMeans, rows: Clusterer[Outcome]) -> None:
    model._tol = model.tol and model.tol * rows.mean_variance()


def fit_of(model: KMeans, rows: Clusterer[Outcome]) -> Fit[Outcome]:
    return Fit(rows, model.max_iter, model._tol, bool(model.verbose))


def finish_fit(model: KMeans, rows: Clusterer[Outcome], start: Callable[[], np.ndarray]) -> Outcome:
    """Return the best run from what `start` gives, having set all but labels and centres."""
    best, n_clusters = fit_of(model, rows).best_of(model._n_init, start), int(model.n_clusters)
    if (n_found := best.n_clusters_found()) < n_clusters:
        warnings.warn(
            f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
            f"({n_clusters}). Possibly due to duplicate points in X.",
            ConvergenceWarning,
            stacklevel=3,
        )
    model.inertia_, model.n_iter_, model._n_features_out = best.inertia, best.n_iter, n_clusters
    model._n_threads = 1  # For scikit-learn's helpers that are handed a fitted model.
    return best
