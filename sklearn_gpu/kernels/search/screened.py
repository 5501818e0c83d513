"""Search through a screen: screen, certify, re-score.

The packed rows are in scattered order, so each prefix is an even sample of them. They are screened
in phases, each a few times as long as all before it. Between phases, a query's limit falls to what
its k best scores so far allow. A phase therefore adds only a few times k candidates to a query's
list, whatever the number of rows.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...runtime import Device, Program, Tensor
from ...runtime.budget import buffer_bytes
from ...runtime.threads import within_thread_limit
from ..basic.topk import make_ragged_topk_kernel
from ..factory import kernel_factory
from ..pacing import items_per_launch, screening_time
from ..screen.pack import PackedRows, make_pack_kernel
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import ceil_div, groups_for, power_of_two_above, round_up
from ..workspace import Workspace
from .direct import Top

_FEWEST_ROWS = 1024
_GREATEST_K = 4096
_QUERY_BYTES_IN_L2 = 128 * 2**10
_FEW_QUERIES = 32
_SHORTEST_LIST, _LIST, _LONGEST_LIST = 512, 2048, 2**17
_BYTES_PER_PLACE = 8 * 256  # In the lists of enough queries for launches to cost little.


class Overflow(NamedTuple):
    """Where a search lists the queries that had more candidates than room, in any order."""

    listed: Tensor
    n_listed: Tensor

    def queries(self) -> Tensor:
        """Wait for the search, and return their numbers."""
        n_listed = int(self.n_listed.numpy()[0])
        return self.listed[:n_listed]


def screening_pays(n_rows: int, k: int) -> bool:
    return n_rows >= _FEWEST_ROWS and 0 < k <= min(_GREATEST_K, n_rows // 8)


def list_capacity(k: int) -> int:
    """Return the room for a query's candidates: for a phase's new ones, and for near-ties.

    In little memory, it pays more to take many queries at once than to escalate few of them.
    """
    affordable = buffer_bytes(_LIST * _BYTES_PER_PLACE) // _BYTES_PER_PLACE
    return power_of_two_above(max(_SHORTEST_LIST, affordable // 2 + 1, 8 * k))


def long_list_capacity(n_rows: int, k: int) -> int:
    """Return the room for an escalated query's candidates, or 0 if longer lists wouldn't pay."""
    capacity = min(_LONGEST_LIST, power_of_two_above(n_rows // 4))
    return capacity if capacity >= 4 * list_capacity(k) else 0


def _phases(screen: Screen, n_rows: int, n_queries: int, k: int) -> Iterator[tuple[int, int]]:
    """Yield ranges of panels. With few queries, launches cost more than candidates do."""
    first_rows, growth = 4 * k, 4
    if n_queries <= _FEW_QUERIES:
        first_rows, growth = list_capacity(k) // 2, max(4, min(32, list_capacity(k) // (6 * k)))
    start, stop = 0, ceil_div(first_rows, screen.panel_rows)
    n_panels = ceil_div(n_rows, screen.panel_rows)
    while 3 * stop < 2 * n_panels:
        yield start, stop
        start, stop = stop, stop * growth
    yield start, n_panels


def _screen_program(screen: Screen, device: Device) -> Program:
    paths = (
        *screen.product_sources,
        "search/candidates.cl",
        screen.source("search/screen"),
    )
    return load_program(device, *paths, **screen.macros())


def launch_screen(
    program: Program, queries: PackedRows, rows: PackedRows, panels: tuple[int, int], work: Any
) -> None:
    """Add to the lists in `work` the pairs that pass ``work.limits``."""
    screen, device, n_words = rows.screen, program.device, rows.matrix.shape[1]
    n_tiles, tiles_per_task = ceil_div(len(queries.rows), screen.tile_rows), 1
    if screen.form == "vector":
        fitting = max(1, _QUERY_BYTES_IN_L2 // (4 * n_words * screen.tile_rows))
        tiles_per_task = min(fitting, max(16, ceil_div(n_tiles, 2 * device.compute_units)))
    n_blocks = ceil_div(n_tiles, tiles_per_task)
    step = items_per_launch(
        device, screening_time(len(queries.rows) * screen.panel_rows, rows.rows.shape[1])
    )
    for start in range(*panels, step):
        n_panels = min(step, panels[1] - start)
        n_ranges = ceil_div(groups_for(device, n_blocks * n_panels), n_blocks)
        panels_per_task = ceil_div(n_panels, n_ranges)
        program.launch(
            "screen",
            within_thread_limit(device, n_blocks * ceil_div(n_panels, panels_per_task)),
            *(queries.words, queries.units, work.limits, n_tiles, tiles_per_task),
            *(*rows.scored, n_words, start, start + n_panels, panels_per_task),
            *(work.counts, work.scores, work.positions, work.scores.shape[1]),
        )


@kernel_factory
def make_screened_search_kernel(
    x_shape: Any,
    dtype: Any,
    y_dtype: Any,
    k: int,
    screen: Screen,
    capacity: int,
    *,
    device: Any = None,
) -> Callable[[Tensor, PackedRows, Top], Overflow]:
    """Return ``f(x, y, top)``, which writes the squared distances and indices of the k nearest.

    It leaves out the queries with more than `capacity` candidates, and doesn't wait for the device.
    """
    n_features = x_shape[1]
    screening = _screen_program(screen, device)
    program = load_program(
        device,
        *("basic/distance.cl", "basic/team_distance.cl", "screen/bound.cl", "search/certify.cl"),
        x_t=dtype,
        y_t=y_dtype,
        BOUND_LANES=1,
    )
    pack = make_pack_kernel(
        x_shape, dtype, screen, "tiles", reuse_result_buffer=True, device=device
    )
    lists_shape = (x_shape[0], capacity)
    select = make_ragged_topk_kernel(lists_shape, "float64", k, device=device)
    n_padded = round_up(x_shape[0], screen.tile_rows)
    workspace = Workspace(
        device,
        limits=(n_padded, "float32"),
        counts=(n_padded, "int32"),
        scores=(lists_shape, "float32"),
        positions=(lists_shape, "int32"),
        distances=(lists_shape, "float64"),
        overflowed=(x_shape[0], "int32"),
        n_overflowed=(1, "int32"),
    )

    def search(x: Tensor, y: PackedRows, top: Top) -> Overflow:
        work, queries, n_queries = workspace.get(), pack(x, y.frame), len(x)
        n_groups = groups_for(device, n_queries)
        program.launch(
            "start_lists",
            groups_for(device, n_padded, 1024),
            *(n_queries, n_padded, work.limits, work.counts, work.n_overflowed),
        )
        for panels in _phases(screen, len(y.rows), n_queries, k):
            launch_screen(screening, queries, y, panels, work)
            program.launch(
                "certify",
                n_groups,
                *(queries.norms, queries.residuals, n_queries, n_features, k, *y.errors),
                *(work.limits, work.counts, work.scores, work.positions, capacity),
            )
        program.launch(
            "rescore",
            n_groups,
            *(x, n_queries, y.rows, len(y.rows), n_features, y.step),
            *(work.counts, work.positions, capacity, work.distances),
            *(work.overflowed, work.n_overflowed),
        )
        select(work.distances[:n_queries], work.positions, work.counts, top)
        return Overflow(work.overflowed, work.n_overflowed)

    return search
