"""Exact radius search, for any number of queries.

Where the metric allows, the screen lists candidates. It also counts those that it has no room
for, so a query whose list overflows is screened once more, with the room that it needs. A query
near many rows gains nothing from a screen, and is compared with every row directly.
"""

from collections import defaultdict
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ..kernels.basic.metrics import Metric
from ..kernels.basic.pairwise import make_pairwise_distance_kernel
from ..kernels.basic.rows import take_rows
from ..kernels.screen.pack import PackedRows
from ..kernels.search.reach import make_reach_kernel
from ..kernels.search.within import Balls, Found, make_within_kernel
from ..kernels.tuning import power_of_two_above, rows_per_slice
from ..runtime import Tensor
from ..runtime.progress import Progress
from .directions import compared_queries
from .host_matrix import Matrix
from .prepared import PreparedRows, SearchIndex

_LEAST_ROOM = 1024
_N_PROBES = 16
_MOST_SCREENED_SHARE = 0.3  # Measuring a listed row costs about three pairs of a direct search.
_BYTES_PER_ENTRY = 8  # In the largest of the buffers.


def _directly(x: Tensor, y: Tensor, first_row: int, balls: Balls, metric: Metric) -> Found:
    device = x.device
    capacity = rows_per_slice(device, len(x), _BYTES_PER_ENTRY * len(y))
    pairwise = make_pairwise_distance_kernel(
        *((capacity, x.shape[1]), y.shape, x.dtype, metric.of_keys),
        y_dtype=y.dtype,
        result_dtype="float64",
        reuse_result_buffer=True,
        device=device,
    )
    within = make_within_kernel((capacity, len(y)), "float64", metric, device=device)
    found: Found = []
    for start in range(0, len(x), capacity):
        part = slice(start, start + capacity)
        found += within(pairwise(x[part], y, partial=True), balls.take(part), first_row)
    return found


def _screened(
    x: Tensor, y: PackedRows, first_row: int, balls: Balls, metric: Metric, room: int
) -> tuple[Found, np.ndarray]:
    """Also return each query's number of candidates. Those above `room` have found nothing."""
    device = x.device
    capacity = rows_per_slice(device, len(x), _BYTES_PER_ENTRY * room)
    list_candidates = make_reach_kernel(
        (capacity, x.shape[1]), y.rows.shape, x.dtype, y.rows.dtype, room, y.screen, device=device
    )
    within = make_within_kernel((capacity, room), "float64", metric, device=device)
    found: Found = []
    counts = []
    for start in range(0, len(x), capacity):
        part = slice(start, start + capacity)
        keys, rows, n_listed = list_candidates(
            x[part], y, metric.euclidean_reach(balls.radii[part])
        )
        found += within(keys, balls.take(part), first_row, (rows, n_listed))
        counts.append(n_listed.numpy())
    return found, np.concatenate(counts)


def _typical_count(x: Tensor, y: PackedRows, balls: Balls, metric: Metric) -> int:
    """Return a query's number of candidates, judged by the first few if there are many."""
    if len(x) < 16 * _N_PROBES:
        return 0
    probes = slice(_N_PROBES)
    _, counts = _screened(x[probes], y, 0, balls.take(probes), metric, _LEAST_ROOM)
    return int(np.median(counts))


def _with_room(
    x: Tensor, y: PackedRows, first_row: int, balls: Balls, metric: Metric, room: int
) -> Found:
    """Screen with lists of that length, and escalate the queries that overflow."""
    found, counts = _screened(x, y, first_row, balls, metric, room)
    is_near_many = counts > len(y.rows) * _MOST_SCREENED_SHARE
    for is_direct in (False, True):
        queries = np.flatnonzero((counts > room) & (is_near_many == is_direct))
        if len(queries) == 0:
            continue
        numbers = Tensor.from_numpy(queries.astype(np.int32), device=x.device)
        again = take_rows(x, numbers, Tensor.empty(x.shape, x.dtype, device=x.device))
        if is_direct:
            redone = _directly(again, y.rows, first_row, balls.take(queries), metric)
        else:
            needed = power_of_two_above(int(counts[queries].max()))
            redone = _with_room(again, y, first_row, balls.take(queries), metric, needed)
        for query, neighbours in zip(queries.tolist(), redone, strict=True):
            found[query] = neighbours
    return found


def _among(
    x: Tensor, y: Tensor | PackedRows, first_row: int, balls: Balls, metric: Metric
) -> Found:
    if isinstance(y, Tensor):
        return _directly(x, y, first_row, balls, metric)
    count = _typical_count(x, y, balls, metric)
    if count > len(y.rows) * _MOST_SCREENED_SHARE:
        return _directly(x, y.rows, first_row, balls, metric)
    room = max(_LEAST_ROOM, power_of_two_above(int(1.5 * count)))
    return _with_room(x, y, first_row, balls, metric, room)


def _joined(pieces: Found) -> tuple[np.ndarray, np.ndarray]:
    distances, indices = zip(*pieces, strict=True)
    return np.concatenate(distances), np.concatenate(indices)


def _in_slices(X: Matrix, index: PreparedRows, balls: Balls) -> Found:
    """Each slice of rows is brought once, and meets all the queries before the next one comes."""
    (n_queries, n_features), device, metric = X.shape, index.device, index.metric
    capacity = rows_per_slice(device, n_queries, _BYTES_PER_ENTRY * max(n_features, _LEAST_ROOM))
    sliced = compared_queries(X, metric, device, capacity)
    found: Found = []
    later: defaultdict[int, Found] = defaultdict(list)  # By query, from all slices but the first.
    with Progress("Searching", n_queries * index.X.shape[0], "pairs") as progress:
        for first_row, y in [(0, None)] if metric.name == "precomputed" else index:
            for start, x in sliced if first_row else sliced.validated():
                own = balls.take(slice(start, start + len(x)))
                if y is None:
                    within = make_within_kernel(sliced.slice_shape, x.dtype, metric, device=device)
                    more, n_rows = within(x, own, 0), n_features
                else:
                    more = _among(x, y, first_row, own, metric)
                    n_rows = len(y if isinstance(y, Tensor) else y.rows)
                if first_row == 0:
                    found += more
                else:
                    for query, piece in enumerate(more, start):
                        if len(piece[1]):
                            later[query].append(piece)
                progress.advance(len(x) * n_rows)
    while later:
        query, pieces = later.popitem()
        found[query] = _joined([found[query], *pieces])
    return found


def _as_arrays(found: Found) -> tuple[np.ndarray, np.ndarray]:
    distances, indices = (
        np.fromiter(map(itemgetter(i), found), object, len(found)) for i in (0, 1)
    )
    return distances, indices


def _within(
    index: PreparedRows, queries: Matrix | None, balls: Balls
) -> tuple[np.ndarray, np.ndarray]:
    if index.on_host:
        return _as_arrays(index.on_host.within(queries, balls.radii))
    X = index.X if queries is None else queries
    if index.spatial and index.spatial.pays_for_within(X, balls):
        return index.spatial.within(X, balls)
    return _as_arrays(_in_slices(X, index, balls))


def find_within(
    index: SearchIndex, queries: Matrix | None, radius: Any, by_distance: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return, as arrays of arrays, the distances and indices of the rows within each radius.

    They come by index, or `by_distance` and then index. Without queries, these are the rows
    themselves, and none is its own neighbour.
    """
    X = index.X if queries is None else queries
    n_queries = X.shape[0]
    balls = Balls(
        np.full(n_queries, radius, np.float64),
        np.arange(n_queries) if queries is None else np.full(n_queries, -1),
    )
    distances, indices = index.search(partial(_within, queries=queries, balls=balls), k=0)
    if by_distance:
        for query, near in enumerate(distances):
            order = near.argsort(kind="stable")
            distances[query], indices[query] = near[order], indices[query][order]
    return distances, indices
