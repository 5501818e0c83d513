"""The replacements for scikit-learn's k-means methods, which drive :class:`KMeansEngine`."""

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.cluster import KMeans
from sklearn.utils import check_array

from ..algorithms.lloyd import best_of
from ..estimators.base import all_or_nothing
from ..estimators.kmeans_base import warn_of_missing_clusters
from ..kernels.basic.metrics import EUCLIDEAN
from ..kernels.basic.pairwise import MAX_FEATURES
from ..runtime import Device
from . import costs, private, verification
from .kmeans_engine import KMeansEngine
from .routing import Call, Settings, UnsupportedError
from .supported import TOO_WIDE

_LIKELY_PASSES = 10


def _route(
    settings: Settings,
    operation: str,
    run_stock: Callable,
    X: Any,
    n_clusters: int,
    cost: Callable,
    serve: Callable,
) -> Any:
    size = costs.size_of(X)
    shape = f"{size.n_rows} x {size.n_features}, k={n_clusters}"
    call = Call(settings, operation, shape, run_stock)
    if size.n_features > MAX_FEATURES:
        return call.fall_back(TOO_WIDE)
    return call.route(partial(cost, size, n_clusters), serve)


def _check_weights(engine: KMeansEngine, X: Any, sample_weight: Any) -> None:
    if not engine.accepts(X, None, sample_weight):
        raise UnsupportedError("a sample weight is negative")


def _fit_with_engine(model: Any, X: Any, y: Any, sample_weight: Any, verify: bool) -> Any:
    engine = KMeansEngine(model)
    _check_weights(engine, X, sample_weight)
    if getattr(model._init_centroids, "__func__", None) is not KMeans._init_centroids:
        raise UnsupportedError("a subclass chooses its own initial centres")
    X, y, sample_weight = engine.prepare_fit(X, y, sample_weight)

    def run() -> tuple[Any, float, Any, int]:
        initial = engine.init_centroids(X, sample_weight)
        if model.verbose:
            print("Initialization complete")
        return engine.kmeans_single(X, sample_weight, initial)

    are_same = partial(engine.is_same_clustering, n_clusters=int(model.n_clusters))
    best = best_of(model._n_init, run, lambda one, other: are_same(one[0], other[0]))
    labels, _, centres, _ = best
    engine.unshift_centers(X, centres)
    if verify:
        verification.check_nearest(X, centres, EUCLIDEAN, labels[:, None])
    warn_of_missing_clusters(engine.count_distinct_clusters(labels), len(centres))
    model.labels_, model.inertia_, model.cluster_centers_, model.n_iter_ = best
    model._n_features_out, model._n_threads = len(centres), private.n_threads()
    return model


def fit(
    settings: Settings, stock: Callable, self: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> Any:
    run_stock = partial(stock, self, X, y, sample_weight)
    if not all(isinstance(n, numbers.Integral) for n in (self.n_clusters, self.max_iter)):
        return run_stock()  # It raises the error.
    seeds = isinstance(self.init, str) and self.init == "k-means++"

    def serve(device: Device) -> Any:
        validating = private.fit_context(prefer_skip_nested_validation=True)
        with all_or_nothing(self):
            return validating(_fit_with_engine)(self, X, y, sample_weight, settings.verify)

    cost = partial(costs.kmeans_fit, n_passes=min(self.max_iter, _LIKELY_PASSES), seeds=seeds)
    operation = f"{type(self).__name__}.fit"
    return _route(settings, operation, run_stock, X, int(self.n_clusters), cost, serve)


def _query(
    settings: Settings, model: Any, method: str, run_stock: Callable, X: Any, serve: Callable
) -> Any:
    if not hasattr(model, "cluster_centers_"):
        return run_stock()  # It raises the error.
    cost = costs.kmeans_transform if method == "transform" else costs.kmeans_predict
    operation = f"{type(model).__name__}.{method}"
    return _route(settings, operation, run_stock, X, len(model.cluster_centers_), cost, serve)


def predict(settings: Settings, stock: Callable, self: Any, X: Any) -> Any:
    def serve(device: Device) -> Any:
        engine = KMeansEngine(self)
        rows, weights = engine.prepare_prediction(X, None)
        labels = engine.get_labels(rows, weights)
        if settings.verify:
            verification.check_nearest(rows, self.cluster_centers_, EUCLIDEAN, labels[:, None])
        return labels

    return _query(settings, self, "predict", partial(stock, self, X), X, serve)


def score(
    settings: Settings, stock: Callable, self: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> Any:
    def serve(device: Device) -> float:
        engine = KMeansEngine(self)
        _check_weights(engine, X, sample_weight)
        rows, weights = engine.prepare_prediction(X, sample_weight)
        inertia = engine.get_score(rows, weights)
        if settings.verify:
            sample = rows[verification.sample_of(rows.shape[0])]
            verification.check_inertia(
                sample, self.cluster_centers_, engine.get_score(sample, None)
            )
        return -inertia

    return _query(settings, self, "score", partial(stock, self, X, y, sample_weight), X, serve)


def transform(settings: Settings, stock: Callable, self: Any, X: Any) -> Any:
    def serve(device: Device) -> Any:
        distances = KMeansEngine(self).get_euclidean_distances(X)
        if settings.verify:
            rows = check_array(X, accept_sparse="csr")
            verification.check_distances(rows, self.cluster_centers_, EUCLIDEAN, distances)
        return distances

    return _query(settings, self, "transform", partial(stock, self, X), X, serve)
