"""Searching consecutive indexes as if they were one, perhaps under a mask of their rows.

Each index is searched on its device. The host joins their lists, by key and then by index.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.search.finish import columns_without_own
from ..plan import Planner
from ..rows import Matrix
from .index import Index
from .masked import Found, nearest_kept, nearest_keys, within_kept
from .within import find_within, sort_by_distance


class Parts(NamedTuple):
    """Without queries, the rows are their own queries, and none is its own neighbour."""

    indexes: Sequence[Index]
    mask: np.ndarray | None
    planner: Planner

    def _ranges(self) -> Iterator[tuple[Index, slice]]:
        start = 0
        for index in self.indexes:
            yield index, slice(start, start := start + index.X.shape[0])

    def _searched(self) -> Iterator[tuple[Index, int, np.ndarray | None]]:
        """Yield the indexes that have kept rows, each with its first row and any mask it needs."""
        for index, rows in self._ranges():
            if self.mask is None or self.mask[rows].all():
                yield index, rows.start, None
            elif self.mask[rows].any():
                yield index, rows.start, self.mask[rows]

    def _nearest_keys(self, queries: Matrix, k: int) -> Found:
        lists = []
        for index, start, mask in self._searched():
            if mask is None:
                found = nearest_keys(index, queries, min(k, index.X.shape[0]), self.planner)
            else:
                found = nearest_kept(index, mask, queries, k, self.planner)
            lists.append((found[0], found[1] + start))
        if len(lists) == 1:
            return lists[0]
        keys, indices = map(np.hstack, zip(*lists, strict=True))
        return _in_columns(keys, indices, np.argsort(keys, axis=1, kind="stable")[:, :k])

    def nearest(self, queries: Matrix | None, k: int) -> Found:
        """Return the distances and indices of each query's k nearest rows."""
        if queries is not None:
            keys, indices = self._nearest_keys(queries, k)
        else:
            lists = []
            for index, rows in self._ranges():
                keys, indices = self._nearest_keys(index.X, k + 1)
                lists.append(_in_columns(keys, indices, columns_without_own(indices, rows.start)))
            keys, indices = map(np.vstack, zip(*lists, strict=True))
        return self.indexes[0].metric.distances_of(keys), indices

    def _within(self, queries: Matrix, radii: np.ndarray) -> Found:
        distances, indices = (np.empty(len(radii), object) for _ in range(2))
        distances.fill(np.empty(0))
        indices.fill(np.empty(0, np.int64))
        for index, start, mask in self._searched():
            if mask is None:
                found = find_within(index, queries, radii, planner=self.planner)
            else:
                found = within_kept(index, mask, queries, radii, self.planner)
            for query, (near, numbers) in enumerate(zip(*found, strict=True)):
                if len(near):
                    distances[query] = np.concatenate([distances[query], near])
                    indices[query] = np.concatenate([indices[query], numbers + start])
        return distances, indices

    def within(self, queries: Matrix | None, radius: ArrayLike, by_distance: bool) -> Found:
        """The same as :func:`find_within`."""
        shapes = [index.X.shape for index in self.indexes] if queries is None else [queries.shape]
        radii = np.full(sum(shape[0] for shape in shapes), radius, np.float64)
        if queries is not None:
            distances, indices = self._within(queries, radii)
        else:
            lists = [self._within(index.X, radii[rows]) for index, rows in self._ranges()]
            distances, indices = map(np.concatenate, zip(*lists, strict=True))
            for row, near in enumerate(indices):
                distances[row], indices[row] = distances[row][near != row], near[near != row]
        if by_distance:
            sort_by_distance(distances, indices)
        return distances, indices


def _in_columns(keys: np.ndarray, indices: np.ndarray, columns: np.ndarray) -> Found:
    return np.take_along_axis(keys, columns, 1), np.take_along_axis(indices, columns, 1)
