"""Encoding rows as blocks, each packed in a frame of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ..basic.direction import key_blur
from ..basic.rows import fill
from ..budget import Budget
from ..factory import Result
from ..screen.frame import underflow_blur
from ..screen.screens import Screen, searched_screen
from ..tuning import groups_for, round_up
from .centres import Partitioner
from .copies import Copies, find_copies, uploaded
from .sources import MOST_BLOCKS, program_for_rows

_ROWS_PER_BLOCK = 256  # At least, on average. A block's visit costs as much as a few tiles.
_RADIUS_EXPONENT = 24  # In a block's frame. It leaves room for queries 2**38 radii away.
_FEWEST_QUERIES = 64  # That can visit every block at once.


@dataclass(frozen=True)
class Blocks:
    """Rows as given, and the distinct ones packed by block.

    Attributes
    ----------
    order : Tensor
        The row at each position. Within a block, each prefix is an even sample.
    starts : Tensor
        Each block's first position, and then the number of positions.
    largest : int
        The most rows in a block.
    centres, radii : Tensor
        Each block's ball: a row's number, and the root of at least the greatest key from it.
    origins, scales, extremes : Tensor
        Each block's frame, and its extremes as in ``PackedRows``.
    scored : (Tensor, Tensor, Tensor)
        The words, units and norms, as in ``PackedRows``, but with nothing in the padding.
    residuals : Tensor or None
        Likewise, if the rows are to be labelled.
    """

    screen: Screen
    directions: int
    rows: Tensor
    copies: Copies
    order: Tensor
    starts: Tensor
    largest: int
    centres: Tensor
    radii: Tensor
    origins: Tensor
    scales: Tensor
    extremes: Tensor
    scored: tuple[Tensor, Tensor, Tensor]
    residuals: Tensor | None = None

    def __len__(self) -> int:
        return len(self.centres)

    @cached_property
    def blur(self) -> float:
        return _blur(self.directions, self.rows.shape[1])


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
        *("islands/shifted.cl", screen.source("islands/round"), "islands/pack.cl", *paths),
        BOUND_LANES=1,
        **screen.macros(),
    )


def block_encoder(
    shape: Shape,
    dtype: np.dtype,
    directions: int,
    reuses: bool,
    budget: Budget,
    are_labelled: bool = False,
) -> Callable[[Tensor], Blocks]:
    """Return what encodes up to ``shape[0]`` contiguous rows. It waits for the device."""
    device, n_features = budget.device, shape[1]
    screen = searched_screen(device, n_features)
    program = packing_program(device, dtype, screen, directions)
    n_padded, n_words = round_up(shape[0], screen.panel_rows), screen.n_words(n_features)
    results = [
        Result((n_padded * n_words,), screen.format.word_dtype.name, budget, reuses),
        *(Result((n_padded,), of, budget, reuses) for of in ("float32", "float32", "int32")),
    ]
    affordable = budget.slice_bytes() // (_FEWEST_QUERIES * visit_bytes(screen, n_features))

    def encode(rows: Tensor) -> Blocks:
        distinct, copies = find_copies(rows, budget)
        most = max(2, min(MOST_BLOCKS, len(distinct) // _ROWS_PER_BLOCK, affordable))
        labels, ranks, sizes, centres, keys = Partitioner(rows, directions, budget)(distinct, most)
        exponents = np.frexp(np.sqrt(keys) + 2 * _blur(directions, n_features))[1]
        scales = uploaded(np.ldexp(1.0, _RADIUS_EXPONENT - exponents), "float64", budget)
        starts = uploaded(np.append(0, sizes.cumsum()), "int32", budget)
        origins = budget.empty((len(centres), n_features), "float64")
        extremes = fill(budget.empty((len(centres), 2), "float32"), 0)
        words, units, norms, order = (result.get() for result in results)
        residuals = budget.empty(len(distinct), "float32")
        program.launch(
            "place_origins",
            groups_for(device, len(centres), 32),
            *(rows, n_features, centres, len(centres), origins),
        )
        program.launch(
            "pack_rows",
            groups_for(device, len(distinct), 32),
            *(rows, n_features, distinct, len(distinct), labels, ranks, starts, origins, scales),
            *(n_words, words, units, norms, residuals, order, extremes),
        )
        return Blocks(
            *(screen, directions, rows, copies, order[: len(distinct)], starts, int(sizes.max())),
            *(centres, uploaded(np.sqrt(keys), "float64", budget), origins, scales, extremes),
            *((words, units, norms), residuals if are_labelled else None),
        )

    return encode
