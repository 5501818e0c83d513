"""When a job that wants every pair takes sparse rows as they are, and the plan of its blocks."""

from math import isqrt

from ...kernels.budget import Budget
from ...kernels.codecs import FLOAT64
from ...kernels.inverted.pairs import ROW_BYTES, VALUE_BYTES, merging_time
from ...kernels.inverted.program import TERMS
from ...kernels.sweep.fold import block_bytes
from ...runtime import Device
from ..rows import Placement, Storage
from .costs import LAUNCHES, pace_of
from .values import Job, Plan

# Features that dense kernels go through in a nanosecond: by differences, and by a screen.
_DENSE_SPEEDS = {False: 10, True: 40}


def uses_lists(job: Job) -> bool:
    """Only a silhouette can do without a distance's last digits."""
    return job.task == "silhouette"


def _n_values(job: Job) -> float:
    return sum(X.n_stored / max(1, X.n_rows) for X in (job.rows, job.queries))


def pairs_stay_sparse(job: Job, device: Device) -> bool:
    """It goes by the data alone, since a silhouette's last digits depend on the route.

    A GPU's dense kernels are relatively faster, but wait for the host to make the rows dense.
    """
    are_sparse = job.rows.layout == job.queries.layout == "sparse"
    if not (are_sparse and job.metric.name in TERMS and device.has_float64):
        return False
    is_screened = job.metric.is_screened and job.task in ("dbscan", "hdbscan")
    return job.rows.n_features > _DENSE_SPEEDS[is_screened] * merging_time(_n_values(job))


def _sliced(X: Storage, slice_rows: int, budget: Budget) -> Placement:
    n_bytes = slice_rows * (ROW_BYTES + VALUE_BYTES * X.n_stored // max(1, X.n_rows))
    return Placement(False, slice_rows, n_bytes=min(n_bytes, budget.slice_bytes()))


def plan_sparse_pairs(job: Job, budget: Budget) -> Plan:
    X, Y, device = job.queries, job.rows, budget.device
    n_pairs = max(1, block_bytes(X.n_rows * Y.n_rows, budget) // 8)
    n_x = max(1, min(X.n_rows, max(isqrt(n_pairs), n_pairs // max(1, Y.n_rows))))
    n_y = max(1, min(Y.n_rows, n_pairs // n_x))
    n_values = _n_values(job)
    work = X.n_rows * Y.n_rows * (5 + 0.1 * n_values if uses_lists(job) else merging_time(n_values))
    time = LAUNCHES + work / (pace_of(device).walking * device.compute_units)
    why = f"a row stores {Y.n_stored / max(1, Y.n_rows):.3g} of its values"
    sides = _sliced(Y, n_y, budget), _sliced(X, n_x, budget)
    return Plan(job, "sparse", why, (FLOAT64,), *sides, 8 * n_x * n_y, time)
