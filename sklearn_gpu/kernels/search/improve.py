"""Bringing each query's k nearest so far up to date with one more slice of rows."""

from collections.abc import Callable

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ..basic.direction import KEY_SOURCES
from ..budget import Budget
from ..factory import kernel_factory
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import groups_for, power_of_two_above
from .direct import Top
from .lists import CandidateLists
from .screened import Overflow

GREATEST_IMPROVED_K = 256  # Insertion takes time in proportion to k squared.


def improving_room(k: int) -> int:
    """Return the room for a query's candidates. The j-th slice has about k / j, unless sorted."""
    return max(64, power_of_two_above(3 * k))


@kernel_factory
def make_improve_kernel(
    x_shape: Shape,
    dtype: np.dtype,
    y_dtype: np.dtype,
    k: int,
    screen: Screen,
    directions: int,
    *,
    budget: Budget,
) -> Callable[[Tensor, PackedRows, int, Top], Overflow]:
    """Return ``f(x, y, first_row, best)``, for `best` that already holds k keys.

    Their greatest sets each query's limit, so one screening with short lists will do. ``f`` leaves
    out the queries that overflow those.
    """
    device = budget.device
    program = load_program(
        device,
        *(*KEY_SOURCES, "screen/bound.cl", "search/improve.cl"),
        x_t=dtype,
        y_t=y_dtype,
        BOUND_LANES=1,
        DIRECTIONS=directions,
    )
    (capacity, n_features), room = x_shape, improving_room(k)
    lists = CandidateLists(
        *(x_shape, dtype, room, screen, budget),
        overflowed=(capacity, "int32"),
        n_overflowed=(1, "int32"),
    )

    def improve(x: Tensor, y: PackedRows, first_row: int, best: Top) -> Overflow:
        (work, queries), n_rows = lists.begin(x, y), len(y.rows)
        lists.fill_within(program, work, queries, y, (best[0], k), work.n_overflowed)
        program.launch(
            "insert",
            groups_for(device, len(x), 64),
            *(x, len(x), y.rows, n_rows, n_features, y.step, first_row),
            *(work.counts, work.positions, room, k, *best, work.overflowed, work.n_overflowed),
        )
        return Overflow(work.overflowed, work.n_overflowed)

    return improve
