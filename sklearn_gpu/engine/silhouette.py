"""The replacement for what ``silhouette_samples`` calls, which serves earlier imports of it too."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ..algorithms.plan import Planner
from ..algorithms.rows.matrix import is_sparse
from ..algorithms.sweep.silhouette import mean_distances
from ..estimators import private
from ..estimators.arrays import read_on_host
from ..estimators.pairwise import default_parameters
from ..kernels.basic.metrics import Metric
from ..runtime import Device
from . import costs, verification
from .routing import Call, Settings, UnsupportedError
from .supported import (
    refuse_other_bray_curtis,
    refuse_rows_without_direction,
    refuse_what_scipy_would,
    resolve_keywords,
    stock_distance_dtype,
)


def chunked_silhouette(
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
    """Give one chunk: each row's sum of distances in its cluster, and least mean for another."""
    options = {"metric": metric, "n_jobs": n_jobs, "working_memory": working_memory}
    chunks = partial(stock, X, Y, reduce_func=reduce_func, **options, **kwds)
    if not isinstance(reduce_func, partial) or reduce_func.func != private.silhouette_reduce.find():
        return chunks()
    labels, counts = reduce_func.keywords["labels"], reduce_func.keywords["label_freqs"]
    size = costs.size_of(X)

    def resolve() -> Metric:
        if metric == "precomputed":
            raise UnsupportedError("the distances are given")
        if not (isinstance(X, np.ndarray) or is_sparse(X)) or Y is not None:
            raise UnsupportedError("the input is not one array of NumPy's or SciPy's")
        return resolve_keywords(metric, default_parameters(X, metric, kwds), size.n_features)

    def serve(device: Device, planner: Planner) -> list:
        resolved, rows = resolve(), read_on_host(X)
        refuse_what_scipy_would(metric, X)
        refuse_rows_without_direction(X, resolved)
        refuse_other_bray_curtis(resolved, X)
        dtype = stock_distance_dtype(metric, n_jobs, X)
        means = mean_distances(rows, labels, resolved, device, planner)
        if settings.verify:
            verification.check_silhouettes(rows, labels, resolved, means.silhouettes())
        # Only their ratio matters, so they are scaled to fit float32.
        unit = np.fmax(*means)
        own, other = (mean / np.where(unit > 0, unit, 1) for mean in means)
        with np.errstate(under="ignore"):
            return [((own * (counts[labels] - 1)).astype(dtype), other.astype(dtype))]

    shape = f"{size.n_rows} x {size.n_features}, k={len(counts)}"
    call = Call(settings, "silhouette_samples", shape, lambda: list(chunks()))
    return call.route(lambda: costs.silhouette(size, resolve()), serve)
