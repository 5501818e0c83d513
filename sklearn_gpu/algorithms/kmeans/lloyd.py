"""Runs of Lloyd's algorithm on one device."""

import weakref
from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np
from scipy import sparse

from ...kernels.basic.extent import QueuedExtent, checked_greatest
from ...kernels.basic.rows import fill, full
from ...kernels.codecs import Segment
from ...kernels.kmeans.assign import make_own_distances_kernel
from ...kernels.kmeans.sphere import put_on_sphere
from ...runtime import Tensor
from ...runtime.replay import Replayed
from ...runtime.transfer import download_later
from ..plan import Plan
from ..rows.matrix import Matrix, dense
from ..rows.output import Array, copy_array
from .assignment import (
    CentresOnBlocks,
    CentresOnIslands,
    GatheredRows,
    NearestCentre,
    PrunedCentres,
)
from .clustering import Clustering
from .dataset import CheckedRows, Dataset, off_device
from .fit import Shift, Steps, Tolerance
from .means import ClusterMeans
from .on_host import HostRun, host_mean_variance
from .run import Run
from .sparse.lloyd import SparseRun, sparse_on_sphere
from .sparse.rows import as_csr
from .sparse.turns import RunInTurns
from .sphere import on_sphere
from .weights import queue_weighted_sum, uniform_weights

_REDUCTIONS = {
    "pairs": NearestCentre,
    "pruned": PrunedCentres,
    "gathered": GatheredRows,
    "blocks": CentresOnBlocks,
    "islands": CentresOnIslands,
}


def _measure(data: Dataset, centres: Tensor, labels: Tensor, distances: Tensor) -> Tensor:
    """Write each row's key to its own centre."""
    own_distances = make_own_distances_kernel(
        centres.dtype, centres.dtype, data.directions, device=data.device
    )
    with data.rows.segments() as segments:
        for start, rows, _ in segments:
            own_distances(rows, centres, labels[start:], distances[start:])
    return distances


def _keys_to_mean(data: Dataset) -> Tensor:
    (n_rows, n_features), device = data.rows.shape, data.device
    if data.sparse_rows is not None:
        start = sparse.csr_array(([1], [0], [0, 1]), (1, n_features), data.X.dtype)
        return SparseRun(data, data.sparse_rows, start, weighted=False).keys_to_mean()
    means = ClusterMeans(data, 1, is_weighted=False)
    labels = fill(data.budget.per_row(n_rows, "int32"), 0)
    means.count_all(data.rows, labels)
    n_empty, total = full(1, 0, "int32", device), Tensor.empty((), "float64", device=device)
    means.weigh(n_empty)
    mean = Tensor.from_numpy(np.eye(1, n_features, dtype=data.rows.dtype), device=device)
    means.move_centres(mean, n_empty, total)
    return _measure(data, mean, labels, data.budget.per_row(n_rows, "float64"))


def _queue_mean_variance(data: Dataset) -> Callable[[], float]:
    (n_rows, n_features), device = data.rows.shape, data.device
    distances = data.weights.without_zero_rows(_keys_to_mean(data))
    share = uniform_weights(1 / (n_rows * n_features), n_rows, device)
    total = queue_weighted_sum(distances, share, Tensor.empty((), "float64", device=device))
    read = download_later(total)
    return cache(lambda: float(read()))


def _greatest(data: Dataset, initial: Array | CheckedRows) -> float:
    """Refuse bad rows, and then bad centres. Both are measured before the host reads either."""
    queued = QueuedExtent(initial, "init") if isinstance(initial, Tensor) else None
    data.validate()
    own = 0.0
    if queued is not None:
        own = queued.checked().greatest
    elif isinstance(initial, np.ndarray):
        own = checked_greatest(initial, "init")
    return max(data.point_extent.greatest, 0.0 if data.directions else own)


class DeviceRun(Run):
    """The tensors and closures of one run on dense rows."""

    def __init__(self, data: Dataset, initial: Array | CheckedRows, plan: Plan) -> None:
        self._greatest = _greatest(data, initial)
        initial = initial.values if isinstance(initial, CheckedRows) else initial
        super().__init__(data, len(initial))
        self.centres = Tensor.empty(initial.shape, initial.dtype, device=data.device)
        copy_array(initial, self.centres)
        if data.directions:
            put_on_sphere(self.centres)
        # Not bound methods: a cycle through self would hold the device's memory until a collection.
        self._move = Replayed(partial(DeviceRun._move_centres, weakref.proxy(self)))
        self._follow(plan)

    def _follow(self, plan: Plan) -> None:
        data, kind = self.data, _REDUCTIONS[plan.route]
        packed, frame = data.packed(plan, self._greatest)
        self.nearest = kind(
            packed, frame, self.centres, self._counters, plan, data.budget, self._n_measured
        )
        self._plan = plan
        relabel = partial(DeviceRun._assign_rows, weakref.proxy(self), True)
        is_repeatable = packed.kept and self.nearest.is_repeatable  # An upload is not.
        self._relabel = Replayed(relabel) if is_repeatable else relabel

    def _reconsider(self) -> None:
        """The screen has left many pairs, so the plan may now be another."""
        if (plan := self.data.plan(len(self.centres))).route != self._plan.route:
            self.data.planner.announce(plan)
            del self.nearest, self._relabel  # Their buffers make room.
            self._follow(plan)
        self._plan = plan

    @cached_property
    def means(self) -> ClusterMeans:
        return ClusterMeans(self.data, len(self.centres))

    def assign(self, counts_rows: bool) -> None:
        if counts_rows and self.data.n_wasted >= self._plan.most_wasted:
            self._reconsider()
        if counts_rows and "means" in vars(self):  # Making them must not be replayed.
            self._relabel()
        else:
            self._assign_rows(counts_rows)

    def assign_to(self, centres: np.ndarray) -> int:
        """Label and count the rows for centres moved elsewhere. Return how many labels changed."""
        self.centres.upload(centres)
        self.assign(counts_rows=True)
        return self._outcome_later()()[0]

    def own_keys(self) -> Tensor:
        return _measure(self.data, self.centres, self.labels, self._distances)

    def totals(self) -> np.ndarray:
        return self.means.totals()

    def _assign_rows(self, counts_rows: bool) -> None:
        self._counters._zero()
        self._counts_rows = counts_rows
        self.nearest.run(self)

    def place_for(self, x: Segment) -> Tensor:
        return self.labels[x.start : x.stop]

    def collect(self, x: Segment) -> None:
        if self._counts_rows:
            self.means.count(x.start, x.rows, self.place_for(x))

    def _move_centres(self) -> None:
        self.means.weigh(self._counters[1:])
        self.means.move_centres(self.centres, self._counters[1:], self._total)

    def _update(self) -> Callable[[], tuple[int, int, Shift]]:
        self._move()
        return self._outcome_later()

    def _cluster_weights(self) -> Tensor:
        return self.means.cluster_weights

    def _count_all(self) -> None:
        self.means.count_all(self.data.rows, self.labels)
        self.means.weigh(self._counters[1:])

    def _move_all(self) -> None:
        self.means.move_centres(self.centres, self._counters[1:], self._total, moves_empty=True)


def start_run(
    data: Dataset, initial: Matrix | CheckedRows, iterates: bool = True
) -> DeviceRun | SparseRun | RunInTurns | HostRun:
    """Centres that are a tensor must be contiguous, and of the rows' dtype and device."""
    if data.sparse_rows is not None:
        _ = data.extent  # Bad rows are named before bad centres.
        centres = as_csr(off_device(initial))
        centres = sparse_on_sphere(centres) if data.directions else centres
        job = data.job._replace(k=centres.shape[0])
        if size := data.sparse_rows.centres_per_turn(centres, job, data.planner):
            return RunInTurns(data, data.sparse_rows, centres, size)
        return SparseRun(data, data.sparse_rows, centres)
    plan = data.plan(initial.shape[0], iterates)
    if plan.route != "host":
        initial = initial if isinstance(initial, Tensor | CheckedRows) else dense(initial)
        return DeviceRun(data, initial, plan)
    checked_greatest(given := dense(off_device(initial)), "init")
    return HostRun(data, on_sphere(given) if data.directions else given)


class Lloyd:
    """A dataset, as a :class:`Fit` takes it."""

    def __init__(self, data: Dataset) -> None:
        self.data, self._owes_variance = data, False

    def check_room_for_sums(self, n_clusters: int) -> None:
        """Refuse a limit that no slicing can meet now: seeding streamed rows may take hours."""
        data = self.data
        if not data.rows.kept and data.device.has_float64 and data.sparse_rows is None:
            data.within_memory(partial(ClusterMeans, data, n_clusters), n_clusters)

    def _mean_variance_later(self) -> Callable[[], float]:
        data = self.data
        if not data.device.has_float64:
            known = data.within_memory(partial(host_mean_variance, data), n_centres=1)
            return lambda: known
        return data.within_memory(partial(_queue_mean_variance, data), n_centres=1)

    def mean_variance(self) -> float:
        return self._mean_variance_later()()

    def tolerance(self, share: float) -> Tolerance:
        """Return that share of the mean variance. A GPU's first dense run will queue it."""
        if not share:
            return lambda: share
        device = self.data.device
        self._owes_variance = (
            device.kind == "gpu" and device.has_float64 and bool(self.data.rows.kept)
        )
        if not self._owes_variance:
            self._variance = self._mean_variance_later()
        return lambda: share * self._variance()

    def cluster(self, initial: Matrix | CheckedRows, iterate: Callable[[Steps], int]) -> Clustering:
        def attempt() -> Clustering:
            run = start_run(self.data, initial)
            if self._owes_variance:
                self._variance, self._owes_variance = _queue_mean_variance(self.data), False
            n_iter = iterate(run)
            inertia = run.inertia_later()
            return Clustering.queued(run.labels, run.centres, n_iter, inertia, self.data.weights)

        return self.data.within_memory(attempt, initial.shape[0])
