"""Listing, through a screen, the rows that may lie within a Euclidean distance of each query."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime import Tensor
from ..factory import kernel_factory
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import ceil_div, groups_for, rows_per_slice
from .lists import CandidateLists


class Candidates(NamedTuple):
    """Each query's candidates by ascending row. A list whose count exceeds its room is void."""

    squared_distances: Tensor
    rows: Tensor
    counts: Tensor


@kernel_factory
def make_reach_kernel(
    x_shape: Any,
    y_shape: Any,
    dtype: Any,
    y_dtype: Any,
    room: int,
    screen: Screen,
    *,
    device: Any = None,
) -> Callable[[Tensor, PackedRows, np.ndarray], Candidates]:
    """Return ``f(x, y, reaches)``, which lists up to `room` candidates for each query."""
    program = load_program(
        device,
        *("basic/distance.cl", "screen/bound.cl", "search/reach.cl"),
        x_t=dtype,
        y_t=y_dtype,
        BOUND_LANES=1,
    )
    (capacity, n_features), n_words = x_shape, ceil_div(y_shape[0], 32)
    n_bitmaps = groups_for(device, rows_per_slice(device, capacity, 4 * n_words))
    lists = CandidateLists(
        *(x_shape, dtype, room, screen, device),
        distances=((capacity, room), "float64"),
        reaches=(capacity, "float64"),
        bitmaps=((n_bitmaps, n_words), "int32"),
    )
    n_padded = lists.n_padded

    def list_candidates(x: Tensor, y: PackedRows, reaches: np.ndarray) -> Candidates:
        (work, queries), n_queries = lists.begin(x, y), len(x)
        work.reaches[:n_queries].upload(reaches)
        program.launch(
            "start_lists",
            groups_for(device, n_padded, 1024),
            *(queries.norms, queries.residuals, work.reaches, y.frame.scale, n_queries, n_padded),
            *(n_features, *y.errors, work.limits, work.counts),
        )
        lists.fill(work, queries, y)
        program.launch(
            "rescore",
            min(n_bitmaps, n_queries),
            *(x, n_queries, y.rows, len(y.rows), n_features, y.step),
            *(work.counts, work.positions, room, work.bitmaps, work.distances),
        )
        return Candidates(work.distances[:n_queries], work.positions, work.counts[:n_queries])

    return list_candidates
