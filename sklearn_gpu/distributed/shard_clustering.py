"""What a worker does for k-means: the tasks that take a shard and centres."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..algorithms.kmeans.dataset import Dataset
from ..algorithms.kmeans.labelling import labels_and_distances
from ..algorithms.kmeans.lloyd import start_run
from ..algorithms.kmeans.race import greatest_positions
from ..algorithms.kmeans.weights import Weights
from ..algorithms.rows.matrix import Matrix, dense, taken
from ..kernels.basic.extent import Extent
from ..runtime import Device, resolve_device
from .shards import Shard
from .totals import PartialTotal

T = TypeVar("T")


@dataclass(frozen=True)
class Centres:
    """The centres at one step of a run, with all that a new worker needs to join the run there.

    The extents are those of the whole matrix, so that every shard's sums have one format. That of
    the weights is None if the sums have none.
    """

    values: np.ndarray
    run: str
    step: int
    extent: Extent
    weight_extent: Extent | None


class _Clustering:
    """A shard's rows on a device, and the run that they last took part in."""

    def __init__(self, rows: Matrix, device: Device) -> None:
        self._data = Dataset(rows, None, device)
        self.own_extent = self._data.extent
        self.run: Any = None
        self.n_changed = 0
        self._position: tuple[str, int] | None = None

    def _move_to(self, centres: Centres) -> None:
        if self._position is None or self._position[0] != centres.run:
            self.run = None  # Frees the old one first.
            self._data.planner.announce(self._data.plan(len(centres.values)))
            self.run = start_run(self._data, centres.values)
        if self._position != (centres.run, centres.step):
            self.n_changed = self.run.assign_to(centres.values)
            self._position = centres.run, centres.step

    def read_at(
        self, steps: list[Centres], weights: np.ndarray | None, read: Callable[["_Clustering"], T]
    ) -> T:
        data, last = self._data, steps[-1]
        data.weights = Weights(last.weight_extent and weights, data.X.shape[0], data.device)
        data.weights.keep_to(data.budget)
        data.extent, data.weights.extent = last.extent, last.weight_extent

        def attempt() -> T:
            try:
                for centres in steps:
                    self._move_to(centres)
                return read(self)
            except BaseException:
                self.run = self._position = None
                raise

        return data.within_memory(attempt, len(last.values))


def weights_of(shard: Shard) -> np.ndarray | None:
    return None if shard.column is None else np.ascontiguousarray(shard.column, np.float64)


def _read_at(shard: Shard, steps: list[Centres], read: Callable[[_Clustering], T]) -> T:
    """Label and sum the rows for these steps of one run, and read the outcome of the last."""
    return shard.cached(_Clustering).read_at(steps, weights_of(shard), read)


def labels(shard: Shard, centres: Centres) -> np.ndarray:
    return _read_at(shard, [centres], lambda state: np.array(state.run.labels))


def own_distances(shard: Shard, centres: Centres) -> np.ndarray:
    """Return the rows' squared distances to their centres. The next call may overwrite them."""
    return _read_at(shard, [centres], lambda state: state.run.own_distances())


def measure_values(shard: Shard) -> Extent:
    return shard.cached(_Clustering).own_extent


def extreme_weights(*weights: np.ndarray) -> np.ndarray:
    """Return a few of the weights, among them the least, the least positive and the greatest."""
    every = np.concatenate(weights)
    return np.array([every.min(), every.min(where=every > 0, initial=every.max()), every.max()])


def measure_weights(shard: Shard) -> np.ndarray:
    return extreme_weights(np.asarray(shard.column, np.float64))


class Tally(NamedTuple):
    """The clusters' exact sums, and how many labels changed."""

    sums: np.ndarray
    n_changed: int

    @classmethod
    def combine(cls, *parts: "Tally") -> "Tally":
        return cls(*(reduce(operator.add, field) for field in zip(*parts, strict=True)))


def tally(shard: Shard, centres: Centres, previous: Centres | None) -> Tally:
    """The shard is already at the `previous` centres, unless it was just rebuilt."""
    steps = [centres] if previous is None else [previous, centres]
    return _read_at(shard, steps, lambda state: Tally(state.run.totals(), state.n_changed))


def used_clusters(shard: Shard, centres: Centres) -> set[int]:
    return set(np.flatnonzero(np.bincount(labels(shard, centres))).tolist())


def label_pairs(shard: Shard, centres: Centres, others: Centres) -> set[tuple[int, int]]:
    """Return, for each cluster, the least and the greatest label that its rows get from others.

    Rows without weight don't count.
    """
    counted = slice(None) if (weights := weights_of(shard)) is None else weights > 0
    own, other = labels(shard, centres)[counted], labels(shard, others)[counted]
    used, pairs = np.flatnonzero(np.bincount(own)), set()
    for extreme, start in ((np.minimum, len(others.values)), (np.maximum, 0)):
        found = np.full(len(centres.values), start, np.int32)
        extreme.at(found, own, other)
        pairs |= set(zip(used.tolist(), found[used].tolist(), strict=True))
    return pairs


def _total(shard: Shard, distances: np.ndarray, share: float | None) -> PartialTotal:
    weights = weights_of(shard) if share is None else share
    with np.errstate(over="ignore", under="ignore"):
        terms = distances if weights is None else distances * weights
    return PartialTotal.of(shard.by_chunk(terms))


def inertia(shard: Shard, centres: Centres, share: float | None) -> PartialTotal:
    """Total the rows' squared distances, times their weights or, if given, `share`."""
    return _total(shard, own_distances(shard, centres), share)


def inertia_in_one_pass(shard: Shard, centres: np.ndarray) -> PartialTotal:
    _, distances = labels_and_distances(shard.rows, centres, resolve_device())
    return _total(shard, distances.numpy(), None)


class Ranking(NamedTuple):
    """The rows that score highest, by score and then by number."""

    scores: np.ndarray
    row_numbers: np.ndarray

    @classmethod
    def of(cls, shard: Shard, scores: np.ndarray, n: int) -> "Ranking":
        positions = greatest_positions(scores, n)
        return cls(scores[positions], shard.row_numbers(positions))

    @classmethod
    def combine(cls, n: int, *parts: "Ranking") -> "Ranking":
        scores, row_numbers = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((row_numbers, -scores))[:n]
        return cls(scores[order], row_numbers[order])


def farthest(shard: Shard, centres: Centres, n: int) -> Ranking:
    return Ranking.of(shard, own_distances(shard, centres), n)


class Picked(NamedTuple):
    """Some rows, by their places in the list that asked for them."""

    places: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    labels: np.ndarray

    @classmethod
    def combine(cls, *parts: "Picked") -> "Picked":
        joined = cls(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.argsort(joined.places)
        return cls(*(field[order] for field in joined))


def pick(shard: Shard, row_numbers: np.ndarray, centres: Centres | None) -> Picked:
    """Return those of the rows that the shard has. Without centres, their labels are -1."""
    places, positions = shard.locate(row_numbers)
    weights, n = weights_of(shard), len(places)
    return Picked(
        places,
        dense(taken(shard.rows, positions)),
        np.ones(n) if weights is None else weights[positions],
        np.full(n, -1) if centres is None else labels(shard, centres)[positions],
    )
