"""K-means, and its seeding."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster
from sklearn.utils import check_array, check_random_state

from ..algorithms.kmeans.dataset import Dataset
from ..algorithms.kmeans.seeding import Draws, choose_seeds
from ..runtime.exchange import device_of
from ..runtime.float_mode import standard_float_mode
from . import private
from .arrays import MatrixLike, ValuesLike, beside, device_for, on_host, read_matrix
from .base import all_or_nothing
from .kmeans_base import NearestCentreMixin, next_start
from .kmeans_fit import finish_fit, place_rows, runs_of
from .kmeans_weights import read_weights
from .parameters import positive_integers, with_checks


def _seeding_constraints() -> dict[str, list]:
    return {
        "X": ["array-like", "sparse matrix"],
        "n_clusters": [positive_integers()],
        "sample_weight": ["array-like", None],
        "x_squared_norms": ["array-like", None],
        "random_state": ["random_state"],
        "n_local_trials": [positive_integers(), None],
    }


@with_checks(_seeding_constraints)
@standard_float_mode()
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
    generator = check_random_state(random_state)
    draws = Draws.of(int(n_clusters), generator, n_local_trials)
    seeds = choose_seeds(data, draws)
    if isinstance(given, np.ndarray) and given.dtype.kind in "biuf":  # Integers stay integers.
        return np.asarray(given[seeds]), seeds
    return beside(given, data.rows.host_rows(seeds)), beside(given, seeds)


class _Constraints:
    """Reads as a dictionary on the class too. It is made late, since it needs a private name."""

    def __get__(self, model: object, owner: type) -> dict[str, list]:
        names = private.string_options({"k-means++", "k-means||", "random"})
        return cluster.KMeans._parameter_constraints | {"init": [names, callable, "array-like"]}


class KMeans(NearestCentreMixin, cluster.KMeans):
    """K-means with exact assignments and exact means, on the configured device.

    It has the parameters, attributes and methods of :class:`sklearn.cluster.KMeans`. `algorithm`
    and `copy_x` are checked, and change nothing: both algorithms define the same result, and X is
    never modified. Weights may not be negative. `init` may also be ``"k-means||"``, which takes
    a few passes over the rows for any number of centres.

    Examples
    --------
    >>> from sklearn_gpu import KMeans
    >>> KMeans(2, random_state=0).fit([[0], [1], [10], [12]]).cluster_centers_
    array([[11. ],
           [ 0.5]])
    """

    _parameter_constraints = _Constraints()

    def fit(
        self, X: MatrixLike, y: object = None, sample_weight: ValuesLike | None = None
    ) -> "KMeans":
        """Cluster the rows of X, each with its `sample_weight`. y is ignored."""
        self._validate_params()
        with all_or_nothing(self), standard_float_mode():
            given, X = X, read_matrix(X, self, reset=True)
            shown = given if device_of(given) else X  # To a callable `init`.
            data = place_rows(self, X, sample_weight, self._planner, metric=self._metric)
            start = partial(next_start, self, data, shown, check_random_state(self.random_state))
            best = finish_fit(self, runs_of(self, data, start))
            self.labels_ = beside(given, best.labels)
            self.cluster_centers_ = beside(given, best.centres)
        return self
