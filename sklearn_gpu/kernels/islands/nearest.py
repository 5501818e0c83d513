"""The k nearest rows in blocks.

A few rows of a query's nearest block give it a first cutoff, which decides the blocks that it
visits. Those are screened in phases. Scores in different frames don't compare, so each phase's
candidates are measured at once, and the k-th key lowers the cutoff. So a list holds one phase's
candidates, and ties never pile up in it.
"""

from collections.abc import Callable

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ..budget import Budget
from ..factory import kernel_factory
from ..screen.screens import Screen
from ..search.direct import Top
from ..search.screened import Overflow
from ..tuning import groups_for, power_of_two_above
from .blocks import Blocks
from .sources import program_for_rows
from .visits import MOST_NARROW_FEATURES, MOST_PHASES, Phases, Visits

_FEWEST_FIRST_ROWS = 32
_LOCAL_CAPACITIES = 256, 2048
_SMALL_GROUP = 64
# From these many queries, small groups pay. For wide rows, one long list would hold them all up.
_MANY_NARROW_QUERIES, _MANY_WIDE_QUERIES = 1024, 16384
_FEW_NEIGHBOURS, _MANY_NEIGHBOURS = 640, 40_960  # Of all queries together.


def _phases(y: Blocks, n_queries: int, k: int, n_first: int, room: int) -> Phases:
    """With few queries, launches cost more than candidates do."""
    shift = 2 + (n_queries * k <= _MANY_NEIGHBOURS) + (n_queries * k <= _FEW_NEIGHBOURS)
    shift = min(shift, max(2, (room // (4 * k)).bit_length() - 1))
    # The first phase must suit a query that visits one block, and fit one that visits all.
    growth = max(y.largest / (n_first << shift), 4 * k * len(y.order) / (room * n_first))
    number = 1
    while growth > 1 << shift * (number - 1) and number < MOST_PHASES:
        number += 1
    return Phases(number, shift)


@kernel_factory
def make_block_search_kernel(
    x_shape: Shape,
    dtype: np.dtype,
    y_dtype: np.dtype,
    k: int,
    room: int,
    most_blocks: int,
    screen: Screen,
    directions: int,
    *,
    budget: Budget,
) -> Callable[[Tensor, Blocks, Top], Overflow]:
    """Return ``f(x, y, top)``, which writes the keys and indices of the k nearest.

    It leaves out the queries that are invalid or have over `room` candidates in a phase, and
    doesn't wait for the device.
    """
    device, n_features = budget.device, x_shape[1]
    n_queries = min(x_shape[0], budget.rows_per_slice(x_shape[0], 8 * room))
    n_first = max(_FEWEST_FIRST_ROWS, 2 * k)
    local = next((size for size in _LOCAL_CAPACITIES if size >= 3 * k), 0)
    capacity = local or power_of_two_above(3 * k)
    is_narrow = n_features <= MOST_NARROW_FEATURES
    are_many = n_queries >= (_MANY_NARROW_QUERIES if is_narrow else _MANY_WIDE_QUERIES)
    program = program_for_rows(
        *(device, (dtype, y_dtype), directions, "basic/topk_keys.cl", "basic/topk_tiled.cl"),
        *("islands/balls.cl", "islands/nearest.cl", "islands/expand.cl"),
        group_size=_SMALL_GROUP if are_many and local == _LOCAL_CAPACITIES[0] else 0,
        IS_NARROW=int(is_narrow),
        value_t="double",
        key_t="ulong",
        index_t="long",
        IS_FLOAT=1,
        LARGEST=0,
        LOCAL_CAPACITY=local,
        ROUND="GROUP",
    )
    n_groups = n_queries
    if not local:
        n_groups = groups_for(device, budget.rows_per_slice(n_queries, 12 * capacity))
    n_scratch = 1 if local else n_groups * capacity
    visits = Visits(
        *((n_queries, n_features), dtype, room, most_blocks, screen, directions, False, budget),
        scratch_keys=(n_scratch, "int64"),
        scratch_rows=(n_scratch, "int32"),
        best_keys=((n_queries, k), "float64"),
        best_rows=((n_queries, k), "int32"),
        n_best=(n_queries, "int32"),
        overflowed=(x_shape[0], "int32"),
        n_overflowed=(1, "int32"),
    )

    def search(x: Tensor, y: Blocks, top: Top) -> Overflow:
        work = visits.workspace.get()
        work.n_overflowed._zero()
        best = work.best_keys, work.best_rows
        for part in visits.batches(work, len(x), y):
            size = len(batch := x[part])
            shared = (
                *(batch, size, y.rows, n_features, k, work.scratch_keys, work.scratch_rows),
                *(capacity, work.cutoffs, work.counts, room, work.n_best),
            )
            program.launch(
                "start_search",
                min(size, n_groups),
                *(*shared, y.centres, y.radii, y.starts, len(y), y.order, n_first, y.blur),
                *(work.tallies, work.visits),
            )
            for _ in visits.screen(work, batch, y, _phases(y, size, k, n_first, room)):
                program.launch("refine", min(size, n_groups), *shared, work.listed, *best)
            program.launch(
                "expand",
                groups_for(device, size * k, program.group_size),
                *(*best, work.n_best, size, k, len(y.order) < len(y.rows), *y.copies),
                *(work.counts, room, part.start, top[0][part], top[1][part]),
                *(work.overflowed, work.n_overflowed),
            )
        return Overflow(work.overflowed, work.n_overflowed)

    return search
