"""Lloyd's algorithm as the client drives it: shards label and sum, and the client divides."""

import uuid
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import dask.array as da
import numpy as np
from distributed import Future

from ..algorithms.kmeans.fit import Steps, better
from ..algorithms.kmeans.means import limbs_for, summed_weights
from ..algorithms.kmeans.weights import unequal_extent
from ..kernels.basic.extent import Extent, checked_greatest
from ..kernels.no_float64.means import HostSums
from . import shard_clustering as tasks
from .scheduling import publish
from .shard_clustering import Centres, Picked, Ranking, Tally
from .shards import Shards
from .totals import PartialTotal

MAX_ROWS = 2**32 - 1  # Each adds at most 2³¹ to a limb of the sums.


def _extent_union(*extents: Extent) -> Extent:
    return reduce(Extent.union, extents)


def _set_union(*sets: set) -> set:
    return set().union(*sets)


class ClusterDataset:
    """The rows that k-means is fitted to, validated and on their devices.

    `extreme_weights` is from the task of that name, or None.
    """

    def __init__(self, shards: Shards, extreme_weights: np.ndarray | None) -> None:
        self.shards = shards
        self.extent = shards.reduce(_extent_union, tasks.measure_values)
        self.weight_extent = unequal_extent(extreme_weights)

    def pick(self, row_numbers: np.ndarray, centres: Future | None = None) -> Picked:
        return self.shards.reduce(Picked.combine, tasks.pick, row_numbers, centres)

    def mean_variance(self) -> float:
        n_rows, n_features = self.shards.shape
        run = ClusterRun(self, np.zeros((1, n_features), self.shards.dtype), is_weighted=False)
        run.assign(counts_rows=True)
        run.update()
        return run.inertia(share=1 / (n_rows * n_features))

    def cluster(self, initial: np.ndarray, iterate: Callable[[Steps], int]) -> "Clustering":
        n_iter = iterate(run := ClusterRun(self, initial))
        return Clustering(self.shards, run.published, run.centres, run.inertia(), n_iter)


class ClusterRun:
    """One run, with the methods that ``iterate`` calls."""

    def __init__(self, data: ClusterDataset, initial: np.ndarray, is_weighted: bool = True) -> None:
        checked_greatest(initial, "init")
        self._data, self._shards = data, data.shards
        self._weight_extent = data.weight_extent if is_weighted else None
        self._limbs = limbs_for(data.extent, initial.dtype, self._weight_extent)
        self._name, self._step = uuid.uuid4().hex, 0
        self._tallied: Future | None = None
        self._place(initial)

    def _place(self, centres: np.ndarray) -> None:
        self.centres, self._step = centres, self._step + 1
        described = Centres(centres, self._name, self._step, self._data.extent, self._weight_extent)
        self.published = publish(self._shards.client, described)

    def assign(self, counts_rows: bool) -> None:
        """Sum the rows by cluster. Labels alone can wait: each task brings them up to date."""
        if counts_rows and self._tallied is not self.published:
            tally = self._shards.reduce(Tally.combine, tasks.tally, self.published, self._tallied)
            self._sums, self._n_changed = HostSums(tally.sums, self._limbs), tally.n_changed
            self._tallied = self.published

    def _move_centres(self) -> float:
        means, shift = self._sums.moved(self.centres)
        self._place(means)
        return shift

    def update(self, expects_empty: bool = False) -> Callable[[], tuple[int, int, float]]:
        n_changed, n_empty = self._n_changed, len(self._sums.empty_clusters())
        shift = 0.0 if n_empty else self._move_centres()
        return lambda: (n_changed, n_empty, shift)

    def update_with_empty_clusters(self, n_empty: int) -> Callable[[], float]:
        empty = self._sums.empty_clusters()
        combine = partial(Ranking.combine, n_empty)
        farthest = self._shards.reduce(combine, tasks.farthest, self.published, n_empty)
        if farthest.scores[0] > 0:  # Otherwise there are fewer distinct rows than clusters.
            picked = self._data.pick(farthest.row_numbers, self.published)
            weights = summed_weights(picked.weights, self._weight_extent)
            self._sums.move_rows(picked.rows, weights, picked.labels, empty)
        shift = self._move_centres()
        return lambda: shift

    def inertia(self, share: float | None = None) -> float:
        return self._shards.reduce(
            PartialTotal.combine, tasks.inertia, self.published, share
        ).total()


class Clustering(NamedTuple):
    """The outcome of a run. The workers get the centres as `published`."""

    shards: Shards
    published: Future
    centres: np.ndarray
    inertia: float
    n_iter: int

    def n_clusters_found(self) -> int:
        return len(self.shards.reduce(_set_union, tasks.used_clusters, self.published))

    def against(self, best: "Clustering") -> Callable[[], "Clustering"]:
        winner = better(best, self, partial(self._is_relabelling_of, best))
        return lambda: winner

    def _is_relabelling_of(self, other: "Clustering") -> bool:
        pairs = self.shards.reduce(_set_union, tasks.label_pairs, self.published, other.published)
        return len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})

    def labels(self) -> da.Array:
        """Return the labels, which stay on the workers when the shards are gone."""
        return self.shards.per_row(np.empty(0, np.int32), tasks.labels, self.published)
