"""Running a goal on lists of nearest rows, on a screen's candidates, or on a matrix of keys."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ..basic.direction import KEY_SOURCES
from ..basic.metrics import Metric
from ..basic.pairwise import make_pairwise_distance_kernel
from ..basic.rows import fill, take_rows
from ..budget import Budget
from ..codecs import Segment
from ..factory import kernel_factory
from ..pacing import items_per_launch
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..search.direct import Top
from ..search.lists import CandidateLists
from ..search.screened import list_capacity
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up
from ..workspace import Workspace
from .goals import Goal, Kind, launch_each

_FIRST_PHASE_ROWS, _PHASE_GROWTH = 128, 16
_LISTED_NANOSECONDS = 20


class Queries(NamedTuple):
    """Some of the rows, and their numbers."""

    rows: Tensor
    numbers: Tensor

    def part(self, start: int, stop: int) -> "Queries":
        return Queries(self.rows[start:stop], self.numbers[start:stop])


class Run(NamedTuple):
    """A range of queries. If they are all in one component, that may be `hidden` from them."""

    start: int
    stop: int
    hidden: int | None = None


@lru_cache(maxsize=64)
def _program(device: Device, kind: Kind, dtype: np.dtype, directions: int) -> Program:
    return load_program(
        device,
        *(*KEY_SOURCES, "screen/bound.cl", *kind.sources, "density/visits.cl"),
        group_size=None,
        x_t=dtype,
        y_t=dtype,
        BOUND_LANES=1,
        DIRECTIONS=directions,
        **kind.macros(),
    )


def visit_lists(goal: Goal, lists: Top, dtype: np.dtype, metric: Metric) -> None:
    """Have each row visit its nearest others. `dtype` and `metric` are those of the rows."""
    (n_rows, k), device = lists[0].shape, lists[0].device
    program = _program(device, goal.kind, dtype, metric.directions)
    step = items_per_launch(device, k * _LISTED_NANOSECONDS)
    for first in range(0, n_rows, step):
        size = min(step, n_rows - first)
        launch_each(program, "visit_lists", size, *goal.arguments, *lists, first, size, k)


def visit_matrix(
    goal: Goal, numbers: Tensor, keys: Tensor, first_row: int, dtype: np.dtype, metric: Metric
) -> None:
    """Have the numbered rows visit a run of others, given their keys to those."""
    program = _program(keys.device, goal.kind, dtype, metric.directions)
    arguments = *goal.arguments, numbers, len(keys), keys, keys.shape[1], first_row
    program.launch("visit_matrix", groups_for(keys.device, len(keys)), *arguments)


@kernel_factory
def make_measured_visit_kernel(
    x_shape: Shape, y_shape: Shape, dtype: np.dtype, metric: Metric, *, budget: Budget
) -> Callable[[Goal, Queries, Segment, Tensor | None], None]:
    """Return ``f(goal, x, y, places)``, which measures every pair of some queries, or of all."""
    device, (n_rows, n_features) = budget.device, y_shape
    capacity = budget.rows_per_slice(x_shape[0], 8 * max(n_rows, n_features))
    shape = capacity, n_features
    pairwise = make_pairwise_distance_kernel(
        shape, y_shape, dtype, metric.of_keys, result_dtype="float64", device=device
    )
    workspace = Workspace(
        budget, keys=((capacity, n_rows), "f8"), rows=(shape, dtype), numbers=(capacity, "i4")
    )

    def visit(goal: Goal, x: Queries, y: Segment, places: Tensor | None) -> None:
        work = workspace.get()
        for start in range(0, len(x.rows if places is None else places), capacity):
            if start and device.kind == "gpu":  # Minutes of queued work would outlast Ctrl-C.
                device.queue.wait()
            if places is None:
                rows, numbers = x.part(start, start + capacity)
            else:
                rows = take_rows(x.rows, own := places[start : start + capacity], work.rows)
                numbers = take_rows(x.numbers, own, work.numbers)
            keys = pairwise(rows, y.rows, out=work.keys[: len(rows)], partial=True)
            visit_matrix(goal, numbers, keys, y.start, dtype, metric)

    return visit


def _phases(n_rows: int, screen: Screen, n_first: int) -> Iterator[tuple[int, int]]:
    """Yield ranges of panels. Each prefix of the packed rows is an even sample of them."""
    start, stop = 0, ceil_div(n_first, screen.panel_rows)
    n_panels = ceil_div(n_rows, screen.panel_rows)
    while 2 * stop < n_panels:
        yield start, stop
        start, stop = stop, stop * _PHASE_GROWTH
    yield start, n_panels


def candidate_room(budget: Budget) -> int:
    return list_capacity(1, budget)


class ScreenedVisits:
    """Visits the pairs that pass a screen, whose limits follow the goal's from phase to phase."""

    def __init__(
        self, x_shape: Shape, n_rows: int, dtype: np.dtype, screen: Screen, budget: Budget
    ) -> None:
        self._device, self._screen, self._room = budget.device, screen, candidate_room(budget)
        self._capacity = budget.rows_per_slice(x_shape[0], 8 * max(self._room, x_shape[1]))
        self._lists = CandidateLists(
            (self._capacity, x_shape[1]), dtype, self._room, screen, budget
        )
        self._workspace = Workspace(
            budget,
            norms=(round_up(n_rows, screen.panel_rows), "float32"),
            left=(x_shape[0], "int32"),
            n_left=(1, "int32"),
        )

    def __call__(
        self, goal: Goal, x: Queries, y: PackedRows, first_row: int, runs: Iterable[Run]
    ) -> Tensor:
        """Return the places of the queries that had more candidates than room."""
        program = _program(self._device, goal.kind, x.rows.dtype, y.frame.directions)
        work, n_rows = self._workspace.get(), len(y.rows)
        n_padded, n_left = round_up(n_rows, self._screen.panel_rows), fill(work.n_left, 0)
        for start, stop, hidden in runs:
            shown = y
            if hidden is not None:
                shown, components = replace(y, norms=work.norms), goal.forest.components[first_row:]
                hiding = components, hidden, y.norms, n_padded, n_rows, y.step, work.norms
                launch_each(program, "hide_component", n_padded, *hiding)
            for first in range(start, stop, self._capacity):
                part = x.part(first, min(first + self._capacity, stop))
                self._screen_part(program, goal, part, shown, first_row, (first, work.left, n_left))
        return work.left[: int(n_left.numpy()[0])]

    def _screen_part(
        self,
        program: Program,
        goal: Goal,
        x: Queries,
        y: PackedRows,
        first_row: int,
        overflow: tuple[int, Tensor, Tensor],
    ) -> None:
        """A goal that can't revisit a pair keeps nothing until its list is known to be whole."""
        (work, packed), (n_queries, n_features) = self._lists.begin(x.rows, y), x.rows.shape
        n_padded, may_revisit = round_up(n_queries, self._screen.tile_rows), goal.kind.may_revisit
        # Where limits don't fall, phases only spare the screen the lists that have overflowed.
        n_first = _FIRST_PHASE_ROWS if goal.kind.tightens else 4 * self._room
        phases = [*_phases(len(y.rows), self._screen, n_first)]
        for panels in phases:
            program.launch(
                "aim",
                groups_for(self._device, n_padded, 256),
                *(*goal.arguments, x.numbers, n_queries, n_padded),
                *(packed.norms, packed.residuals, y.frame.scale, n_features, *y.errors),
                *(self._room, panels == phases[0], may_revisit, work.limits, work.counts),
            )
            self._lists.fill(work, packed, y, panels)
            if may_revisit or panels == phases[-1]:
                program.launch(
                    "visit_candidates",
                    groups_for(self._device, n_queries),
                    *goal.arguments,
                    *(x.numbers, x.rows, n_queries, y.rows, *y.rows.shape, first_row, y.step),
                    *(work.counts, work.positions, self._room, panels == phases[-1], *overflow),
                )


@kernel_factory
def make_screened_visit_kernel(
    x_shape: Shape, n_rows: int, dtype: np.dtype, screen: Screen, *, budget: Budget
) -> ScreenedVisits:
    """Return ``f(goal, x, y, first_row, runs)``, for up to ``x_shape[0]`` queries."""
    return ScreenedVisits(x_shape, n_rows, dtype, screen, budget)
