"""The plans of the sweeps, in which each query meets every row."""

from ...kernels.budget import Budget
from ...kernels.codecs import FLOAT64
from ...kernels.sweep.fold import block_bytes
from ...kernels.sweep.panels import PANELS, has_enough_blocks
from ..rows import Placement
from ..rows.placement import place_queries, place_rows
from .costs import LAUNCHES, arithmetic_time, reading_time
from .sparse_pairs import pairs_stay_sparse, plan_sparse_pairs
from .values import Facts, Job, Plan, Route

_LEAST_BLOCK_ROWS = 256  # A block of fewer would spend its time on reading the queries.
_SORTING = 60  # Nanoseconds for each row, to order it by cluster and to put its result back.
_DONOR = 200  # To keep one in a heap, and to average it.
_COLUMN = 5e4  # For the NumPy calls that average a column's donors.


def _time(job: Job, pair_time: float, budget: Budget) -> float:
    pairs = arithmetic_time(job.queries.n_rows * job.rows.n_rows * pair_time, budget.device)
    return 2 * LAUNCHES + 2 * reading_time(job.rows) + reading_time(job.queries) + pairs


def plan_fold(job: Job, budget: Budget, facts: Facts) -> Plan:
    if pairs_stay_sparse(job, budget.device):
        return plan_sparse_pairs(job, budget)
    X, block = job.queries, block_bytes(job.queries.n_rows * job.rows.n_rows, budget)
    if job.metric.name == "precomputed":
        rows, why, pair_time = Placement(True, X.n_features), "the distances are given", 1.0
        slice_rows = budget.rows_per_slice(X.n_rows, X.row_bytes)
    else:
        rows, why = place_rows(job.rows, 0, budget, facts.room), "every distance is wanted"
        pair_time = 1 + FLOAT64.pair_time(job.metric, X.n_features)
        fitting = max(1, block // (8 * min(_LEAST_BLOCK_ROWS, job.rows.n_rows)))
        slice_rows = budget.rows_per_slice(min(X.n_rows, fitting), X.row_bytes)
    queries = place_queries(X, slice_rows, budget)
    return Plan(job, "pairs", why, (FLOAT64,), rows, queries, block, _time(job, pair_time, budget))


def plan_silhouette(job: Job, budget: Budget, facts: Facts) -> Plan:
    X = job.rows
    if job.metric.is_screened and not pairs_stay_sparse(job, budget.device):
        coded = PANELS.row_bytes(budget.device, X.n_features)
        rows = place_rows(X, coded, budget, facts.room)
        queries = Placement(True, X.n_rows)  # They are the same tensors.
        if not rows.stays:
            queries = place_queries(X, budget.rows_per_slice(X.n_rows, coded), budget)
        is_mutual = rows.stays and has_enough_blocks(X.n_rows, budget.device)
        time = _time(job, PANELS.pair_time(job.metric, X.n_features) / (1 + is_mutual), budget)
        route: Route = "mutual" if is_mutual else "pairs"
        why = "only near pairs need direct differences"
        plan = Plan(job, route, why, (PANELS, FLOAT64), rows, queries, 0, time)
    else:
        plan = plan_fold(job, budget, facts)
    return plan._replace(
        work_bytes=plan.work_bytes + 32 * X.n_rows,
        nanoseconds=plan.nanoseconds + _SORTING * X.n_rows,
    )


def plan_donors(job: Job, budget: Budget, facts: Facts) -> Plan:
    X, coded = job.queries, PANELS.row_bytes(budget.device, job.rows.n_features)
    rows, heaps = place_rows(job.rows, coded, budget, facts.room), 12 * job.n_lists * job.k
    slice_rows = budget.rows_per_slice(X.n_rows, max(coded, heaps))
    queries, work_bytes = place_queries(X, slice_rows, budget), slice_rows * (coded + heaps)
    time = _time(job, PANELS.pair_time(job.metric, X.n_features), budget)
    time += X.n_rows * job.n_lists * job.k * _DONOR + X.n_features * _COLUMN
    why = "each gap keeps its own nearest rows"
    return Plan(job, "pairs", why, (PANELS,), rows, queries, work_bytes, time, slice_rows)
