"""Manhattan search on x86 CPUs, through a screen of bytes. Its source file has the bound."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ..factory import kernel_factory
from ..pacing import items_per_launch, screening_time
from ..screen.pack import scattering_step
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up, tuning_for
from ..workspace import Workspace
from .direct import Top

_PANEL, _TILE = 8, 4
_FEWEST_ROWS = 1024
_GREATEST_K = 256
_CLAMPED_SHARE = 128  # One sampled value in this many is left out of the range, at each end.


class CodedRows(NamedTuple):
    """Rows as given, and as bytes."""

    rows: Tensor
    lows: Tensor
    scale: float
    step: int
    words: Tensor
    slacks: Tensor


def coding_pays(device: Device, n_rows: int, k: int) -> bool:
    has_avx2 = tuning_for(device).form == "vector" and device.is_x86 and device.vector_width >= 8
    return has_avx2 and n_rows >= _FEWEST_ROWS and k <= min(_GREATEST_K, n_rows // 64)


def _program(device: Device, dtype: np.dtype, y_dtype: np.dtype) -> Program:
    paths = "basic/distance.cl", "search/manhattan_vector.cl"
    return load_program(device, *paths, x_t=dtype, y_t=y_dtype, PANEL=_PANEL, TILE=_TILE)


def code_rows(rows: Tensor, sample: np.ndarray) -> CodedRows:
    """Code rows over the range of a sample of them, which affects speed and never a result."""
    (n_rows, n_features), device = rows.shape, rows.device
    ordered, n_clamped = np.sort(sample, axis=0).astype(np.float64), len(sample) // _CLAMPED_SHARE
    least, greatest = ordered[n_clamped], ordered[-1 - n_clamped]
    width = max(1.2 * float(np.max(greatest - least)), 1e-300)
    lows = np.zeros(round_up(n_features, 8))
    lows[:n_features] = (least + greatest - width) / 2
    n_panels = ceil_div(n_rows, _PANEL)
    coded = CodedRows(
        *(rows, Tensor.from_numpy(lows, device=device), 255 / width, 1),
        words=Tensor.empty((n_panels, len(lows) // 8, _PANEL), "int64", device=device),
        slacks=Tensor.empty(n_panels * _PANEL, "int64", device=device),
    )
    return recode(coded, rows)


def recode(coded: CodedRows, rows: Tensor) -> CodedRows:
    """Code other rows, no more than before, over the same range and into the same tensors."""
    n_panels = ceil_div(len(rows), _PANEL)
    step = scattering_step(n_panels)
    _program(rows.device, rows.dtype, rows.dtype).launch(
        "pack_codes",
        groups_for(rows.device, n_panels, 64),
        *(rows, *rows.shape, coded.lows, coded.scale, _PANEL, step, coded.words, coded.slacks),
    )
    return coded._replace(rows=rows, step=step)


@kernel_factory
def make_manhattan_search_kernel(
    x_shape: Any, dtype: Any, y_dtype: Any, *, device: Any = None
) -> Callable[[Tensor, CodedRows, Top], None]:
    """Return ``f(x, y, top)``, which writes the distances and indices of the k nearest."""
    program, n_padded = _program(device, dtype, y_dtype), round_up(x_shape[0], _TILE)
    workspace = Workspace(
        device, words=((n_padded, ceil_div(x_shape[1], 8)), "int64"), slacks=(n_padded, "int64")
    )

    def search_part(x: Tensor, y: CodedRows, top: Top) -> None:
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

    def search(x: Tensor, y: CodedRows, top: Top) -> None:
        step = items_per_launch(device, screening_time(*y.rows.shape), _TILE * device.compute_units)
        for start in range(0, len(x), step):
            part = slice(start, start + step)
            search_part(x[part], y, (top[0][part], top[1][part]))

    return search
