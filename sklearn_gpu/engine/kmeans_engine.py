"""K-means behind the methods of scikit-learn's draft engine API."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.utils import check_random_state

from ..algorithms.kmeans.clustering import is_same_clustering
from ..algorithms.kmeans.distances import all_distances
from ..algorithms.kmeans.labelling import label_rows, labels_and_inertia
from ..algorithms.kmeans.lloyd import Lloyd
from ..algorithms.kmeans.seeding import Start
from ..algorithms.rows import Matrix
from ..estimators import private
from ..estimators.arrays import MatrixLike, on_host, read_on_host
from ..estimators.base import PlannedMixin
from ..estimators.kmeans_base import initial_centres, next_start, read_centres
from ..estimators.kmeans_fit import fit_of, place_rows, set_tolerance
from ..estimators.kmeans_weights import read_weights
from ..runtime import resolve_device
from .supported import authors_of

Weights: TypeAlias = ArrayLike | None


class KMeansEngine(PlannedMixin):
    """Fits and queries a :class:`sklearn.cluster.KMeans` on the configured device.

    The plugin drives it. It is also registered as ``kmeans`` in the entry-point group
    ``sklearn_engines``, which no released scikit-learn reads.

    Parameters
    ----------
    estimator : sklearn.cluster.KMeans
    """

    engine_name = "sklearn_gpu"

    def __init__(self, estimator: KMeans) -> None:
        self.estimator = estimator

    @staticmethod
    def convert_to_sklearn_types(name: str, value: object) -> Any:
        """Return a fitted attribute as scikit-learn would hold it."""
        return on_host(value)

    def accepts(self, X: object, y: object, sample_weight: Weights) -> bool:
        """Tell whether the kernels can run this fit. They take no negative weight."""
        return sample_weight is None or not np.any(np.asarray(sample_weight, np.float64) < 0)

    def _read(self, X: MatrixLike, reset: bool) -> Matrix:
        return read_on_host(X, self.estimator, reset)

    def _place(self, X: MatrixLike, sample_weight: Weights, batches: bool) -> Matrix:
        estimator, X = self.estimator, self._read(X, reset=True)
        self._rows = Lloyd(place_rows(estimator, X, sample_weight, self._planner, batches))
        self._random_state = check_random_state(estimator.random_state)
        return X

    def prepare_fit(
        self, X: MatrixLike, y: object = None, sample_weight: Weights = None
    ) -> tuple[Matrix, object, np.ndarray]:
        """Validate the input, and bring it to the device for the calls that follow."""
        X = self._place(X, sample_weight, batches=False)
        set_tolerance(self.estimator, self._rows)
        return X, y, private.check_sample_weight(sample_weight, X, dtype=X.dtype)

    def init_centroids(self, X: Matrix, sample_weight: Weights) -> np.ndarray:
        """Return the centres that a run starts from."""
        if not callable(self.estimator.init) or sparse.issparse(X):
            return initial_centres(self.estimator, self._rows.data, X, self._random_state)
        X = np.asarray(X)
        mean = X.mean(axis=0)  # scikit-learn shows a callable the centred rows.
        return initial_centres(self.estimator, self._rows.data, X - mean, self._random_state) + mean

    def _next_start(self, X: Matrix, sample_weight: Weights) -> Start:
        """The same, but k-means++ is left as its draws, so that a batch seeds its runs together."""
        if callable(self.estimator.init) or authors_of(self.init_centroids) != {"sklearn_gpu"}:
            return self.init_centroids(X, sample_weight)
        return next_start(self.estimator, self._rows.data, X, self._random_state)

    def kmeans_single(
        self, X: Matrix, sample_weight: Weights, centers_init: np.ndarray
    ) -> tuple[np.ndarray, float, np.ndarray, int]:
        """Run Lloyd's algorithm, and return the labels, inertia, centres and iterations."""
        run = fit_of(self.estimator, self._rows).run(centers_init)
        return run.labels.numpy(), run.inertia, run.centres.numpy(), run.n_iter

    def is_same_clustering(
        self, labels: np.ndarray, best_labels: np.ndarray, n_clusters: int
    ) -> bool:
        """Tell whether two runs differ only in how they number the clusters."""
        return is_same_clustering(labels, best_labels, n_clusters)

    def unshift_centers(self, X: Matrix, best_centers: np.ndarray) -> None:
        """Leave both as they are: this engine never shifts the rows."""

    def count_distinct_clusters(self, cluster_labels: np.ndarray) -> int:
        """Return the number of clusters that have a row."""
        return int(np.count_nonzero(np.bincount(cluster_labels)))

    def prepare_prediction(
        self, X: MatrixLike, sample_weight: Weights
    ) -> tuple[Matrix, np.ndarray | None]:
        """Validate the input of :meth:`get_labels` or :meth:`get_score`."""
        X = self._read(X, reset=False)
        return X, read_weights(sample_weight, X)

    def get_labels(self, X: Matrix, sample_weight: Weights) -> np.ndarray:
        """Return each row's nearest centre."""
        centres = read_centres(self.estimator, X)
        return np.asarray(label_rows(X, centres, resolve_device(), self._planner))

    def get_score(self, X: Matrix, sample_weight: np.ndarray | None) -> float:
        """Return the inertia, which the estimator's ``score`` negates."""
        centres = read_centres(self.estimator, X)
        return labels_and_inertia(X, centres, sample_weight, resolve_device(), self._planner)[1]

    def prepare_transform(self, X: MatrixLike) -> Matrix:
        """Validate the input of :meth:`get_euclidean_distances`."""
        return self._read(X, reset=False)

    def get_euclidean_distances(self, X: MatrixLike) -> np.ndarray:
        """Return the distance from each row to each centre."""
        X = read_on_host(X)  # fit_transform passes X as the user gave it.
        centres = read_centres(self.estimator, X)
        return np.asarray(all_distances(X, centres, resolve_device(), self._planner))
