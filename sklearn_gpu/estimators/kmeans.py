"""K-means, and its seeding."""

import numbers
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from sklearn import cluster
from sklearn.utils import check_array, check_random_state

from ..algorithms.kmeans.dataset import Dataset
from ..algorithms.kmeans.seeding import choose_seeds
from ..runtime.exchange import device_of
from . import private
from .arrays import MatrixLike, ValuesLike, beside, device_for, on_host, read_matrix
from .base import all_or_nothing
from .kmeans_base import NearestCentreMixin, initial_centres, read_weights
from .kmeans_fit import finish_fit, place_rows

P = ParamSpec("P")
Result = TypeVar("Result")


def _with_seeding_checks(function: Callable[P, Result]) -> Callable[P, Result]:
    """Apply scikit-learn's checks of the parameters, which are looked up at the first call."""

    @cache
    def checked() -> Callable[P, Result]:
        positive = private.interval(numbers.Integral, 1, None, closed="left")
        constraints = {
            "X": ["array-like", "sparse matrix"],
            "n_clusters": [positive],
            "sample_weight": ["array-like", None],
            "x_squared_norms": ["array-like", None],
            "random_state": ["random_state"],
            "n_local_trials": [positive, None],
        }
        return private.validate_params(constraints, prefer_skip_nested_validation=True)(function)

    return wraps(function)(lambda *args, **kwargs: checked()(*args, **kwargs))


@_with_seeding_checks
def kmeans_plusplus(
    X: MatrixLike,
    n_clusters: int,
    *,
    sample_weight: ValuesLike | None = None,
    x_squared_norms: ValuesLike | None = None,
    random_state: int | np.random.RandomState | None = None,
    n_local_trials: int | None = None,
) -> tuple[Any, Any]:
    """Choose seeds by greedy k-means++, on the configured device.

    It has the parameters and results of :func:`sklearn.cluster.kmeans_plusplus`, and picks the
    rows that this picks from the same values in float64. `x_squared_norms` is checked, and not
    used.

    Examples
    --------
    >>> from sklearn_gpu import kmeans_plusplus
    >>> centers, indices = kmeans_plusplus([[0], [1], [10], [12]], 2, random_state=0)
    >>> centers
    array([[10.],
           [ 1.]])
    """
    given, X = X, read_matrix(X)
    weights = read_weights(sample_weight, X)
    if X.shape[0] < n_clusters:
        raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={n_clusters}.")
    if x_squared_norms is not None:
        n_norms = len(check_array(on_host(x_squared_norms), ensure_2d=False))
        if n_norms != X.shape[0]:
            raise ValueError(
                f"The length of x_squared_norms {n_norms} should be equal to the length of "
                f"n_samples {X.shape[0]}."
            )
    data = Dataset(X, weights, device_for(X), k=int(n_clusters), n_passes=0, seeds=True)
    seeds = choose_seeds(data, int(n_clusters), check_random_state(random_state), n_local_trials)
    if isinstance(given, np.ndarray) and given.dtype.kind in "biuf":  # Integers stay integers.
        return np.asarray(given[seeds]), seeds
    return beside(given, data.rows.host_rows(seeds)), beside(given, seeds)


class KMeans(NearestCentreMixin, cluster.KMeans):
    """K-means with exact assignments and exact means, on the configured device.

    It has the parameters, attributes and methods of :class:`sklearn.cluster.KMeans`. `algorithm`
    and `copy_x` are checked, and change nothing: both algorithms define the same result, and X is
    never modified. Weights may not be negative.

    Examples
    --------
    >>> from sklearn_gpu import KMeans
    >>> KMeans(2, random_state=0).fit([[0], [1], [10], [12]]).cluster_centers_
    array([[11. ],
           [ 0.5]])
    """

    def fit(
        self, X: MatrixLike, y: object = None, sample_weight: ValuesLike | None = None
    ) -> "KMeans":
        """Cluster the rows of X, each with its `sample_weight`. y is ignored."""
        self._validate_params()
        with all_or_nothing(self):
            given, X = X, read_matrix(X, self, reset=True)
            rows = place_rows(self, X, sample_weight, self._planner)
            shown = given if device_of(given) else X  # To a callable `init`.
            random_state = check_random_state(self.random_state)
            start = partial(initial_centres, self, rows.data, shown, random_state)
            best = finish_fit(self, rows, start)
            self.labels_ = beside(given, best.labels)
            self.cluster_centers_ = beside(given, best.centres)
        return self
