"""Listing, through a screen, the rows that may lie within a Euclidean distance of each query."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ..basic.direction import KEY_SOURCES
from ..budget import Budget
from ..factory import kernel_factory
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import ceil_div, groups_for
from .lists import CandidateLists

LEAST_ROOM = 1024


class Candidates(NamedTuple):
    """Each query's candidates by ascending row. A list whose count exceeds its room is void."""

    squared_distances: Tensor
    rows: Tensor
    counts: Tensor


@kernel_factory
def make_radius_kernel(
    x_shape: Shape,
    y_shape: Shape,
    dtype: np.dtype,
    y_dtype: np.dtype,
    room: int,
    screen: Screen,
    directions: int,
    *,
    budget: Budget,
) -> Callable[[Tensor, PackedRows, np.ndarray], Candidates]:
    """Return ``f(x, y, radii)``, which lists up to `room` candidates for each query."""
    device = budget.device
    program = load_program(
        device,
        *(*KEY_SOURCES, "basic/team_distance.cl", "screen/bound.cl", "search/radius.cl"),
        x_t=dtype,
        y_t=y_dtype,
        BOUND_LANES=1,
        DIRECTIONS=directions,
    )
    capacity, n_words = x_shape[0], ceil_div(y_shape[0], 32)
    n_bitmaps = groups_for(device, budget.rows_per_slice(capacity, 4 * n_words))
    lists = CandidateLists(
        *(x_shape, dtype, room, screen, budget),
        distances=((capacity, room), "float64"),
        radii=(capacity, "float64"),
        bitmaps=((n_bitmaps, n_words), "int32"),
    )

    def list_candidates(x: Tensor, y: PackedRows, radii: np.ndarray) -> Candidates:
        (work, queries), n_queries = lists.begin(x, y), len(x)
        work.radii[:n_queries].upload(radii)
        lists.fill_within(program, work, queries, y, (work.radii,))
        program.launch(
            "rescore",
            min(n_bitmaps, n_queries),
            *(x, n_queries, y.rows, *y.rows.shape, y.step),
            *(work.counts, work.positions, room, work.bitmaps, work.distances),
        )
        return Candidates(work.distances[:n_queries], work.positions, work.counts[:n_queries])

    return list_candidates
