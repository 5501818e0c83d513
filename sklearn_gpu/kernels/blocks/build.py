"""Sorting rows into blocks, and coding each block around its centre."""

from dataclasses import dataclass

import numpy as np

from ...runtime import Tensor
from ..basic.direction import KEY_SOURCES
from ..budget import Budget
from ..pacing import items_per_launch, packing_time
from ..sources import load_program
from ..tuning import ceil_div, groups_for
from .forms import ByteForm
from .points import PointMap, locating_macros, locating_size, padded

_NUMBERS_PER_ROW = 4
_ENCODING_POINTS = 12  # The scratch of a work-group, in points.
_PROBED_SLOTS = 16
_VALUES_PER_GROUP = 2**16


@dataclass(frozen=True)
class BlockRows:
    """Rows as given, and in blocks. A *position* is a place in a panel, and a block whole panels.

    Attributes
    ----------
    order : Tensor
        Each position's row, or -1 for padding. Later copies of a row have no position.
    next_copies : Tensor
        Each row's next copy, or 0.
    starts : Tensor
        Each block's first panel, and last the number of panels.
    words, numbers, centres, extents : Tensor
        Each panel's codes and numbers, and each block's centre and extent: see ``codes.cl``.
    most_panels : int
        Of the longest block.
    """

    rows: Tensor
    form: ByteForm
    map: PointMap
    order: Tensor
    next_copies: Tensor
    starts: Tensor
    words: Tensor
    numbers: Tensor
    centres: Tensor
    extents: Tensor
    most_panels: int

    @property
    def n_panels(self) -> int:
        return len(self.words)


def _zeros(shape: int | tuple[int, ...], dtype: str, budget: Budget) -> Tensor:
    zeros = budget.empty(shape, dtype)
    zeros._zero()
    return zeros


def _scratch(n_values: int, size: int, budget: Budget) -> Tensor:
    """Return a row of float64 for each of the work-groups that share out that many values."""
    n_groups = groups_for(budget.device, n_values, _VALUES_PER_GROUP)
    return budget.empty((min(n_groups, budget.rows_per_slice(n_groups, 8 * size)), size), "float64")


def _arrange(
    rows: Tensor, map: PointMap, form: ByteForm, directions: int, links: bool, budget: Budget
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return any heads, the order, the next copies and the starts."""
    device, (n_rows, n_features) = budget.device, rows.shape
    program = load_program(
        device,
        *(*KEY_SOURCES, "basic/hash_vector.cl", "blocks/lanes.cl", "blocks/points.cl"),
        *("blocks/locate.cl", "blocks/arrange.cl"),
        x_t=rows.dtype,
        y_t=rows.dtype,
        DIRECTIONS=directions,
        **locating_macros(form),
    )
    has_head = map.width < n_features
    heads = budget.empty((n_rows if has_head else 1, map.width), "float32")
    homes, next_copies = _zeros(n_rows, "int32", budget), _zeros(n_rows, "int32", budget)
    hashes = budget.empty(n_rows, "int32")
    if links or has_head or map.n_blocks > 1:
        scratch = _scratch(rows.size, locating_size(form, *map.arguments[2:]), budget)
        n_products = map.width * (has_head * n_features + map.n_blocks)
        step = items_per_launch(device, packing_time(1, n_features) + 0.05 * n_products)
        for first in range(0, n_rows, step):
            part = first, min(first + step, n_rows)
            outputs = scratch, heads, homes, hashes
            program.launch("locate_rows", len(scratch), rows, *part, *map.arguments, *outputs)
    if links:
        table = _zeros(2 * n_rows + _PROBED_SLOTS, "int32", budget)
        step = max(1, items_per_launch(device, packing_time(device.compute_units, n_features)))
        for stop in range(n_rows, 0, -step):
            part = max(0, stop - step), stop
            links_to = table, 2 * n_rows, homes, next_copies
            program.launch("link_copies", 1, rows, *part, n_features, hashes, *links_to)
    order = budget.empty(n_rows + map.n_blocks * form.panel_rows, "int32")
    starts = budget.empty(map.n_blocks + 1, "int32")
    program.launch("sort_by_home", 1, homes, n_rows, map.n_blocks, form.panel_rows, starts, order)
    return heads, order, next_copies, starts


def build_blocks(
    rows: Tensor, map: PointMap, form: ByteForm, directions: int, links: bool, budget: Budget
) -> BlockRows:
    """Code valid, contiguous rows. If it `links` copies, only the first of each is coded."""
    device, width, size = budget.device, map.width, padded(map.width)
    heads, order, next_copies, starts = _arrange(rows, map, form, directions, links, budget)
    lengths = np.diff(starts.numpy())
    n_panels = int(lengths.sum())
    # Heads are points already.
    source, scale, directions = (
        (heads, 1, 0) if width < map.n_features else (rows, map.scale, directions)
    )
    program = load_program(
        device,
        *(*KEY_SOURCES, *form.sources, "blocks/points.cl", "blocks/codes.cl", "blocks/encode.cl"),
        x_t=source.dtype,
        y_t=source.dtype,
        DIRECTIONS=directions,
        **form.macros(),
    )
    words = budget.empty((n_panels, form.panel_size(width)), "int32")
    numbers = budget.empty((n_panels, _NUMBERS_PER_ROW, form.panel_rows), "float32")
    centres = _zeros((map.n_blocks, size), "float64", budget)
    extents = _zeros((map.n_blocks, 16 + 2 * size), "float32", budget)
    scratch = _scratch(source.size, _ENCODING_POINTS * size, budget)
    inputs = source, _zeros(size, "float64", budget), scale, width, order, starts
    program.launch("find_centres", len(scratch), *inputs, map.n_blocks, scratch, centres)
    step = items_per_launch(device, packing_time(form.panel_rows, width))
    for first in range(0, n_panels, step):
        program.launch(
            "encode",
            len(scratch),
            *(*inputs, centres, first, min(step, n_panels - first), form.n_words(width)),
            *(words.shape[1], scratch, words, numbers, extents),
        )
    tensors = order, next_copies, starts, words, numbers, centres, extents
    return BlockRows(rows, form, map, *tensors, int(lengths.max()))


def row_bytes(form: ByteForm, n_features: int, width: int) -> int:
    """Return the most that a row takes while it is built: then it has its head too."""
    head = 4 * width if width < n_features else 0
    return head + ceil_div(4 * form.panel_size(width), form.panel_rows) + 4 * _NUMBERS_PER_ROW + 12
