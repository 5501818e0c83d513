"""When k-means takes sparse rows as they are, and what that costs."""

from ...kernels.budget import BUFFERS_PER_LIMIT, Budget
from ...kernels.codecs import FLOAT64, PRODUCTS
from ...kernels.screen.formats import FLOAT32
from ...runtime import Device
from ..rows import Placement, Storage
from ..rows.placement import leaves_room_to_work
from .costs import LAUNCHES, arithmetic_time
from .values import Facts, Job, Plan

# Dense kernels are several times as fast for each value, which outweighs fewer zeros than this.
_VALUES_PER_STORED = 16
_LEAST_FEATURES = 256
_LEAST_BATCH_FEATURES = 2048  # With fewer, the device's own steps beat the host's.
_LEAST_FITTED_VALUES = 2**18  # With fewer, a batch runs a whole fit in the time of some launches.
_DENSE_HANDICAP = 2  # For its memory.
_FITS = "kmeans", "minibatch"
_METRICS = "euclidean", "sqeuclidean", "cosine"
_BYTES_PER_ROW = 24
_LIST_BYTES, _SUM_BYTES = 36, 24  # For each centre and each column in use.
_HALVINGS_BEFORE_TURNS = 3
_LAST_ROOM = 2**20  # At most, once buffers can be halved no more.
_LEAST_TURN = 2  # An empty cluster needs the heaviest beside it.


def _data_of(job: Job) -> Storage:
    return job.rows if job.task in _FITS else job.queries


def stays_sparse(job: Job, device: Device) -> bool:
    X = _data_of(job)
    if X.layout != "sparse" or not device.has_float64 or job.metric.name not in _METRICS:
        return False
    n_values = X.n_rows * X.n_features
    if X.n_features < _LEAST_FEATURES or _VALUES_PER_STORED * X.n_stored > n_values:
        return False
    if job.task == "distances":
        k = job.rows.n_rows
        as_sparse = k * (_measuring(X, job) + 4 * X.n_features)
        as_dense = n_values * (2 + 0.15 * k) + k * X.n_features
        return job.rows.layout != "sparse" and as_sparse <= _DENSE_HANDICAP * as_dense
    if job.task == "minibatch":
        return X.n_features >= _LEAST_BATCH_FEATURES
    return job.task == "label" or n_values >= _LEAST_FITTED_VALUES


def _place(X: Storage, budget: Budget, room: int) -> Placement:
    n_bytes = X.n_rows * _BYTES_PER_ROW + X.n_stored * (4 + X.itemsize)
    slice_bytes = budget.slice_bytes(n_shares=BUFFERS_PER_LIMIT // 4)
    if n_bytes <= slice_bytes or leaves_room_to_work(n_bytes, budget, room):
        return Placement(True, X.n_rows, 0, n_bytes)
    return Placement(False, max(1, X.n_rows * slice_bytes // n_bytes), 0, slice_bytes)


def _screening(X: Storage, k: int) -> float:
    return X.n_rows * (30 + 0.2 * k) + X.n_stored * (2 + 0.06 * k)


def _measuring(X: Storage, job: Job) -> float:
    """The work of one key for each row. A product does for cosine, and most float32 distances."""
    is_rounded = job.task == "distances" and max(X.itemsize, job.rows.itemsize) == 4
    share = 0.2 if is_rounded or job.metric.directions else 1
    return share * (150 * X.n_rows + 30 * X.n_stored)


def _n_listed(X: Storage, k: int) -> int:
    """Return a guess of the centres' values other than zero."""
    return min(k * X.n_features // 4, X.n_stored // 3)


def _fitting_time(job: Job, device: Device) -> float:
    X, k, n_seeds = job.rows, job.k, job.k * job.seeds
    if job.task == "kmeans":
        work = job.n_passes * (_screening(X, k) + 20 * _n_listed(X, k)) + 15 * X.n_stored
        work += n_seeds * (_screening(X, 16) + 30 * X.n_rows) + _measuring(X, job)
        return (3 + job.n_passes + n_seeds) * LAUNCHES + arithmetic_time(work, device)
    share = (job.queries.n_rows or X.n_rows) / X.n_rows
    work = (1 + job.n_passes * share) * (_screening(X, k) + _measuring(X, job))
    step = 3 * LAUNCHES + 3 * X.n_features + 40 * _n_listed(X, k)
    return (1 + job.n_passes) * step + n_seeds * LAUNCHES + arithmetic_time(work, device)


def centre_bytes(job: Job, n_columns: int) -> int:
    """Return what a centre takes on the device, with so many columns in use."""
    return n_columns * (_LIST_BYTES + _SUM_BYTES * (job.task in _FITS))


def least_turn(job: Job, n_columns: int) -> int:
    """Return the most centres that the last attempt under a limit holds at a time."""
    k = job.k if job.task in _FITS else job.rows.n_rows
    return min(k, max(_LEAST_TURN, _LAST_ROOM // centre_bytes(job, max(n_columns, 1))))


def _in_turns(plan: Plan, k: int, budget: Budget, facts: Facts) -> Plan:
    """Revise a plan whose centres don't fit. Under a limit, smaller slices are tried first."""
    each, room = centre_bytes(plan.job, facts.n_columns), facts.room
    if budget.halvings:
        n_later = max(0, budget.halvings - _HALVINGS_BEFORE_TURNS)
        room = (budget.limit or 0) >> n_later or BUFFERS_PER_LIMIT * budget.slice_bytes()
    if k * each <= room or (size := max(_LEAST_TURN, room // 2 // each)) >= k:
        return plan
    why = f"{plan.why}, and the host keeps the centres, of which {size} at a time fit"
    return plan._replace(why=why, centres_per_turn=size, work_bytes=size * each)


def plan_sparse(job: Job, budget: Budget, facts: Facts) -> Plan:
    """Plan a fit on sparse rows, their labels, or their distances to dense rows."""
    X, device = _data_of(job), budget.device
    is_fit, n_used = job.task in _FITS, min(X.n_features, X.n_stored)
    k = job.k if is_fit else job.rows.n_rows
    why = f"{X.n_stored / max(1, X.n_rows * X.n_features):.2%} of the values are stored"
    plan = Plan(job, "sparse", why, (PRODUCTS[FLOAT32], FLOAT64), _place(X, budget, facts.room))
    time: float = k * X.n_features + 4 * X.n_stored  # The host reads centres and columns.
    if is_fit:
        work_bytes = k * centre_bytes(job, n_used) + 16 * X.n_rows
        time += _fitting_time(job, device)
        plan = plan._replace(work_bytes=work_bytes, nanoseconds=time, seeding="sparse")
        return _in_turns(plan, k, budget, facts)
    work = _screening(X, k)
    if job.task == "distances":
        work, k = k * _measuring(X, job), min(k, budget.rows_per_slice(k, n_used * _LIST_BYTES, 4))
        plan = plan._replace(codecs=(FLOAT64,))
    plan = plan._replace(
        rows=Placement(k == job.rows.n_rows, k, 0, k * n_used * _LIST_BYTES),
        queries=plan.rows,
        nanoseconds=time + 2 * LAUNCHES + arithmetic_time(work, device),
    )
    return _in_turns(plan, k, budget, facts)
