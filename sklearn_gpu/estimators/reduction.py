"""The one loop over pairs, for a reduction of the user's own."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from ..algorithms.sweep.fold import fold_pairs
from ..kernels.basic.metrics import Metric, Parameters
from ..kernels.sweep.fold import Insert
from ..runtime.float_mode import standard_float_mode
from .arrays import MatrixLike, ValuesLike, beside, device_for, on_host
from .pairwise import read_pair


def _floats(numbers: ValuesLike, name: str) -> np.ndarray:
    if numbers is None:  # NumPy would read it as NaN.
        raise TypeError(f"{name} must be numbers. Got None.")
    any_shape = {"ensure_2d": False, "allow_nd": True, "ensure_min_samples": 0}
    return check_array(
        on_host(numbers), dtype=np.float64, ensure_all_finite=False, input_name=name, **any_shape
    )


def _for_each(table: np.ndarray, n_rows: int, name: str, side: str) -> np.ndarray:
    if table.ndim != 2 or len(table) != n_rows:
        raise ValueError(
            f"{name} must have a row for each of the {n_rows} rows of {side}. "
            f"Got shape {table.shape}."
        )
    return table


@standard_float_mode()
def reduce_pairs(
    X: MatrixLike,
    Y: MatrixLike | None,
    insert: str,
    start: ValuesLike,
    *,
    values: ValuesLike | None = None,
    metric: str = "euclidean",
    metric_params: Parameters | None = None,
) -> Any:
    """Reduce each query's distances to all the rows, by a few lines of OpenCL C.

    No matrix of distances is kept, the inputs stream under ``memory_limit``, and the bits don't
    depend on how they are sliced.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_queries, n_features)
    Y : {array-like, sparse matrix} of shape (n_rows, n_features), or None for X
    insert : str
        Statements that run for each query, with each row in order. They update the query's numbers
        ``kept[]``, and may read the float64 ``distance``, the indices ``query`` and ``row``, and
        the row's ``values[]``. They are compiled as code, and nothing checks their indices.
    start : array-like of shape (width,) or (n_queries, width)
        What each query keeps at first.
    values : array-like of shape (n_rows,) or (n_rows, n_values), default=None
        Numbers that belong to the rows, such as targets, weights or labels.
    metric, metric_params
        Those of the estimators, but for ``"precomputed"``.

    Returns
    -------
    kept : array of shape (n_queries, width), float64
        Where X is: on the host, or on its device.

    Examples
    --------
    >>> from sklearn_gpu import reduce_pairs
    >>> farthest = "if (distance > kept[0]) kept[0] = distance, kept[1] = row;"
    >>> reduce_pairs([[0], [1], [5]], None, farthest, start=[-1, -1])
    array([[5., 2.],
           [4., 2.],
           [5., 0.]])
    """
    if not isinstance(insert, str):
        raise TypeError(f"insert must be OpenCL C statements. Got {type(insert).__name__}.")
    if metric == "precomputed":
        raise ValueError("X and Y are rows, so the metric can't be 'precomputed'.")
    resolved = Metric.named(metric, metric_params)
    queries, rows = read_pair(X, Y)
    resolved.check_features(rows.shape[1])
    first = _floats(start, "start")
    if first.ndim < 2:
        first = np.broadcast_to(first, (queries.shape[0], first.size))
    first = _for_each(first, queries.shape[0], "start", "X")
    if not first.shape[1]:
        raise ValueError("start must have at least one number for a query to keep.")
    given = np.zeros(rows.shape[0]) if values is None else _floats(values, "values")
    given = _for_each(given[:, None] if given.ndim == 1 else given, rows.shape[0], "values", "Y")
    function, device = Insert.of(insert, first.shape[1]), device_for(queries, rows)
    return beside(X, fold_pairs(queries, rows, resolved, function, first, given, device))
