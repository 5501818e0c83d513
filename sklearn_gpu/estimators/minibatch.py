"""Mini-batch k-means."""

import numpy as np
from sklearn import cluster
from sklearn.utils import check_random_state

from ..algorithms.kmeans.dataset import Dataset
from ..algorithms.kmeans.labelling import labels_and_inertia
from ..algorithms.kmeans.lloyd import Lloyd
from ..algorithms.kmeans.minibatch import (
    absorb,
    draw_batches,
    draw_sample,
    reassign,
    squared_shift,
    subset,
)
from ..algorithms.kmeans.weights import probabilities
from ..algorithms.rows.matrix import Converted, Matrix
from ..kernels.basic.extent import checked_greatest
from ..kernels.tuning import ceil_div
from ..runtime import Device
from ..runtime.progress import tracked
from .arrays import MatrixLike, ValuesLike, beside, device_for, on_host, read_matrix
from .base import all_or_nothing
from .kmeans_base import NearestCentreMixin, initial_centres, read_centres, read_weights, stand_in


class MiniBatchKMeans(NearestCentreMixin, cluster.MiniBatchKMeans):
    """K-means from small random batches, with exact assignments, on the configured device.

    It has the parameters, attributes and methods of :class:`sklearn.cluster.MiniBatchKMeans`.
    Weights may not be negative.

    Examples
    --------
    >>> from sklearn_gpu import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, init=[[0], [9]])
    >>> model.partial_fit([[0], [10]]).partial_fit([[1], [12]]).cluster_centers_
    array([[ 0.5],
           [11. ]])
    """

    n_steps_: int
    _counts: np.ndarray
    _ewa_inertia: float | None

    def fit(
        self, X: MatrixLike, y: object = None, sample_weight: ValuesLike | None = None
    ) -> "MiniBatchKMeans":
        """Cluster the rows of X, which batches draw by their `sample_weight`. y is ignored."""
        self._validate_params()
        with all_or_nothing(self):
            given, X = X, read_matrix(X, self, reset=True)
            self._start(X)
            data = self._dataset(X, sample_weight)
            self._tol = self.tol and self.tol * Lloyd(data).mean_variance()
            random_state = check_random_state(self.random_state)
            centres = self._descend(data, self._best_start(data, random_state), random_state)
            self.n_iter_ = ceil_div(self.n_steps_ * self._batch_size, X.shape[0])
            if not self.compute_labels:
                total_weight = X.shape[0] if data.weights is None else data.weights.sum()
                mean = self._first_inertia if self._ewa_inertia is None else self._ewa_inertia
                self.inertia_ = mean * total_weight
            self._finish(given, data, centres)
        return self

    def partial_fit(
        self, X: MatrixLike, y: object = None, sample_weight: ValuesLike | None = None
    ) -> "MiniBatchKMeans":
        """Take one step, with all of X as the batch. y is ignored."""
        self._validate_params()
        with all_or_nothing(self):
            is_first = not hasattr(self, "cluster_centers_")
            given, X = X, read_matrix(X, self, reset=is_first)
            data = self._dataset(X, sample_weight)
            if not hasattr(self, "_random_state"):
                self._random_state = check_random_state(self.random_state)
            if is_first:
                self._start(X)
                centres = self._initial_centres(data, self._random_state)
            else:
                centres, self._counts = read_centres(self, X), self._counts.copy()
            weights = np.ones(X.shape[0]) if data.weights is None else data.weights
            batch = X[:] if isinstance(X, Converted) else on_host(X)
            centres, _ = self._step(batch, weights, centres, data.device, self._random_state)
            self._finish(given, data, centres)
        return self

    def _dataset(self, X: Matrix, sample_weight: ValuesLike | None) -> Dataset:
        weights, k = read_weights(sample_weight, X), int(self.n_clusters)
        return Dataset(X, weights, device_for(X), self._planner, "minibatch", k, n_passes=1)

    def _start(self, X: Matrix) -> None:
        """Apply scikit-learn's rules for the parameters, but not yet for tol."""
        names = "n_clusters", "init", "n_init", "batch_size", "init_size"
        rules = cluster.MiniBatchKMeans(tol=0, **{name: getattr(self, name) for name in names})
        rules._check_params_vs_input(stand_in(X))
        self._n_init, self._batch_size = rules._n_init, rules._batch_size
        self._init_size, self._n_threads = rules._init_size, 1
        self._counts = np.zeros(self.n_clusters)
        self._ewa_inertia = self._ewa_inertia_min = None
        self._no_improvement = self._n_since_last_reassign = self.n_steps_ = 0

    def _initial_centres(self, data: Dataset, random_state: np.random.RandomState) -> np.ndarray:
        if self._init_size < data.rows.shape[0]:
            rows, weights = draw_sample(data, self._init_size, random_state)
            is_weightless = weights is not None and not weights.any()
            data = data if is_weightless else Dataset(rows, weights, data.device, self._planner)
        shown = on_host(data.X) if callable(self.init) else None
        centres = initial_centres(self, data, shown, random_state)
        checked_greatest(centres, "init")
        return centres

    def _best_start(self, data: Dataset, random_state: np.random.RandomState) -> np.ndarray:
        rows, weights = draw_sample(data, self._init_size, random_state)

        def attempt(number: int) -> tuple[float, np.ndarray]:
            if self.verbose:
                print(f"Init {number}/{self._n_init} with method {self.init}")
            centres = self._initial_centres(data, random_state)
            inertia = labels_and_inertia(
                rows, centres, weights, data.device, self._planner.quiet()
            )[1]
            if self.verbose:
                print(f"Inertia for init {number}/{self._n_init}: {inertia}")
            return inertia, centres

        return min(map(attempt, range(1, self._n_init + 1)), key=lambda start: start[0])[1]

    def _descend(
        self, data: Dataset, centres: np.ndarray, random_state: np.random.RandomState
    ) -> np.ndarray:
        n_rows, weights = data.rows.shape[0], np.ones(self._batch_size)
        n_steps = self.max_iter * n_rows // self._batch_size
        batches = draw_batches(probabilities(n_rows, data.weights), self._batch_size, random_state)
        for step in tracked(range(n_steps), "Mini-batch k-means", "steps"):
            batch, previous = subset(data.rows, next(batches)), centres
            centres, inertia = self._step(batch, weights, centres, data.device, random_state)
            if step == 0:  # The running average starts at the second step, if there is one.
                self._first_inertia = inertia / self._batch_size
            shift = squared_shift(centres, previous)
            if self._mini_batch_convergence(step, n_steps, n_rows, shift, inertia):
                break
        return centres

    def _step(
        self,
        batch: Matrix,
        weights: np.ndarray,
        centres: np.ndarray,
        device: Device,
        random_state: np.random.RandomState,
    ) -> tuple[np.ndarray, float]:
        reassigns = self._random_reassign()
        centres, inertia = absorb(
            batch, weights, centres, self._counts, device, self._planner.quiet()
        )
        if reassigns:
            n_moved = reassign(batch, centres, self._counts, self.reassignment_ratio, random_state)
            if n_moved and self.verbose:
                print(f"[MiniBatchKMeans] Reassigning {n_moved} cluster centers.")
        self.n_steps_ += 1
        return centres, inertia

    def _finish(self, given: MatrixLike, data: Dataset, centres: np.ndarray) -> None:
        self.cluster_centers_, self._n_features_out = beside(given, centres), len(centres)
        if self.compute_labels:
            labels, self.inertia_ = labels_and_inertia(
                data.X, centres, data.weights, data.device, self._planner.quiet()
            )
            self.labels_ = beside(given, labels)
