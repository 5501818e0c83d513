"""Manhattan search on x86 CPUs, through a screen of bytes. Its source file has the bound."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ..budget import Budget
from ..factory import Result, kernel_factory
from ..pacing import items_per_launch, screening_time
from ..screen.frame import Sample
from ..screen.pack import scattering_step
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up
from ..workspace import Workspace
from .direct import Top

_PANEL, _TILE = 8, 4
_CLAMPED_SHARE = 128  # One sampled value in this many is left out of the range, at each end.


class ByteRows(NamedTuple):
    """Rows as given, and as bytes."""

    rows: Tensor
    lows: Tensor
    scale: float
    step: int
    words: Tensor
    slacks: Tensor


def _program(device: Device, dtype: np.dtype, y_dtype: np.dtype) -> Program:
    paths = "basic/distance.cl", "search/manhattan_vector.cl"
    return load_program(device, *paths, x_t=dtype, y_t=y_dtype, PANEL=_PANEL, TILE=_TILE)


def byte_range(sample: Sample) -> tuple[Tensor, float]:
    """Return each feature's lowest coded value, and the scale. They never affect a result."""
    ordered = np.sort(sample.rows, axis=0).astype(np.float64)
    n_clamped = len(ordered) // _CLAMPED_SHARE
    least, greatest = ordered[n_clamped], ordered[-1 - n_clamped]
    width = max(1.2 * float(np.max(greatest - least)), 1e-300)
    sample.origin.upload(
        np.pad((least + greatest - width) / 2, (0, len(sample.origin) - len(least)))
    )
    return sample.origin, 255 / width


@kernel_factory
def make_byte_kernel(
    shape: Shape, dtype: np.dtype, reuse_result_buffer: bool, *, budget: Budget
) -> Callable[[Tensor, float, Tensor], ByteRows]:
    """Return ``f(lows, scale, rows)``, which codes up to ``shape[0]`` contiguous rows."""
    program, most = _program(budget.device, dtype, dtype), ceil_div(shape[0], _PANEL)
    sizes = (most, ceil_div(shape[1], 8), _PANEL), (most * _PANEL,)
    results = [Result(size, "int64", budget, reuse_result_buffer) for size in sizes]

    def encode(lows: Tensor, scale: float, rows: Tensor) -> ByteRows:
        n_panels = ceil_div(len(rows), _PANEL)
        step, tensors = scattering_step(n_panels), [result.get() for result in results]
        program.launch(
            "pack_codes",
            groups_for(budget.device, n_panels, 64),
            *(rows, *rows.shape, lows, scale, _PANEL, step, *tensors),
        )
        return ByteRows(rows, lows, scale, step, *tensors)

    return encode


@kernel_factory
def make_manhattan_search_kernel(
    x_shape: Shape, dtype: np.dtype, y_dtype: np.dtype, *, budget: Budget
) -> Callable[[Tensor, ByteRows, Top], None]:
    """Return ``f(x, y, top)``, which writes the distances and indices of the k nearest."""
    device = budget.device
    program, n_padded = _program(device, dtype, y_dtype), round_up(x_shape[0], _TILE)
    workspace = Workspace(
        budget, words=((n_padded, ceil_div(x_shape[1], 8)), "int64"), slacks=(n_padded, "int64")
    )

    def search_part(x: Tensor, y: ByteRows, top: Top) -> None:
        work, n_tiles = workspace.get(), ceil_div(len(x), _TILE)
        program.launch(
            "pack_codes",
            groups_for(device, n_tiles, 64),
            *(x, *x.shape, y.lows, y.scale, _TILE, 1, work.words, work.slacks),
        )
        # Each group reads all the rows, so it takes many queries, if no core is then left idle.
        n_groups = max(
            groups_for(device, n_tiles, 16), groups_for(device, min(n_tiles, device.compute_units))
        )
        program.launch(
            "search_codes",
            n_groups,
            *(x, len(x), work.words, work.slacks, y.rows, len(y.rows), y.words, y.slacks, y.step),
            *(x.shape[1], y.scale, top[0].shape[1], *top),
        )

    def search(x: Tensor, y: ByteRows, top: Top) -> None:
        step = items_per_launch(device, screening_time(*y.rows.shape), _TILE * device.compute_units)
        for start in range(0, len(x), step):
            part = slice(start, start + step)
            search_part(x[part], y, (top[0][part], top[1][part]))

    return search
