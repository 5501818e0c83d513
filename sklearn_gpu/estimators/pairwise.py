"""Each row's nearest row in another matrix."""

from typing import Any

from ..algorithms.plan import PLANNER
from ..algorithms.search import Index, find_neighbours
from ..kernels.basic.metrics import Metric, Parameters
from ..runtime.float_mode import standard_float_mode
from .arrays import MatrixLike, beside, device_for, read_matrix


@standard_float_mode()
def pairwise_distances_argmin_min(
    X: MatrixLike,
    Y: MatrixLike,
    *,
    axis: int = 1,
    metric: str = "euclidean",
    metric_kwargs: Parameters | None = None,
) -> tuple[Any, Any]:
    """Return the index of the row of Y that is nearest to each row of X, and its distance.

    It has the parameters and results of :func:`sklearn.metrics.pairwise_distances_argmin_min`:
    ``axis=0`` swaps X and Y. Ties go to the lower index.

    Examples
    --------
    >>> from sklearn_gpu import pairwise_distances_argmin_min
    >>> pairwise_distances_argmin_min([[0, 0], [5, 5]], [[6, 7], [1, 0]], metric="manhattan")
    (array([1, 0]), array([1., 3.]))
    """
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 or 1. Got {axis!r}.")
    if metric == "precomputed":
        raise ValueError("X and Y are rows, so the metric can't be 'precomputed'.")
    resolved = Metric.named(metric, metric_kwargs)
    X, Y = (X, Y) if axis else (Y, X)
    queries, rows = read_matrix(X), read_matrix(Y)
    if queries.shape[1] != rows.shape[1]:
        raise ValueError(
            "Incompatible dimension for X and Y matrices: they have "
            f"{queries.shape[1]} and {rows.shape[1]} features."
        )
    index = Index(rows, device_for(queries, rows), resolved, planner=PLANNER.quiet())
    distances, indices = (found.reshape(len(found)) for found in find_neighbours(index, queries, 1))
    return beside(X, indices), beside(X, distances)
