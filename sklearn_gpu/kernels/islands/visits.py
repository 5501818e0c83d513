"""The queries' visits to blocks, and the screen that lists their candidates."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ..budget import Budget
from ..pacing import items_per_launch, paced, screening_time
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import groups_for, round_up
from ..workspace import Buffer, Workspace
from .blocks import Blocks, packing_program, visit_bytes
from .sources import MOST_BLOCKS

MOST_PHASES = 16
MOST_NARROW_FEATURES = 32
_TASKS_PER_UNIT = 8


class Phases(NamedTuple):
    """With each of them, the screened share of every block grows ``2**shift`` times."""

    number: int
    shift: int


class Visits:
    """Room for visits, and for the lists of ``x_shape[0]`` queries. `buffers` are the caller's.

    For each batch, the caller's kernel sets the ``cutoffs`` and ``counts``, and lists the visits.
    """

    def __init__(
        self,
        x_shape: Shape,
        dtype: np.dtype,
        room: int,
        most_blocks: int,
        screen: Screen,
        directions: int,
        lists_copies: bool,
        budget: Budget,
        **buffers: Buffer,
    ) -> None:
        (self._n_queries, n_features), device = x_shape, budget.device
        self._device, self._n_words = device, screen.n_words(n_features)
        self._arithmetic = screen.arithmetic
        self._dot_error = screen.format.dot_error(n_features)
        self._packing = packing_program(device, dtype, screen, directions)
        macros = {"MOST_BLOCKS": MOST_BLOCKS, **screen.macros()}
        self._scheduling = load_program(device, "islands/tasks.cl", "islands/schedule.cl", **macros)
        self._screening = load_program(
            device,
            *(*screen.product_sources, "screen/bound.cl", "islands/tasks.cl"),
            *("islands/hits.cl", screen.source("islands/screen")),
            BOUND_LANES=1,
            LISTS_COPIES=int(lists_copies),
            **macros,
        )
        fitting = max(most_blocks, budget.slice_bytes() // visit_bytes(screen, n_features))
        self._capacity = round_up(min(x_shape[0] * most_blocks, fitting), screen.panel_rows)
        self.workspace = Workspace(
            budget,
            holds_results=False,
            cutoffs=(x_shape[0], "float64"),
            counts=(x_shape[0], "int32"),
            listed=((x_shape[0], room), "int32"),
            tallies=(most_blocks + 1, "int32"),
            visit_starts=(most_blocks + 1, "int32"),
            schedules=(MOST_PHASES * (most_blocks + 2), "int32"),
            visits=((self._capacity, 3), "int32"),
            visitors=(self._capacity, "int32"),
            words=(self._capacity * self._n_words, screen.format.word_dtype),
            units=(self._capacity, "float32"),
            norms=(self._capacity, "float32"),
            residuals=(self._capacity, "float32"),
            lengths=(self._capacity, "float64"),
            **buffers,
        )

    def batches(self, work: SimpleNamespace, n_queries: int, y: Blocks) -> Iterator[slice]:
        """Yield runs of queries that have room to visit every block, with no visits listed."""
        query_time = screening_time(len(y.order), y.rows.shape[1])
        n_fitting = items_per_launch(self._device, query_time, arithmetic=self._arithmetic)
        size = min(self._n_queries, self._capacity // len(y), n_fitting)
        for start in paced(self._device, range(0, n_queries, size), n_fitting):
            work.tallies._zero()
            yield slice(start, start + size)

    def screen(
        self, work: SimpleNamespace, x: Tensor, y: Blocks, phases: Phases, first: int = 0
    ) -> Iterator[None]:
        """Add to the lists from number `first` on, and yield after each phase."""
        device, n_features, n_blocks = self._device, x.shape[1], len(y)
        n_tasks = _TASKS_PER_UNIT * device.compute_units
        self._scheduling.launch(
            "schedule_tasks",
            phases.number,
            *(work.tallies, y.starts, n_blocks, phases.shift, n_tasks),
            *(work.visit_starts, work.schedules),
        )
        packed = work.words, work.units, work.norms, work.residuals, work.lengths, work.visitors
        self._packing.launch(
            "pack_visits",
            groups_for(device, len(x) * n_blocks, 32),
            *(x, n_features, work.visits, work.visit_starts, n_blocks, y.origins, y.scales),
            *(self._n_words, *packed),
        )
        arguments = (
            *(*packed, work.visit_starts, work.cutoffs[first:], *y.scored, y.starts, n_blocks),
            *(y.extremes, y.scales, self._dot_error, y.blur, n_features, self._n_words),
            *(y.order, *y.copies, work.counts[first:], work.listed[first:], work.listed.shape[1]),
        )
        n_groups = groups_for(device, n_tasks + n_blocks)
        for phase in range(phases.number):
            self._screening.launch("screen", n_groups, *arguments, work.schedules, phase, *phases)
            yield
