"""Searching a tree: for each query's k nearest rows, or for those within its radius."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.narrow import wide_dtype
from ...runtime.threads import within_thread_limit
from ..basic.direction import KEY_SOURCES, key_blur
from ..basic.metrics import SQEUCLIDEAN, Metric
from ..budget import Budget
from ..search.balls import Balls, Lists
from ..search.direct import Top
from ..sources import load_program
from ..stand_ins.points import POINT_SOURCES, stand_in_macros
from ..tuning import ceil_div, tuning_for
from .tree import Layout, Tree, spatial_order, stand_ins_of

MAX_TREE_FEATURES = 64

_SHORT_LISTS = {"vector": 128, "tiled": 32}
_QUERY_BLOCK = 32
_FEWEST_ORDERED = {"vector": 1024, "tiled": 2**16}
_BYTES_PER_FOUND = 32
_POINT_ROUNDING = 2.0**-23  # Boxes of directions are drawn around points in the rows' dtype.
# Many queries repay a copy of wide rows, which lasts for their search and is a work buffer.
_ROWS_PER_QUERY, _SLICES_FOR_LEAVES = 16, 2
_ALL = slice(None)
_LEAF_TYPES = {
    "spatial/copied.cl": "wide_t",
    "spatial/in_place.cl": "y_t",
    "spatial/cells.cl": "uchar",
}


@lru_cache(maxsize=256)
def walking_program(
    device: Device,
    dtypes: tuple[np.dtype, np.dtype],
    metric: Metric,
    layout: Layout,
    leaf_source: str,
    *paths: str,
    **macros: Any,
) -> Program:
    """Build the sources that walk a tree, and then those in `paths`."""
    form, stands_in = tuning_for(device).form, metric.walks_by_stand_ins
    return load_program(
        device,
        *(*KEY_SOURCES, "spatial/layout.cl", f"spatial/lanes_{form}.cl"),
        *("basic/pairwise_metric.cl", *POINT_SOURCES, *["stand_ins/keys.cl"] * stands_in),
        *("spatial/measure.cl", leaf_source, "spatial/walk.cl"),
        *paths,
        group_size=None,
        x_t=dtypes[0],
        y_t=dtypes[1],
        wide_t=np.float64 if stands_in else wide_dtype(dtypes[1]),
        weight_t=np.float64,
        leaf_t=_LEAF_TYPES[leaf_source],
        IN_CELLS=int(leaf_source == "spatial/cells.cl"),
        MAX_FEATURES=MAX_TREE_FEATURES,
        SHORT_LIST=_SHORT_LISTS[form],
        DIRECTIONS=metric.directions,
        BOX_MARGIN=key_blur(metric.directions, MAX_TREE_FEATURES) + _POINT_ROUNDING,
        DISTANCE_OF_KEY=metric.distance_of_key,
        IS_GREATEST_GAP=int(metric.name == "chebyshev"),
        **(stand_in_macros(metric) if stands_in else {"STAND_IN": 0}),
        **(SQEUCLIDEAN if metric.is_screened else metric).macros(),
        **layout.macros(),
        **macros,
    )


class TreeSearch:
    """The searches of one tree for a slice of contiguous queries."""

    def __init__(self, tree: Tree, x: Tensor, metric: Metric, budget: Budget) -> None:
        self._budget = budget
        fits = (
            tree.rows.size * tree.boxes.dtype.itemsize <= _SLICES_FOR_LEAVES * budget.slice_bytes()
        )
        if tree.leaves is None and fits and len(x) * _ROWS_PER_QUERY >= len(tree.rows):
            tree = tree.with_leaves(budget, metric.directions)
        self._tree, self._x, self._metric, self._device = tree, x, metric, x.device
        is_worth_ordering = len(x) >= _FEWEST_ORDERED[tuning_for(x.device).form]
        block = _QUERY_BLOCK if is_worth_ordering else 2 * len(x)
        if is_worth_ordering and (metric.weights or metric.matrix):  # Other rows order as well.
            x = stand_ins_of(x, metric, tree.constants, budget, budget.empty(len(x), "f8"))
        self._order = spatial_order(x, block, budget, metric.directions)

    def _launch(self, task: str, part: slice, *arguments: Tensor | int) -> None:
        """Search for a part of the queries, in their spatial order."""
        tree, device, order = self._tree, self._device, self._order[part]
        dtypes = self._x.dtype, tree.rows.dtype
        paths = f"spatial/list_{tuning_for(device).form}.cl", f"spatial/{task}.cl"
        program = walking_program(
            device, dtypes, self._metric, tree.layout, tree.leaf_source, *paths
        )
        batch = max(program.group_size, min(256, len(order) // (16 * device.compute_units)))
        n_groups = within_thread_limit(device, ceil_div(len(order), batch))
        queries = self._x, order, len(order), batch
        program.launch(f"{task}_in_tree", n_groups, *queries, *tree.arguments, *arguments)

    def nearest(self, first_own: int | None, top: Top, part: slice = _ALL) -> None:
        """Write distances and indices. With `first_own`, the queries are the rows from there on."""
        own, unused = -1 if first_own is None else first_own, self._tree.numbers
        self._launch("nearest", part, top[0].shape[1], own, 0, unused, *top)

    def try_nearest(self, k: int, most_steps: int) -> np.ndarray:
        """Count the leaves and nodes that each query measures. It gives up past `most_steps`."""
        steps, size = self._budget.empty(len(self._x), "i4"), len(self._x) * k
        top = self._budget.empty(size, "f8"), self._budget.empty(size, "i8")
        self._launch("nearest", _ALL, k, -1, most_steps, steps, *top)
        return steps.numpy()

    def _placed(self, balls: Balls) -> list[Tensor]:
        limits = balls.radii
        if self._metric.is_screened:
            with np.errstate(over="ignore", under="ignore"):
                limits = np.square(self._metric.euclidean_radii(limits))
        columns = balls.radii, limits, balls.own_rows.astype(np.int64)
        return [Tensor.from_numpy(column, device=self._device) for column in columns]

    def _count(
        self, balls: list[Tensor], part: slice, most_steps: int, steps: Tensor
    ) -> np.ndarray:
        tallies, unused = (
            self._budget.empty(len(self._order[part]), "i8"),
            self._budget.empty(1, "f8"),
        )
        self._launch(
            "within", part, *balls, most_steps, steps, False, tallies, *[unused, tallies] * 2
        )
        return tallies.numpy()

    def try_within(self, balls: Balls, most_steps: int) -> np.ndarray:
        """Like :meth:`try_nearest`."""
        steps = self._budget.empty(len(self._x), "i4")
        self._count(self._placed(balls), _ALL, most_steps, steps)
        return steps.numpy()

    def within(self, balls: Balls, step: int) -> Iterator[Lists]:
        """Yield the rows within the balls, for at most `step` queries at a time."""
        placed, unused = self._placed(balls), self._tree.numbers
        room = self._budget.slice_bytes() // _BYTES_PER_FOUND
        for first in range(0, len(self._x), step):
            counts = self._count(placed, slice(first, first + step), 0, unused)
            offsets, start = np.concatenate([[0], np.cumsum(counts)]), 0
            while start < len(counts):
                stop = max(start + 1, int(offsets.searchsorted(offsets[start] + room, "right")) - 1)
                own_offsets = offsets[start : stop + 1] - offsets[start]
                found = self._copy(placed, slice(first + start, first + stop), own_offsets)
                yield found._replace(queries=balls.queries[found.queries])
                start = stop

    def _copy(self, balls: list[Tensor], part: slice, offsets: np.ndarray) -> Lists:
        device, size = self._device, max(1, int(offsets[-1]))
        found = np.empty(size, "f8"), np.empty(size, "i8")
        spare = [self._budget.empty(size, array.dtype) for array in found]
        borrowed = [Tensor._borrow(array, device, read_only=False) for array in found]
        written = [
            t or self._budget.empty(size, a.dtype) for t, a in zip(borrowed, found, strict=True)
        ]
        tallies = Tensor.from_numpy(offsets, device=device)
        self._launch("within", part, *balls, 0, self._tree.numbers, True, tallies, *spare, *written)
        queries = self._order[part].numpy() & 0xFFFFFFFF  # This also waits for the kernel.
        for tensor, array, in_place in zip(written, found, borrowed, strict=True):
            if not in_place:
                tensor.download(array)
        return Lists(queries, offsets, *found)
