"""K-means, and its seeding."""

import numbers
import warnings
from typing import Any

import numpy as np
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils._param_validation import Interval, validate_params
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from ..algorithms.dataset import Dataset
from ..algorithms.distances import all_distances
from ..algorithms.labelling import inertia_of, label_rows
from ..algorithms.lloyd import Clustering, lloyd, mean_variance
from ..algorithms.seeding import choose_seeds
from ..algorithms.slices import SlicedRows
from ..kernels.basic.extent import check_magnitude
from ..runtime import resolve_device
from .base import MATRIX_RULES, VersionedPickleMixin, all_or_nothing


def _read_weights(sample_weight: Any, X: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not np.isfinite(weights).all():
        raise ValueError("Input sample_weight contains NaN or infinity.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return np.asarray(weights)


def _is_relabelling(labels: np.ndarray, other: np.ndarray, n_clusters: int) -> bool:
    renamed = np.zeros(n_clusters, other.dtype)
    renamed[labels] = other
    return np.array_equal(renamed[labels], other)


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
) -> tuple[np.ndarray, np.ndarray]:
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
    X = check_array(X, input_name="X", **MATRIX_RULES)
    weights = _read_weights(sample_weight, X)
    if X.shape[0] < n_clusters:
        raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={n_clusters}.")
    if x_squared_norms is not None:
        n_norms = len(check_array(x_squared_norms, ensure_2d=False))
        if n_norms != X.shape[0]:
            raise ValueError(
                f"The length of x_squared_norms {n_norms} should be equal to the length of "
                f"n_samples {X.shape[0]}."
            )
    data = Dataset(X, weights, resolve_device())
    seeds = choose_seeds(data, int(n_clusters), check_random_state(random_state), n_local_trials)
    return data.rows.host_rows(seeds), seeds


class KMeans(VersionedPickleMixin, cluster.KMeans):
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
            X = validate_data(self, X, **MATRIX_RULES)
            # scikit-learn's checks need only the row count. Its variance would copy X.
            self._check_params_vs_input(np.broadcast_to(np.float32(0), (X.shape[0], 1)))
            data = Dataset(X, _read_weights(sample_weight, X), resolve_device())
            self._tol = self.tol and self.tol * mean_variance(data)
            best = self._best_run(data)

            n_found = np.count_nonzero(np.bincount(best.labels))
            if n_found < self.n_clusters:
                warnings.warn(
                    f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
                    f"({self.n_clusters}). Possibly due to duplicate points in X.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
            self.labels_, self.inertia_, self.cluster_centers_, self.n_iter_ = best
            self._n_features_out = len(best.centres)
            self._n_threads = 1  # For scikit-learn's helpers that are handed a fitted model.
        return self

    def _best_run(self, data: Dataset) -> Clustering:
        random_state = check_random_state(self.random_state)

        def run() -> Clustering:
            initial = self._initial_centres(data, random_state)
            if self.verbose:
                print("Initialization complete")
            return lloyd(data, initial, self.max_iter, self._tol, bool(self.verbose))

        best = run()
        for _ in range(self._n_init - 1):
            other = run()
            is_lower = other.inertia < best.inertia
            if is_lower and not _is_relabelling(other.labels, best.labels, self.n_clusters):
                best = other
        return best

    def _initial_centres(self, data: Dataset, random_state: np.random.RandomState) -> np.ndarray:
        rows, n_clusters = data.rows, int(self.n_clusters)
        if isinstance(self.init, str):
            if self.init == "k-means++":
                return rows.host_rows(choose_seeds(data, n_clusters, random_state))
            chances = data.probabilities()
            return rows.host_rows(random_state.choice(len(chances), n_clusters, False, chances))
        given = self.init
        if callable(given):
            given = given(rows.X, n_clusters, random_state=random_state)
        centres = check_array(given, dtype=rows.dtype, order="C", input_name="init")
        self._validate_center_shape(rows, centres)
        return centres

    def _check_test_data(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **MATRIX_RULES)

    def _centres(self, X: Any) -> np.ndarray:
        """Read the centres afresh at each call, since users may edit them."""
        centres = check_array(self.cluster_centers_, **MATRIX_RULES | {"accept_sparse": False})
        check_magnitude(float(np.abs(centres).max()), "cluster_centers_", centres.dtype)
        if centres.shape[1] != X.shape[1]:
            raise ValueError(
                f"cluster_centers_ has {centres.shape[1]} features, and X has {X.shape[1]}."
            )
        return centres

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's nearest centre, as int32. Ties go to the lower index."""
        X = self._check_test_data(X)
        return label_rows(X, self._centres(X), resolve_device())

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Cluster the rows of X, and return their distances to the centres."""
        self.fit(X, sample_weight=sample_weight)
        return self._transform(self._check_test_data(X))

    def _transform(self, X: Any) -> np.ndarray:
        return all_distances(X, SlicedRows(self._centres(X), resolve_device()))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of the rows' squared distances to their nearest centres."""
        X = self._check_test_data(X)
        return -inertia_of(X, self._centres(X), _read_weights(sample_weight, X), resolve_device())
