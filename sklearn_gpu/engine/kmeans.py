"""The replacements for scikit-learn's k-means methods, which go through :class:`KMeansEngine`."""

import numbers
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.utils import check_array

from ..algorithms.plan import Planner
from ..algorithms.rows.matrix import taken
from ..estimators import private
from ..estimators.arrays import MatrixLike
from ..estimators.base import all_or_nothing
from ..estimators.kmeans_fit import aims_of, finish_fit, runs_of
from ..kernels.basic.metrics import EUCLIDEAN
from ..kernels.basic.pairwise import MAX_FEATURES
from ..runtime import Device
from . import costs, verification
from .kmeans_engine import KMeansEngine, Weights
from .routing import Call, Settings, UnsupportedError
from .supported import TOO_WIDE, refuse_own_steps


def _n_runs(model: Any) -> int:
    """Follow scikit-learn's rule for `n_init`, which it hasn't yet checked."""
    is_drawn = isinstance(model.init, str) or callable(model.init)
    if not is_drawn or (isinstance(model.n_init, str) and aims_of(model)[2]):
        return 1
    return max(1, int(model.n_init)) if isinstance(model.n_init, numbers.Integral) else 10


def _route(
    settings: Settings, model: Any, method: str, run_stock: Callable, X: object, serve: Callable
) -> Any:
    size = costs.size_of(X)
    if method == "fit":
        n_clusters, n_passes, seeds = aims_of(model)
        estimate = partial(costs.kmeans_fit, size, n_clusters, n_passes, seeds, _n_runs(model))
    elif hasattr(model, "cluster_centers_"):
        cost = costs.kmeans_transform if method == "transform" else costs.kmeans_predict
        n_clusters = len(model.cluster_centers_)
        estimate = partial(cost, size, n_clusters)
    else:
        return run_stock()  # It raises the error.
    shape = f"{size.n_rows} x {size.n_features}, k={n_clusters}"
    call = Call(settings, f"{type(model).__name__}.{method}", shape, run_stock)
    if size.n_features > MAX_FEATURES:
        return call.fall_back(TOO_WIDE)
    return call.route(estimate, serve)


def _engine(model: Any, planner: Planner, sample_weight: Weights = None) -> KMeansEngine:
    engine = KMeansEngine(model)
    engine._planner = planner
    if not engine.accepts(None, None, sample_weight):
        raise UnsupportedError("a sample weight is negative")
    return engine


def _fit(model: KMeans, X: MatrixLike, weights: Weights, planner: Planner, verify: bool) -> KMeans:
    engine = _engine(model, planner, weights)
    refuse_own_steps(model, private.fit_steps)
    X = engine._place(X, weights, batches=True)
    start = partial(engine._next_start, X, weights)
    best = finish_fit(model, runs_of(model, engine._rows.data, start))
    model.labels_, model.cluster_centers_ = best.labels.numpy(), best.centres.numpy()
    model._n_threads = private.n_threads()
    if verify:
        verification.check_nearest(X, model.cluster_centers_, EUCLIDEAN, model.labels_[:, None])
    return model


def fit(
    settings: Settings, stock: Callable, self: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> KMeans:
    run_stock = partial(stock, self, X, y, sample_weight)
    if not all(isinstance(n, numbers.Integral) for n in (self.n_clusters, self.max_iter)):
        return run_stock()  # It raises the error.

    def serve(device: Device, planner: Planner) -> KMeans:
        validating = private.fit_context(prefer_skip_nested_validation=True)
        with all_or_nothing(self):
            return validating(_fit)(self, X, sample_weight, planner, settings.verify)

    return _route(settings, self, "fit", run_stock, X, serve)


def predict(settings: Settings, stock: Callable, self: Any, X: MatrixLike) -> np.ndarray:
    def serve(device: Device, planner: Planner) -> np.ndarray:
        refuse_own_steps(self, private.query_steps)
        engine = _engine(self, planner)
        rows, weights = engine.prepare_prediction(X, None)
        labels = engine.get_labels(rows, weights)
        if settings.verify:
            verification.check_nearest(rows, self.cluster_centers_, EUCLIDEAN, labels[:, None])
        return labels

    return _route(settings, self, "predict", partial(stock, self, X), X, serve)


def score(
    settings: Settings, stock: Callable, self: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> float:
    def serve(device: Device, planner: Planner) -> float:
        refuse_own_steps(self, private.query_steps)
        engine = _engine(self, planner, sample_weight)
        rows, weights = engine.prepare_prediction(X, sample_weight)
        inertia = engine.get_score(rows, weights)
        if settings.verify:
            sample = taken(rows, verification.sample_of(rows.shape[0]))
            found = _engine(self, planner.quiet()).get_score(sample, None)
            verification.check_inertia(sample, self.cluster_centers_, found)
        return -inertia

    return _route(settings, self, "score", partial(stock, self, X, y, sample_weight), X, serve)


def shorten_indices(settings: Settings, stock: Callable, self: Any, X: Any) -> np.ndarray:
    """Before :func:`transform` is reached, scikit-learn would refuse 64-bit indices."""
    if sparse.issparse(X) and X.format in ("csr", "csc") and max(X.nnz, *X.shape) < 2**31:
        X = copy(X)
        X.indices, X.indptr = (each.astype(np.int32, copy=False) for each in (X.indices, X.indptr))
    return stock(self, X)


def transform(settings: Settings, stock: Callable, self: Any, X: MatrixLike) -> np.ndarray:
    def serve(device: Device, planner: Planner) -> np.ndarray:
        distances = _engine(self, planner).get_euclidean_distances(X)
        if settings.verify:
            rows = check_array(X, accept_sparse="csr")
            verification.check_distances(rows, self.cluster_centers_, EUCLIDEAN, distances)
        return distances

    return _route(settings, self, "transform", partial(stock, self, X), X, serve)
