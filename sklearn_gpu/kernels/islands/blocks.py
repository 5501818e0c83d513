"""Encoding rows as blocks, each packed in a frame of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ...runtime.transfer import download_later
from ..basic.direction import key_blur
from ..basic.rows import fill
from ..budget import Budget
from ..factory import Result
from ..screen.frame import underflow_blur
from ..screen.screens import Screen, searched_screen
from ..tuning import groups_for, round_up
from .centres import Partition, Partitioner
from .copies import Copies, Distinct, find_distinct, list_copies
from .sources import program_for_rows

_FEWEST_QUERIES = 64  # That can visit every block at once.


@dataclass(frozen=True)
class _PackedBlocks:
    """Rows as given, and the distinct ones packed by block.

    Attributes
    ----------
    order : Tensor
        The row at each position. Within a block, each prefix is an even sample.
    starts, host_starts : Tensor, ndarray
        Each block's first position, and then the number of positions.
    centres, radii : Tensor
        Each block's ball: a row's number, and the root of at least the greatest key from it.
    origins, scales, extremes : Tensor
        Each block's frame, and its extremes as in ``PackedRows``.
    scored : (Tensor, Tensor, Tensor)
        The words, units and norms, as in ``PackedRows``, but with nothing in the padding.
    """

    screen: Screen
    directions: int
    rows: Tensor
    order: Tensor
    starts: Tensor
    host_starts: np.ndarray
    centres: Tensor
    radii: Tensor
    origins: Tensor
    scales: Tensor
    extremes: Tensor
    scored: tuple[Tensor, Tensor, Tensor]

    def __len__(self) -> int:
        return len(self.centres)

    @cached_property
    def blur(self) -> float:
        return _blur(self.directions, self.rows.shape[1])


@dataclass(frozen=True)
class Blocks(_PackedBlocks):
    """Blocks to be searched."""

    copies: Copies

    @cached_property
    def largest(self) -> int:
        """The most rows in a block."""
        return int(np.diff(self.host_starts).max())


@dataclass(frozen=True)
class LabelledBlocks(_PackedBlocks):
    """Blocks to be labelled, with each position's residual and each row's position.

    A copy has that of its original.
    """

    residuals: Tensor
    positions: Tensor


def _blur(directions: int, n_features: int) -> float:
    """Return how far a key's root may be from the distance, beyond its relative error."""
    return underflow_blur(1.0, n_features) + key_blur(directions, n_features)


def visit_bytes(screen: Screen, n_features: int) -> int:
    return 4 * screen.n_words(n_features) + 36


def packing_program(
    device: Device, dtype: np.dtype, screen: Screen, directions: int, *paths: str
) -> Program:
    return program_for_rows(
        *(device, (dtype, dtype), directions),
        *screen.packing_sources,
        *("islands/shifted.cl", screen.source("islands/round"), "islands/frames.cl"),
        *("islands/pack.cl", *paths),
        BOUND_LANES=1,
        **screen.macros(),
    )


def _frames(
    program: Program,
    rows: Tensor,
    distinct: Distinct,
    blocks: Partition,
    blur: float,
    budget: Budget,
) -> list[Tensor]:
    """Return the radii, origins, scales and extremes, with room for as many blocks as may be."""
    (n_rows, n_features), room, device = rows.shape, len(blocks.centres), budget.device
    high_words = fill(budget.empty(room, "int32"), 0)
    frames = [budget.empty(shape, "float64") for shape in (room, (room, n_features), room)]
    frames.append(budget.empty((room, 2), "float32"))
    program.launch(
        "measure_radii",
        groups_for(device, n_rows, 32),
        *(rows, n_features, distinct.numbers, distinct.n_distinct),
        *(blocks.labels, blocks.centres, high_words),
    )
    program.launch(
        "place_frames",
        groups_for(device, room, 32),
        *(rows, n_features, blocks.centres, blocks.n_blocks, high_words, blur, *frames),
    )
    return frames


def block_encoder(
    shape: Shape,
    dtype: np.dtype,
    directions: int,
    reuses: bool,
    budget: Budget,
    are_labelled: bool = False,
) -> Callable[[Tensor], Blocks | LabelledBlocks]:
    """Return what encodes up to ``shape[0]`` contiguous rows.

    It reads where the blocks start while the device packs them. For a search, it also waits for any
    copies.
    """
    device, n_features = budget.device, shape[1]
    screen = searched_screen(device, n_features)
    program = packing_program(device, dtype, screen, directions)
    n_padded, n_words = round_up(shape[0], screen.panel_rows), screen.n_words(n_features)
    results = [
        Result((n_padded * n_words,), screen.format.word_dtype.name, budget, reuses),
        *(Result((n_padded,), of, budget, reuses) for of in ("float32", "float32", "int32")),
    ]
    affordable = budget.slice_bytes() // (_FEWEST_QUERIES * visit_bytes(screen, n_features))
    blur = _blur(directions, n_features)

    def encode(rows: Tensor) -> Blocks | LabelledBlocks:
        n_rows, distinct = len(rows), find_distinct(rows, budget)
        blocks = Partitioner(rows, directions, affordable, budget)(distinct)
        read_outline = download_later(blocks.outline)
        radii, origins, scales, extremes = _frames(program, rows, distinct, blocks, blur, budget)
        words, units, norms, order = (result.get() for result in results)
        residuals = budget.empty(n_rows, "float32")
        places = blocks.labels, blocks.ranks, blocks.starts
        program.launch(
            "pack_rows",
            groups_for(device, n_rows, 32),
            *(rows, n_features, distinct.numbers, distinct.n_distinct, *places, origins, scales),
            *(n_words, words, units, norms, residuals, order, extremes),
        )
        if are_labelled:
            n_groups = groups_for(device, n_rows, program.group_size)
            program.launch("place_rows", n_groups, *places, n_rows, distinct.originals)

        outline = read_outline()
        used, starts = slice(int(outline[0])), outline[1 : outline[0] + 2]
        n_distinct = int(starts[-1])
        layout = order[:n_distinct], blocks.starts[: len(starts)], starts
        frames = blocks.centres[used], radii[used], origins[used], scales[used], extremes[used]
        packed = screen, directions, rows, *layout, *frames, (words, units, norms)
        if are_labelled:
            return LabelledBlocks(*packed, residuals, positions=distinct.originals)
        return Blocks(*packed, list_copies(distinct.originals, n_distinct, budget))

    return encode
