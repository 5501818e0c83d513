"""The reduction to the rows within each query's radius."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.budget import Budget
from ...kernels.codecs import Segment, lists_within
from ...kernels.search.balls import Balls, Lists, merge_lists
from ...runtime.progress import Progress
from ..pairs import Reduction, reduce_pairs
from ..plan import PLANNER, Plan, Planner
from ..rows import Matrix
from .index import Index, Resident
from .inverted import Inverted
from .tree import LazyTree


class Within(Reduction[list[Lists], Balls, Lists]):
    """Keeps the lists that aren't empty, and joins them only at the end, which copies them once."""

    def __init__(
        self, balls: Balls, plan: Plan, tree: LazyTree, budget: Budget, progress: Progress
    ) -> None:
        self._balls, self._plan, self._tree = balls, plan, tree
        self._budget, self._progress = budget, progress
        self.distances, self.indices = (np.empty(len(balls.queries), object) for _ in range(2))
        self.distances.fill(np.empty(0))
        self.indices.fill(np.empty(0, np.int64))

    def start(self, x: Segment) -> list[Lists]:
        return []

    def limit(self, kept: list[Lists], x: Segment) -> Balls:
        return self._balls.take(slice(x.start, x.stop))

    def insert(self, x: Segment, y: Segment, balls: Balls) -> Iterator[Lists]:
        plan = self._plan
        if plan.route != "tree":
            yield from lists_within(x.rows, y, balls, plan.job.metric, plan.codecs, self._budget)
            self._progress.advance(len(x.rows) * len(y.rows))
            return
        for lists in self._tree.search(x.rows).within(balls, plan.launch_queries):
            yield lists
            self._progress.advance(len(lists.queries) * len(y.rows))

    def merge(self, kept: list[Lists], found: Lists) -> list[Lists]:
        if len(found.indices):
            kept.append(found.without_empty())
        return kept

    def finish(self, kept: list[Lists], x: Segment) -> None:
        if len(kept) > 1 and self._plan.rows.slice_rows < self._plan.job.rows.n_rows:
            kept = [merge_lists(*kept)]
        for lists in kept:
            self.distances[lists.queries] = lists.split(lists.distances)
            self.indices[lists.queries] = lists.split(lists.indices)


def sort_by_distance(distances: np.ndarray, indices: np.ndarray) -> None:
    for query, near in enumerate(distances):
        order = near.argsort(kind="stable")
        distances[query], indices[query] = near[order], indices[query][order]


def find_within(
    index: Index,
    queries: Matrix | None,
    radius: ArrayLike,
    by_distance: bool = False,
    planner: Planner = PLANNER,
) -> tuple[np.ndarray, np.ndarray]:
    """Return, as arrays of arrays, the distances and indices of the rows within each radius.

    They come by index, or `by_distance` and then index. Without queries, these are the rows
    themselves, and none is its own neighbour.
    """
    X = index.X if queries is None else queries
    balls = Balls(np.arange(X.shape[0]), np.full(X.shape[0], radius, np.float64), queries is None)

    def search(resident: Resident) -> tuple[np.ndarray, np.ndarray]:
        plan = resident.plan_search("within", X, planner, skips_own=balls.are_rows, balls=balls)
        with Progress("Searching", X.shape[0] * index.X.shape[0], "pairs") as progress:
            within = Within(balls, plan, resident.tree, resident.budget, progress)
            reduce_pairs(resident.queries(X, plan), resident.codes.rows(plan), within)
        return within.distances, within.indices

    def search_sparse(inverted: Inverted) -> tuple[np.ndarray, np.ndarray]:
        plan = inverted.plan_search("within", X, planner, skips_own=balls.are_rows)
        return inverted.within(X, plan, balls)

    if index.stays_sparse:
        distances, indices = index.run_sparse(search_sparse, 0, planner)
    else:
        distances, indices = index.run(search, 0, planner)
    if by_distance:
        sort_by_distance(distances, indices)
    return distances, indices
