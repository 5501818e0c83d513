"""The codec of the tuned sweeps, and how their launches are shaped. See ``panels.cl``."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ..basic.direction import KEY_SOURCES
from ..basic.metrics import Metric
from ..budget import Budget
from ..codecs.base import Codec, Rung, Search
from ..pacing import items_per_launch, paced
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up

_WORD_BITS = 31
_MOST_VECTORS = 4
_TILE_ROWS = {"cpu": 4, "gpu": 8}
_GPU_GROUP = 128  # Items hold many registers, so small groups fill a multiprocessor better.
_LEAST_BLOCK, _BLOCKS_PER_CORE = 96, 32
_CACHED_BYTES = 2**18  # Of rows, which a CPU's core keeps while its queries pass.
_PRODUCT_NANOSECONDS = 0.15  # For pacing, so it is nearer the worst case than the usual one.
_PRODUCTS_PER_PAIR = 16  # What a pair costs besides its features.


def _panel_rows(device: Device) -> int:
    """A warp's items, or the doubles in a vector register."""
    return 32 if device.kind == "gpu" else 8 if device.vector_width >= 16 else 4


def _cached_rows(n_features: int) -> int:
    return 1 + _CACHED_BYTES // (8 * n_features)


def has_enough_blocks(n_rows: int, device: Device) -> bool:
    """Tell whether :meth:`Sweep.run_both_ways` would keep a CPU's cores busy."""
    return device.kind == "cpu" and n_rows >= _LEAST_BLOCK * _BLOCKS_PER_CORE * device.compute_units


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

    def _per_launch(self, n_pairs: int, n_features: int, multiple: int) -> int:
        """Return how many items of that many pairs a launch may take."""
        time = n_pairs * _PRODUCT_NANOSECONDS * (n_features + _PRODUCTS_PER_PAIR)
        return items_per_launch(self._device, time, multiple, "float64")

    def run(self, kernel: str, n_queries: int, y_shape: Shape, *arguments: object) -> Iterator[int]:
        """Launch a kernel on each run of rows in turn, and yield the number of its pairs.

        It takes the queries' count, the features', the run's bounds, and the rows in a block.
        """
        device, panel, (n_rows, n_features) = self._device, _panel_rows(self._device), y_shape
        per_group = self._n_vectors * max(panel, self._program.group_size)
        n_groups = groups_for(device, n_queries, per_group)
        n_filling = per_group * device.compute_units  # Fewer queries take as long.
        step = self._per_launch(max(n_queries, n_filling), n_features, panel)
        block = step if device.kind == "gpu" else round_up(_cached_rows(n_features), panel)
        for start in paced(device, range(0, n_rows, step)):
            stop = min(start + step, n_rows)
            sizes = n_queries, n_features, start, stop, block
            self._program.launch(kernel, n_groups, *sizes, *arguments)
            yield n_queries * (stop - start)

    def run_both_ways(self, kernel: str, shape: Shape, *arguments: object) -> Iterator[int]:
        """The same for a CPU's kernel that serves both rows of a pair, in tasks of two blocks.

        It takes the shape, the rows in a block, the sum of the two blocks' numbers, the first
        task's lesser number, and the count of tasks.
        """
        device, (n_rows, n_features) = self._device, shape
        wanted = min(_cached_rows(n_features), n_rows // (_BLOCKS_PER_CORE * device.compute_units))
        block = round_up(max(wanted, _LEAST_BLOCK), self._n_vectors * _panel_rows(device))
        n_blocks = ceil_div(n_rows, block)
        step = self._per_launch(block**2, n_features, device.compute_units)
        for diagonal in range(2 * n_blocks - 1):
            lesser = range(max(0, diagonal - n_blocks + 1), diagonal // 2 + 1)
            for first in lesser[::step]:
                n_tasks = min(step, lesser.stop - first)
                tasks = block, diagonal, first, n_tasks
                n_groups = groups_for(device, n_tasks)
                self._program.launch(kernel, n_groups, *shape, *tasks, *arguments)
                yield n_tasks * 2 * n_rows**2 // (n_blocks * (n_blocks + 1))
