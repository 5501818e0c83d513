"""When a search keeps its rows sparse, and the plans of those that do."""

from ...kernels.budget import BUFFERS_PER_LIMIT, Budget
from ...kernels.inverted.lists import ROW_BYTES, VALUE_BYTES
from ...kernels.inverted.program import TERMS
from ...kernels.inverted.search import QUERY_VALUE_BYTES, query_bytes
from ...runtime import Device
from ..rows import Placement
from ..rows.csr import Cut
from ..rows.placement import leaves_room_to_work
from .costs import LAUNCHES, pace_of
from .tree import USUAL_BALL
from .values import Facts, Job, Plan

# Dense rows are quicker up to so many features, and so many more for each stored value.
_WIDEST_DENSE = {"cpu": (64, 8), "gpu": (256, 16)}
_MOST_SEGMENT_BYTES = 2**29  # Ctrl-C waits while one is transposed.
_INDEXING = 20  # Nanoseconds for each stored value, most of them on the host.


def _values_per_row(job: Job) -> float:
    return job.rows.n_stored / job.rows.n_rows


def stays_sparse(job: Job, device: Device) -> bool:
    is_offered = job.may_invert and job.rows.layout == "sparse"
    if not (is_offered and job.metric.name in TERMS and device.has_float64):
        return False
    fixed, per_value = _WIDEST_DENSE[device.kind if job.metric.is_screened else "cpu"]
    return job.rows.n_features > fixed + per_value * _values_per_row(job)


def inverted_bytes(job: Job) -> int:
    """Return the most that the index of all the rows takes."""
    return ROW_BYTES * job.rows.n_rows + VALUE_BYTES * job.rows.n_stored


def _segment_bytes(stays: bool, budget: Budget) -> int:
    streamed = BUFFERS_PER_LIMIT // 2 * budget.slice_bytes()
    return _MOST_SEGMENT_BYTES if stays else min(streamed, _MOST_SEGMENT_BYTES)


def cut_of_rows(plan: Plan, budget: Budget) -> Cut:
    n_bytes = _segment_bytes(plan.rows.stays, budget)
    return Cut(plan.rows.slice_rows, n_bytes, VALUE_BYTES, ROW_BYTES)


def cut_of_queries(plan: Plan, budget: Budget) -> Cut:
    sizes = QUERY_VALUE_BYTES, query_bytes(plan.job.k)
    return Cut(plan.queries.slice_rows, budget.slice_bytes(n_shares=2), *sizes)


def _place_rows(job: Job, budget: Budget, room: int) -> Placement:
    """Segments are cut by their values. A streamed one has up to twice the usual rows."""
    n_bytes, n_rows, streamed = inverted_bytes(job), job.rows.n_rows, _segment_bytes(False, budget)
    if n_bytes <= streamed or leaves_room_to_work(n_bytes, budget, room):
        return Placement(True, n_rows, n_bytes=n_bytes)
    return Placement(False, min(n_rows, 1 + 2 * n_rows * streamed // n_bytes), n_bytes=streamed)


def _searching_time(job: Job, device: Device) -> float:
    """A guess for text, where the lists that a query reads grow with the rows' values."""
    n_values, k = _values_per_row(job), job.k or USUAL_BALL
    screening = job.rows.n_rows * (0.15 + 0.025 * n_values)
    measuring = min(job.rows.n_rows, 10 * k) * (100 + 5 * n_values)
    n_busy = min(job.queries.n_rows, device.compute_units)
    speed = pace_of(device).walking * max(1, n_busy)
    return LAUNCHES / 2 + job.queries.n_rows * (screening + measuring) / speed


def plan_sparse(job: Job, budget: Budget, facts: Facts) -> Plan:
    rows = facts.placement or _place_rows(job, budget, facts.room)
    n_values, n_features = _values_per_row(job), job.rows.n_features
    indexing = LAUNCHES + _INDEXING * job.rows.n_rows * (1 + n_values)
    why = f"a row stores {n_values:.3g} of its values"
    plan = Plan(job, "sparse", why, (), rows, nanoseconds=indexing)
    if job.task == "index":
        return plan
    n_queries, each = max(1, job.queries.n_rows), query_bytes(job.k)
    # Dense queries pass through the host a slice at a time, and leave their zeros there.
    n_read = job.queries.n_stored / n_queries if job.queries.layout == "sparse" else n_features
    each += int(QUERY_VALUE_BYTES * n_read)
    slice_rows = budget.rows_per_slice(n_queries, each, n_shares=2)
    time = _searching_time(job, budget.device) + 5 * n_queries * n_read
    return plan._replace(
        queries=Placement(False, slice_rows, n_bytes=min(n_queries, slice_rows) * each),
        nanoseconds=time + (0 if facts.placement and rows.stays else indexing),
    )
