"""Searching rows that stay sparse. Each segment is indexed once, and meets every slice of queries.

What the queries have found waits on the host between segments, in the arrays of the results.
"""

from collections.abc import Generator, Iterator
from contextlib import closing

import numpy as np

from ...kernels.basic.metrics import Metric
from ...kernels.budget import Budget
from ...kernels.inverted.lists import InvertedSegment, invert
from ...kernels.inverted.search import NO_ROW, SliceSearch
from ...kernels.search.balls import Balls, Lists
from ...runtime.progress import Progress, keep_alive
from ..plan import Facts, Job, Plan, Planner
from ..plan.sparse import cut_of_queries, cut_of_rows, inverted_bytes
from ..plan.values import Task
from ..rows import Matrix, Storage
from ..rows.csr import canonical, check_values
from ..rows.matrix import is_sparse


def plan_inverted(job: Job, budget: Budget, planner: Planner) -> Plan:
    return planner.decide(job, budget, Facts(budget.room(2 * inverted_bytes(job))))


def _greatest_keys(metric: Metric, radii: np.ndarray) -> np.ndarray:
    """Return keys that none within these radii lies beyond."""
    with np.errstate(over="ignore", under="ignore"):
        if metric.name == "euclidean":
            return np.square(radii) * (1 + 2.0**-50) + 2.0**-1000
        return 2 * radii if metric.directions else radii


class Inverted:
    """What a device holds of an index whose rows stay sparse, under one budget."""

    def __init__(self, X: Matrix, job: Job, budget: Budget, planner: Planner) -> None:
        self._X, self._job, self.budget = X, job, budget
        self.plan = plan_inverted(job, budget, planner)
        self._kept = tuple(self._made()) if self.plan.rows.stays else ()

    def _made(self) -> Iterator[InvertedSegment]:
        for first, rows in cut_of_rows(self.plan, self.budget).slices(self._X):
            yield invert(rows, first, self._job.metric, self.budget)
            keep_alive()

    def plan_search(
        self, task: Task, X: Matrix, planner: Planner, k: int = 0, skips_own: bool = False
    ) -> Plan:
        queries = Storage.of(X, self.budget.device)
        job = self._job._replace(task=task, queries=queries, k=k, skips_own=skips_own)
        plan = planner.decide(job, self.budget, Facts(0, self.plan.rows))
        planner.announce(plan)
        return plan

    def _searches(
        self, X: Matrix, plan: Plan
    ) -> Generator[tuple[SliceSearch, slice, bool], None, None]:
        """Yield each search with its queries, and whether it is their last."""
        X, n_rows = canonical(X) if is_sparse(X) else X, self._X.shape[0]
        with Progress("Searching", X.shape[0] * n_rows, "pairs") as progress:
            for y in self._kept or self._made():
                for first, x in cut_of_queries(plan, self.budget).slices(X):
                    if y.first_row == 0:
                        check_values(x.data)
                    own = first if plan.job.skips_own else None
                    yield (
                        SliceSearch(x, own, y, self._job.metric, self.budget),
                        slice(first, first + x.shape[0]),
                        y.first_row + y.n_rows == n_rows,
                    )
                    progress.advance(x.shape[0] * y.n_rows)
                del y  # A streamed segment makes room for the next.

    def nearest(self, X: Matrix, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys and indices of each query's nearest rows."""
        shape = X.shape[0], plan.job.k
        keys, indices = np.full(shape, np.inf), np.full(shape, NO_ROW, np.int64)
        with closing(self._searches(X, plan)) as searches:
            for search, queries, is_last in searches:
                search.improve(keys[queries], indices[queries], sorts=is_last)
                del search
        return keys, indices

    def within(self, X: Matrix, plan: Plan, balls: Balls) -> tuple[np.ndarray, np.ndarray]:
        """Return, as arrays of arrays, the distances and indices within each ball, by index."""
        metric, n_rows = self._job.metric, self._X.shape[0]
        limits = _greatest_keys(metric, balls.radii)
        found_pairs, found_distances = [], []
        with closing(self._searches(X, plan)) as searches:
            for search, queries, _ in searches:
                for numbers, rows, keys in search.matches(limits[queries]):
                    owners, distances = balls.queries[queries][numbers], metric.distances_of(keys)
                    is_within = distances <= balls.radii[owners]
                    found_pairs.append((owners.astype(np.int64) * n_rows + rows)[is_within])
                    found_distances.append(distances[is_within])
                del search
        pairs, distances = np.concatenate(found_pairs), np.concatenate(found_distances)
        del found_pairs, found_distances
        order = pairs.argsort()
        pairs, distances = pairs[order], distances[order]
        offsets = pairs.searchsorted(np.arange(X.shape[0] + 1, dtype=np.int64) * n_rows)
        lists = Lists(balls.queries, offsets, distances, pairs % n_rows)
        return lists.split(lists.distances), lists.split(lists.indices)
