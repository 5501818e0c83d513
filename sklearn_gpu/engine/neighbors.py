"""The replacements for scikit-learn's searches. Each takes the settings and the stock method."""

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils.validation import validate_data

from ..algorithms.host_matrix import is_mapped
from ..algorithms.radius import find_within
from ..algorithms.search import SearchIndex, find_neighbours
from ..estimators.arrays import read_on_host
from ..estimators.side_table import SideTable
from ..kernels.basic.metrics import ANGULAR, NAMES, Metric
from ..kernels.basic.pairwise import MAX_FEATURES
from ..runtime import Device
from . import costs, private, verification
from .routing import Call, Settings, UnsupportedError

_STOCK_METHODS = ("brute", "kd_tree", "ball_tree")
_NEIGHBOURS_IN_A_RADIUS = 15  # A guess, for the estimate.
_PLAIN_METRICS = {name: Metric.named(name) for name in NAMES if name != "haversine"}
_NORM_HINTS = ("X_norm_squared", "Y_norm_squared")
_NOT_FROM_SCIPY = ("euclidean", "l2", "cosine", "manhattan", "l1", "cityblock")

# Kept beside the estimators, whose own state stays as scikit-learn left it.
indexes = SideTable()
borrowers = SideTable()  # The models that were fitted to a tree or to another model.
keeps_indexes = True  # It is False if refits would go unnoticed.


def _metric(name: Any, parameters: Any, n_features: int) -> Metric:
    if not isinstance(name, str):
        raise UnsupportedError(f"the metric is {'a callable' if callable(name) else 'an object'}")
    if name not in NAMES:
        raise UnsupportedError(f"no kernel runs the metric {name!r}")
    if n_features > MAX_FEATURES:
        raise UnsupportedError(f"there are over {MAX_FEATURES:,} features")
    if not parameters and name in _PLAIN_METRICS:
        return _PLAIN_METRICS[name]
    try:
        metric = Metric.named(name, parameters)
        metric.check_features(n_features)
    except ValueError as error:
        raise UnsupportedError(str(error)) from None
    return metric


def _floats(X: Any, copy: bool = False) -> Any:
    """Return a valid matrix as the algorithms take it."""
    dtype = X.dtype if X.dtype in (np.float32, np.float64) else np.float64
    if sparse.issparse(X):
        return X.astype(dtype, copy=copy)
    if is_mapped(X):
        return read_on_host(X)
    return np.array(X, dtype, order="C") if copy else np.ascontiguousarray(X, dtype)


def _refuse_negative_values(*matrices: Any) -> None:
    """Bray-Curtis has two denominators, and brute force picks one by dtypes and memory order."""
    for X in matrices:
        try:
            values = X.tocsr().data if sparse.issparse(X) else np.asarray(X, np.float64)
        except (TypeError, ValueError):
            continue  # Validation has the better message.
        if np.any(values < 0):
            raise UnsupportedError("Bray-Curtis has two definitions for negative values")


def _refuse_rows_without_direction(X: Any, metric: Metric) -> None:
    """scikit-learn puts such a row at distance 0 from itself, if both sides are one array."""
    if metric.name not in ANGULAR:
        return
    least, greatest = X.min(axis=1), X.max(axis=1)
    if sparse.issparse(X):
        least, greatest = least.toarray(), greatest.toarray()
    if metric.name == "cosine" and np.any((least == 0) & (greatest == 0)):
        raise UnsupportedError("a row of zeros has no cosine distance")
    if metric.name == "correlation" and np.any(least == greatest):
        raise UnsupportedError("a constant row has no correlation distance")


class _Search:
    """A search of a fitted stock estimator, for queries that are not yet validated."""

    def __init__(self, model: Any, X: Any, k: int | None) -> None:
        self.model, self.X, self.k = model, X, k
        self.size = size = costs.size_of(model._fit_X)
        self.queries_size = size if X is None else costs.size_of(X)
        extent = "radius" if k is None else f"k={k}"
        self.shape = f"{self.queries_size.n_rows} in {size.n_rows} x {size.n_features}, {extent}"

    @property
    def rows(self) -> Any:
        return self.model._fit_X

    @property
    def metric(self) -> Metric:
        model = self.model
        return _metric(
            model.effective_metric_, model.effective_metric_params_, self.size.n_features
        )

    def estimate(self) -> costs.Estimate:
        metric, has_tree = self.metric, self.model._fit_method != "brute"
        # Such a fit validates nothing, so it also shows if it came before the plugin.
        if borrowers.get(self.model) or not hasattr(self.model, "n_features_in_"):
            raise UnsupportedError("the model was fitted to a tree or to another model")
        if self.model.effective_metric_params_.get("squared"):
            raise UnsupportedError("only some of scikit-learn's searches read 'squared'")
        if metric.name == "braycurtis" and not has_tree:
            _refuse_negative_values(self.rows, self.X)
        if self.queries_size.is_sparse:
            if metric.name == "precomputed":
                raise UnsupportedError("a sparse graph already lists the neighbours")
            if has_tree:
                raise UnsupportedError("scikit-learn refuses sparse queries to a tree")
        k = self.k or _NEIGHBOURS_IN_A_RADIUS
        return costs.search(self.size, self.queries_size.n_rows, k, metric, has_tree)

    def queries(self) -> Any:
        if self.X is None:
            _refuse_rows_without_direction(self.rows, self.metric)
            return None
        if self.model.effective_metric_ != "precomputed":
            queries = validate_data(self.model, self.X, accept_sparse="csr", reset=False)
            if queries is self.rows:
                _refuse_rows_without_direction(queries, self.metric)
            return _floats(queries)
        distances = private.check_precomputed(self.X)
        if distances.shape[1] != self.rows.shape[0]:
            raise UnsupportedError("the distances don't match the fitted rows")
        return _floats(distances)

    def index(self, device: Device) -> SearchIndex:
        """Return the model's index. It has its own copy: `_fit_X` may be the user's array."""
        source, index = indexes.get(self.model, (None, None))
        metric = self.metric
        if metric.name == "precomputed":
            return SearchIndex(_floats(self.rows) if self.X is None else self.rows, device, metric)
        is_current = index is not None and (index.device, index.metric) == (device, metric)
        if index is None or source is not self.model._fit_X or not is_current:
            del index
            indexes.discard(self.model)  # Frees the old copy first.
            index = SearchIndex(_floats(self.rows, copy=True), device, metric)
            if keeps_indexes:
                indexes[self.model] = self.model._fit_X, index
        return index

    def stock_dtype(self, queries: Any) -> Any:
        """Return the dtype of scikit-learn's distances: some of its routes keep float32."""
        queries, name = self.rows if queries is None else queries, self.metric.name
        if name == "precomputed":
            return queries.dtype if queries.dtype == np.float32 else np.float64
        are_sparse = sparse.issparse(queries) and sparse.issparse(self.rows)
        keeps = name == "cosine" or (self.model.effective_metric_ == "euclidean" and are_sparse)
        return (
            np.float32 if keeps and queries.dtype == self.rows.dtype == np.float32 else np.float64
        )


def _is_fitted_by_stock(model: Any) -> bool:
    return getattr(model, "_fit_method", None) in _STOCK_METHODS and hasattr(model, "_fit_X")


def _is_valid_k(k: Any, n_rows: int) -> bool:
    return isinstance(k, int | np.integer) and bool(0 < k <= n_rows)


def fit(settings: Settings | None, stock: Callable, self: Any, X: Any, y: Any = None) -> Any:
    """A refit may bring the same array with other values."""
    indexes.discard(self)
    borrowers.discard(self)
    if isinstance(X, BallTree | KDTree) or _is_fitted_by_stock(X):
        borrowers[self] = True
    return stock(self, X, y)


def kneighbors(
    settings: Settings,
    stock: Callable,
    self: Any,
    X: Any = None,
    n_neighbors: Any = None,
    return_distance: bool = True,
) -> Any:
    run_stock = partial(stock, self, X, n_neighbors, return_distance)
    k: Any = getattr(self, "n_neighbors", None) if n_neighbors is None else n_neighbors
    if not _is_fitted_by_stock(self) or not _is_valid_k(k, self.n_samples_fit_ - (X is None)):
        return run_stock()  # It raises the error.
    search = _Search(self, X, k)

    def serve(device: Device) -> Any:
        queries, index = search.queries(), search.index(device)
        distances, indices = find_neighbours(index, queries, int(k))
        if settings.verify:
            verification.check_nearest(queries, index.X, index.metric, indices, distances)
        if not return_distance:
            return indices
        return distances.astype(search.stock_dtype(queries), copy=False), indices

    call = Call(settings, f"{type(self).__name__}.kneighbors", search.shape, run_stock)
    return call.route(search.estimate, serve)


def radius_neighbors(
    settings: Settings,
    stock: Callable,
    self: Any,
    X: Any = None,
    radius: Any = None,
    return_distance: bool = True,
    sort_results: bool = False,
) -> Any:
    run_stock = partial(stock, self, X, radius, return_distance, sort_results)
    if not _is_fitted_by_stock(self) or (sort_results and not return_distance):
        return run_stock()  # It raises the error.
    search, radii = _Search(self, X, None), self.radius if radius is None else radius

    def serve(device: Device) -> Any:
        one_each = self._fit_method != "brute" and np.shape(radii) == (search.queries_size.n_rows,)
        if not (isinstance(radii, numbers.Real) or one_each) or not np.all(np.less_equal(0, radii)):
            raise UnsupportedError("the radius is not a number from 0 up")
        queries, index = search.queries(), search.index(device)
        distances, indices = find_within(index, queries, radii, sort_results)
        if settings.verify:
            verification.check_within(queries, index.X, index.metric, radii, indices, distances)
        if not return_distance:
            return indices
        if search.stock_dtype(queries) == np.float32:
            for query, near in enumerate(distances):
                distances[query] = near.astype(np.float32)
        return distances, indices

    call = Call(settings, f"{type(self).__name__}.radius_neighbors", search.shape, run_stock)
    return call.route(search.estimate, serve)


def predict_proba(settings: Settings, stock: Callable, self: Any, X: Any) -> Any:
    """The classifiers have a short cut that would bypass the searches, and so the report."""
    run_stock = partial(stock, self, X)
    k = getattr(self, "n_neighbors", None)
    if not _is_fitted_by_stock(self) or not (
        k is None or _is_valid_k(k, self.n_samples_fit_ - (X is None))
    ):
        return run_stock()
    search = _Search(self, X, k)
    call = Call(settings, f"{type(self).__name__}.predict_proba", search.shape, run_stock)
    device = call.choose_device(search.estimate)
    if isinstance(device, str):
        return call.fall_back(device)
    with config_context(enable_cython_pairwise_dist=False):
        return run_stock()


def argkmin(
    settings: Settings,
    stock: Callable,
    cls: type,
    X: Any,
    Y: Any,
    k: Any,
    metric: Any = "euclidean",
    chunk_size: Any = None,
    metric_kwargs: Any = None,
    strategy: Any = None,
    return_distance: bool = False,
) -> Any:
    """The search behind ``pairwise_distances_argmin`` and ``pairwise_distances_argmin_min``."""
    arguments = X, Y, k, metric, chunk_size, metric_kwargs, strategy, return_distance
    run_stock = partial(stock, cls, *arguments)
    x_size, y_size = costs.size_of(X), costs.size_of(Y)
    if x_size.n_features != y_size.n_features or not _is_valid_k(k, y_size.n_rows):
        return run_stock()
    parameters = {key: v for key, v in (metric_kwargs or {}).items() if key not in _NORM_HINTS}
    resolve = partial(_metric, metric, parameters, y_size.n_features)

    def serve(device: Device) -> Any:
        if not cls.is_usable_for(X, Y, metric):  # type: ignore[attr-defined]
            raise UnsupportedError("the input is not what ArgKmin takes")
        index = SearchIndex(_floats(Y), device, resolve())
        distances, indices = find_neighbours(index, _floats(X), int(k))
        if settings.verify:
            verification.check_nearest(X, Y, index.metric, indices, distances)
        return (distances, indices) if return_distance else indices

    shape = f"{x_size.n_rows} in {y_size.n_rows} x {y_size.n_features}, k={k}"
    return Call(settings, "pairwise_distances_argmin", shape, run_stock).route(
        lambda: costs.search(y_size, x_size.n_rows, k, resolve(), has_tree=False), serve
    )


def chunked_argmin(
    settings: Settings,
    stock: Callable,
    /,
    X: Any,
    Y: Any = None,
    *,
    reduce_func: Any = None,
    metric: Any = "euclidean",
    n_jobs: Any = None,
    working_memory: Any = None,
    **kwds: Any,
) -> Any:
    """The argmin functions' other route, for what ``ArgKmin`` refuses. It gives chunks."""
    options = {"metric": metric, "n_jobs": n_jobs, "working_memory": working_memory}
    chunks = partial(stock, X, Y, reduce_func=reduce_func, **options, **kwds)
    wants_distances = reduce_func is private.argmin_min_reduce.find()
    if not wants_distances and reduce_func is not private.argmin_reduce.find():
        return chunks()
    x_size, y_size = costs.size_of(X), costs.size_of(Y)
    parameters = {key: value for key, value in kwds.items() if key not in _NORM_HINTS}
    resolve = partial(_metric, metric, parameters, y_size.n_features)

    def estimate() -> costs.Estimate:
        if not all(isinstance(rows, np.ndarray) or sparse.issparse(rows) for rows in (X, Y)):
            raise UnsupportedError("the arrays are another library's")
        is_sparse = x_size.is_sparse or y_size.is_sparse
        if metric in ("p", "infinity") or (is_sparse and metric not in _NOT_FROM_SCIPY):
            raise UnsupportedError("scikit-learn has no compiled search for this input")
        return costs.search(y_size, x_size.n_rows, 1, resolve(), has_tree=False)

    def serve(device: Device) -> Any:
        resolved = resolve()
        if resolved.name == "braycurtis":
            _refuse_negative_values(X, Y)
        if X is Y or resolved.name == "correlation":  # NumPy's argmin prefers NaN.
            _refuse_rows_without_direction(X, resolved)
            _refuse_rows_without_direction(Y, resolved)
        distances, indices = find_neighbours(
            SearchIndex(_floats(Y), device, resolved), _floats(X), 1
        )
        if settings.verify:
            verification.check_nearest(X, Y, resolved, indices, distances)
        if metric in ("cosine", "euclidean", "l2") and X.dtype == Y.dtype == np.float32:
            distances = distances.astype(np.float32)
        return [(indices.ravel(), distances.ravel()) if wants_distances else indices.ravel()]

    shape = f"{x_size.n_rows} in {y_size.n_rows} x {y_size.n_features}, k=1"
    call = Call(settings, "pairwise_distances_argmin", shape, lambda: list(chunks()))
    return call.route(estimate, serve)
