"""Runs of Lloyd's algorithm on one device, with scikit-learn's rule for empty clusters."""

import struct
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ...kernels.basic.elementwise import make_binary_kernel
from ...kernels.basic.extent import checked_greatest, make_extent_kernel
from ...kernels.basic.rows import fill, full
from ...kernels.basic.topk import make_topk_kernel
from ...kernels.codecs import Segment
from ...kernels.kmeans.assign import make_own_distances_kernel
from ...kernels.kmeans.distinct import count_distinct_labels
from ...kernels.tuning import power_of_two_above
from ...runtime import CopyRegion, Tensor
from ...runtime.replay import Replayed
from ...runtime.transfer import download_later
from ..plan import Plan
from ..rows.output import Array
from .assignment import CentresOnBlocks, NearestCentre, PrunedCentres
from .dataset import Dataset
from .fit import Steps
from .gathering import GatheredRows
from .means import ClusterMeans
from .on_host import HostRun, host_mean_variance
from .sphere import inertia_from, on_sphere
from .weights import device_weights, uniform_weights, weighted_sum

_OUTCOME = struct.Struct("iid")  # Changed labels, empty clusters, and the shift.
_REDUCTIONS = {
    "pairs": NearestCentre,
    "pruned": PrunedCentres,
    "gathered": GatheredRows,
    "blocks": CentresOnBlocks,
}


class Clustering(NamedTuple):
    """The outcome of a run, still on its device."""

    labels: Tensor
    inertia: float
    centres: Tensor
    n_iter: int
    n_distinct_labels: Tensor | int
    weights: np.ndarray | None

    def n_clusters_found(self) -> int:
        return int(np.asarray(self.n_distinct_labels))

    def is_relabelling_of(self, other: "Clustering") -> bool:
        """Rows without weight don't count."""
        counted = slice(None) if self.weights is None else self.weights > 0
        own, others = self.labels.numpy()[counted], other.labels.numpy()[counted]
        return is_same_clustering(own, others, len(self.centres))


def is_same_clustering(labels: np.ndarray, other_labels: np.ndarray, n_clusters: int) -> bool:
    """Tell whether both divide the rows alike, whatever numbers they give the clusters."""

    def determines(first: np.ndarray, second: np.ndarray) -> bool:
        renamed = np.zeros(n_clusters, second.dtype)
        renamed[first] = second
        return np.array_equal(renamed[first], second)

    return determines(labels, other_labels) and determines(other_labels, labels)


def _measure(data: Dataset, centres: Tensor, labels: Tensor, distances: Tensor) -> Tensor:
    """Write each row's key to its own centre."""
    own_distances = make_own_distances_kernel(
        centres.dtype, centres.dtype, data.directions, device=data.device
    )
    with data.rows.segments() as segments:
        for start, rows, _ in segments:
            own_distances(rows, centres, labels[start:], distances[start:])
    return distances


def _without_zero_rows(data: Dataset, distances: Tensor) -> Tensor:
    """On the sphere such rows are far from every centre, and yet call for none."""
    if data.lengths.has_direction is not None:
        shape, mask = distances.shape, data.lengths.has_direction.astype(np.float64)
        multiply = make_binary_kernel(shape, shape, "f8", "multiply", device=data.device)
        multiply(distances, device_weights(mask, len(mask), data.budget), out=distances)
    return distances


def _mean_variance(data: Dataset) -> float:
    (n_rows, n_features), device = data.rows.shape, data.device
    means = ClusterMeans(data, 1, weights=None)
    labels = fill(data.budget.per_row(n_rows, "int32"), 0)
    means.count_all(data.rows, labels)
    n_empty, total = full(1, 0, "int32", device), Tensor.empty((), "float64", device=device)
    means.weigh(n_empty)
    mean = Tensor.from_numpy(np.eye(1, n_features, dtype=data.rows.dtype), device=device)
    means.move_centres(mean, n_empty, total)
    distances = _measure(data, mean, labels, data.budget.per_row(n_rows, "float64"))
    share = uniform_weights(1 / (n_rows * n_features), n_rows, device)
    return weighted_sum(_without_zero_rows(data, distances), share, total)


def _greatest(initial: Array) -> float:
    if isinstance(initial, Tensor):
        return make_extent_kernel(initial.dtype, device=initial.device)(initial, "init").greatest
    return checked_greatest(initial, "init")


class DeviceRun:
    """The tensors and closures of one run."""

    def __init__(self, data: Dataset, initial: Array, plan: Plan) -> None:
        self.data, budget = data, data.budget
        packed, frame = data.packed(plan, _greatest(initial))
        self.centres = Tensor.empty(initial.shape, initial.dtype, device=data.device)
        if isinstance(initial, Tensor):
            initial.copy_to(self.centres)
        else:
            self.centres.upload(initial)
        self.labels = fill(budget.per_row(packed.shape[0], "int32"), -1)
        # One block in the layout of _OUTCOME, so that one copy brings it to the host.
        self._outcome = budget.empty(4, "int32")
        self._counters = self._outcome[:2]
        self._total = Tensor(self._outcome._memory, np.dtype("float64"), (), (), offset=1)
        kind = _REDUCTIONS[plan.route]
        self.nearest = kind(packed, frame, self.centres, self._counters, plan, budget)
        # Not bound methods: a cycle through self would hold the device's memory until a collection.
        relabel = partial(DeviceRun._assign_rows, weakref.proxy(self), True)
        is_repeatable = packed.kept and self.nearest.is_repeatable  # An upload is not.
        self._relabel = Replayed(relabel) if is_repeatable else relabel
        self._move = Replayed(partial(DeviceRun._move_centres, weakref.proxy(self)))

    # What follows is made when first needed, by which time the device has work to do meanwhile.
    @cached_property
    def means(self) -> ClusterMeans:
        return ClusterMeans(self.data, len(self.centres), self.data.weights)

    @cached_property
    def _weights(self) -> Tensor:
        return device_weights(self.data.given_weights, len(self.labels), self.data.budget)

    @cached_property
    def _distances(self) -> Tensor:
        return self.data.budget.per_row(len(self.labels), "float64")

    @cached_property
    def _farthest(self) -> list[Tensor]:
        return [self.data.budget.empty(len(self.centres), of) for of in ("f8", "i8")]

    def assign(self, counts_rows: bool) -> None:
        """Label the rows, in one pass that can also move them between the clusters' sums."""
        if counts_rows and "means" in vars(self):  # Making them must not be replayed.
            self._relabel()
        else:
            self._assign_rows(counts_rows)

    def assign_to(self, centres: np.ndarray) -> int:
        """Label and count the rows for centres moved elsewhere. Return how many labels changed."""
        self.centres.upload(centres)
        self.assign(counts_rows=True)
        return int(self._counters[0].numpy())

    def own_keys(self) -> Tensor:
        """Return each row's key to its own centre."""
        return _measure(self.data, self.centres, self.labels, self._distances)

    def own_distances(self) -> np.ndarray:
        return self.own_keys().numpy()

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

    def update(self) -> Callable[[], tuple[int, int, float]]:
        """Queue the move of the centres to the means, which does nothing if a cluster is empty.

        Return what waits for the number of changed labels, of empty clusters, and for the shift.
        """
        self._move()
        outcome = download_later(self._outcome)
        return lambda: _OUTCOME.unpack(outcome().tobytes())

    def update_with_empty_clusters(self) -> float:
        """Fill the empty clusters, move the centres, and return their total squared shift."""
        self._fill_empty_clusters()
        self._counters._zero()
        self.means.move_centres(self.centres, self._counters[1:], self._total, moves_empty=True)
        return float(self._total.numpy())

    def _fill_empty_clusters(self) -> None:
        """Count the rows farthest from their centres in the empty clusters. Labels don't change."""
        empty = self.means.empty_clusters()
        distances = self.own_keys()
        k = min(power_of_two_above(len(empty)), len(self.centres))
        topk = make_topk_kernel(distances.shape, "f8", k, largest=True, device=self.data.device)
        greatest, farthest = topk(
            _without_zero_rows(self.data, distances), out=tuple(top[:k] for top in self._farthest)
        )
        if greatest[0].numpy() <= self.data.key_of_equals:  # Too few rows are distinct.
            return
        rows = farthest[: len(empty)].numpy()
        own = np.empty(len(empty), np.int32)
        self.labels.download(own, [CopyRegion(row, i, 1) for i, row in enumerate(rows)])
        places = [CopyRegion(i, row, 1) for i, row in enumerate(rows)]
        self.labels.upload(empty, places)
        self.means.count_all(self.data.rows, self.labels)
        self.labels.upload(own, places)
        self.means.weigh(self._counters[1:])

    def inertia(self) -> float:
        total = weighted_sum(self.own_keys(), self._weights, self._total)
        return inertia_from(total, self.data.directions)


def start_run(data: Dataset, initial: Array, iterates: bool = True) -> DeviceRun | HostRun:
    """Centres that are a tensor must be contiguous, and of the rows' dtype and device."""
    plan = data.plan(len(initial), iterates)
    if data.directions:
        checked_greatest(initial := np.asarray(initial), "init")
        initial = on_sphere(initial)
    if plan.route == "host":
        return HostRun(data, np.asarray(initial))
    return DeviceRun(data, initial, plan)


class Lloyd(NamedTuple):
    """A dataset, as a :class:`Fit` takes it."""

    data: Dataset

    def check_room_for_sums(self, n_clusters: int) -> None:
        """Refuse a limit that no slicing can meet now: seeding streamed rows may take hours."""
        data = self.data
        if not data.rows.kept and data.device.has_float64:
            data.within_memory(partial(ClusterMeans, data, n_clusters, data.weights), n_clusters)

    def mean_variance(self) -> float:
        find = _mean_variance if self.data.device.has_float64 else host_mean_variance
        return self.data.within_memory(partial(find, self.data), n_centres=1)

    def cluster(self, initial: Array, iterate: Callable[[Steps], int]) -> Clustering:
        def attempt() -> Clustering:
            n_iter = iterate(run := start_run(self.data, initial))
            n_found = count_distinct_labels(run.labels, len(initial))
            outcome = run.labels, run.inertia(), run.centres, n_iter, n_found
            return Clustering(*outcome, self.data.weights)

        return self.data.within_memory(attempt, len(initial))
