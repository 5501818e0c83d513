"""Rows as 32-bit words, and the keys of all their pairs: for Jaccard's distance, and with gaps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ...runtime.program import WORD_TYPES
from ..budget import Budget
from ..factory import MAX_LENGTH, Result, kernel_factory
from ..pacing import items_per_launch, paced, packing_time
from ..sources import Macros, load_program
from ..tuning import ceil_div, groups_for, round_up, tuning_for
from ..workspace import Workspace

_TILE = 8
_WORD = np.dtype("int32")
_WORD_NANOSECONDS = 0.15


class Words(NamedTuple):
    """Rows in the panels of ``words.cl``. Narrow ones with gaps are compared at that `scale`."""

    panels: Tensor
    n_rows: int
    scale: float = 1.0


def n_words(n_features: int, has_gaps: bool) -> int:
    return ceil_div(n_features, 32) + (n_features if has_gaps else 1)


def key_dtype(has_gaps: bool) -> np.dtype:
    return np.dtype("float32" if has_gaps else "float64")


def _panel(device: Device) -> int:
    return 32 if tuning_for(device).form != "vector" else 16 if device.vector_width >= 16 else 8


def _program(device: Device, dtype: np.dtype, has_gaps: bool, stored: np.dtype = _WORD) -> Program:
    sizes: Macros = {"PANEL": _panel(device), "TILE": _TILE, "HAS_GAPS": int(has_gaps)}
    sizes |= {"IS_NARROW": int(stored != _WORD), "y_t": "uint" if stored == _WORD else stored}
    sizes["bits_t"] = WORD_TYPES[stored.itemsize]
    return load_program(
        device, "basic/words.cl", group_size=None, x_t=dtype, key_t=key_dtype(has_gaps), **sizes
    )


def _pack(program: Program, rows: Tensor, panel: int, words: Tensor, kernel: str = "pack") -> None:
    device = rows.device
    step = items_per_launch(device, packing_time(1, rows.shape[1]), panel)
    for start in paced(device, range(0, len(rows), step)):
        part = rows[start : start + step]
        n_groups = groups_for(device, len(part), 256)
        program.launch(kernel, n_groups, part, *part.shape, panel, words[start:])


@kernel_factory
def make_word_kernel(
    shape: Shape, dtype: np.dtype, has_gaps: bool, reuse_result_buffer: bool, *, budget: Budget
) -> Callable[[Tensor], Words]:
    """Return ``f(rows)``, which packs up to ``shape[0]`` contiguous rows that will be searched."""
    program, panel = _program(budget.device, dtype, has_gaps), _panel(budget.device)
    size = round_up(shape[0], panel), n_words(shape[1], has_gaps)
    result = Result(size, "int32", budget, reuse_result_buffer)

    def pack(rows: Tensor) -> Words:
        _pack(program, rows, panel, words := result.get())
        return Words(words, len(rows))

    return pack


@kernel_factory
def make_narrow_panel_kernel(
    shape: Shape, dtype: np.dtype, reuse_result_buffer: bool, *, budget: Budget
) -> Callable[[Tensor, float], Words]:
    """The same for narrow rows with gaps, and a scale. Their panels are no larger than they are."""
    program = _program(budget.device, np.dtype("float32"), True, dtype)
    panel, bits = _panel(budget.device), np.dtype(f"i{dtype.itemsize}")
    result = Result((round_up(shape[0], panel), shape[1]), dtype, budget, reuse_result_buffer)

    def pack(rows: Tensor, scale: float) -> Words:
        panels = result.get()
        _pack(program, rows._reinterpret(bits), panel, panels._reinterpret(bits), "transpose")
        return Words(panels, len(rows), scale)

    return pack


@kernel_factory
def make_word_keys_kernel(
    x_shape: Shape,
    n_rows: int,
    dtype: np.dtype,
    panel_dtype: np.dtype,
    has_gaps: bool,
    *,
    budget: Budget,
) -> Callable[[Tensor, Words], Tensor]:
    """Return ``f(x, y)``, whose matrix of keys lasts until the next call."""
    device, width = budget.device, n_words(x_shape[1], has_gaps)
    program = _program(device, dtype, has_gaps, panel_dtype)
    most_groups, unpacked = MAX_LENGTH, (1, 1)
    if panel_dtype != _WORD and tuning_for(device).form == "vector":  # Each group unpacks a panel.
        wanted = device.compute_units * tuning_for(device).groups_per_unit
        most_groups = budget.rows_per_slice(wanted, 4 * width * _panel(device))
        unpacked = most_groups, width * _panel(device)
    workspace = Workspace(
        budget,
        unpacked=(unpacked, "int32"),
        words=((round_up(x_shape[0], _TILE), width), "int32"),
        keys=((x_shape[0], n_rows), key_dtype(has_gaps)),
    )

    def keys_of(x: Tensor, y: Words) -> Tensor:
        work, n_padded = workspace.get(), round_up(len(x), _TILE)
        _pack(program, x, _TILE, work.words)
        step = items_per_launch(device, n_padded * (1 + _WORD_NANOSECONDS * width), _panel(device))
        for first in paced(device, range(0, n_rows, step)):
            stop = min(first + step, n_rows)
            n_groups = min(most_groups, groups_for(device, n_padded * (stop - first), 256 * _TILE))
            sides = work.words, len(x), y.panels, n_rows, first, stop
            program.launch("score", n_groups, *sides, x.shape[1], y.scale, work.unpacked, work.keys)
        keys: Tensor = work.keys[: len(x)]
        return keys

    return keys_of
