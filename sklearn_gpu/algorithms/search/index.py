"""The rows that are searched, and what a device holds of them."""

from collections.abc import Callable
from contextlib import suppress

from ...kernels.basic.extent import Extent
from ...kernels.basic.metrics import EUCLIDEAN, Metric
from ...kernels.budget import Budget, Outcome, within_memory
from ...kernels.no_float64.closures import check_metric
from ...kernels.search.balls import Balls
from ...runtime import Device, OutOfMemoryError, Tensor
from ...runtime.memory import memory_limit, pool_of, writes_to_host
from ..plan import PLANNER, Facts, Job, Plan, Planner
from ..plan.values import Task
from ..rows import Matrix, Rows, Storage
from ..rows.csr import canonical, check_values
from ..rows.matrix import Shaped, is_sparse
from .coding import LazyCodes
from .inverted import Inverted, plan_inverted
from .replay import Neighbours
from .same import are_the_rows
from .tree import LazyTree

_FEATURES_PER_STORED_VALUE = 4


class Resident:
    """An index's segments with their codes, its tree and its recordings, under one budget."""

    def __init__(self, index: "Index", budget: Budget, planner: Planner) -> None:
        X, self.budget = index.X, budget
        if index.metric.name == "precomputed":  # The queries hold all there is to know.
            storage = Storage(X.shape[0], X.shape[0], "in place")
            X = budget.empty((X.shape[0], 0), "float64")
        else:
            storage = Storage.of(X, budget.device)
        self.job = Job("index", storage, metric=index.metric, algorithm=index.algorithm)
        facts = Facts(budget.room(storage.most_bytes()))
        plan = planner.decide(self.job, budget, facts)
        rows = Rows(X, plan.rows, budget, index.extent)
        index.extent = extent = rows.extent()
        facts = facts._replace(placement=plan.rows, greatest=extent.greatest)
        self._rows, self.codes = rows, LazyCodes(rows, index.metric, facts, plan.needs == "look")
        if self.codes.is_look_due:
            self.codes.look()
            fitted = planner.decide(self.job, budget, self.codes.facts)
            plan = plan._replace(codecs=fitted.codecs)
        self.plan, self.tree = plan, LazyTree(rows, index.metric)
        self._has_walked = plan.route == "tree"
        if self._has_walked:
            self.tree.build()
        else:
            self.codes.rows(plan)

    @property
    def whole(self) -> Tensor | None:
        """The rows on the device, if they stay there as one segment."""
        return self._rows.kept[0].rows if len(self._rows.kept) == 1 else None

    def queries(self, X: Matrix, plan: Plan) -> Rows:
        return Rows(X, plan.queries, self.budget)

    def plan_search(
        self,
        task: Task,
        X: Matrix,
        planner: Planner,
        k: int = 0,
        skips_own: bool = False,
        balls: Balls | None = None,
        in_keys: bool = False,
    ) -> Plan:
        """Return the plan, having measured what it asked for, and built its tree."""
        device = self.budget.device
        job = self.job._replace(task=task, queries=Storage.of(X, device), k=k, skips_own=skips_own)
        job = job._replace(metric=job.metric.of_keys) if in_keys else job
        writes_in_place = isinstance(X, Tensor) or writes_to_host(device)
        is_same, is_tried = None, False
        self.codes.count(X.shape[0])
        while True:
            facts = self.tree.facts(self.codes.facts, k, balls)
            facts = facts._replace(
                writes_in_place=writes_in_place, are_the_rows=is_same, is_tried=is_tried
            )
            plan = planner.decide(job, self.budget, facts)
            if plan.needs == "look":
                self.codes.look()
            elif plan.route == "tree" and not facts.has_tree:
                self.tree.build()
            elif plan.needs == "comparison":
                is_same = are_the_rows(X, self._rows)
            elif plan.needs == "sample":
                self.tree.try_sample(X, job, facts)
            elif plan.needs == "trial":
                self.tree.try_queries(X, job, facts, balls)
                is_tried = True
            else:
                self.tree.forgo(plan.forgone)
                if plan.route == "tree" and not self._has_walked:
                    self._has_walked = True
                    self.codes.make_way()  # Only once, so that mixed searches don't keep coding.
                planner.announce(plan)
                return plan


class Index:
    """Rows that are ready to be searched on a device. They must not change afterwards.

    What the device holds of them is a cache. It is dropped when memory is short, and made again
    under another budget. If it `stays_sparse`, searches take `run_sparse`. `run` always gives
    dense rows.
    """

    is_costly = True

    def __init__(
        self,
        X: Matrix,
        device: Device,
        metric: Metric = EUCLIDEAN,
        algorithm: str = "auto",
        planner: Planner = PLANNER,
    ) -> None:
        metric.check_features(X.shape[1])
        check_metric(metric, device)
        self.X, self.device, self.metric, self.algorithm = X, device, metric, algorithm
        self.extent: Extent | None = None
        self._resident: Resident | None = None
        self._inverted: Inverted | None = None
        pool_of(device).add_cache(self)
        self.stays_sparse = False
        if is_sparse(X):
            job = Job("index", Storage.of(X, device), metric=metric, may_invert=True)
            self._sparse_job = job = job._replace(algorithm=algorithm)
            self.stays_sparse = plan_inverted(job, Budget.of(device), planner).route == "sparse"
        if self.stays_sparse:
            self.X = canonical(X)
            check_values(self.X.data)
            self.run_sparse(lambda inverted: planner.announce(inverted.plan), 0, planner)
        else:
            self.run(lambda resident: planner.announce(resident.plan), 0, planner)

    @property
    def width(self) -> int:
        """The features of dense rows that would cost about as much as these."""
        n_rows, n_features = self.X.shape
        if self.stays_sparse and is_sparse(self.X):
            return 1 + _FEATURES_PER_STORED_VALUE * self.X.nnz // n_rows
        return n_features

    def release(self) -> None:
        """A search in progress has a reference of its own."""
        self._resident = self._inverted = None

    def nearest_copy(self) -> Matrix:
        """Return the rows where they are quickest to read, but no copy that a limit may drop."""
        resident = self._resident
        if resident is None or resident.whole is None or memory_limit() or is_sparse(self.X):
            return self.X
        return resident.whole

    def run(self, search: Callable[[Resident], Outcome], k: int, planner: Planner) -> Outcome:
        """Run a search for k neighbours, and again in smaller slices whenever memory runs out."""

        def attempt(budget: Budget) -> Outcome:
            resident = self._resident
            if resident is None or resident.budget != budget:
                resident = self._resident = self._inverted = None  # Frees the old copy first.
                resident = self._resident = Resident(self, budget, planner)
            return search(resident)

        return within_memory(attempt, self.device, self.X.shape[1], k)

    def run_sparse(
        self, search: Callable[[Inverted], Outcome], k: int, planner: Planner
    ) -> Outcome:
        """The same, on the inverted index."""

        def attempt(budget: Budget) -> Outcome:
            inverted = self._inverted
            if inverted is None or inverted.budget != budget:
                inverted = self._resident = self._inverted = None
                inverted = self._inverted = Inverted(self.X, self._sparse_job, budget, planner)
            return search(inverted)

        return within_memory(attempt, self.device, self.width, k)

    def search_again(self, array: Shaped, k: int, planner: Planner) -> Neighbours | None:
        """Repeat this thread's last recorded search, if the array is like its queries."""
        resident = self._resident
        if (
            resident is None
            or resident.budget.limit != memory_limit()
            or resident.codes.is_look_due
        ):
            return None
        with suppress(OutOfMemoryError):
            if found := resident.codes.recordings.again(array, k, self.metric, planner):
                resident.codes.count(array.shape[0])
                return found
        return None
