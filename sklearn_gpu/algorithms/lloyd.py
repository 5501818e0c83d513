"""Lloyd's algorithm, with scikit-learn's rules for stopping and for empty clusters."""

import struct
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ..kernels.basic.extent import checked_greatest
from ..kernels.basic.rows import full, full_per_row
from ..kernels.basic.topk import make_topk_kernel
from ..kernels.kmeans.assign import make_own_distances_kernel
from ..kernels.kmeans.distinct import count_distinct_labels
from ..kernels.tuning import power_of_two_above
from ..runtime import CopyRegion, Tensor
from ..runtime.budget import per_row
from ..runtime.progress import tracked
from ..runtime.replay import Replayed
from ..runtime.transfer import download_later
from .assignment import assignment_for
from .dataset import Dataset
from .means import ClusterMeans
from .no_float64.lloyd import HostRun, host_mean_variance
from .weights import device_weights, uniform_weights, weighted_sum

_OUTCOME = struct.Struct("iid")  # Changed labels, empty clusters, and the shift.

Run = TypeVar("Run", bound=tuple[Any, ...])


class Clustering(NamedTuple):
    """The outcome of a run, still on its device."""

    labels: Tensor
    inertia: float
    centres: Tensor
    n_iter: int
    n_distinct_labels: Tensor

    def n_clusters_found(self) -> int:
        return int(self.n_distinct_labels.numpy())

    def is_relabelling_of(self, other: "Clustering") -> bool:
        return is_same_clustering(self.labels.numpy(), other.labels.numpy(), len(self.centres))


def is_same_clustering(labels: np.ndarray, other_labels: np.ndarray, n_clusters: int) -> bool:
    """Tell whether renumbering the clusters of `labels` gives `other_labels`."""
    renamed = np.zeros(n_clusters, other_labels.dtype)
    renamed[labels] = other_labels
    return np.array_equal(renamed[labels], other_labels)


def best_of(n_runs: int, run: Callable[[], Run], are_alike: Callable[[Run, Run], bool]) -> Run:
    """Return the first run of least inertia, which is a run's second item.

    As in scikit-learn, one that only renumbers the best one's clusters doesn't replace it.
    """
    best = run()
    for _ in range(n_runs - 1):
        other = run()
        if other[1] < best[1] and not are_alike(other, best):
            best = other
    return best


def _measure(data: Dataset, centres: Tensor, labels: Tensor, distances: Tensor) -> Tensor:
    """Write each row's squared distance to its own centre."""
    own_distances = make_own_distances_kernel(centres.dtype, centres.dtype, device=data.device)
    for start, rows in data.rows:
        own_distances(rows, centres, labels[start:], distances[start:])
    return distances


def mean_variance(data: Dataset) -> float:
    """Return the mean of the features' variances, without weights."""
    find = _mean_variance if data.device.has_float64 else host_mean_variance
    return data.within_memory(partial(find, data), n_centres=1)


def _mean_variance(data: Dataset) -> float:
    (n_rows, n_features), device = data.rows.shape, data.device
    means = ClusterMeans(data, 1, weights=None)
    labels = full_per_row(n_rows, 0, "int32", device)
    for start, rows in data.rows:
        means.count(start, rows, labels[start:])
    n_empty, total = full(1, 0, "int32", device), Tensor.empty((), "float64", device=device)
    means.weigh(n_empty)
    mean = full((1, n_features), 0, data.rows.dtype, device)
    means.move_centres(mean, n_empty, total)
    distances = _measure(data, mean, labels, per_row(n_rows, "float64", device))
    share = uniform_weights(1 / (n_rows * n_features), n_rows, device)
    return weighted_sum(distances, share, total)


class _Run:
    """The tensors and closures of one run."""

    def __init__(self, data: Dataset, initial: np.ndarray) -> None:
        n_rows, device = data.rows.shape[0], data.device
        self.data, self.packed = data, data.packed(checked_greatest(initial, "init"))
        self.assignment = assignment_for(self.packed, initial)
        self.centres = Tensor.from_numpy(initial, device=device)
        self.labels = full_per_row(n_rows, -1, "int32", device)
        # One block in the layout of _OUTCOME, so that one copy brings it to the host.
        self._outcome = Tensor.empty(4, "int32", device=device)
        self._counters = self._outcome[:2]
        self._total = Tensor(self._outcome._memory, np.dtype("float64"), (), (), offset=1)
        # Not bound methods: a cycle through self would hold the device's memory until a collection.
        relabel = partial(_Run._assign_rows, weakref.proxy(self), True)
        self._relabel = data.rows.repeatable(relabel) if self.assignment.is_repeatable else relabel
        self._move = Replayed(partial(_Run._move_centres, weakref.proxy(self)))

    # What follows is made when first needed, by which time the device has work to do meanwhile.
    @cached_property
    def means(self) -> ClusterMeans:
        return ClusterMeans(self.data, len(self.centres), self.data.weights)

    @cached_property
    def _weights(self) -> Tensor:
        return device_weights(self.data.weights, len(self.labels), self.data.device)

    @cached_property
    def _distances(self) -> Tensor:
        return per_row(len(self.labels), "float64", self.data.device)

    @cached_property
    def _farthest(self) -> list[Tensor]:
        return [Tensor.empty(len(self.centres), of, device=self.data.device) for of in ("f8", "i8")]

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

    def own_distances(self) -> np.ndarray:
        """Return each row's squared distance to its own centre."""
        return _measure(self.data, self.centres, self.labels, self._distances).numpy()

    def _assign_rows(self, counts_rows: bool) -> None:
        self._counters._zero()
        centres = self.assignment.prepare(self.centres)
        for start, part in self.packed:
            labels = self.labels[start : start + len(part.rows)]
            self.assignment.label(start, part, centres, labels, self._counters)
            if counts_rows:
                self.means.count(start, part.rows, labels)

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
        distances = _measure(self.data, self.centres, self.labels, self._distances)
        k = min(power_of_two_above(len(empty)), len(self.centres))
        topk = make_topk_kernel(distances.shape, "f8", k, largest=True, device=self.data.device)
        greatest, farthest = topk(distances, out=tuple(top[:k] for top in self._farthest))
        if greatest[0].numpy() == 0:  # There are fewer distinct rows than clusters.
            return
        rows = farthest[: len(empty)].numpy()
        own = np.empty(len(empty), np.int32)
        self.labels.download(own, [CopyRegion(row, i, 1) for i, row in enumerate(rows)])
        places = [CopyRegion(i, row, 1) for i, row in enumerate(rows)]
        self.labels.upload(empty, places)
        for start, part in self.data.rows:
            self.means.count(start, part, self.labels[start:])
        self.labels.upload(own, places)
        self.means.weigh(self._counters[1:])

    def inertia(self) -> float:
        distances = _measure(self.data, self.centres, self.labels, self._distances)
        return weighted_sum(distances, self._weights, self._total)


class Steps(Protocol):
    """What the iteration asks of a run, wherever its rows are."""

    def assign(self, counts_rows: bool) -> None: ...
    def update(self) -> Callable[[], tuple[int, int, float]]: ...
    def update_with_empty_clusters(self) -> float: ...
    def inertia(self) -> float: ...


def start_run(data: Dataset, initial: np.ndarray) -> _Run | HostRun:
    return _Run(data, initial) if data.device.has_float64 else HostRun(data, initial)


def iterate(run: Steps, max_iter: int, tol: float, verbose: bool) -> int:
    """Go on until no label changes, or the centres' total squared shift is at most `tol`.

    Return the number of iterations.
    """
    expects_empty = False
    for iteration in tracked(range(max_iter), "K-means", "iterations"):
        if iteration == 0:
            run.assign(counts_rows=True)
        if verbose:
            print(f"Iteration {iteration}, inertia {run.inertia()}.")
        # Queued before the update's outcome is known, the assignment keeps a GPU busy. But an empty
        # cluster wastes it, and one tends to follow another.
        outcome, may_go_on = run.update(), iteration < max_iter - 1
        if not expects_empty:
            run.assign(counts_rows=may_go_on)
        n_changed, n_empty, shift = outcome()
        if n_empty:
            shift = run.update_with_empty_clusters()
        if n_empty or expects_empty:
            run.assign(counts_rows=may_go_on)
        expects_empty = n_empty > 0
        if n_changed == 0 or shift <= tol:
            if verbose:
                within = f"center shift {shift} within tolerance {tol}"
                reason = within if n_changed else "strict convergence"
                print(f"Converged at iteration {iteration}: {reason}.")
            break
    return iteration + 1


def check_room_for_sums(data: Dataset, n_clusters: int) -> None:
    """Refuse a limit that no slicing can meet now, since seeding streamed rows may take hours."""
    if not data.rows.is_kept and data.device.has_float64:
        data.within_memory(partial(ClusterMeans, data, n_clusters, data.weights), n_clusters)


def lloyd(
    data: Dataset, initial: np.ndarray, max_iter: int, tol: float, verbose: bool
) -> Clustering:
    def cluster() -> Clustering:
        run = start_run(data, initial)
        n_iter = iterate(run, max_iter, tol, verbose)
        n_found = count_distinct_labels(run.labels, len(initial))
        return Clustering(run.labels, run.inertia(), run.centres, n_iter, n_found)

    return data.within_memory(cluster, len(initial))
