"""When fits of k-means run side by side, in kernels that take whole problems."""

from ...kernels.batch.problems import (
    LIKELY_LIMBS,
    LONGEST_SUM,
    MOST_CLUSTERS,
    MOST_FEATURES,
    Sizes,
    form_of,
    work_places,
)
from ...kernels.batch.stages import labelling_time, seeding_time
from ...kernels.budget import Budget
from ...kernels.kmeans.seeding import usual_trials
from ...kernels.pacing import LAUNCH_NANOSECONDS, items_per_launch
from ...kernels.tuning import ceil_div
from ...runtime import Device
from .costs import LAUNCHES
from .kmeans import plan_fit
from .values import Facts, Job, Plan

_SHARES = 6  # Of the memory limit, in sixteenths.
_TUNED_SHARE = 0.6  # Of a fit's guessed time, which is high so that the plugin never loses.
# Past these terms in a pass, or values to seed from, one fit keeps a GPU busy with tuned kernels.
_MOST_TERMS = {"tensor": 2**30, "tiled": 2**26}
_MOST_SEEDED_VALUES = 2**20
_FOR_SEVERAL = 4


def _time(job: Job, sizes: Sizes, device: Device) -> float:
    """Return the nanoseconds of one fit, on a core."""
    return job.n_passes * labelling_time(sizes, device) + job.k * seeding_time(sizes) * job.seeds


def _pays(plan: Plan, sizes: Sizes, n_at_once: int, device: Device) -> bool:
    job, (n_rows, n_features, k) = plan.job, sizes[:3]
    if device.kind == "cpu":
        together = _time(job, sizes, device) * ceil_div(n_at_once, device.compute_units)
        is_short = labelling_time(sizes, device) < LAUNCH_NANOSECONDS / 4
        return is_short and together < _TUNED_SHARE * n_at_once * plan.nanoseconds
    room = _FOR_SEVERAL if n_at_once > 1 else 1
    is_short = n_rows * k * (n_features + 16) <= room * _MOST_TERMS[form_of(device)]
    return is_short and n_rows * n_features * job.seeds <= room * _MOST_SEEDED_VALUES


def plan_fits(job: Job, budget: Budget, facts: Facts) -> Plan:
    """Unless the route is ``batched``, this is the plan of each fit in turn."""
    plan, X, device = plan_fit(job, budget, facts), job.rows, budget.device
    is_small = max(X.n_rows, job.k * X.n_features) <= LONGEST_SUM and X.n_features <= MOST_FEATURES
    has_kernels = (
        is_small and job.k <= MOST_CLUSTERS and device.has_float64 and not job.metric.directions
    )
    are_there = plan.rows.stays and plan.route != "sparse"
    if not (job.n_runs and has_kernels and are_there) or budget.halvings:
        return plan
    n_trials = usual_trials(job.k) * job.seeds
    sizes = Sizes(X.n_rows, X.n_features, job.k, n_trials, LIKELY_LIMBS, X.itemsize)
    each = 8 * work_places(sizes, device)[-1] + job.k * (X.row_bytes + 8 * n_trials)
    each += X.n_rows * (24 + X.row_bytes * (X.layout != "in place")) * job.are_apart
    n_fitting = min(_SHARES * budget.slice_bytes(), facts.room // 2) // each
    n_launches = _time(job, sizes, device) / max(job.n_passes, 1) / LAUNCH_NANOSECONDS
    if device.kind == "cpu":  # One step of them all must be short enough to interrupt.
        n_fitting = min(n_fitting, max(1, int(1 / n_launches)) * device.compute_units)
    else:
        n_fitting = min(n_fitting, items_per_launch(device, labelling_time(sizes, device)))
    n_at_once = ceil_div(job.n_runs, ceil_div(job.n_runs, max(n_fitting, 1)))
    if not (n_fitting and _pays(plan, sizes, n_at_once, device)):
        return plan
    time = LAUNCHES + job.n_runs * _time(job, sizes, device) / min(n_at_once, device.compute_units)
    return plan._replace(
        route="batched",
        why="launches would take longer than the work",
        n_at_once=n_at_once,
        work_bytes=n_at_once * each,
        nanoseconds=time,
    )
