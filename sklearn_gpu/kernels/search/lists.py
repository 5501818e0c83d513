"""Each query's list of candidates, and the screen that fills it."""

from types import SimpleNamespace

import numpy as np

from ...runtime import Program, Tensor
from ...runtime.layout import Shape
from ...runtime.threads import within_thread_limit
from ..budget import Budget
from ..pacing import items_per_launch, paced, screening_time
from ..screen.pack import PackedRows, make_pack_kernel
from ..screen.screens import Screen
from ..tuning import ceil_div, groups_for, round_up
from ..workspace import Buffer, Workspace
from .screening import Screening

_QUERY_BYTES_IN_L2 = 128 * 2**10


class CandidateLists:
    """Lists with `room` for each of up to ``x_shape[0]`` queries. `buffers` are the caller's own.

    The caller sets the ``limits`` and zeroes the ``counts``, which are padded to whole tiles.
    """

    def __init__(
        self,
        x_shape: Shape,
        dtype: np.dtype,
        room: int,
        screen: Screen,
        budget: Budget,
        **buffers: Buffer,
    ) -> None:
        device = budget.device
        self._screen, self._device = screen, device
        paths = [screen.source("search/screen")]
        if screen.form == "vector":
            paths.append("search/survey_vector.cl")
        self._screening = Screening(device, screen, x_shape[1], "screen", *paths)
        self._program = self._screening.program
        self._pack = make_pack_kernel(
            x_shape, dtype, screen, "tiles", reuse_result_buffer=True, budget=budget
        )
        self._n_padded, shape = round_up(x_shape[0], screen.tile_rows), (x_shape[0], room)
        self._workspace = Workspace(
            budget,
            holds_results=False,
            limits=(self._n_padded, "float32"),
            counts=(self._n_padded, "int32"),
            scores=(shape, "float32"),
            positions=(shape, "int32"),
            **buffers,
        )

    def begin(self, x: Tensor, y: PackedRows) -> tuple[SimpleNamespace, PackedRows]:
        """Return this thread's buffers, and the queries packed in the frame of the rows."""
        return self._workspace.get(), self._pack(x, y.frame)

    def fill_within(
        self,
        program: Program,
        work: SimpleNamespace,
        queries: PackedRows,
        rows: PackedRows,
        distances: tuple[Tensor | int, ...],
        *counters: Tensor,
    ) -> None:
        """Screen all the rows once, for limits that are known from the start.

        The program's ``start_lists`` takes them from `distances`, and zeroes the `counters`.
        """
        n_queries, n_features = queries.rows.shape
        program.launch(
            "start_lists",
            groups_for(self._device, self._n_padded, 1024),
            *(queries.norms, queries.residuals, *distances, rows.frame.scale, n_queries),
            *(self._n_padded, n_features, *rows.errors, work.limits, work.counts, *counters),
        )
        self.fill(work, queries, rows)

    def survey(
        self,
        work: SimpleNamespace,
        queries: PackedRows,
        rows: PackedRows,
        n_runs: int,
        panels_per_run: int,
    ) -> None:
        """List only the least score of each run of panels, with no position. Vector form only."""
        n_queries, n_words = len(queries.rows), rows.matrix.shape[1]
        self._program.launch(
            "survey",
            groups_for(self._device, n_queries, self._screen.tile_rows),
            *(queries.words, queries.units, n_queries, *rows.scored, n_words),
            *(n_runs, panels_per_run, work.counts, work.scores, work.scores.shape[1]),
        )

    def empty(self, work: SimpleNamespace, n_queries: int) -> None:
        """Drop what a survey listed, and keep the limits."""
        n_groups = groups_for(self._device, n_queries, 4096)
        self._program.launch("empty_lists", n_groups, n_queries, work.counts)

    def fill(
        self,
        work: SimpleNamespace,
        queries: PackedRows,
        rows: PackedRows,
        panels: tuple[int, int] | None = None,
    ) -> None:
        """Add the pairs that pass ``work.limits``, among all the rows or a range of panels."""
        screen, device, n_words = self._screen, self._device, rows.matrix.shape[1]
        n_queries, n_features = queries.rows.shape
        n_tiles, tiles_per_task = ceil_div(n_queries, screen.tile_rows), 1
        if screen.form == "vector":
            fitting = max(1, _QUERY_BYTES_IN_L2 // (4 * n_words * screen.tile_rows))
            tiles_per_task = min(fitting, max(16, ceil_div(n_tiles, 2 * device.compute_units)))
        n_blocks = ceil_div(n_tiles, tiles_per_task)
        panel_time = screening_time(
            max(n_queries, screen.tile_rows) * screen.panel_rows, n_features
        )
        step = items_per_launch(device, panel_time, arithmetic=screen.arithmetic)
        first, stop = panels or (0, ceil_div(len(rows.rows), screen.panel_rows))
        for start in paced(device, range(first, stop, step)):
            n_panels = min(step, stop - start)
            panels_per_task = self._screening.panels_per_task(n_blocks, n_panels)
            self._program.launch(
                "screen",
                within_thread_limit(device, n_blocks * ceil_div(n_panels, panels_per_task)),
                *(queries.words, queries.units, work.limits, n_tiles, tiles_per_task),
                *(*rows.scored, n_words, start, start + n_panels, panels_per_task),
                *(work.counts, work.scores, work.positions, work.scores.shape[1]),
            )
