"""The codec of the tuned sweeps, and how their launches are shaped. See ``panels.cl``."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ...runtime.threads import within_thread_limit
from ..basic.direction import KEY_SOURCES
from ..basic.metrics import Metric
from ..budget import Budget
from ..codecs.base import Codec, Rung, Search
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up

_WORD_BITS = 31
_MOST_VECTORS = 4
_TILE_ROWS = {"cpu": 4, "gpu": 8}
_GPU_GROUP = 128  # Items hold many registers, so small groups fill a multiprocessor better.
_CACHED_BYTES = 2**18  # Of rows, which a CPU's core keeps while its queries pass.
# A launch's work, in products for each compute unit. Ctrl-C waits for a few launches.
_PRODUCTS_PER_LAUNCH = {"cpu": 2**30, "gpu": 2**32}
_PRODUCTS_PER_PAIR = 16  # What a pair costs besides its features.


def _panel_rows(device: Device) -> int:
    """A warp's items, or the doubles in a vector register."""
    return 32 if device.kind == "gpu" else 8 if device.vector_width >= 16 else 4


def _program(device: Device, metric: Metric, dtype: np.dtype, *paths: str, **more: Any) -> Program:
    return load_program(
        device,
        *(*KEY_SOURCES, "sweep/panels.cl", *paths),
        group_size=_GPU_GROUP if device.kind == "gpu" else 1,
        x_t=dtype,
        y_t=dtype,
        DIRECTIONS=metric.directions,
        HAS_GAPS=int(metric.allows_gaps),
        PANEL=_panel_rows(device),
        **more,
    )


class _Panels(Codec[Tensor]):
    name = "float64 panels"

    def row_bytes(self, device: Device, n_features: int) -> int:
        return 8 * (n_features + 1)

    def pair_time(self, metric: Metric, n_features: int) -> float:
        return (0.08 if metric.allows_gaps else 0.035) * (n_features + 8)

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        raise NotImplementedError("Panels are for sweeps, and no search's ladder has them.")


PANELS = _Panels()


def packer(
    shape: Shape, dtype: np.dtype, metric: Metric, origin: np.ndarray, budget: Budget
) -> Callable[[Tensor], Tensor]:
    """Return what packs up to ``shape[0]`` rows around an origin, over those packed before."""
    device, (n_rows, n_features) = budget.device, shape
    program = _program(device, metric, dtype, "sweep/pack.cl", VECTORS=1)
    panel, on_device = _panel_rows(device), Tensor.from_numpy(origin, device=device)
    width = n_features + (ceil_div(n_features, _WORD_BITS) if metric.allows_gaps else 1)

    def padded(n_rows: int) -> int:
        """An item's first vector holds queries, and its others may lie beyond them."""
        return round_up(n_rows, panel) + (_MOST_VECTORS - 1) * panel

    panels = budget.empty((padded(n_rows), width), "float64")

    def pack(rows: Tensor) -> Tensor:
        sizes = len(rows), padded(len(rows)), n_features
        program.launch("pack", groups_for(device, sizes[1], 256), rows, *sizes, on_device, panels)
        return panels

    return pack


class Sweep:
    """The program of a tuned sweep, whose items each hold `n_vectors` vectors of queries."""

    def __init__(
        self,
        device: Device,
        metric: Metric,
        dtype: np.dtype,
        n_vectors: int,
        *paths: str,
        **macros: Any,
    ) -> None:
        assert n_vectors <= _MOST_VECTORS
        self._device, self._n_vectors = device, n_vectors
        tile = {"VECTORS": n_vectors, "TILE": _TILE_ROWS[device.kind]}
        self._program = _program(device, metric, dtype, *paths, **tile, **macros)

    def run(self, kernel: str, n_queries: int, y_shape: Shape, *arguments: object) -> Iterator[int]:
        """Launch a kernel on each run of rows in turn, and yield the number of its pairs.

        It takes the queries' count, the features', the run's bounds, and the rows in a block.
        """
        device, panel, (n_rows, n_features) = self._device, _panel_rows(self._device), y_shape
        per_group = self._n_vectors * max(panel, self._program.group_size)
        n_groups = groups_for(device, n_queries, per_group)
        n_busy = min(n_groups, within_thread_limit(device, device.compute_units))
        fitting = _PRODUCTS_PER_LAUNCH[device.kind] * n_busy // (n_features + _PRODUCTS_PER_PAIR)
        step = round_up(1 + fitting // max(n_queries, per_group), panel)
        cached = round_up(1 + _CACHED_BYTES // (8 * n_features), panel)
        block = step if device.kind == "gpu" else cached
        for start in range(0, n_rows, step):
            if start and device.kind == "gpu":  # Minutes of queued work would outlast Ctrl-C.
                device.queue.wait()
            stop = min(start + step, n_rows)
            sizes = n_queries, n_features, start, stop, block
            self._program.launch(kernel, n_groups, *sizes, *arguments)
            yield n_queries * (stop - start)
