"""The distances between two sets of rows: all of them, or each row's least."""

import numbers
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_non_negative

from ..algorithms.kmeans.distances import all_distances
from ..algorithms.plan import PLANNER, Planner
from ..algorithms.rows import Matrix
from ..algorithms.rows.matrix import Shaped, dense, is_sparse, reordered, unconverted
from ..algorithms.rows.output import Array
from ..algorithms.search import Index, find_neighbours
from ..kernels.basic.convert import make_astype_kernel
from ..kernels.basic.metrics import Metric, Parameters
from ..runtime import Device, Tensor
from ..runtime.exchange import dtype_name
from ..runtime.float_mode import standard_float_mode
from .arrays import MatrixLike, beside, device_for, on_host, read_matrix
from .parameters import with_checks

# scikit-learn leaves the other metrics to SciPy, which gives float64.
_KEEP_FLOAT32 = "euclidean", "l2", "cosine", "nan_euclidean", "precomputed"


def distance_dtype(metric: object, *matrices: Shaped) -> np.dtype:
    """Return the dtype of scikit-learn's ``pairwise_distances``."""
    keeps = metric in _KEEP_FLOAT32 and all(X.dtype == np.float32 for X in matrices)
    return np.dtype(np.float32 if keeps else np.float64)


def default_parameters(X: Matrix, metric: object, parameters: Parameters) -> Parameters:
    """Add what scikit-learn takes from the rows, when they are measured against themselves."""
    if metric == "mahalanobis" and parameters.get("VI") is parameters.get("V") is None:
        return {**parameters, "V": np.atleast_2d(np.cov(dense(X).T, dtype=np.float64))}
    if metric != "seuclidean" or parameters.get("V") is not None:
        return parameters
    return {**parameters, "V": np.var(dense(X), axis=0, ddof=1, dtype=np.float64)}


def _metric_of_keywords(name: str, keywords: Parameters) -> Metric:
    """An estimator always has a `p`, which most metrics ignore. As a keyword, it is a mistake."""
    if "p" in keywords and name not in ("minkowski", "p"):
        raise ValueError(f"Only the metric 'minkowski' has a parameter p. Got {name!r}.")
    return Metric.named(name, keywords)


def metric_for(
    X: Matrix, name: str, parameters: Parameters, sample: np.ndarray | None = None
) -> Metric:
    """Return the metric for the rows of X among themselves, or for a sample of them."""
    rows = (
        X if sample is None or name not in ("seuclidean", "mahalanobis") else reordered(X, sample)
    )
    metric = _metric_of_keywords(name, default_parameters(rows, name, parameters))
    metric.check_is_distance("A silhouette")
    return metric


def are_booleans(*matrices: object) -> bool:
    return all(
        dtype_name(getattr(X, "dtype", np.dtype(float))) == "bool"
        for X in matrices
        if X is not None
    )


def warn_of_conversion(metric: object, *matrices: object) -> None:
    """As scikit-learn's ``pairwise_distances`` does."""
    if metric == "jaccard" and not are_booleans(*matrices):
        message = "Data was converted to boolean for metric jaccard"
        warnings.warn(message, DataConversionWarning, stacklevel=2)


def check_given_distances(X: Matrix, n_indexed: int) -> None:
    if X.shape[1] != n_indexed:
        raise ValueError(
            "Precomputed metric requires shape (n_queries, n_indexed). "
            f"Got {X.shape} for {n_indexed} indexed."
        )
    assert_all_finite(unconverted(X), input_name="X")
    check_non_negative(unconverted(X), "a function that takes precomputed distances")


def _check_widths(queries: Shaped, rows: Shaped) -> None:
    if queries.shape[1] != rows.shape[1]:
        raise ValueError(
            "Incompatible dimension for X and Y matrices: they have "
            f"{queries.shape[1]} and {rows.shape[1]} features."
        )


def read_pair(X: MatrixLike, Y: MatrixLike | None) -> tuple[Matrix, Matrix]:
    """Return two matrices of one width, that one device can read. Without Y, both are X."""
    queries = read_matrix(X)
    if Y is None or Y is X:
        return queries, queries
    is_elsewhere = device_for(Y, queries) != device_for(queries, Y)
    rows = read_matrix(on_host(Y) if is_elsewhere else Y)
    _check_widths(queries, rows)
    return queries, rows


def _in_float64(X: Matrix) -> Matrix:
    if isinstance(X, Tensor):
        return make_astype_kernel(X.shape, X.dtype, "float64", device=X.device)(X)
    return X.astype(np.float64) if is_sparse(X) else np.asarray(X, np.float64)


def distances_between(
    X: Matrix,
    Y: Matrix,
    metric: Metric,
    dtype: np.dtype,
    device: Device,
    planner: Planner = PLANNER,
) -> Array:
    """Return all distances in float64, or in float32 if that is asked for two such matrices."""
    if dtype != np.result_type(X.dtype, Y.dtype):  # The smaller one in float64 is enough.
        X, Y = (X, _in_float64(Y)) if Y.shape[0] <= X.shape[0] else (_in_float64(X), Y)
    return all_distances(X, Y, device, planner, metric)


@with_checks(lambda: {"n_jobs": [numbers.Integral, None]})
@standard_float_mode()
def pairwise_distances(
    X: MatrixLike,
    Y: MatrixLike | None = None,
    metric: str = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    **kwds: object,
) -> Any:
    """Return the distance from each row of X to each row of Y, by direct differences in float64.

    It has the parameters of :func:`sklearn.metrics.pairwise_distances`, with the estimators'
    metrics. `n_jobs` and `ensure_all_finite` change nothing: only "nan_euclidean" takes NaN.

    Returns
    -------
    distances : array of shape (n_rows_x, n_rows_y)
        Where X is: on the host, or on its device. As in scikit-learn, it is float32 if X and Y are
        and the metric is "euclidean", "l2", "cosine" or "nan_euclidean", and otherwise float64.

    Examples
    --------
    >>> from sklearn_gpu import pairwise_distances
    >>> pairwise_distances([[1e9, 0], [1e9 + 3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    if metric == "precomputed":
        given = read_matrix(on_host(X))
        check_given_distances(given, (given if Y is None else read_matrix(Y)).shape[0])
        return given if is_sparse(given) else beside(X, np.asarray(given))
    queries, rows = read_pair(X, Y)
    warn_of_conversion(metric, X, Y)
    keywords = default_parameters(rows, metric, kwds) if rows is queries else kwds
    resolved = _metric_of_keywords(metric, keywords)
    resolved.check_features(rows.shape[1])
    dtype, device = distance_dtype(metric, queries, rows), device_for(queries, rows)
    return beside(X, distances_between(queries, rows, resolved, dtype, device))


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
    _check_widths(queries, rows)
    index = Index(rows, device_for(queries, rows), resolved, planner=PLANNER.quiet())
    distances, indices = (found.reshape(len(found)) for found in find_neighbours(index, queries, 1))
    return beside(X, indices), beside(X, distances)
