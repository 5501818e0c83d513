"""K-means, and its seeding."""

import numbers
import warnings
from typing import Any

import numpy as np
from sklearn import cluster
from sklearn.cluster._kmeans import _BaseKMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils._param_validation import Interval, validate_params
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from ..algorithms.dataset import Dataset
from ..algorithms.distances import all_distances
from ..algorithms.labelling import inertia_of, label_rows
from ..algorithms.lloyd import Clustering, lloyd, mean_variance
from ..algorithms.seeding import choose_seeds
from ..kernels.basic.extent import checked_greatest
from ..runtime.exchange import device_of
from .arrays import MATRIX_RULES, as_array, beside, device_for, on_host, read_matrix
from .base import VersionedPickleMixin, all_or_nothing


def stand_in(X: Any) -> np.ndarray:
    """Return an array as long as X, for scikit-learn's checks, which can't read a tensor."""
    return np.broadcast_to(np.float32(0), (X.shape[0], 1))


def read_weights(sample_weight: Any, X: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = _check_sample_weight(
        on_host(sample_weight), stand_in(X), dtype=np.float64, ensure_non_negative=True
    )
    if not np.isfinite(weights).all():
        raise ValueError("Input sample_weight contains NaN or infinity.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    if np.log10(weights.max()) - np.log10(weights.min(where=weights > 0, initial=np.inf)) > 400:
        raise ValueError("Sample weights other than zero must be within 1e400 times each other.")
    return np.asarray(weights)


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


def resolve_parameters(model: Any, X: Any) -> None:
    """Apply scikit-learn's rules for n_clusters, n_init and algorithm, but not yet for tol."""
    rules = cluster.KMeans(
        model.n_clusters, init=model.init, n_init=model.n_init, algorithm=model.algorithm, tol=0
    )
    rules._check_params_vs_input(stand_in(X))
    model._n_init, model._algorithm = rules._n_init, rules._algorithm


def initial_centres(
    model: Any, data: Dataset, X: Any, random_state: np.random.RandomState
) -> np.ndarray:
    """Follow the model's `init`. A callable one is given X."""
    rows, n_clusters = data.rows, int(model.n_clusters)
    if isinstance(model.init, str):
        if model.init == "k-means++":
            return rows.host_rows(choose_seeds(data, n_clusters, random_state))
        chances = data.probabilities()
        return rows.host_rows(random_state.choice(len(chances), n_clusters, False, chances))
    return given_centres(model, rows, X, random_state)


def given_centres(model: Any, rows: Any, X: Any, random_state: np.random.RandomState) -> np.ndarray:
    """Read an `init` that is an array or a callable, for rows of this shape and dtype."""
    given = model.init
    if callable(given):
        given = given(as_array(X), int(model.n_clusters), random_state=random_state)
    centres = check_array(on_host(given), dtype=rows.dtype, order="C", ensure_all_finite=False)
    model._validate_center_shape(rows, centres)
    return centres


def warn_of_missing_clusters(n_found: int, n_clusters: int) -> None:
    if n_found < n_clusters:
        warnings.warn(
            f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
            f"({n_clusters}). Possibly due to duplicate points in X.",
            ConvergenceWarning,
            stacklevel=3,
        )


def read_centres(model: Any, X: Any) -> np.ndarray:
    """Return the centres: read afresh at each call, since users may edit them."""
    rules = MATRIX_RULES | {"accept_sparse": False}
    centres = check_array(on_host(model.cluster_centers_), **rules)
    checked_greatest(centres, "cluster_centers_")
    if centres.shape[1] != X.shape[1]:
        raise ValueError(
            f"cluster_centers_ has {centres.shape[1]} features, and X has {X.shape[1]}."
        )
    return centres


class NearestCentreMixin(VersionedPickleMixin, _BaseKMeans):
    """What a fitted k-means model says about new rows."""

    def _read_query(self, X: Any) -> tuple[Any, np.ndarray]:
        check_is_fitted(self)
        X = read_matrix(X, self)
        return X, read_centres(self, X)

    def predict(self, X: Any) -> Any:
        """Return each row's nearest centre, as int32. Ties go to the lower index."""
        rows, centres = self._read_query(X)
        return beside(X, label_rows(rows, centres, device_for(rows)))

    def transform(self, X: Any) -> Any:
        """Return the distance from each row to each centre."""
        return self._transform(X)

    def _transform(self, X: Any) -> Any:
        """scikit-learn's fit_transform calls this with X as the user gave it."""
        rows, centres = self._read_query(X)
        return beside(X, all_distances(rows, centres, device_for(rows)))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of the rows' squared distances to their nearest centres."""
        rows, centres = self._read_query(X)
        return -inertia_of(rows, centres, read_weights(sample_weight, rows), device_for(rows))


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

        best = run()
        for _ in range(self._n_init - 1):
            other = run()
            if other.inertia < best.inertia and not other.is_relabelling_of(best):
                best = other
        return best
