"""The replacements for the two routes of ``pairwise_distances_argmin`` and its ``_min`` form."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..algorithms.plan import Planner
from ..algorithms.rows import Matrix
from ..algorithms.search import Index, find_neighbours
from ..estimators import private
from ..kernels.basic.metrics import Metric, Parameters
from ..runtime import Device
from . import costs, verification
from .routing import Call, Settings, UnsupportedError
from .supported import (
    NORM_HINTS,
    Found,
    as_floats,
    is_valid_k,
    refuse_negative_values,
    refuse_rows_without_direction,
    refuse_what_scipy_would,
    resolve_metric,
)

_OPERATION = "pairwise_distances_argmin"


def _resolve(metric: object, parameters: Parameters, rows: costs.Size) -> Metric:
    without_hints = {key: value for key, value in parameters.items() if key not in NORM_HINTS}
    return resolve_metric(metric, without_hints, rows.n_features)


def _search(
    X: Matrix, Y: Matrix, k: int, metric: Metric, device: Device, planner: Planner, verify: bool
) -> tuple[np.ndarray, np.ndarray]:
    index = Index(as_floats(Y), device, metric, planner=planner.quiet())
    distances, indices = find_neighbours(index, as_floats(X), k, planner)
    if verify:
        verification.check_nearest(X, Y, metric, indices, distances)
    return distances, indices


def argkmin(
    settings: Settings,
    stock: Callable,
    cls: Any,
    X: Matrix,
    Y: Matrix,
    k: int,
    metric: str | Callable = "euclidean",
    chunk_size: int | None = None,
    metric_kwargs: Parameters | None = None,
    strategy: str | None = None,
    return_distance: bool = False,
) -> Found:
    """The compiled route."""
    arguments = X, Y, k, metric, chunk_size, metric_kwargs, strategy, return_distance
    run_stock = partial(stock, cls, *arguments)
    x_size, y_size = costs.size_of(X), costs.size_of(Y)
    if x_size.n_features != y_size.n_features or not is_valid_k(k, y_size.n_rows):
        return run_stock()
    resolve = partial(_resolve, metric, metric_kwargs or {}, y_size)

    def serve(device: Device, planner: Planner) -> Found:
        if not cls.is_usable_for(X, Y, metric):
            raise UnsupportedError("the input is not what ArgKmin takes")
        distances, indices = _search(X, Y, int(k), resolve(), device, planner, settings.verify)
        return (distances, indices) if return_distance else indices

    call = Call(settings, _OPERATION, y_size.describe_search(x_size.n_rows, k), run_stock)
    return call.route(
        lambda: costs.search(y_size, x_size.n_rows, k, resolve(), has_tree=False), serve
    )


def chunked_argmin(
    settings: Settings,
    stock: Callable,
    /,
    X: Any,
    Y: Any = None,
    *,
    reduce_func: Callable | None = None,
    metric: str | Callable = "euclidean",
    n_jobs: int | None = None,
    working_memory: float | None = None,
    **kwds: object,
) -> Iterable:
    """The other route, for what ``ArgKmin`` refuses. It gives chunks."""
    options = {"metric": metric, "n_jobs": n_jobs, "working_memory": working_memory}
    chunks = partial(stock, X, Y, reduce_func=reduce_func, **options, **kwds)
    wants_distances = reduce_func is private.argmin_min_reduce.find()
    if not wants_distances and reduce_func is not private.argmin_reduce.find():
        return chunks()
    x_size, y_size = costs.size_of(X), costs.size_of(Y)
    resolve = partial(_resolve, metric, kwds, y_size)

    def estimate() -> costs.Estimate:
        if not all(isinstance(rows, np.ndarray) or sparse.issparse(rows) for rows in (X, Y)):
            raise UnsupportedError("the arrays are another library's")
        refuse_what_scipy_would(metric, X, Y)
        if resolve().allows_gaps:
            raise UnsupportedError("NumPy's argmin prefers NaN")
        return costs.search(y_size, x_size.n_rows, 1, resolve(), has_tree=False)

    def serve(device: Device, planner: Planner) -> list:
        resolved = resolve()
        if resolved.name == "braycurtis":
            refuse_negative_values(X, Y)
        if X is Y or resolved.name == "correlation":  # NumPy's argmin prefers NaN.
            refuse_rows_without_direction(X, resolved)
            refuse_rows_without_direction(Y, resolved)
        distances, indices = _search(X, Y, 1, resolved, device, planner, settings.verify)
        if metric in ("cosine", "euclidean", "l2") and X.dtype == Y.dtype == np.float32:
            distances = distances.astype(np.float32)
        return [(indices.ravel(), distances.ravel()) if wants_distances else indices.ravel()]

    shape = y_size.describe_search(x_size.n_rows, 1)
    call = Call(settings, _OPERATION, shape, lambda: list(chunks()))
    return call.route(estimate, serve)
