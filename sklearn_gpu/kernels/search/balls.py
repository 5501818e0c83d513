"""What a radius search is given, and what it finds. Both are on the host."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Balls(NamedTuple):
    """Some queries' numbers and radii. If they `are_rows`, none is its own neighbour."""

    queries: np.ndarray
    radii: np.ndarray
    are_rows: bool

    @property
    def own_rows(self) -> np.ndarray:
        return self.queries if self.are_rows else np.full(len(self.queries), -1)

    def take(self, which: slice | np.ndarray) -> "Balls":
        return Balls(self.queries[which], self.radii[which], self.are_rows)


class Lists(NamedTuple):
    """The neighbours of query ``queries[i]`` run from ``offsets[i]`` to ``offsets[i + 1]``."""

    queries: np.ndarray
    offsets: np.ndarray
    distances: np.ndarray
    indices: np.ndarray

    def owners(self) -> np.ndarray:
        """Return each neighbour's query."""
        return np.repeat(self.queries, np.diff(self.offsets))

    def take(self, entries: np.ndarray) -> "Lists":
        """Keep some neighbours, in an order that still goes by ascending query."""
        offsets = np.append(self.owners()[entries].searchsorted(self.queries), len(entries))
        return Lists(self.queries, offsets, self.distances[entries], self.indices[entries])

    def without_empty(self) -> "Lists":
        kept = np.flatnonzero(np.diff(self.offsets))
        offsets = np.append(self.offsets[kept], self.offsets[-1])
        return self._replace(queries=self.queries[kept], offsets=offsets)

    def split(self, values: np.ndarray) -> np.ndarray:
        """Return an array that has each query's view of the distances, or of the indices."""
        views = (values[start:stop] for start, stop in pairwise(self.offsets.tolist()))
        return np.fromiter(views, object, len(self.queries))


def merge_lists(*parts: Lists) -> Lists:
    """Join what parts of the rows gave, by query and then by index."""
    owners = np.concatenate([part.owners() for part in parts])
    queries, _, distances, indices = map(np.concatenate, zip(*parts, strict=True))
    # The parts are sorted runs, which a stable sort only has to merge.
    order = np.argsort(owners * (indices.max(initial=0) + 1) + indices, kind="stable")
    queries = np.unique(queries)
    offsets = np.append(owners[order].searchsorted(queries), len(order))
    return Lists(queries, offsets, distances[order], indices[order])
