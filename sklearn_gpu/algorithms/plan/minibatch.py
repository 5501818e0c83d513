"""The plan of mini-batch k-means. Its job's queries are a batch, and its passes the likely steps.

Without queries it is one step, on all the rows.
"""

from ...kernels.budget import Budget
from .costs import LAUNCHES, arithmetic_time, reading_time
from .kmeans import labelling_work, plan_fit
from .values import Facts, Job, Plan

_MOST_STEPS = 32
_AHEAD_NANOSECONDS = 2e7  # Of the steps that are taken ahead, and may be in vain.
_RECORDED_LAUNCHES = LAUNCHES / 5
_STARTING_LAUNCHES = 6 * LAUNCHES


def plan_minibatch(job: Job, budget: Budget, facts: Facts) -> Plan:
    plan, X, device = plan_fit(job, budget, facts), job.rows, budget.device
    if plan.route == "sparse":
        return plan._replace(why=f"{plan.why}, and the host averages each batch")
    batch = X._replace(n_rows=job.queries.n_rows or X.n_rows)
    on_device = arithmetic_time(
        labelling_work(batch, job.k) + 1.5 * batch.n_rows * X.n_features, device
    )
    once = (
        _STARTING_LAUNCHES + 2 * reading_time(X) + arithmetic_time(labelling_work(X, job.k), device)
    )
    once += job.seeds * job.k * 0.35 * LAUNCHES
    each = job.k * (X.row_bytes + 8) + 12 * batch.n_rows
    n_at_once = min(
        _MOST_STEPS, budget.slice_bytes() // each - 1, 1 + int(_AHEAD_NANOSECONDS / on_device)
    )
    fits = max(batch.n_rows * X.row_bytes, 8 * job.k * X.n_features) <= budget.slice_bytes()
    if job.queries.n_rows and plan.route != "host" and plan.rows.stays and fits and n_at_once > 0:
        why, step = f"the device takes up to {n_at_once} steps for each wait", _RECORDED_LAUNCHES
    else:
        n_at_once, why = 0, plan.why if plan.route == "host" else "the host averages each batch"
        step = 2 * LAUNCHES + 2 * reading_time(batch) + 10 * job.k * X.n_features
    time = once + job.n_passes * (step + on_device)
    return plan._replace(why=why, n_at_once=n_at_once, nanoseconds=time)
