"""The replacement for what ``pairwise_distances`` calls, which serves earlier imports of it too."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

from ..algorithms.plan import Planner
from ..algorithms.rows.matrix import is_sparse
from ..estimators.pairwise import distances_between
from ..kernels.basic.metrics import Metric
from ..runtime import Device
from . import costs, verification
from .routing import Call, Settings, UnsupportedError
from .supported import (
    NORM_HINTS,
    as_floats,
    refuse_other_bray_curtis,
    refuse_rows_without_direction,
    resolve_keywords,
    stock_distance_dtype,
)

_OWN_FUNCTIONS = "euclidean", "manhattan", "cosine", "haversine", "nan_euclidean"


def _metric_name(func: Callable) -> str | None:
    """Kernels and callable metrics come this way too."""
    if isinstance(func, partial):
        return func.keywords.get("metric") if func.func is cdist else None
    known = pairwise.PAIRWISE_DISTANCE_FUNCTIONS
    return next((name for name in _OWN_FUNCTIONS if known.get(name) is func), None)


def parallel_pairwise(
    settings: Settings, stock: Callable, /, X: Any, Y: Any, func: Any, n_jobs: Any, **kwds: object
) -> np.ndarray:
    run_stock = partial(stock, X, Y, func, n_jobs, **kwds)
    if (name := _metric_name(func)) is None:
        return run_stock()
    x_size, y_size = costs.size_of(X), costs.size_of(X if Y is None else Y)

    def resolve() -> Metric:
        if hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray):
            raise UnsupportedError("the arrays are another library's")
        if name in ("haversine", "nan_euclidean") and (is_sparse(X) or is_sparse(Y)):
            raise UnsupportedError("scikit-learn refuses sparse rows under this metric")
        parameters = {key: value for key, value in kwds.items() if key not in NORM_HINTS}
        return resolve_keywords(name, parameters, y_size.n_features)

    def serve(device: Device, planner: Planner) -> np.ndarray:
        metric = resolve()
        finite = "allow-nan" if metric.allows_gaps else True
        try:
            x, y = pairwise.check_pairwise_arrays(X, Y, ensure_all_finite=finite)
        except (TypeError, ValueError) as error:  # SciPy's metrics may have been let off this.
            raise UnsupportedError(str(error).partition("\n")[0]) from None
        refuse_other_bray_curtis(metric, x, y)
        if x is y:
            refuse_rows_without_direction(x, metric)
        dtype = stock_distance_dtype(name, n_jobs, x, y)
        found = np.asarray(
            distances_between(as_floats(x), as_floats(y), metric, dtype, device, planner)
        )
        if settings.verify:
            verification.check_distances(x, y, metric, found)
        return found

    shape = f"{x_size.n_rows} in {y_size.n_rows} x {y_size.n_features}"
    call = Call(settings, "pairwise_distances", shape, run_stock)
    return call.route(lambda: costs.distances(y_size, x_size.n_rows, resolve()), serve)
