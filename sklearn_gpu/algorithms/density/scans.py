"""Running a goal over the pairs of some rows with all the others: down a ladder, or in a tree."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from ...kernels.basic.metrics import EUCLIDEAN, Metric
from ...kernels.budget import Budget, Outcome, within_memory
from ...kernels.codecs import Product, Segment
from ...kernels.density.goals import Goal, placed
from ...kernels.density.visits import (
    Queries,
    Run,
    candidate_room,
    make_measured_visit_kernel,
    make_screened_visit_kernel,
    visit_matrix,
)
from ...kernels.density.walks import TreeVisits
from ...runtime import Device, DeviceError, Tensor
from ..pairs import OneSegment, reduce_pairs
from ..plan import Facts, Job, Plan, Planner
from ..plan.density import n_listed
from ..plan.sparse_pairs import pairs_stay_sparse
from ..plan.values import Task
from ..rows import Matrix, Rows, Storage
from ..rows.matrix import reordered
from ..search import Index
from ..search.asked import warn_if_no_tree
from ..search.index import Resident
from ..sparse_pairs import distance_blocks
from .lists import NearestLists


class Scan(ABC):
    """The pairs of a matrix's rows, under one budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget

    @abstractmethod
    def run(self, goal: Goal, is_query: np.ndarray, stride: int = 1) -> np.ndarray:
        """Have the marked rows, or an even sample, visit all that their goal can't rule out.

        Return the numbers of those that did.
        """


class TreeScan(Scan):
    """Each query walks the index's tree. Queries go in its order, and so share their leaves."""

    def __init__(self, resident: Resident, plan: Plan) -> None:
        super().__init__(resident.budget)
        self._visit = TreeVisits(resident.tree.built, plan.job.metric, self.budget)

    def run(self, goal: Goal, is_query: np.ndarray, stride: int = 1) -> np.ndarray:
        order = self._visit.order
        places = np.flatnonzero(is_query.take(order) if is_query.any() else [])[::stride]
        if len(places):
            self._visit(goal, places)
        return order[places]


def _runs(hidden: np.ndarray) -> list[Run]:
    bounds = [0, *(1 + np.flatnonzero(np.diff(hidden))).tolist(), len(hidden)]
    return [Run(a, b, int(hidden[a]) if hidden[a] >= 0 else None) for a, b in pairwise(bounds)]


class _Visits(OneSegment[Tensor]):
    """The goal's tensors hold all that is kept, and its limits. So segments need no merge.

    A slice carries only its queries' numbers.
    """

    def __init__(
        self, goal: Goal, numbers: Tensor, hidden: np.ndarray, plan: Plan, budget: Budget
    ) -> None:
        self._goal, self._numbers, self._hidden = goal, numbers, hidden
        self._plan, self._budget = plan, budget

    def start(self, x: Segment) -> Tensor:
        return self._numbers[x.start : x.stop]

    def insert(self, x: Segment, y: Segment, numbers: Tensor) -> Iterator[Tensor]:
        plan, goal, budget, left = self._plan, self._goal, self._budget, None
        shape, dtype = (plan.queries.slice_rows, x.rows.shape[1]), x.rows.dtype
        queries = Queries(x.rows, numbers)
        if isinstance(plan.codecs[0], Product):
            packed, runs = y.codes[plan.codecs[0]], _runs(self._hidden[x.start : x.stop])
            screen = make_screened_visit_kernel(
                shape, plan.rows.slice_rows, dtype, packed.screen, budget=budget
            )
            left = screen(goal, queries, packed, y.start, runs)
        if left is None or len(left):
            sizes = shape, y.rows.shape, dtype, plan.job.metric
            make_measured_visit_kernel(*sizes, budget=budget)(goal, queries, y, left)
        yield numbers

    def finish(self, kept: Tensor, x: Segment) -> None:
        """The kernels have written to the goal."""


class PairScan(Scan):
    """Sends the queries down the plan's ladder, a slice at a time."""

    def __init__(self, resident: Resident, plan: Plan) -> None:
        super().__init__(resident.budget)
        self._resident, self._plan = resident, plan

    def _grouped(self, goal: Goal, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the queries with each large component's together, and that component or -1.

        Its own rows would fill a query's list, so the screen hides them.
        """
        if not (goal.kind.skips_own_component and isinstance(self._plan.codecs[0], Product)):
            return queries, np.full(len(queries), -1)
        shifted = goal.forest.components.numpy() + 1
        large = np.flatnonzero(np.bincount(shifted)[1:] > candidate_room(self.budget) // 2)
        ranks = np.zeros(len(shifted) + 1, np.min_scalar_type(len(large)))  # Short ones sort fast.
        ranks[large + 1] = np.arange(1, len(large) + 1)
        groups = ranks[shifted[queries]]
        order = groups.argsort(kind="stable")
        return queries[order], np.append(-1, large)[groups[order]]

    def run(self, goal: Goal, is_query: np.ndarray, stride: int = 1) -> np.ndarray:
        if len(queries := np.flatnonzero(is_query)[::stride]) == 0:
            return queries
        plan, budget = self._plan, self.budget
        rows, (queries, hidden) = self._resident.codes.rows(plan), self._grouped(goal, queries)
        source = rows.kept[0].rows if len(rows.kept) == 1 else rows.X
        x = Rows(reordered(source, queries), plan.queries, budget, rows.extent())
        numbers = placed(queries.astype(np.int32), budget)
        reduce_pairs(x, rows, _Visits(goal, numbers, hidden, plan, budget))
        return queries


class SparseScan(Scan):
    """Measures all the pairs of its queries, from the stored values."""

    def __init__(self, X: Matrix, plan: Plan, budget: Budget) -> None:
        super().__init__(budget)
        self._X, self._plan = X, plan

    def run(self, goal: Goal, is_query: np.ndarray, stride: int = 1) -> np.ndarray:
        if len(queries := np.flatnonzero(is_query)[::stride]) == 0:
            return queries
        X, numbers = self._X, placed(queries.astype(np.int32), self.budget)
        for part, rows, keys in distance_blocks(reordered(X, queries), X, self._plan, self.budget):
            visit_matrix(goal, numbers[part], keys, rows.start, X.dtype, self._plan.job.metric)
        return queries


class Pairs:
    """The pairs of a matrix's rows, for one clustering. Its index's distances are keys."""

    def __init__(
        self,
        task: Task,
        X: Matrix,
        device: Device,
        metric: Metric,
        min_samples: int,
        algorithm: str,
        planner: Planner,
    ) -> None:
        if not device.has_float64:
            raise DeviceError(
                f"{task.upper()} computes in float64, which {device} lacks. Use another device, "
                "such as device='cpu'."
            )
        if metric.allows_gaps:  # Neither clustering takes rows with gaps.
            metric = EUCLIDEAN
        self.index = Index(X, device, metric.of_keys, algorithm, planner.quiet())
        warn_if_no_tree(self.index, stacklevel=6)
        self.metric, self.planner, self.n_rows = metric, planner, X.shape[0]
        self._task, self._k = task, n_listed(self.n_rows, min_samples)
        self._plans = WeakKeyDictionary[Resident, Plan]()
        storage = Storage.of(self.index.X, device)
        self._job = Job(task, storage, storage, self._k, metric.of_keys, algorithm, skips_own=True)
        self._sparse_plans: dict[Budget, Plan] = {}
        self._is_sparse = pairs_stay_sparse(self._job, device)

    def _announced(self, plan: Plan) -> Plan:
        self.planner.announce(plan._replace(job=plan.job._replace(metric=self.metric)))
        return plan

    def _sparse_plan(self, budget: Budget) -> Plan:
        if budget not in self._sparse_plans:
            plan = self.planner.decide(self._job, budget, Facts(0))
            self._sparse_plans[budget] = self._announced(plan)
        return self._sparse_plans[budget]

    def _plan(self, resident: Resident) -> Plan:
        """A step that runs out of memory has the rows placed again, and so gets a new plan."""
        if resident not in self._plans:
            question = self._task, self.index.X, self.planner.quiet(), self._k
            self._plans[resident] = self._announced(resident.plan_search(*question, skips_own=True))
        return self._plans[resident]

    def plan(self) -> Plan:
        if self._is_sparse:
            return self._sparse_plan(Budget.of(self.index.device))
        return self.index.run(self._plan, self._k, self.planner.quiet())

    def lists(self) -> NearestLists:
        return NearestLists(self.index, self.metric, self._k, self.planner.quiet())

    def run(self, step: Callable[[Scan], Outcome]) -> Outcome:
        """Run a step that makes its own goals, and again whenever memory runs out."""

        def attempt(resident: Resident) -> Outcome:
            plan = self._plan(resident)
            return step((TreeScan if plan.route == "tree" else PairScan)(resident, plan))

        def attempt_sparse(budget: Budget) -> Outcome:
            return step(SparseScan(self.index.X, self._sparse_plan(budget), budget))

        if self._is_sparse:
            return within_memory(attempt_sparse, self.index.device, self.index.width, self._k)
        return self.index.run(attempt, self._k, self.planner.quiet())
