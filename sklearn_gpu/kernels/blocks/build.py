"""Sorting rows into blocks, and coding each block around its centre."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ...runtime.narrow import wide_dtype
from ..basic.direction import KEY_SOURCES
from ..budget import Budget
from ..pacing import items_per_launch, packing_time
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up
from .forms import ByteForm
from .points import PointMap, locating_macros, locating_size, padded

_NUMBERS_PER_ROW = 4
_ENCODING_POINTS = 12  # The scratch of a work-group, in points.
_DIRECTION_SIZE = 6  # Of ``direction.cl``'s struct, in float64.
LONGEST_MEASURED_BYTES = 1024  # A key of shorter rows costs no more than their codes would.
_PROBED_SLOTS = 16
_VALUES_PER_GROUP = 2**16


class Codes(NamedTuple):
    """Each panel's codes and numbers, each block's centre, and a row's words: see ``codes.cl``."""

    words: Tensor
    numbers: Tensor
    centres: Tensor
    n_words: int


class Order(NamedTuple):
    """Where rows are. A *position* is a place in a panel, and a block is whole panels.

    Attributes
    ----------
    rows : Tensor
        Each position's row, or -1 for padding. Later copies of a row have no position.
    next_copies : Tensor
        Each row's next copy, or 0.
    directions : Tensor
        Each row's, for cosine and correlation.
    starts : Tensor
        Each block's first panel, and last the number of panels.
    """

    rows: Tensor
    next_copies: Tensor
    directions: Tensor
    starts: Tensor


@dataclass(frozen=True)
class BlockRows:
    """Rows as given, and in blocks.

    Attributes
    ----------
    codes : Codes
        Of their points, in panels.
    extents : Tensor
        Each block's box and ball around those.
    whole : Codes or None
        Of the whole rows, row by row, if the points are heads and the rows are long.
    most_positions : int
        Of the longest block.
    """

    rows: Tensor
    form: ByteForm
    map: PointMap
    order: Order
    codes: Codes
    extents: Tensor
    whole: Codes | None
    most_positions: int

    @property
    def n_positions(self) -> int:
        return len(self.codes.words) * self.form.panel_rows


def directions_buffer(n_rows: int, directions: int) -> tuple[tuple[int, int], str]:
    return (n_rows if directions else 1, _DIRECTION_SIZE), "float64"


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
) -> tuple[Tensor, Order]:
    """Return the heads, if the map has any, and the order."""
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
    hashes, kept = (
        budget.empty(n_rows, "int32"),
        budget.empty(*directions_buffer(n_rows, directions)),
    )
    if links or directions or has_head or map.n_blocks > 1:
        scratch = _scratch(rows.size, locating_size(form, *map.arguments[2:]), budget)
        n_products = map.width * (has_head * n_features + map.n_blocks)
        step = items_per_launch(device, packing_time(1, n_features) + 0.05 * n_products)
        for first in range(0, n_rows, step):
            part = first, min(first + step, n_rows)
            outputs = scratch, heads, homes, hashes, kept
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
    return heads, Order(order, next_copies, kept, starts)


def _whole_words(n_features: int) -> int:
    """Return the words of a row's codes at full width, which are read in whole vectors."""
    return round_up(n_features, 64) // 4


def build_blocks(
    rows: Tensor,
    map: PointMap,
    form: ByteForm,
    directions: int,
    links: bool,
    budget: Budget,
    refines: bool = True,
) -> BlockRows:
    """Code valid, contiguous rows. If it `links` copies, only the first of each is coded.

    If it `refines` heads, long rows get codes at full width too.
    """
    heads, order = _arrange(rows, map, form, directions, links, budget)
    lengths = np.diff(order.starts.numpy())
    n_panels = int(lengths.sum())
    extents = _zeros((map.n_blocks, 16 + 2 * padded(map.width)), "float32", budget)

    def encode(
        source: Tensor, origin: Tensor, scale: float, directions: int, by_rows: bool
    ) -> Codes:
        width = source.shape[1]
        program = load_program(
            budget.device,
            *(
                *KEY_SOURCES,
                *form.sources,
                "blocks/points.cl",
                "blocks/codes.cl",
                "blocks/encode.cl",
            ),
            x_t=source.dtype,
            y_t=source.dtype,
            DIRECTIONS=directions,
            IS_BY_ROWS=int(by_rows),
            **form.macros(),
        )
        n_words = _whole_words(width) if by_rows else form.n_words(width)
        panel_size = n_words * form.panel_rows if by_rows else form.panel_size(width)
        words = budget.empty((n_panels, panel_size), "int32")
        numbers = budget.empty((n_panels, _NUMBERS_PER_ROW, form.panel_rows), "float32")
        centres = _zeros((map.n_blocks, padded(width)), "float64", budget)
        scratch = _scratch(source.size, _ENCODING_POINTS * padded(width), budget)
        inputs = source, order.directions, origin, scale, width, order.rows, order.starts
        program.launch("find_centres", len(scratch), *inputs, map.n_blocks, scratch, centres)
        step = items_per_launch(budget.device, packing_time(form.panel_rows, width))
        for first in range(0, n_panels, step):
            part = first, min(step, n_panels - first), n_words, panel_size
            outputs = scratch, words, numbers, extents
            program.launch("encode", len(scratch), *inputs, centres, *part, *outputs)
        return Codes(words, numbers, centres, n_words)

    if map.width == map.n_features:
        codes = encode(rows, map.numbers, map.scale, directions, by_rows=False)
    else:
        codes = encode(heads, _zeros(map.width, "float64", budget), 1, 0, by_rows=False)
    del heads
    whole = None
    is_long = rows.shape[1] * wide_dtype(rows.dtype).itemsize > LONGEST_MEASURED_BYTES
    if refines and is_long and map.width < map.n_features:
        whole = encode(rows, map.numbers, map.scale, directions, by_rows=True)
    return BlockRows(
        rows, form, map, order, codes, extents, whole, int(lengths.max()) * form.panel_rows
    )


def row_bytes(form: ByteForm, n_features: int, width: int) -> int:
    """Return about the most that a row takes, which is while its head is being coded."""
    more = max(4 * width, 4 * _whole_words(n_features) + 16) if width < n_features else 0
    return more + ceil_div(4 * form.panel_size(width), form.panel_rows) + 4 * _NUMBERS_PER_ROW + 12
