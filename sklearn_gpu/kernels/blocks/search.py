"""Searching blocks: for the k nearest, for those of all the rows at once, or within a radius."""

import math
from types import SimpleNamespace
from typing import Literal, NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ...runtime.progress import keep_alive, tracked
from ...runtime.replay import is_recording
from ...runtime.threads import within_thread_limit
from ..basic.direction import KEY_SOURCES, key_blur
from ..budget import Budget
from ..pacing import LAUNCH_NANOSECONDS, measuring_time
from ..screen.frame import underflow_blur
from ..search.screened import Overflow
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up
from ..workspace import Workspace
from .build import BlockRows
from .forms import ByteForm
from .points import MOST_BLOCKS, NEAR, PointMap, locating_macros, locating_size, padded

Goal = Literal["nearest", "mutual", "within", "label"]

_FINDS = {"nearest": "heaps", "mutual": "heaps", "within": "lists", "label": "owners"}
_RECORDED_SPARE = 3  # A recording has launches for so many times the usual work.
MOST_BATCHED = 256
_CODE_BYTES_IN_L2 = 256 * 2**10
_TASKS_PER_CORE = 4
_LEAST_TASK_NANOSECONDS = 2e4


class Kind(NamedTuple):
    """What a search's kernels are compiled and sized for."""

    dtype: np.dtype
    y_dtype: np.dtype
    directions: int
    form: ByteForm
    width: int
    whole_words: int


class Finds(NamedTuple):
    """A search's state, by place: see ``queries.cl``. There is `room` in each row of `ids`."""

    directions: Tensor
    slacks: Tensor
    limits: Tensor
    keys: Tensor
    ids: Tensor
    counts: Tensor
    room: int


def program_for(kind: Kind, goal: Goal, device: Device) -> Program:
    passes = ("resting", "label") if goal == "label" else ("search",)
    return load_program(
        device,
        *(*KEY_SOURCES, "basic/topk_keys.cl", "basic/heap.cl", *kind.form.sources),
        *("blocks/points.cl", "blocks/codes.cl", "blocks/locate.cl", "blocks/queries.cl"),
        *(f"blocks/{stem}.cl" for stem in (_FINDS[goal], "whole", "visit", *passes)),
        x_t=kind.dtype,
        y_t=kind.y_dtype,
        DIRECTIONS=kind.directions,
        value_t="double",
        key_t="ulong",
        IS_FLOAT=1,
        LARGEST=0,
        IS_MUTUAL=int(goal == "mutual"),
        IS_WITHIN=int(goal == "within"),
        IS_LABELLING=int(goal == "label"),
        HAS_WHOLE=int(kind.whole_words > 0),
        MOST_BATCHED=MOST_BATCHED,
        NEAR=NEAR,
        **locating_macros(kind.form),
    )


def growth_of(map: PointMap) -> float:
    """Return what a squared limit grows by, for the rounding of keys, heads and scores."""
    of_keys = (map.n_features + 8) * 2.0**-50
    return (1 + of_keys + 2 * map.head_error) ** 2 * (1 + 2.0**-18)


def blur_of(directions: int, n_features: int) -> float:
    return underflow_blur(1, n_features) + key_blur(directions, n_features)


def code_stride(form: ByteForm, width: int) -> int:
    """Return the words from one query's codes to the next's."""
    return round_up(max(form.n_words(width), padded(width) // 4), 16)


class _Call(NamedTuple):
    """The queries at some places, and all that their search works on."""

    x: Tensor
    y: BlockRows
    places: range
    finds: Finds
    work: SimpleNamespace


class BlockSearch:
    """The kernels and buffers of a search, for up to ``x_shape[0]`` queries at a time."""

    def __init__(self, x_shape: Shape, kind: Kind, goal: Goal, budget: Budget) -> None:
        (capacity, n_features), form, width = x_shape, kind.form, kind.width
        self._goal, self._device, self._program = (
            goal,
            budget.device,
            program_for(kind, goal, budget.device),
        )
        self._blur = blur_of(kind.directions, n_features)
        self._n_cores = n_cores = within_thread_limit(budget.device, budget.device.compute_units)
        self._stride = code_stride(form, width)
        n_words = self._stride + kind.whole_words
        fitting = budget.buffer_bytes(n_cores * _CODE_BYTES_IN_L2) // (4 * n_words * n_cores)
        # A mutual search's batches are whole panels, and its slices whole batches.
        most = max(form.panel_rows, min(MOST_BATCHED, fitting) // form.panel_rows * form.panel_rows)
        self._capacity = round_up(capacity, most) if goal == "mutual" else capacity
        self._batch_size = min(most, self._capacity)
        self._workspace = Workspace(
            budget,
            scratch=((n_cores, locating_size(form, n_features, width, MOST_BLOCKS)), "float64"),
            codes=((n_cores, round_up(self._batch_size, form.tile_rows), n_words), "int32"),
            points=((self._capacity, padded(width)), "float64"),
            homes=(self._capacity, "int32"),
            sorted=(self._capacity, "int32"),
            starts=(MOST_BLOCKS + 1, "int32"),
            counters=(3, "int32"),  # Of the tasks of each pass, and of the queries that are left.
        )

    def _locate(self, call: _Call, starts: bool) -> None:
        x, y, places, finds, work = call
        self._program.launch(
            "locate_queries",
            min(self._n_cores, ceil_div(len(places), 16)),
            *(x, y.order.rows, places.start, len(places), starts, *y.map.arguments),
            *(
                self._blur,
                y.map.head_error,
                growth_of(y.map),
                work.scratch,
                work.points,
                work.homes,
            ),
            *(*finds, work.counters),
        )

    def _sizes(self, call: _Call, is_first: bool) -> tuple[int, int, int]:
        """Return a pass's parts for each batch, the launches to record, and the most it needs."""
        y, n_queries, is_mutual = call.y, len(call.places), self._goal == "mutual"
        n_rows = y.n_positions // 2 if is_mutual else y.n_positions
        if is_first:
            n_rows = self._batch_size if is_mutual else NEAR * y.most_positions
        n_batches, n_batched = (
            ceil_div(n_queries, self._batch_size),
            min(self._batch_size, n_queries),
        )
        usual = n_rows * max(n_batched, 8) * (y.map.width + 16) / y.form.speed
        if_all_tie = measuring_time(n_rows * n_batched, y.map.n_features, calls_functions=False)
        for_cores = min(
            _TASKS_PER_CORE * self._n_cores / n_batches, usual / _LEAST_TASK_NANOSECONDS
        )
        n_parts = min(n_rows / y.form.panel_rows, max(for_cores, if_all_tie / LAUNCH_NANOSECONDS))
        n_recorded, n_most = (
            math.ceil(n_batches * time / self._n_cores / LAUNCH_NANOSECONDS)
            for time in (min(_RECORDED_SPARE * usual, if_all_tie), if_all_tie)
        )
        return math.ceil(n_parts), n_recorded, n_most

    def _visit(self, call: _Call, is_first: bool) -> int:
        """Make a pass, in launches that are short enough to interrupt. Return its tasks' number.

        A recording can't ask whether they are all done, so it may leave some.
        """
        x, y, places, finds, work = call
        next_task, may_wait = work.counters[int(is_first) :], not is_recording()
        n_parts, n_recorded, n_most = self._sizes(call, is_first)
        n_tasks, map = n_parts * ceil_div(len(places), self._batch_size), y.map
        for number in range(n_most if may_wait else n_recorded):
            is_last = number == n_most - 1
            self._program.launch(
                "visit_blocks",
                min(self._n_cores, n_tasks),
                *(x, y.rows, x.shape[1], *y.order, y.extents, *y.codes, y.codes.words.shape[1]),
                *(*(y.whole or y.codes), map.numbers, map.near, map.width, map.n_blocks, map.scale),
                *(growth_of(map), work.points, work.homes, work.sorted, places.start, len(places)),
                *(*finds, work.scratch, work.codes, self._stride, self._batch_size, is_first),
                *(n_parts, math.inf if is_last else LAUNCH_NANOSECONDS, next_task),
            )
            if may_wait and not is_last and next_task.numpy()[0] >= n_tasks:
                break
            keep_alive()
        return n_tasks

    def _finish(
        self, call: _Call, indices: Tensor, left: Tensor, n_tasks: tuple[int, int] = (0, 0)
    ) -> Overflow:
        finds, order, counters = call.finds, call.y.order, call.work.counters
        self._program.launch(
            "finish_heaps",
            groups_for(self._device, call.places.stop * finds.room, 1024),
            *(order.rows, order.next_copies, call.places.stop, finds.slacks, finds.limits),
            *(finds.room, finds.keys, finds.ids, indices, n_tasks, counters, left),
        )
        return Overflow(left, counters[2:])

    def _begin(self, x: Tensor, y: BlockRows, finds: Finds) -> _Call:
        call = _Call(x, y, range(len(x)), finds, work := self._workspace.get())
        self._locate(call, starts=True)
        if y.map.n_blocks > 1:
            sizes = len(x), y.map.n_blocks, 1
            self._program.launch("sort_by_home", 1, work.homes, *sizes, work.starts, work.sorted)
        return call

    def within(self, x: Tensor, y: BlockRows, finds: Finds) -> None:
        self._visit(self._begin(x, y, finds), is_first=False)

    def nearest(
        self, x: Tensor, y: BlockRows, finds: Finds, indices: Tensor, left: Tensor
    ) -> Overflow:
        """Leave the keys sorted where the heaps were.

        Queries that aren't valid are `left`, and so are all if ties cut a recorded search short.
        """
        call = self._begin(x, y, finds)
        n_first = self._visit(call, is_first=True) if y.map.n_blocks > 1 else 0
        return self._finish(call, indices, left, (self._visit(call, is_first=False), n_first))

    def mutual(self, y: BlockRows, finds: Finds, indices: Tensor) -> None:
        every, work = range(y.n_positions), self._workspace.get()
        for is_first in (True, False):
            firsts = every[:: self._capacity]
            for first in (
                firsts if is_first else tracked(firsts, "Searching", "slices", self._device)
            ):
                call = _Call(y.rows, y, every[first : first + self._capacity], finds, work)
                self._locate(call, starts=is_first)
                self._visit(call, is_first)
        self._finish(call, indices, finds.counts)
