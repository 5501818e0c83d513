"""The plans of a k-means fit, and of what is asked of its centres."""

from ...kernels.budget import BUFFERS_PER_LIMIT, Budget
from ...kernels.codecs import FLOAT64, ISLANDS, ON_HOST, PRODUCTS, Codec
from ...kernels.kmeans.assign_tensor import is_narrow_on
from ...kernels.kmeans.prune import MOST_GROUPS, queues_that_fit
from ...kernels.kmeans.row_bounds import BYTES_PER_ROW
from ...kernels.screen.screens import fastest_format, screen_for
from ...runtime import Device
from ..rows import Placement, Storage
from ..rows.placement import leaves_room_to_work, place_queries, place_rows, streamed_rows
from .costs import LAUNCHES, arithmetic_time, reading_time
from .layout import (
    codec_for_centres,
    is_worth_a_look,
    is_worth_a_look_for_centres,
    waste_that_pays_for_islands,
)
from .sparse_kmeans import plan_sparse, stays_sparse
from .sparse_pairs import pairs_stay_sparse, plan_sparse_pairs
from .values import Facts, Job, Plan, Route, Seeding

LIKELY_PASSES = 10

_NO_FLOAT64 = "the device has no float64"
_MOST_HOST_ROWS, _MOST_HOST_TERMS = 8, 2**17
_SCRATCH_PER_UNIT = 2**18
_LEAST_HIDING_PAIRS = 2**28  # In a shorter pass, the launch would show.
_LABELLING_NUMBERS = 24  # A row's bytes in islands, besides those of a search.
_BLOCK_NUMBERS = 160  # A row's bytes in blocks, besides its codes.
_NUMBERS_PER_ROW = 4  # What a slice needs for each row besides its features.

# With less, the bounds' setup and launches would show where they decide nothing.
_LEAST_WORK_PER_UNIT = {"vector": 2**26, "tiled": 2**29, "tensor": 2**31}
_LEAST_GPU_CENTRES = 1024
_LEAST_ROWS_PER_CENTRE = 16
_FEATURES_PER_SCORE = 12  # Ranking a score takes as long as multiplying this many.
_GROUPS_FOR_NARROW_ROWS = 8
_GROUPS_IN_LITTLE_MEMORY = 3
_BOUNDS_PER_LIMIT = 8  # Bounds live outside the memory limit, so many must be small beside it.
_SPARE_BYTES = 128 * 2**20

# Bounds save most of the later passes on clustered data, and nothing on wide noise or few centres.
_PASSES_BEFORE_PRUNING = 2
_LEAST_PRUNED_CLUSTERS = 32
_PRUNED_SHARE = 0.4

# With less, k-means++ screens a row faster than the triangle inequality can excuse it.
_LEAST_FILTERED_FEATURES = 24
_LEAST_FILTERED_VALUES = 2**21
_FILTERED_ROWS_PER_CENTRE = 128


def _ladder(device: Device, n_features: int) -> tuple[Codec, ...]:
    """However few the centres are, the rows are many, so a screen always pays."""
    if not device.has_float64:
        return (ON_HOST,)
    return PRODUCTS[fastest_format(device, n_features)], FLOAT64


def labelling_work(X: Storage, n_centres: int) -> float:
    return X.n_rows * (10 + 0.2 * X.n_features + n_centres * (0.2 + 0.01 * X.n_features))


def _hides_copies(rows: Placement, k: int, device: Device) -> bool:
    """Equal centres, as random rows often are, would tie for all the rows near them."""
    n_rows = rows.slice_rows
    return (
        device.kind == "gpu"
        and n_rows * k >= _LEAST_HIDING_PAIRS
        and n_rows >= _LEAST_ROWS_PER_CENTRE * k
    )


def plan_centres(job: Job, budget: Budget, facts: Facts) -> Plan:
    """Label the queries with their nearest centre, or measure their distances to them all."""
    X, centres, device = job.queries, job.rows, budget.device
    time = LAUNCHES + reading_time(X)
    route: Route = "pairs"
    n_terms = X.n_rows * centres.n_rows * (X.n_features + 8)
    if job.task == "label" and X.n_rows <= _MOST_HOST_ROWS and n_terms <= _MOST_HOST_TERMS:
        queries, rows = Placement(False, X.n_rows), Placement(True, centres.n_rows)
        why = "a launch takes longer than so few distances"
        return Plan(job, "host", why, (FLOAT64,), rows, queries, 0, LAUNCHES / 4)
    if stays_sparse(job, device):
        return plan_sparse(job, budget, facts)
    if job.task == "distances" and pairs_stay_sparse(job, device):
        return plan_sparse_pairs(job, budget)
    if job.task == "label":
        codecs, rows = _ladder(device, X.n_features), Placement(True, centres.n_rows)
        route, why = ("pairs", "one pass") if device.has_float64 else ("host", _NO_FLOAT64)
        query_bytes = codecs[0].row_bytes(device, X.n_features)
        row_bytes = (X.n_features + _NUMBERS_PER_ROW) * X.itemsize
        slice_rows = budget.rows_per_slice(X.n_rows, row_bytes, n_shares=BUFFERS_PER_LIMIT)
        slice_rows = min(slice_rows, streamed_rows(X, query_bytes, budget))
        time += arithmetic_time(labelling_work(X, centres.n_rows), device)
    else:
        codecs, rows = (FLOAT64,), place_rows(centres, 0, budget, facts.room)
        why, query_bytes = "every distance is wanted", 8 * max(rows.slice_rows, X.n_features)
        slice_rows = budget.rows_per_slice(X.n_rows, query_bytes)
        each = 2 + arithmetic_time(FLOAT64.pair_time(job.metric, X.n_features), device)
        time += X.n_rows * centres.n_rows * each
    queries = place_queries(X, slice_rows, budget)
    plan = Plan(job, route, why, codecs, rows, queries, slice_rows * query_bytes, time)
    return plan._replace(hides_copies=_hides_copies(queries, centres.n_rows, device))


def _most_groups(X: Storage, budget: Budget, room: int) -> int:
    """Beyond some spare room, the bounds take no more than the packed rows, or 8 bytes a row."""
    n_rows, n_features = X.n_rows, X.n_features
    wanted = min(max(_GROUPS_FOR_NARROW_ROWS, n_features // 2), MOST_GROUPS)
    wanted = min(wanted, max(1, n_features // 2 + _SPARE_BYTES // (4 * max(n_rows, 1)) - 1))
    if _BOUNDS_PER_LIMIT * 4 * n_rows * (1 + wanted) > room:
        wanted = min(wanted, _GROUPS_IN_LITTLE_MEMORY)
    return min(wanted, queues_that_fit(n_features, screen_for(budget.device, n_features), budget))


def _lloyd_route(job: Job, rows: Placement, budget: Budget, room: int) -> tuple[Route, str]:
    X, k, device = job.rows, job.k, budget.device
    if not device.has_float64:
        return "host", _NO_FLOAT64
    if job.task == "minibatch" or not job.n_passes:
        return "pairs", "there are no iterations of Lloyd's to keep bounds for"
    screen = screen_for(device, X.n_features)
    work = X.n_rows * k * (X.n_features + _FEATURES_PER_SCORE)
    least_work = _LEAST_WORK_PER_UNIT[screen.form] * max(device.compute_units, 2)
    if X.n_rows < _LEAST_ROWS_PER_CENTRE * k or work < least_work:
        return "pairs", "too small for bounds"
    needed = BUFFERS_PER_LIMIT * k * X.row_bytes  # They take copies of the centres.
    if device.kind == "cpu":
        if needed <= room and _most_groups(X, budget, room):
            return "pruned", "large enough to try bounds"
    elif job.metric.directions:
        return "pairs", "a GPU keeps no bounds on the sphere"
    elif k < _LEAST_GPU_CENTRES or is_narrow_on(screen, X.n_features):
        return "pairs", "scoring a row is as quick as gathering it"
    else:
        each = X.row_bytes + 4 * screen.n_words(X.n_features) + _BOUNDS_PER_LIMIT * BYTES_PER_ROW
        if rows.stays and needed + X.n_rows * each + budget.slice_bytes() <= room:
            return "gathered", "large enough to try bounds"
    return "pairs", "no room for bounds"


def _seeding(job: Job, rows: Placement, device: Device) -> Seeding:
    X, k = job.rows, job.k
    if not device.has_float64:
        return "host"
    if not rows.stays or rows.slice_rows < X.n_rows:
        return "streamed"
    is_wide = X.n_features >= _LEAST_FILTERED_FEATURES and not job.metric.directions
    is_long = X.n_rows >= max(_LEAST_FILTERED_VALUES / X.n_features, _FILTERED_ROWS_PER_CENTRE * k)
    return "filtered" if device.kind == "cpu" and is_wide and is_long else "screened"


def _on_blocks(plan: Plan, budget: Budget, facts: Facts) -> Plan:
    """Revise a CPU's plan, if the rows' structure saves more than bounds would."""
    X, (product, float64) = plan.job.rows, plan.codecs
    more = X.n_rows * (2 * X.n_features + _BLOCK_NUMBERS)
    has_room = leaves_room_to_work(plan.rows.n_bytes + more, budget, facts.room)
    if not (has_room and is_worth_a_look_for_centres(plan.job, plan.rows, budget.device)):
        return plan
    if facts.structure is None:
        return plan._replace(needs="look")
    if (blocks := codec_for_centres(plan.job, budget.device, facts)) is None:
        return plan
    why = "after the first pass, a row's own centre rules out most others"
    return plan._replace(route="blocks", why=why, codecs=(product, blocks, float64))


def _on_islands(plan: Plan, budget: Budget, facts: Facts) -> Plan:
    """Revise a GPU's plan, once its screen has left many pairs."""
    X, (product, float64) = plan.job.rows, plan.codecs
    if facts.n_wasted < (most_wasted := waste_that_pays_for_islands(plan.job)):
        return plan._replace(most_wasted=most_wasted)
    more = X.n_rows * (ISLANDS.row_bytes(budget.device, X.n_features) + _LABELLING_NUMBERS)
    if not leaves_room_to_work(plan.rows.n_bytes + more, budget, facts.room):
        return plan
    why, codecs = "one frame for all rows left too many pairs", (product, ISLANDS, float64)
    return plan._replace(route="islands", why=why, codecs=codecs, work_bytes=plan.work_bytes + more)


def plan_fit(job: Job, budget: Budget, facts: Facts) -> Plan:
    """Plan Lloyd's algorithm, its seeding, or both."""
    X, k, device = job.rows, job.k, budget.device
    # Dask's workers place their rows before they know k, and exchange dense sums.
    if k and facts.placement is None and stays_sparse(job, device):
        return plan_sparse(job, budget, facts)
    codecs = _ladder(device, X.n_features)
    coded = codecs[0].row_bytes(device, X.n_features)
    rows = facts.placement or place_rows(X, coded, budget, facts.room)
    route, why = _lloyd_route(job, rows, budget, facts.room)
    n_groups = _most_groups(X, budget, facts.room)

    n_passes, n_seeds = float(job.n_passes), k if job.seeds else 0
    time = (3 + 0.5 * n_passes + 0.35 * n_seeds) * LAUNCHES + 2 * reading_time(X)
    # Sparse rows are all about as far from every centre, so nothing is expected of their bounds.
    if route == "pruned" and k >= _LEAST_PRUNED_CLUSTERS and X.layout != "sparse":
        n_passes -= _PRUNED_SHARE * max(0, n_passes - _PASSES_BEFORE_PRUNING)
    work = n_passes * labelling_work(X, k) + n_seeds * X.n_rows * (10 + 0.2 * X.n_features)
    time += arithmetic_time(work, device)
    per_row = 16 + {"pruned": 4 + 4 * n_groups, "gathered": BYTES_PER_ROW}.get(route, 0)
    scratch = min(budget.slice_bytes(), _SCRATCH_PER_UNIT * device.compute_units)
    work_bytes = X.n_rows * per_row + 48 * k * X.n_features + scratch
    plan = Plan(job, route, why, codecs, rows, work_bytes=work_bytes, nanoseconds=time)
    plan = plan._replace(n_groups=n_groups, seeding=_seeding(job, rows, device))
    plan = plan._replace(hides_copies=_hides_copies(rows, k, device))
    if job.n_passes and device.kind == "gpu" and is_worth_a_look(job, rows, device):
        return _on_islands(plan, budget, facts)
    return _on_blocks(plan, budget, facts) if route == "pruned" else plan
