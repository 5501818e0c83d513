"""The rows that are searched, and what a device holds of them."""

from collections.abc import Callable
from contextlib import suppress

from ...kernels.basic.extent import Extent
from ...kernels.basic.metrics import EUCLIDEAN, Metric
from ...kernels.blocks.look import Look
from ...kernels.budget import Budget, Outcome, within_memory
from ...kernels.codecs import Codec
from ...kernels.no_float64.closures import check_metric
from ...kernels.search.balls import Balls
from ...runtime import Device, OutOfMemoryError, Tensor
from ...runtime.memory import memory_limit, pool_of, writes_to_host
from ..plan import PLANNER, Facts, Job, Plan, Planner
from ..plan.values import Task
from ..rows import Matrix, Rows, Storage
from ..rows.matrix import Shaped
from .look import looked_at
from .replay import Neighbours, Recordings
from .same import are_the_rows
from .tree import LazyTree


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
        self.facts = facts._replace(placement=plan.rows, greatest=extent.greatest)
        self._rows, self._encoders = rows, dict[Codec, Callable[[Tensor], object]]()
        look = None
        if plan.needs == "look":
            self.facts, look = looked_at(rows, index.metric, self.facts)
            plan = planner.decide(self.job, budget, self.facts)._replace(
                nanoseconds=plan.nanoseconds
            )
        self.plan = plan
        self.rows(plan, look)
        self.tree, self.recordings = LazyTree(rows, index.metric), Recordings(budget)
        if plan.route == "tree":
            self.tree.build()

    def rows(self, plan: Plan, look: Look | None = None) -> Rows:
        """Return the rows with the codes that the plan reads. Rows that stay keep them."""
        rows, codecs = self._rows, [codec for codec in plan.codecs if codec.encodes]
        if rows.kept and all(codec in rows.kept[0].codes for codec in codecs):
            return rows
        for codec in set(codecs) - self._encoders.keys():
            sample = rows.sample(self.facts.greatest, self.job.metric.directions)._replace(
                look=look
            )
            sizes = rows.slice_shape, rows.dtype, sample
            self._encoders[codec] = codec.encoder(*sizes, not rows.kept, self.budget)
        self._rows = rows = rows.encoded({codec: self._encoders[codec] for codec in codecs})
        return rows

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
    ) -> Plan:
        """Return the plan, having measured what it asked for, and built its tree."""
        device = self.budget.device
        job = self.job._replace(task=task, queries=Storage.of(X, device), k=k, skips_own=skips_own)
        known = self.facts._replace(writes_in_place=isinstance(X, Tensor) or writes_to_host(device))
        while True:
            facts = self.tree.facts(known, k, balls)
            plan = planner.decide(job, self.budget, facts)
            if plan.route == "tree" and not facts.has_tree:
                self.tree.build()
            elif plan.needs == "comparison":
                known = known._replace(are_the_rows=are_the_rows(X, self._rows))
            elif plan.needs == "sample":
                self.tree.try_sample(X, job, facts)
            elif plan.needs == "trial":
                self.tree.try_queries(X, job, facts, balls)
                known = known._replace(is_tried=True)
            else:
                self.tree.forgo(plan.forgone)
                planner.announce(plan)
                return plan


class Index:
    """Rows that are ready to be searched on a device. They must not change afterwards.

    What the device holds of them is a cache. It is dropped when memory is short, and made again
    under another budget.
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
        pool_of(device).add_cache(self)
        self.run(lambda resident: planner.announce(resident.plan), 0, planner)

    def release(self) -> None:
        """A search in progress has a reference of its own."""
        self._resident = None

    def run(self, search: Callable[[Resident], Outcome], k: int, planner: Planner) -> Outcome:
        """Run a search for k neighbours, and again in smaller slices whenever memory runs out."""

        def attempt(budget: Budget) -> Outcome:
            resident = self._resident
            if resident is None or resident.budget != budget:
                resident = self._resident = None  # Frees the old copy first.
                resident = self._resident = Resident(self, budget, planner)
            return search(resident)

        return within_memory(attempt, self.device, self.X.shape[1], k)

    def search_again(self, array: Shaped, k: int, planner: Planner) -> Neighbours | None:
        """Repeat this thread's last recorded search, if the array is like its queries."""
        resident = self._resident
        if resident is not None and resident.budget.limit == memory_limit():
            with suppress(OutOfMemoryError):
                return resident.recordings.again(array, k, planner)
        return None
