"""Listing the rows in blocks that may lie within a Euclidean distance of each query."""

from collections.abc import Callable

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ..budget import Budget
from ..factory import kernel_factory
from ..screen.screens import Screen
from ..search.radius import Candidates
from ..tuning import ceil_div, groups_for
from .blocks import Blocks
from .sources import program_for_rows
from .visits import MOST_NARROW_FEATURES, Phases, Visits


@kernel_factory
def make_block_radius_kernel(
    x_shape: Shape,
    y_shape: Shape,
    dtype: np.dtype,
    y_dtype: np.dtype,
    room: int,
    most_blocks: int,
    screen: Screen,
    directions: int,
    *,
    budget: Budget,
) -> Callable[[Tensor, Blocks, np.ndarray], Candidates]:
    """Return ``f(x, y, radii)``, which lists up to `room` candidates for each query, copies too."""
    (capacity, n_features), device = x_shape, budget.device
    program = program_for_rows(
        *(device, (dtype, y_dtype), directions, "screen/bound.cl", "search/radius.cl"),
        *("islands/balls.cl", "islands/within.cl"),
        IS_NARROW=int(n_features <= MOST_NARROW_FEATURES),
        BOUND_LANES=1,
    )
    n_words = ceil_div(y_shape[0], 32)
    n_bitmaps = groups_for(device, budget.rows_per_slice(capacity, 4 * n_words))
    visits = Visits(
        *(x_shape, dtype, room, most_blocks, screen, directions, True, budget),
        keys=((capacity, room), "float64"),
        bitmaps=((n_bitmaps, n_words), "int32"),
    )

    def list_candidates(x: Tensor, y: Blocks, radii: np.ndarray) -> Candidates:
        work, n_queries = visits.workspace.get(), len(x)
        work.cutoffs[:n_queries].upload(radii)
        for part in visits.batches(work, n_queries, y):
            batch = x[part]
            program.launch(
                "start_search",
                groups_for(device, len(batch)),
                *(batch, len(batch), y.rows, n_features, work.cutoffs[part], work.counts[part]),
                *(y.centres, y.radii, y.starts, len(y), y.blur, work.tallies, work.visits),
            )
            list(visits.screen(work, batch, y, Phases(1, 0), part.start))
        program.launch(
            "rescore",
            min(n_bitmaps, n_queries),
            *(x, n_queries, y.rows, len(y.rows), n_features, 1),
            *(work.counts, work.listed, room, work.bitmaps, work.keys),
        )
        return Candidates(work.keys[:n_queries], work.listed, work.counts[:n_queries])

    return list_candidates
