"""The three searches of blocks, each with the state that it keeps for its queries."""

from collections.abc import Callable

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ..basic.direction import KEY_SOURCES
from ..budget import Budget
from ..factory import kernel_factory
from ..search.direct import Top
from ..search.radius import Candidates
from ..search.screened import Overflow
from ..sources import load_program
from ..tuning import ceil_div, groups_for
from ..workspace import Buffer, Workspace
from .build import BlockRows, directions_buffer
from .search import BlockSearch, Finds, Kind


def _per_place(n_places: int) -> dict[str, Buffer]:
    return {"slacks": (n_places, "f4"), "limits": (n_places, "f4"), "counts": (n_places, "i4")}


@kernel_factory
def make_nearest_kernel(
    x_shape: Shape, kind: Kind, k: int, *, budget: Budget
) -> Callable[[Tensor, BlockRows, Top], Overflow]:
    """Return ``f(x, y, top)``, which writes the keys and indices of the k nearest.

    It leaves out the queries that aren't valid, and all of a recorded search that takes too long.
    """
    search, n_queries = BlockSearch(x_shape, kind, "nearest", budget), x_shape[0]
    workspace = Workspace(
        budget,
        False,
        **_per_place(n_queries),
        directions=directions_buffer(n_queries, kind.directions),
        ids=((n_queries, k), "i4"),
        left=(n_queries, "i4"),
    )

    def nearest(x: Tensor, y: BlockRows, top: Top) -> Overflow:
        work = workspace.get()
        finds = Finds(work.directions, work.slacks, work.limits, top[0], work.ids, work.counts, k)
        return search.nearest(x, y, finds, top[1], work.left)

    return nearest


def nearest_mutually(y: BlockRows, kind: Kind, top: Top, budget: Budget) -> None:
    """Write the k nearest of each row. The heaps, like the results, are as long as the rows."""
    (n_rows, k), n_places = top[0].shape, y.n_positions
    capacity = budget.rows_per_slice(n_places, 8 * max(y.map.width, 1024))
    search = BlockSearch((capacity, y.rows.shape[1]), kind, "mutual", budget)
    slacks, limits, counts = (budget.per_row(*each) for each in _per_place(n_places).values())
    finds = Finds(
        y.order.directions, slacks, limits, top[0], budget.per_row((n_rows, k), "int32"), counts, k
    )
    search.mutual(y, finds, top[1])


@kernel_factory
def make_within_kernel(
    x_shape: Shape, y_shape: Shape, kind: Kind, room: int, *, budget: Budget
) -> Callable[[Tensor, BlockRows, np.ndarray], Candidates]:
    """Return ``f(x, y, radii)``, which lists up to `room` candidates for each query."""
    device, (capacity, n_features) = budget.device, x_shape
    search = BlockSearch(x_shape, kind, "within", budget)
    program = load_program(
        device,
        *(*KEY_SOURCES, "basic/team_distance.cl", "screen/bound.cl", "search/radius.cl"),
        DIRECTIONS=kind.directions,
        x_t=kind.dtype,
        y_t=kind.y_dtype,
        BOUND_LANES=1,
    )
    n_words = ceil_div(y_shape[0], 32)
    n_bitmaps = groups_for(device, budget.rows_per_slice(capacity, 4 * n_words))
    workspace = Workspace(
        budget,
        False,
        **_per_place(capacity),
        directions=directions_buffer(capacity, kind.directions),
        squared_radii=(capacity, "float64"),
        ids=((capacity, room), "int32"),
        distances=((capacity, room), "float64"),
        bitmaps=((n_bitmaps, n_words), "int32"),
    )

    def list_candidates(x: Tensor, y: BlockRows, radii: np.ndarray) -> Candidates:
        work, n_queries = workspace.get(), len(x)
        with np.errstate(over="ignore", under="ignore"):
            work.squared_radii[:n_queries].upload(np.nextafter(radii * radii, np.inf))
        finds = Finds(
            work.directions,
            work.slacks,
            work.limits,
            work.squared_radii,
            work.ids,
            work.counts,
            room,
        )
        search.within(x, y, finds)
        program.launch(
            "rescore",
            min(n_bitmaps, n_queries),
            *(x, n_queries, y.rows, len(y.rows), n_features, 1),
            *(work.counts, work.ids, room, work.bitmaps, work.distances),
        )
        return Candidates(work.distances[:n_queries], work.ids, work.counts[:n_queries])

    return list_candidates
