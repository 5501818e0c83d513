"""K-means, and its seeding."""

import numbers
from typing import Any

import numpy as np
from sklearn import cluster
from sklearn.utils import check_array, check_random_state
from sklearn.utils._param_validation import Interval, validate_params

from ..algorithms.dataset import Dataset
from ..algorithms.lloyd import Clustering, best_of, check_room_for_sums, lloyd, mean_variance
from ..algorithms.seeding import choose_seeds
from ..runtime.exchange import device_of
from .arrays import beside, device_for, on_host, read_matrix
from .base import all_or_nothing
from .kmeans_base import (
    NearestCentreMixin,
    initial_centres,
    read_weights,
    resolve_parameters,
    warn_of_missing_clusters,
)


@validate_params(
    {
        "X": ["array-like", "sparse matrix"],
        "n_clusters": [Interval(numbers.Integral, 1, None, closed="left")],
        "sample_weight": ["array-like", None],
        "x_squared_norms": ["array-like", None],
        "random_state": ["random_state"],
        "n_local_trials": [Interval(numbers.Integral, 1, None, closed="left"), None],
    },
    prefer_skip_nested_validation=True,
)
def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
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
    data = Dataset(X, weights, device_for(X))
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "KMeans":
        """Cluster the rows of X, each with its `sample_weight`. y is ignored."""
        self._validate_params()
        with all_or_nothing(self):
            given, X = X, read_matrix(X, self, reset=True)
            resolve_parameters(self, X)
            data = Dataset(X, read_weights(sample_weight, X), device_for(X))
            check_room_for_sums(data, int(self.n_clusters))
            self._tol = self.tol and self.tol * mean_variance(data)
            best = self._best_run(data, X if device_of(given) is None else given)

            warn_of_missing_clusters(best.n_clusters_found(), self.n_clusters)
            self.labels_ = beside(given, best.labels)
            self.cluster_centers_ = beside(given, best.centres)
            self.inertia_, self.n_iter_ = best.inertia, best.n_iter
            self._n_features_out = len(best.centres)
            self._n_threads = 1  # For scikit-learn's helpers that are handed a fitted model.
        return self

    def _best_run(self, data: Dataset, X: Any) -> Clustering:
        random_state = check_random_state(self.random_state)

        def run() -> Clustering:
            initial = initial_centres(self, data, X, random_state)
            if self.verbose:
                print("Initialization complete")
            return lloyd(data, initial, self.max_iter, self._tol, bool(self.verbose))

        return best_of(self._n_init, run, Clustering.is_relabelling_of)
