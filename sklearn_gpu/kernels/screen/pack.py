"""Rounding rows into the form that a screen reads."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...runtime import Device, PackedTensor, Program, Tensor
from ...runtime.layout import Shape
from ..basic.direction import KEY_SOURCES
from ..budget import Budget
from ..factory import Result, kernel_factory
from ..pacing import items_per_launch, packing_time
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up, tuning_for
from .frame import Frame
from .screens import Screen

_GOLDEN_SECTION = (math.sqrt(5) - 1) / 2
_FEW_ROWS, _WIDE_ROW = 4096, 128

# ``f(x, counts, listed, keys)`` writes the squared distance of each row in the queries' lists.
Measure = Callable[[Tensor, Tensor, Tensor, Tensor], None]


@dataclass(frozen=True)
class PackedRows:
    """Rows as given, and as a screen reads them. The per-row tensors are padded to whole panels.

    Attributes
    ----------
    rows : Tensor
        As given. Re-scoring reads these.
    step : int
        Position p holds row ``p * step % len(rows)``.
    words : Tensor
        ``[panel][word][row of the panel]``, where tensor cores take four words as one. A packed
        row is its codes times its unit.
    units, norms, residuals : Tensor
        Each packed row's unit, squared length, and distance from the point that it stands for.
        A query that has no direction has a NaN for its squared length.
    extremes : Tensor
        The greatest ratio of a residual to a length, and the greatest squared length.
    measure : Measure or None
        What re-scores the rows in a search of the k nearest, if their values weren't kept.
    """

    screen: Screen
    frame: Frame
    rows: Tensor
    step: int
    words: Tensor
    units: Tensor
    norms: Tensor
    residuals: Tensor
    extremes: Tensor
    measure: Measure | None = field(default=None, kw_only=True)

    def without_values(self, measure: Measure, budget: Budget) -> "PackedRows":
        """Keep rows of no features. A radius search then gives each candidate a key of 0."""
        return replace(
            self, rows=budget.empty((len(self.rows), 0), self.rows.dtype), measure=measure
        )

    @cached_property
    def matrix(self) -> PackedTensor:
        """The words, as a matrix of positions by words whose packs are the panels."""
        interleave = 4 if self.screen.form == "tensor" else 1
        return PackedTensor(self.words, len(self.rows), interleave=interleave)

    def part(self, start: int, stop: int) -> "PackedRows":
        """Return a view of whole panels of rows that are in their own order."""
        if start == 0 and len(self.rows) <= stop:  # A view takes as long to make as a launch.
            return self
        part, first_panel = slice(start, stop), start // self.screen.panel_rows
        per_row = self.units[part], self.norms[part], self.residuals[part]
        tensors = self.rows[part], self.step, self.words[first_panel:], *per_row
        return PackedRows(self.screen, self.frame, *tensors, self.extremes)

    @property
    def scored(self) -> tuple[Tensor, Tensor, Tensor]:
        """The kernel arguments from which scores are computed."""
        return self.words, self.units, self.norms

    @property
    def errors(self) -> tuple[Tensor, float, float]:
        """The kernel arguments from which the bound is built, when these rows are searched."""
        return self.extremes, self.screen.format.dot_error(len(self.frame.origin)), self.frame.blur


def scattering_step(n_rows: int) -> int:
    """Return a step under which the first positions are an even sample, even of sorted rows."""
    step = max(1, round(n_rows * _GOLDEN_SECTION))
    while math.gcd(step, n_rows) != 1:
        step += 1
    return step


def _sharers(screen: Screen, shape: Shape) -> int:
    """Return how many items take a row together. With few rows, a GPU has many to spare."""
    n_rows, n_features = shape
    if screen.form != "vector" and n_rows <= _FEW_ROWS and n_features >= _WIDE_ROW:
        return 32
    return 1 if screen.form != "tensor" else 4 if n_features > 16 else 2


@kernel_factory
def pack_program(
    dtype: np.dtype, screen: Screen, directions: int, n_sharers: int, *, device: Device
) -> Program:
    return load_program(
        device,
        *(*KEY_SOURCES, *screen.packing_sources, screen.source("screen/pack")),
        x_t=dtype,
        y_t=dtype,
        word_t=screen.format.word_dtype,
        FEATURES_PER_WORD=screen.format.features_per_word,
        BOUND_LANES=1,
        DIRECTIONS=directions,
        N_SHARERS=n_sharers,
    )


@kernel_factory
def make_pack_kernel(
    shape: Shape,
    dtype: np.dtype,
    screen: Screen,
    role: str,
    *,
    reuse_result_buffer: bool = False,
    budget: Budget,
) -> Callable[[Tensor, Frame], PackedRows]:
    """Return ``f(rows, frame)``, which packs up to ``shape[0]`` contiguous rows.

    `role` is ``"tiles"`` for queries and centres, ``"panels"`` for data in its own order, and
    ``"scattered"`` for data that will be searched.
    """
    device = budget.device
    capacity, n_features = shape
    panel_rows = screen.tile_rows if role == "tiles" else screen.panel_rows
    n_panels, n_words = ceil_div(capacity, panel_rows), screen.n_words(n_features)
    results = [
        Result(size, of, budget, reuse_result_buffer)
        for size, of in [
            ((n_panels, n_words, panel_rows), screen.format.word_dtype.name),
            *[((n_panels * panel_rows,), "float32")] * 3,
            ((2,), "float32"),
        ]
    ]
    n_sharers = _sharers(screen, shape)
    rows_per_group = min(64, tuning_for(device).group_size // n_sharers)
    if screen.form == "vector":
        rows_per_group = max(64, 16384 // (n_features + 16))

    def parts(count: int) -> list[tuple[int, ...]]:
        """Return each launch's first panel and number of panels. A GPU's one launch takes all."""
        if screen.form != "vector":
            return [()]
        most = items_per_launch(device, packing_time(panel_rows, n_features))
        return [(first, min(most, count - first)) for first in range(0, count, most)]

    def pack(rows: Tensor, frame: Frame) -> PackedRows:
        step = scattering_step(len(rows)) if role == "scattered" else 1
        program = pack_program(dtype, screen, frame.directions, n_sharers, device=device)
        tensors = [result.get() for result in results]
        tensors[-1]._zero()
        for part in parts(ceil_div(len(rows), panel_rows)):
            program.launch(
                "pack",
                groups_for(device, round_up(len(rows), panel_rows), rows_per_group),
                *(rows, len(rows), n_features, step, frame.origin, frame.known_scale),
                *(role == "tiles", panel_rows, n_words, *tensors, *part),
            )
        return PackedRows(screen, frame, rows, step, *tensors)

    return pack
