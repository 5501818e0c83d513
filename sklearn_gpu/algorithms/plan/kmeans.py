"""The plans of a k-means fit, and of what is asked of its centres."""

from ...kernels.budget import BUFFERS_PER_LIMIT, Budget
from ...kernels.codecs import FLOAT64, ON_HOST, PRODUCTS, Codec
from ...kernels.kmeans.assign_tensor import is_narrow_on
from ...kernels.kmeans.prune import MOST_GROUPS, queues_that_fit
from ...kernels.kmeans.row_bounds import BYTES_PER_ROW
from ...kernels.screen.screens import fastest_format, screen_for
from ...runtime import Device
from ..rows import Placement, Storage
from ..rows.placement import place_queries, place_rows, streamed_rows
from .costs import LAUNCHES, arithmetic_time, reading_time
from .values import Facts, Job, Plan

LIKELY_PASSES = 10

_NUMBERS_PER_ROW = 4  # What a slice needs for each row besides its features.

# With less, the bounds' setup and launches would show where they decide nothing.
# A GPU's pass must take about 5 ms, since the host's part of a pruned one takes nearly 2.
_LEAST_WORK_PER_UNIT = {"vector": 2**26, "tiled": 2**30, "tensor": 2**33}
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
_LEAST_SKIPPED_FEATURES = 24
_LEAST_SKIPPED_VALUES = 2**21
_LEAST_SKIPPED_ROWS_PER_CENTRE = 128


def _ladder(device: Device, n_features: int) -> tuple[Codec, ...]:
    """However few the centres are, the rows are many, so a screen always pays."""
    if not device.has_float64:
        return (ON_HOST,)
    return PRODUCTS[fastest_format(device, n_features)], FLOAT64


def _labelling_work(X: Storage, n_centres: int) -> float:
    return X.n_rows * (10 + 0.2 * X.n_features + n_centres * (0.2 + 0.01 * X.n_features))


def plan_centres(job: Job, budget: Budget, facts: Facts) -> Plan:
    """Label the queries with their nearest centre, or measure their distances to them all."""
    X, centres, device = job.queries, job.rows, budget.device
    time = LAUNCHES + reading_time(X)
    if job.task == "label":
        codecs = _ladder(device, X.n_features)
        coded, rows = codecs[0].row_bytes(device, X.n_features), Placement(True, centres.n_rows)
        row_bytes = (X.n_features + _NUMBERS_PER_ROW) * X.itemsize
        slice_rows = budget.rows_per_slice(X.n_rows, row_bytes, n_shares=BUFFERS_PER_LIMIT)
        slice_rows = min(slice_rows, streamed_rows(X, coded, budget))
        work, query_bytes, why = (
            _labelling_work(X, centres.n_rows),
            coded,
            "one pass needs no bounds",
        )
    else:
        codecs, rows = (FLOAT64,), place_rows(centres, 0, False, budget, facts.room)
        query_bytes, n_pairs = 8 * max(rows.slice_rows, X.n_features), X.n_rows * centres.n_rows
        slice_rows, why = budget.rows_per_slice(X.n_rows, query_bytes), "every distance is wanted"
        work, time = n_pairs * FLOAT64.pair_time(job.metric, X.n_features), time + 2 * n_pairs
    queries, time = place_queries(X, slice_rows, budget), time + arithmetic_time(work, device)
    return Plan(job, "pairs", why, codecs, rows, queries, slice_rows * query_bytes, time)


def _most_groups(X: Storage, budget: Budget, room: int) -> int:
    """Beyond some spare room, the bounds take no more than the packed rows, or 8 bytes a row."""
    n_rows, n_features = X.n_rows, X.n_features
    wanted = min(max(_GROUPS_FOR_NARROW_ROWS, n_features // 2), MOST_GROUPS)
    wanted = min(wanted, max(1, n_features // 2 + _SPARE_BYTES // (4 * max(n_rows, 1)) - 1))
    if _BOUNDS_PER_LIMIT * 4 * n_rows * (1 + wanted) > room:
        wanted = min(wanted, _GROUPS_IN_LITTLE_MEMORY)
    return min(wanted, queues_that_fit(n_features, screen_for(budget.device, n_features), budget))


def _objection_to_bounds(job: Job, rows: Placement, budget: Budget, room: int) -> str | None:
    X, k, device = job.rows, job.k, budget.device
    if job.task == "minibatch" or not job.n_passes:
        return "no row is labelled again and again"
    if not device.has_float64:
        return "bounds need float64"
    screen, work = (
        screen_for(device, X.n_features),
        X.n_rows * k * (X.n_features + _FEATURES_PER_SCORE),
    )
    least_work = _LEAST_WORK_PER_UNIT[screen.form] * max(device.compute_units, 2)
    if X.n_rows < _LEAST_ROWS_PER_CENTRE * k or work < least_work:
        return "too small for bounds"
    needed = BUFFERS_PER_LIMIT * k * X.row_bytes  # They take copies of the centres.
    if device.kind == "cpu":
        has_room = needed <= room and _most_groups(X, budget, room) > 0
    elif k < _LEAST_GPU_CENTRES or is_narrow_on(screen, X.n_features):
        return "scoring a row is as quick as gathering it"
    else:
        needed += X.n_rows * (X.row_bytes + 4 * screen.n_words(X.n_features)) + budget.slice_bytes()
        has_room = rows.stays and needed + _BOUNDS_PER_LIMIT * BYTES_PER_ROW * X.n_rows <= room
    return None if has_room else "no room for bounds"


def plan_fit(job: Job, budget: Budget, facts: Facts) -> Plan:
    """Plan Lloyd's algorithm, its seeding, or both."""
    X, k, device = job.rows, job.k, budget.device
    codecs, n_values = _ladder(device, X.n_features), X.n_rows * X.n_features
    coded = codecs[0].row_bytes(device, X.n_features)
    rows = facts.placement or place_rows(X, coded, False, budget, facts.room)
    n_groups = _most_groups(X, budget, facts.room)
    objection = _objection_to_bounds(job, rows, budget, facts.room)

    n_passes, n_seeds = float(job.n_passes), k * job.seeds
    time = (3 + 0.5 * n_passes + 0.35 * n_seeds) * LAUNCHES + 2 * reading_time(X)
    # Sparse rows are all about as far from every centre, so nothing is expected of their bounds.
    if objection is None and k >= _LEAST_PRUNED_CLUSTERS and X.form != "sparse":
        n_passes -= _PRUNED_SHARE * max(0, n_passes - _PASSES_BEFORE_PRUNING)
    work = n_passes * _labelling_work(X, k) + n_seeds * (10 * X.n_rows + 0.2 * n_values)
    per_row = 16 + (
        0 if objection else 4 * (1 + n_groups) if device.kind == "cpu" else BYTES_PER_ROW
    )
    return Plan(
        *(job, "pairs" if objection else "pruned", objection or "large enough to try bounds"),
        codecs=codecs,
        rows=rows,
        work_bytes=X.n_rows * per_row + 48 * k * X.n_features,
        nanoseconds=time + arithmetic_time(work, device),
        n_groups=n_groups,
        skips_panels=device.kind == "cpu"
        and X.n_features >= _LEAST_SKIPPED_FEATURES
        and n_values >= _LEAST_SKIPPED_VALUES
        and X.n_rows >= _LEAST_SKIPPED_ROWS_PER_CENTRE * k,
    )
