"""Searching only the rows of an index that a mask keeps.

Either those rows get an index of their own, or a search of all the rows fetches some more than are
wanted, and is sifted. Distances are in keys, so that the results can be merged.
"""

import logging
from weakref import WeakKeyDictionary

import numpy as np

from ...runtime.memory import pool_of
from ..plan import Planner
from ..plan.costs import Costs
from ..plan.parts import indexing_time, n_to_fetch, saved_by_subset
from ..plan.tree import USUAL_BALL
from ..rows import Matrix
from ..rows.matrix import reordered
from .index import Index
from .nearest import find_neighbours
from .within import find_within

Found = tuple[np.ndarray, np.ndarray]  # Keys or distances, and indices.

_logger = logging.getLogger("sklearn_gpu")


class _Subset:
    """The rows of one mask, and their index once searches would have paid for it."""

    is_costly = True

    def __init__(self, mask: np.ndarray) -> None:
        self.mask, self.n_rows = mask.copy(), int(np.count_nonzero(mask))
        self._forgone = 0.0
        self._held: tuple[Index, np.ndarray] | None = None

    def release(self) -> None:
        self._held = None

    def pays(self, whole: Index, n_queries: int, k: int) -> bool:
        if whole.metric.name == "precomputed":
            return False
        costs = Costs(whole.X.shape[0], whole.width, whole.metric, whole.device)
        saved = saved_by_subset(costs, self.n_rows, n_queries, k)
        self._forgone += max(saved, 0)
        building = indexing_time(self.n_rows, costs.n_features, whole.device)
        return saved > 0 and (self._held is not None or self._forgone >= building)

    def index(self, whole: Index, planner: Planner) -> tuple[Index, np.ndarray]:
        """Return the index of the kept rows, and their numbers."""
        if (held := self._held) is None:
            numbers = np.flatnonzero(self.mask)
            rows = reordered(whole.nearest_copy(), numbers)
            algorithm = "brute" if whole.algorithm == "brute" else "auto"
            held = self._held = Index(rows, whole.device, whole.metric, algorithm, planner), numbers
            pool_of(whole.device).add_cache(self)
        return held


_subsets: WeakKeyDictionary[Index, _Subset] = WeakKeyDictionary()


def _subset_of(index: Index, mask: np.ndarray) -> _Subset:
    subset = _subsets.get(index)
    if subset is None or not np.array_equal(subset.mask, mask):
        subset = _subsets[index] = _Subset(mask)
    return subset


def nearest_keys(index: Index, queries: Matrix, k: int, planner: Planner) -> Found:
    keys, indices = find_neighbours(index, queries, k, planner, in_keys=True)
    return np.asarray(keys), np.asarray(indices)


def _nearest_in_subset(
    subset: _Subset, whole: Index, queries: Matrix, k: int, planner: Planner
) -> Found:
    _logger.debug("the %d rows that the mask keeps are searched alone", subset.n_rows)
    index, numbers = subset.index(whole, planner)
    keys, places = nearest_keys(index, queries, k, planner)
    return keys, numbers[places]


def nearest_kept(
    index: Index, mask: np.ndarray, queries: Matrix, k: int, planner: Planner
) -> Found:
    """Return the k nearest of the kept rows, or all of them if they are fewer."""
    subset, n_rows = _subset_of(index, mask), len(mask)
    k = min(k, subset.n_rows)
    if subset.pays(index, queries.shape[0], k):
        return _nearest_in_subset(subset, index, queries, k, planner)
    n_fetched = n_to_fetch(n_rows, subset.n_rows, k)
    if index.metric.name == "precomputed":  # It has no subsets, so no query may fall short.
        n_fetched = k + n_rows - subset.n_rows
    _logger.debug("the mask sifts each query's %d nearest rows", n_fetched)
    keys, indices = nearest_keys(index, queries, n_fetched, planner)
    is_kept = mask[indices]
    columns = np.argsort(~is_kept, axis=1, kind="stable")[:, :k]
    keys, indices = (np.take_along_axis(each, columns, 1) for each in (keys, indices))
    if len(short := np.flatnonzero(is_kept.sum(axis=1) < k)):
        left = reordered(queries, short)
        keys[short], indices[short] = _nearest_in_subset(subset, index, left, k, planner)
    return keys, indices


def within_kept(
    index: Index, mask: np.ndarray, queries: Matrix, radii: np.ndarray, planner: Planner
) -> Found:
    """Return the distances and indices of the kept rows within each radius, as ragged arrays."""
    subset = _subset_of(index, mask)
    if subset.pays(index, queries.shape[0], min(USUAL_BALL, subset.n_rows)):
        kept, numbers = subset.index(index, planner)
        distances, indices = find_within(kept, queries, radii, planner=planner)
        for query, places in enumerate(indices):
            indices[query] = numbers[places]
        return distances, indices
    distances, indices = find_within(index, queries, radii, planner=planner)
    for query, near in enumerate(indices):
        is_kept = mask[near]
        distances[query], indices[query] = distances[query][is_kept], near[is_kept]
    return distances, indices
