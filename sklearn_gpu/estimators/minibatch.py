"""Mini-batch k-means."""

import numpy as np
from sklearn import cluster
from sklearn.utils import check_random_state

from ..algorithms.kmeans.dataset import Dataset
from ..algorithms.kmeans.descent import Descent, DeviceDescent, HostDescent
from ..algorithms.kmeans.labelling import labels_and_inertia
from ..algorithms.kmeans.lloyd import Lloyd
from ..algorithms.kmeans.minibatch import (
    BatchDraws,
    Centres,
    absorb,
    draw_sample,
    light_centres,
    reassign,
    squared_shift,
    subset,
)
from ..algorithms.kmeans.sparse.rows import as_csr
from ..algorithms.rows.matrix import Converted, Matrix, dense
from ..kernels.basic.extent import checked_greatest
from ..kernels.tuning import ceil_div
from ..runtime.float_mode import standard_float_mode
from ..runtime.progress import Progress
from .arrays import MatrixLike, ValuesLike, beside, device_for, on_host, read_matrix
from .base import all_or_nothing
from .kmeans_base import NearestCentreMixin, initial_centres, read_centres
from .kmeans_weights import read_weights, stand_in

_LIKELY_STEPS = 200  # Before the inertia stops improving.


def aims_of(model: cluster.MiniBatchKMeans, n_rows: int, batch_size: int) -> tuple[int, int, bool]:
    """Return a plan's `k`, `n_passes` and `seeds`. Without a batch size, it is for one step."""
    n_steps = int(model.max_iter) * n_rows // batch_size if batch_size else 1
    if model.max_no_improvement is not None:
        n_steps = min(n_steps, _LIKELY_STEPS)
    starts = batch_size or not hasattr(model, "cluster_centers_")
    seeds = starts and isinstance(model.init, str) and model.init == "k-means++"
    return int(model.n_clusters), n_steps, bool(seeds)


def _for_route(centres: np.ndarray, data: Dataset) -> Centres:
    return centres if data.sparse_rows is None else as_csr(centres)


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
        with all_or_nothing(self), standard_float_mode():
            given, X = X, read_matrix(X, self, reset=True)
            self._start(X)
            data = self._dataset(X, sample_weight, int(self._batch_size))
            self._tol = self.tol and self.tol * Lloyd(data).mean_variance()
            random_state = check_random_state(self.random_state)
            with data.advising():
                start = self._best_start(data, random_state)
            before = dict(vars(self)), random_state.get_state(legacy=False)

            def attempt() -> Centres:
                self.__dict__.update(before[0])
                random_state.set_state(before[1])
                return self._descend(data, start, random_state)

            centres = data.within_memory(attempt, len(start))
            self.n_iter_ = ceil_div(self.n_steps_ * self._batch_size, X.shape[0])
            if not self.compute_labels:
                weights = data.weights.on_host
                total_weight = X.shape[0] if weights is None else weights.sum()
                mean = self._first_inertia if self._ewa_inertia is None else self._ewa_inertia
                self.inertia_ = mean * total_weight
            self._finish(given, data, centres)
        return self

    def partial_fit(
        self, X: MatrixLike, y: object = None, sample_weight: ValuesLike | None = None
    ) -> "MiniBatchKMeans":
        """Take one step, with all of X as the batch. y is ignored."""
        self._validate_params()
        with all_or_nothing(self), standard_float_mode():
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
            weights = np.ones(X.shape[0]) if data.weights.on_host is None else data.weights.on_host
            batch = X[:] if isinstance(X, Converted) else on_host(X)
            reassigns, where = self._random_reassign(), (data.device, self._planner.quiet())
            moved, _ = absorb(batch, weights, _for_route(centres, data), self._counts, *where)
            if reassigns:
                moved = self._reassign(batch, moved, self._random_state)
            self.n_steps_ += 1
            self._finish(given, data, moved)
        return self

    def _dataset(self, X: Matrix, sample_weight: ValuesLike | None, batch_size: int = 0) -> Dataset:
        weights, aims = read_weights(sample_weight, X), aims_of(self, X.shape[0], batch_size)
        return Dataset(
            X, weights, device_for(X), self._planner, "minibatch", *aims, batch_size=batch_size
        )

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
            if not is_weightless:
                where = data.device, self._planner.quiet()
                data = Dataset(rows, weights, *where, k=int(self.n_clusters), n_passes=0)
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
    ) -> Centres:
        n_rows, size = data.rows.shape[0], int(self._batch_size)
        n_steps = int(self.max_iter) * n_rows // size
        draws = BatchDraws(n_rows, data.weights.on_host, size, random_state)
        plan, depth = data.plan(len(centres)), 1
        most_ahead = plan.n_at_once if data.sparse_rows is None else 0
        descent: Descent
        if most_ahead:
            descent = DeviceDescent(data, centres, self._counts, plan)
        else:
            descent = HostDescent(data, _for_route(centres, data), self._counts)
        with Progress("Mini-batch k-means", n_steps, "steps") as progress:
            while True:
                batches = draws.draw(min(depth, n_steps - self.n_steps_))
                n_taken, moved, stops = self._judge(descent, batches, draws, data, n_steps)
                progress.advance(n_taken)
                if stops or self.n_steps_ == n_steps:
                    return descent.centres(n_taken) if moved is None else moved
                if moved is None:
                    descent.go_on_from(n_taken)
                else:
                    descent.restart(moved, self._counts)
                depth = min(2 * depth, most_ahead or 1) if moved is None else 1

    def _judge(
        self, descent: Descent, batches: np.ndarray, draws: BatchDraws, data: Dataset, n_steps: int
    ) -> tuple[int, Centres | None, bool]:
        """Follow scikit-learn's rules through some steps, up to one that reassigns or converges.

        Return how many count, the centres if any was reassigned, and whether to stop.
        """
        for n_taken, (counts, inertia) in enumerate(descent.take(batches), 1):
            reassigns, moved = self._random_reassign(), None
            self._counts, step = counts, self.n_steps_
            if reassigns and light_centres(counts, self.reassignment_ratio).any():
                draws.keep(n_taken)
                batch = subset(data.rows, batches[n_taken - 1])
                moved = self._reassign(batch, descent.centres(n_taken), draws.random_state)
            if step == 0:  # The running average starts at the second step, if there is one.
                self._first_inertia = inertia / self._batch_size
            shift = 0.0
            if self._tol:
                after = descent.centres(n_taken) if moved is None else moved
                shift = squared_shift(after, descent.centres(n_taken - 1))
            self.n_steps_ += 1
            stops = self._mini_batch_convergence(step, n_steps, data.rows.shape[0], shift, inertia)
            if stops and moved is None:
                draws.keep(n_taken)
            if stops or moved is not None:
                break
        return n_taken, moved, stops

    def _reassign(
        self, batch: Matrix, centres: Centres, random_state: np.random.RandomState
    ) -> Centres:
        ratio = self.reassignment_ratio
        centres, n_moved = reassign(batch, centres, self._counts, ratio, random_state)
        if n_moved and self.verbose:
            print(f"[MiniBatchKMeans] Reassigning {n_moved} cluster centers.")
        return centres

    def _finish(self, given: MatrixLike, data: Dataset, centres: Centres) -> None:
        self.cluster_centers_ = beside(given, dense(centres))
        self._n_features_out = centres.shape[0]
        if self.compute_labels:
            labels, self.inertia_ = labels_and_inertia(
                data.X, centres, data.weights.on_host, data.device, self._planner.quiet()
            )
            self.labels_ = beside(given, labels)
