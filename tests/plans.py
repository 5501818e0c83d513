"""Forcing a route: planners that revise the usual plan, and estimators that are given one."""

import numpy as np

from sklearn_gpu.algorithms.kmeans.dataset import Dataset
from sklearn_gpu.algorithms.kmeans.seeding import Draws, choose_seeds
from sklearn_gpu.algorithms.plan import PLANNER, Facts, Job, Planner, make_plan
from sklearn_gpu.algorithms.rows import Placement, Rows, Storage
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.kernels.codecs import FLOAT64, ISLANDS
from sklearn_gpu.runtime import resolve_device


def planned(cls, planner):
    """The estimator's class, with its plans from that planner."""
    return type(cls.__name__, (cls,), {"_planner": planner})


def forcing(*tasks, **fields):
    """A planner that sets these fields in the plans of those tasks."""
    return PLANNER.revised(lambda plan: plan._replace(**fields) if plan.job.task in tasks else plan)


def searching_with(codec, mutual=False):
    """A planner that searches with this codec wherever the rows are one segment that stays."""

    def revise(plan):
        if plan.job.task not in ("index", "nearest", "within") or plan.route == "tree":
            return plan
        k = plan.job.k + plan.job.skips_own
        pays = plan.job.metric.is_screened and (
            codec is not ISLANDS or codec.pays(plan.job.rows.n_rows, k)
        )
        if not (plan.rows.stays and pays):
            return plan
        route = "pairs" if plan.route == "mutual" else plan.route
        route = "mutual" if mutual and plan.job.task == "nearest" and plan.job.skips_own else route
        return plan._replace(route=route, codecs=(codec, FLOAT64))

    return PLANNER.revised(revise)


def _pruned(plan):
    if plan.job.task != "kmeans" or plan.route == "host":
        return plan
    if plan.job.metric.directions:  # Only a CPU's Lloyd keeps bounds on the sphere.
        return plan._replace(route="pruned") if plan.codecs[0].name == "int16" else plan
    if plan.codecs[0].name != "int16":
        return plan._replace(route="gathered" if plan.rows.stays else "pairs")
    return plan._replace(route="pruned", seeding=plan.seeding.replace("screened", "filtered"))


def _unpruned(plan):
    route = "pairs" if plan.route in ("pruned", "gathered", "blocks", "islands") else plan.route
    return plan._replace(route=route, seeding=plan.seeding.replace("filtered", "screened"))


# Fits take the tuned kernels, however small they are.
IN_TURN = Planner(lambda job, *more: make_plan(job._replace(n_runs=0), *more))
WHERE_BOUNDS_GAIN = IN_TURN.revised(_pruned)
PRUNED = WHERE_BOUNDS_GAIN.revised(lambda plan: plan._replace(always_prunes=True))
UNPRUNED = IN_TURN.revised(_unpruned)


def _batched(plan):
    if plan.job.task == "kmeans" and plan.job.n_runs and plan.route != "host":
        return plan._replace(route="batched", n_at_once=plan.n_at_once or plan.job.n_runs)
    return plan


BATCHED = PLANNER.revised(_batched)


def recording(planner=PLANNER):
    """A planner, and the list of the plans that it announces."""
    plans = []
    return planner._replace(announce=plans.append), plans


def budget():
    return Budget.of(resolve_device())


def index_plan(X, given=None):
    """The plan for fitting a search to X, in the memory that there is now."""
    given = given or budget()
    job = Job("index", Storage.of(X, given.device))
    return make_plan(job, given, Facts(given.room(job.rows.most_bytes())))


def in_slices(X, slice_rows, device=None):
    return Rows(X, Placement(False, slice_rows), Budget.of(device or resolve_device()))


def seeds(X, k, planner=PLANNER, weights=None, n_trials=None):
    """The indices that ``kmeans_plusplus(X, k, random_state=0)`` gives."""
    weights = None if weights is None else weights.astype(np.float64)
    data = Dataset(X, weights, resolve_device(), planner)
    return choose_seeds(data, Draws.of(k, np.random.RandomState(0), n_trials))


def packed_rows(data, greatest=0.0):
    """A dataset's one segment, as the screen reads it."""
    ((_, _, codes),) = data.packed(data.plan(1), greatest)[0].kept
    return next(iter(codes.values()))


def on_blocks(codec):
    """A planner whose fits label rows in these blocks."""

    def revise(plan):
        if plan.job.task != "kmeans" or not (plan.job.n_passes and plan.rows.stays):
            return plan
        route = "islands" if codec is ISLANDS else "blocks"
        return plan._replace(route=route, codecs=(plan.codecs[0], codec, FLOAT64), needs=None)

    return IN_TURN.revised(revise)
