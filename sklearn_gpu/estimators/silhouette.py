"""How well each row fits its cluster."""

from typing import Any

import numpy as np
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import check_random_state
from sklearn.utils.validation import assert_all_finite, check_consistent_length, column_or_1d

from ..algorithms.rows import Matrix
from ..algorithms.rows.matrix import unconverted
from ..algorithms.sweep.silhouette import mean_distances
from ..kernels.basic.metrics import Parameters
from ..runtime.float_mode import standard_float_mode
from .arrays import MatrixLike, ValuesLike, beside, device_for, on_host, read_matrix
from .pairwise import check_given_distances, distance_dtype, metric_for
from .parameters import positive_integers, with_checks

_ABOUT_RESOURCES = "n_jobs", "working_memory"


def _constraints() -> dict[str, list]:
    return {"sample_size": [positive_integers(), None], "random_state": ["random_state"]}


def _check_diagonal(X: Matrix) -> None:
    given = unconverted(X)
    slack = 100 * np.finfo(given.dtype).eps if given.dtype.kind == "f" else 0
    if np.any(np.abs(given.diagonal()) > slack):
        raise ValueError(
            "The precomputed distance matrix contains non-zero elements on the diagonal. "
            "Use np.fill_diagonal(X, 0)."
        )


def _read(X: MatrixLike, labels: ValuesLike, metric: str) -> tuple[Matrix, np.ndarray]:
    rows = read_matrix(on_host(X) if metric == "precomputed" else X)
    names = column_or_1d(on_host(labels), warn=True)
    assert_all_finite(names, input_name="y")
    check_consistent_length(rows, names)
    if metric == "precomputed":
        _check_diagonal(rows)
        check_given_distances(rows, rows.shape[0])
    return rows, names


def _silhouettes(
    X: Matrix, names: np.ndarray, metric: str, kwds: Parameters, sample: np.ndarray | None = None
) -> np.ndarray:
    labels = LabelEncoder().fit_transform(names if sample is None else names[sample])
    if not 1 < (n_labels := labels.max() + 1) < len(labels):
        raise ValueError(
            f"Number of labels is {n_labels}. Valid values are 2 to n_samples - 1 (inclusive)"
        )
    parameters = {name: value for name, value in kwds.items() if name not in _ABOUT_RESOURCES}
    resolved = metric_for(X, metric, parameters, sample)
    means = mean_distances(X, labels, resolved, device_for(X), row_numbers=sample)
    if resolved.allows_gaps:
        has_company = np.bincount(labels)[labels] > 1
        if np.isnan(means.own + means.other)[has_company].any():
            raise ValueError("Two rows have no feature in common, so they have no distance.")
    return means.silhouettes()


@standard_float_mode()
def silhouette_samples(
    X: MatrixLike, labels: ValuesLike, *, metric: str = "euclidean", **kwds: object
) -> Any:
    """Return each row's silhouette, within 1e-6 of the one that float64 distances give.

    It has the parameters of :func:`sklearn.metrics.silhouette_samples`, with the estimators'
    metrics. The result has the dtype of :func:`pairwise_distances`, and is where X is.

    Examples
    --------
    >>> from sklearn_gpu import silhouette_samples
    >>> silhouette_samples([[0], [2], [8]], ["a", "a", "b"]).round(2)
    array([0.75, 0.67, 0.  ])
    """
    rows, names = _read(X, labels, metric)
    silhouettes = _silhouettes(rows, names, metric, kwds)
    return beside(X, silhouettes.astype(distance_dtype(metric, rows), copy=False))


@with_checks(_constraints)
@standard_float_mode()
def silhouette_score(
    X: MatrixLike,
    labels: ValuesLike,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    **kwds: object,
) -> float:
    """Return the mean of :func:`silhouette_samples`, taken in float64.

    It has the parameters of :func:`sklearn.metrics.silhouette_score`, and a seed draws the same
    sample.

    Examples
    --------
    >>> from sklearn_gpu import silhouette_score
    >>> round(silhouette_score([[0], [1], [9], [10]], [0, 0, 1, 1]), 3)
    0.889
    """
    rows, names = _read(X, labels, metric)
    sample = None
    if sample_size is not None:
        sample = check_random_state(random_state).permutation(len(names))[:sample_size]
    return float(_silhouettes(rows, names, metric, kwds, sample).mean())
