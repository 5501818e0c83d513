"""Searching blocks: for the k nearest, for those of all the rows at once, or within a radius."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ...runtime.progress import keep_alive
from ...runtime.threads import within_thread_limit
from ..basic.direction import KEY_SOURCES, key_blur
from ..budget import Budget
from ..pacing import LAUNCH_NANOSECONDS, measuring_time
from ..screen.frame import underflow_blur
from ..search.direct import Top
from ..search.screened import Overflow
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up
from ..workspace import Workspace
from .build import BlockRows
from .forms import ByteForm
from .points import MOST_BLOCKS, NEAR, locating_macros, locating_size, padded

Goal = Literal["nearest", "mutual", "within"]

MOST_RECORDED = 256  # So many queries may be recorded, so their search never waits.

_MOST_BATCHED = 256
_CODE_BYTES_IN_L2 = 192 * 2**10
_TASKS_PER_CORE = 4
_LEAST_TASK_NANOSECONDS = 2e4


class Kind(NamedTuple):
    """What a search's kernels are compiled and sized for."""

    dtype: np.dtype
    y_dtype: np.dtype
    directions: int
    form: ByteForm
    width: int


class Finds(NamedTuple):
    """A search's state, by place: see ``queries.cl``. There is `room` in each row of `ids`."""

    slacks: Tensor
    limits: Tensor
    keys: Tensor
    ids: Tensor
    counts: Tensor
    room: int


class BlockSearch:
    """The kernels and buffers of a search, for up to ``x_shape[0]`` queries at a time."""

    def __init__(self, x_shape: Shape, kind: Kind, goal: Goal, budget: Budget) -> None:
        device, (capacity, n_features) = budget.device, x_shape
        *dtypes, directions, form, width = kind
        self._goal, self._directions, self._budget, self._form = goal, directions, budget, form
        has_rough = not directions and set(dtypes) == {np.dtype("float32")}
        self._program = load_program(
            device,
            *(*KEY_SOURCES, "basic/topk_keys.cl", "basic/heap_vector.cl", "basic/rough_vector.cl"),
            *(*form.sources, "blocks/points.cl", "blocks/codes.cl", "blocks/locate.cl"),
            *("blocks/queries.cl", "blocks/lists.cl" if goal == "within" else "blocks/heaps.cl"),
            *("blocks/visit.cl", "blocks/search.cl"),
            x_t=dtypes[0],
            y_t=dtypes[1],
            DIRECTIONS=directions,
            value_t="double",
            key_t="ulong",
            IS_FLOAT=1,
            LARGEST=0,
            IS_MUTUAL=int(goal == "mutual"),
            IS_WITHIN=int(goal == "within"),
            HAS_ROUGH_DISTANCE=int(has_rough),
            MOST_BATCHED=_MOST_BATCHED,
            NEAR=NEAR,
            **locating_macros(form),
        )
        self._n_cores = within_thread_limit(device, device.compute_units)
        self._stride = round_up(max(form.n_words(width), padded(width) // 4), 16)
        fitting = budget.buffer_bytes(self._n_cores * _CODE_BYTES_IN_L2) // (4 * self._stride)
        # A mutual search's batches are whole panels, and its slices whole batches.
        self._batch_size = max(
            form.panel_rows, 1 << min(_MOST_BATCHED, fitting // self._n_cores).bit_length() >> 1
        )
        self._capacity = round_up(capacity, self._batch_size) if goal == "mutual" else capacity
        n_slots = 4 + round_up(min(self._batch_size, self._capacity), form.tile_rows)
        self._workspace = Workspace(
            budget,
            located=((self._n_cores, locating_size(form, n_features, width, MOST_BLOCKS)), "f8"),
            codes=((self._n_cores, n_slots * self._stride), "int32"),
            points=((self._capacity, padded(width)), "float64"),
            homes=(self._capacity, "int32"),
            sorted=(self._capacity, "int32"),
            starts=(MOST_BLOCKS + 1, "int32"),
            counters=(3, "int32"),  # Of the tasks of each pass, and of the queries that are left.
        )

    def _growth(self, y: BlockRows) -> float:
        """Return what a squared limit grows by, for the rounding of keys, heads and scores."""
        of_keys = (y.map.n_features + 8) * 2.0**-50
        return (1 + of_keys + 2 * y.map.head_error) ** 2 * (1 + 2.0**-18)

    def _locate(self, x: Tensor, y: BlockRows, places: range, starts: bool, finds: Finds) -> None:
        work, n_features = self._workspace.get(), x.shape[1]
        blur = underflow_blur(1, n_features) + key_blur(self._directions, n_features)
        self._program.launch(
            "locate_queries",
            min(self._n_cores, ceil_div(len(places), 16)),
            *(x, y.order, places.start, len(places), starts, *y.map.arguments),
            *(blur, y.map.head_error, self._growth(y), work.located, work.points, work.homes),
            *(*finds, work.counters),
        )

    def _visit(self, x: Tensor, y: BlockRows, places: range, is_first: bool, finds: Finds) -> None:
        """Make a pass, in launches that are short enough to interrupt."""
        work, form, map = self._workspace.get(), self._form, y.map
        n_queries, batch_size = len(places), min(self._batch_size, self._capacity)
        n_panels = y.n_panels // 2 if self._goal == "mutual" else y.n_panels
        if is_first:
            n_panels = (
                batch_size // form.panel_rows if self._goal == "mutual" else NEAR * y.most_panels
            )
        n_rows, n_batches = n_panels * form.panel_rows, ceil_div(n_queries, batch_size)
        batch_time = (
            n_rows
            * round_up(min(batch_size, n_queries), form.tile_rows)
            * (map.width + 16)
            / form.speed
        )
        # If all its pairs tie, a task must measure them.
        worst_time = measuring_time(n_rows * min(batch_size, n_queries), x.shape[1], False)
        n_shared = min(
            _TASKS_PER_CORE * self._n_cores / n_batches, batch_time / _LEAST_TASK_NANOSECONDS
        )
        n_parts = max(1, math.ceil(min(n_panels, max(n_shared, worst_time / LAUNCH_NANOSECONDS))))
        next_task, waits = work.counters[int(is_first) :], len(x) > MOST_RECORDED
        time = n_batches * (worst_time if waits else batch_time) / self._n_cores
        for n_left in reversed(range(math.ceil(max(time, 1) / LAUNCH_NANOSECONDS))):
            self._program.launch(
                "visit_blocks",
                min(self._n_cores, n_batches * n_parts),
                *(x, y.rows, x.shape[1], y.order, y.next_copies, y.words, y.numbers, y.starts),
                *(y.centres, y.extents, map.near, map.width, form.n_words(map.width)),
                *(y.words.shape[1], map.n_blocks, map.scale, self._growth(y), work.points),
                *(work.homes, work.sorted, places.start, n_queries, *finds, work.codes),
                *(self._stride, batch_size, is_first, n_parts),
                *(LAUNCH_NANOSECONDS if n_left else math.inf, next_task),
            )
            if waits and n_left and next_task.numpy()[0] >= n_batches * n_parts:
                return
            keep_alive()

    def search(self, x: Tensor, y: BlockRows, finds: Finds) -> None:
        """Fill the heaps or the lists, of up to a slice of queries."""
        places, work = range(len(x)), self._workspace.get()
        self._locate(x, y, places, True, finds)
        if y.map.n_blocks > 1:
            sizes = len(x), y.map.n_blocks, 1
            self._program.launch("sort_by_home", 1, work.homes, *sizes, work.starts, work.sorted)
            if self._goal == "nearest":
                self._visit(x, y, places, True, finds)
        self._visit(x, y, places, False, finds)

    def search_mutually(self, y: BlockRows, finds: Finds) -> None:
        n_places = y.n_panels * self._form.panel_rows
        for is_first in (True, False):
            for first in range(0, n_places, self._capacity):
                places = range(first, min(first + self._capacity, n_places))
                self._locate(y.rows, y, places, is_first, finds)
                self._visit(y.rows, y, places, is_first, finds)

    def finish(self, x: Tensor, y: BlockRows, finds: Finds, top: Top, left: Tensor) -> Overflow:
        """Sort the heaps, whose keys are `top`'s."""
        n_places = y.n_panels * self._form.panel_rows if self._goal == "mutual" else len(x)
        n_left = self._workspace.get().counters[2:]
        self._program.launch(
            "finish_heaps",
            groups_for(self._budget.device, n_places * finds.room, 1024),
            *(x, y.rows, x.shape[1], y.order, y.next_copies, n_places, finds.slacks, finds.limits),
            *(finds.room, finds.keys, finds.ids, top[1], left, n_left),
        )
        return Overflow(left, n_left)
