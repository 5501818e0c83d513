"""The one function that decides what runs: route, codecs, slices, memory and cost.

:func:`make_plan` is pure. It reads a job's shapes, a budget and measured facts, and no clock. The
estimators, the plugin and Dask's workers all run its plans. The other modules hold its rules,
and ``costs`` their guesses.
"""

import logging
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from ...kernels.budget import Budget
from .batch import plan_fits
from .density import plan_density
from .kmeans import plan_centres
from .minibatch import plan_minibatch
from .search import plan_index, plan_search
from .sweeps import plan_donors, plan_fold, plan_silhouette
from .values import Facts, Job, Plan

__all__ = ["PLANNER", "Facts", "Job", "Plan", "Planner", "make_plan"]

_logger = logging.getLogger("sklearn_gpu")
_RULES = {
    "index": plan_index,
    "nearest": plan_search,
    "within": plan_search,
    "label": plan_centres,
    "distances": plan_centres,
    "kmeans": plan_fits,
    "minibatch": plan_minibatch,
    "dbscan": plan_density,
    "hdbscan": plan_density,
    "silhouette": plan_silhouette,
    "donors": plan_donors,
    "fold": plan_fold,
}


@lru_cache(maxsize=256)
def make_plan(job: Job, budget: Budget, facts: Facts) -> Plan:
    plan = _RULES[job.task](job, budget, facts)
    if job.metric.allows_gaps:
        rows, queries = (each._replace(allows_gaps=True) for each in (plan.rows, plan.queries))
        plan = plan._replace(rows=rows, queries=queries)
    return plan._replace(why=f"{plan.why}, and memory ran out") if budget.halvings else plan


class Planner(NamedTuple):
    """Where a call gets its plans, and whom it tells of the one that it runs.

    A job that runs out of memory needs a new plan, so it is passed this rather than one plan.
    """

    decide: Callable[[Job, Budget, Facts], Plan] = make_plan
    announce: Callable[[Plan], None] = _logger.debug

    def revised(self, revise: Callable[[Plan], Plan]) -> "Planner":
        """Return a planner that changes each plan, as tests and benchmarks do to force a route."""
        return self._replace(decide=lambda *question: revise(self.decide(*question)))

    def quiet(self) -> "Planner":
        """Return the planner for the steps of a call that announces a plan of its own."""
        return self._replace(announce=lambda plan: None)


PLANNER = Planner()
