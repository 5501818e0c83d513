"""Ordering rows into spatial blocks, and the tree of boxes around those."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.narrow import NARROW_ROWS, wide_dtype
from ...runtime.threads import within_thread_limit
from ..basic.direction import KEY_SOURCES
from ..basic.metrics import EUCLIDEAN, Metric
from ..budget import Budget
from ..pacing import items_per_launch
from ..sources import Macros, load_program
from ..stand_ins.points import constants_of, n_coordinates, place
from ..tuning import ceil_div, groups_for, power_of_two_above, round_up, tuning_for

_MOST_COPIED_BYTES = 32  # Of a row. A copy is then only a few numbers for each.
_MOST_NARROW_STAND_INS = 8  # Features. The leaves of wider narrow rows hold cells.
_SORT_TILE = 2048
_HALVING_NANOSECONDS = 20  # For each row, at each level.
_MOST_ROWS_FINISHED = 2**19  # By one core in one launch, which Ctrl-C has to wait for.


class Layout(NamedTuple):
    """Rows in a leaf, from 8 to 32, and children of a node. Both are powers of two."""

    leaf: int
    fan: int

    def macros(self) -> Macros:
        return {"LEAF": self.leaf, "FAN_BITS": self.fan.bit_length() - 1}


LAYOUTS = {"vector": Layout(leaf=16, fan=8), "tiled": Layout(leaf=16, fan=4)}


@dataclass(frozen=True)
class Tree:
    """Rows under nested boxes. ``layout.cl`` explains the tensors."""

    layout: Layout
    height: int
    leaves: Tensor | None
    numbers: Tensor
    boxes: Tensor
    first_rows: Tensor
    all_tie: Tensor
    rows: Tensor
    constants: Tensor

    @property
    def arguments(self) -> tuple[Tensor | int, ...]:
        values = self.rows if self.leaves is None else self.leaves
        tensors = values, self.numbers, self.boxes, self.first_rows, self.all_tie, self.rows
        return *tensors, len(self.numbers), self.rows.shape[1], self.height, self.constants

    def with_leaves(self, budget: Budget, directions: int) -> "Tree":
        """Return the same tree with a copy of the rows in its leaves, which is quicker to read."""
        rows, (n_leaves, leaf) = self.rows, self.numbers.shape
        leaves = budget.empty((n_leaves, rows.shape[1], leaf), self.boxes.dtype)
        program = _program(rows.device, rows.dtype, self.layout, directions)
        _launch_each(program, "copy_leaves", len(rows), rows, *rows.shape, self.numbers, leaves)
        return replace(self, leaves=leaves)

    def with_cells(self, budget: Budget) -> "Tree":
        """The same, but a value's copy is a byte, which tells where in its leaf's box it lies."""
        rows, (n_leaves, leaf) = self.rows, self.numbers.shape
        leaves = budget.empty((n_leaves, rows.shape[1], leaf), "uint8")
        boxes = self.boxes[len(self.boxes) - ceil_div(n_leaves, self.layout.fan) :]
        program = _program(rows.device, rows.dtype, self.layout, 0)
        _launch_each(
            program, "find_cells", len(rows), rows, *rows.shape, self.numbers, boxes, leaves
        )
        return replace(self, leaves=leaves)

    @property
    def leaf_source(self) -> str:
        """The file whose ``measure_leaf`` reads this tree."""
        if self.leaves is None:
            return "spatial/in_place.cl"
        return "spatial/cells.cl" if self.leaves.dtype == np.uint8 else "spatial/copied.cl"


def layout_for(device: Device) -> Layout:
    return LAYOUTS[tuning_for(device).form]


@cache
def _program(device: Device, dtype: np.dtype, layout: Layout, directions: int) -> Program:
    names = "keys", f"order_{tuning_for(device).form}", "layout", "boxes"
    return load_program(
        device,
        *KEY_SOURCES,
        *(f"spatial/{name}.cl" for name in names),
        group_size=None,
        x_t=dtype,
        y_t=dtype,
        wide_t=wide_dtype(dtype),
        DIRECTIONS=directions,
        SORT_TILE=_SORT_TILE,
        **layout.macros(),
    )


def _launch_each(program: Program, kernel: str, n_tasks: int, *arguments: Tensor | int) -> None:
    program.launch(kernel, groups_for(program.device, n_tasks, 256), *arguments)


def _halve_by_selection(program: Program, rows: Tensor, keys: Tensor, block: int) -> None:
    (n_rows, n_features), device = rows.shape, program.device
    size, n_cores = power_of_two_above(n_rows), within_thread_limit(device, device.compute_units)
    while size > block:
        # A level at a time, until there are nodes for every core to finish by itself.
        are_many = ceil_div(n_rows, size) >= 4 * device.compute_units
        last_size = block if size <= (_MOST_ROWS_FINISHED if are_many else 4096) else size // 2
        n_levels = size.bit_length() - last_size.bit_length()
        step = items_per_launch(device, n_levels * _HALVING_NANOSECONDS, n_cores * size)
        for start in range(0, n_rows, step):
            part = keys[start : start + step]
            n_groups, shape = groups_for(device, ceil_div(len(part), size)), (len(part), n_features)
            program.launch("split_nodes", n_groups, rows, *shape, size, last_size, part)
            if len(part) > _MOST_ROWS_FINISHED:  # A level of large nodes can't be cut any shorter.
                device.queue.wait()
        size = last_size


def _sort_nodes(program: Program, keys: Tensor, size: int) -> None:
    n_rows, n_tiles = len(keys), ceil_div(len(keys), _SORT_TILE)
    program.launch("merge_tiles", n_tiles, keys, n_rows, 1, min(size, _SORT_TILE) // 2)
    run = _SORT_TILE
    while run < size:
        step = run
        while step >= _SORT_TILE:
            n_pairs = round_up(n_rows - step, 2 * step) // 2
            _launch_each(program, "merge_step", n_pairs, keys, n_rows, n_pairs, run, step)
            step //= 2
        program.launch("merge_tiles", n_tiles, keys, n_rows, run, run)
        run *= 2


def _halve_by_sorting(program: Program, rows: Tensor, keys: Tensor, block: int) -> None:
    n_rows, size = len(rows), power_of_two_above(len(rows))
    cuts = [
        Tensor.empty(ceil_div(n_rows, 2 * block), of, device=rows.device) for of in ("i4", "f8")
    ]
    while size > block:
        n_nodes, bits = ceil_div(n_rows, size), size.bit_length() - 1
        _launch_each(program, "choose_axes", n_nodes, rows, *rows.shape, size, keys, *cuts)
        _launch_each(program, "make_keys", n_rows, rows, *rows.shape, bits, *cuts, keys)
        _sort_nodes(program, keys, size)
        size //= 2


def spatial_order(rows: Tensor, block: int, budget: Budget, directions: int = 0) -> Tensor:
    """Return keys whose low words number the rows, in an order that keeps near rows together.

    Each aligned run of a power of two, down to `block`, is one cell of a k-d tree. With
    `directions` that is a tree of the rows' points.
    """
    device = rows.device
    program = _program(device, rows.dtype, layout_for(device), directions)
    keys = budget.empty(len(rows), "int64")
    if directions and block < len(rows):
        points = budget.empty(rows.shape, wide_dtype(rows.dtype))
        _launch_each(program, "write_points", len(rows), rows, *rows.shape, points)
        rows, program = points, _program(device, points.dtype, layout_for(device), directions)
    _launch_each(program, "number_keys", len(rows), keys, len(rows))
    is_vector = tuning_for(device).form == "vector"
    (_halve_by_selection if is_vector else _halve_by_sorting)(program, rows, keys, block)
    return keys


def _level_sizes(n_rows: int, layout: Layout) -> list[int]:
    """Count the nodes of each height, from the leaves to the root."""
    sizes = [ceil_div(n_rows, layout.leaf)]
    while len(sizes) == 1 or sizes[-1] > 1:
        sizes.append(ceil_div(sizes[-1], layout.fan))
    return sizes


def tree_bytes(shape: tuple[int, int], itemsize: int, device: Device, metric: Metric) -> int:
    """Return the memory that building a tree takes."""
    (n_rows, n_features), layout = shape, layout_for(device)
    n_leaves, *levels = _level_sizes(n_rows, layout)
    is_narrow, itemsize = itemsize < 4, max(itemsize, 4)  # The tree of narrow rows is float32.
    # For each value: in the leaves, and as a point while those are ordered.
    copied = itemsize * (n_features * itemsize <= _MOST_COPIED_BYTES or metric.directions > 0)
    if metric.walks_by_stand_ins:
        n_features, itemsize = n_coordinates(metric, n_features), 8
        copied = 8 + (1 if is_narrow and n_features > _MOST_NARROW_STAND_INS else 8)
    leaves = n_leaves * layout.leaf * (n_features * copied + 4)
    return leaves + sum(levels) * layout.fan * (2 * n_features * itemsize + 8) + 8 * n_rows


def _draw_boxes(program: Program, tree: Tree, tying: tuple[Program, Tensor] | None) -> None:
    """Go from the leaves up to the root. `tying` has the rows that keys are of, if not points."""
    rows, (leaf, fan) = tree.rows, tree.layout
    (n_rows, n_features), ties = rows.shape, tree.all_tie
    _, *levels = sizes = _level_sizes(n_rows, tree.layout)
    members, member_rows, n_members = rows, tree.numbers, n_rows
    for height, n_children in enumerate(sizes[:-1]):
        start = sum(levels[height + 1 :])
        level = tree.boxes[start:], tree.first_rows[start:]
        kernel = "box_nodes" if height else "box_leaves"
        _launch_each(
            program, kernel, n_children, members, member_rows, n_members, n_features, *level
        )
        if tying:
            below = member_rows, ties, height > 0, n_members, fan if height else leaf
            ties = tree.all_tie[start:]
            _launch_each(
                tying[0], "find_ties", n_children, tying[1], tying[1].shape[1], *below, ties
            )
        (members, member_rows), n_members = level, n_children


def stand_ins_of(
    rows: Tensor, metric: Metric, constants: Tensor, budget: Budget, margins: Tensor | None = None
) -> Tensor:
    points = budget.empty((len(rows), n_coordinates(metric, rows.shape[1])), "float64")
    return place(rows, metric, constants, points, margins)


def build_tree(given: Tensor, budget: Budget, metric: Metric = EUCLIDEAN) -> Tree:
    """Return a tree of contiguous rows, whose values are finite."""
    device, directions, stands_in = given.device, metric.directions, metric.walks_by_stand_ins
    leaf, fan = layout = layout_for(device)
    rows, constants = given, budget.empty(1, "float64")
    if stands_in:
        values = constants_of(metric, given.shape[1], np.dtype("float64"))
        (constants := budget.empty(len(values), "float64")).upload(values)
        rows = stand_ins_of(given, metric, constants, budget)
    (n_rows, n_features), program = rows.shape, _program(device, rows.dtype, layout, directions)
    tying = None
    if directions or stands_in:
        tying = _program(device, given.dtype, layout, directions), given
    n_leaves, *levels = _level_sizes(n_rows, layout)
    keys = spatial_order(rows, leaf, budget, directions)
    numbers = budget.empty((n_leaves, leaf), "int32")
    _launch_each(program, "number_leaves", n_rows, keys, n_rows, numbers)
    tree = Tree(
        layout,
        height=len(levels),
        leaves=None,
        numbers=numbers,
        boxes=budget.empty((sum(levels), n_features, 2, fan), wide_dtype(rows.dtype)),
        first_rows=budget.empty((sum(levels), fan), "int32"),
        all_tie=budget.empty((sum(levels) if tying else 1, fan), "int32"),
        rows=rows,
        constants=constants,
    )
    _draw_boxes(program, tree, tying)
    if stands_in:
        in_cells = given.dtype in NARROW_ROWS and n_features > _MOST_NARROW_STAND_INS
        return replace(
            tree.with_cells(budget) if in_cells else tree.with_leaves(budget, 0), rows=given
        )
    is_short = n_features * tree.boxes.dtype.itemsize <= _MOST_COPIED_BYTES
    return tree.with_leaves(budget, directions) if is_short else tree
