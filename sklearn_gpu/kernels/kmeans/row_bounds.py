"""A GPU's two bounds for each row, and the assignment of only the rows that they leave in doubt.

Every pass queues the same three assignments: of all rows among the centres that have moved fastest,
of the rows then in doubt among all centres, and of all among all. The device gives the first two,
or else the third, no rows. So the host reads nothing, and a pass can be replayed.
"""

import math
from dataclasses import replace

import numpy as np

from ...runtime import Device, Program, Tensor
from ..basic.rows import fill, take_rows
from ..budget import Budget
from ..screen.pack import PackedRows, make_pack_kernel
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up
from .assign import make_assign_kernel
from .score_record import ScoreRecord, optional

BYTES_PER_ROW = 28
_PIECES = {"tiled": ("int", 1), "tensor": ("int4", 4)}  # Words of a row that lie together.
_ROWS_PER_GROUP, _ROWS_PER_MEASURING_GROUP = 256, 32
_CENTRES_PER_FAST, _N_OPTIONS, _SAMPLED_ROWS = 4, 8, 2048
_CENTRES_PER_READ = {"tiled": 32, "tensor": 256}  # Scoring so many takes as long as reading a row.
_READS_TO_FOLLOW, _READS_IN_DOUBT = 0.5, 2
_MOST_COST = 0.9  # Of a whole pass, which also makes every bound tight.


def bounds_program(dtype: np.dtype, screen: Screen, device: Device) -> Program:
    return load_program(
        device,
        *("basic/distance.cl", "basic/team_distance.cl", "screen/bound.cl"),
        *("kmeans/drift_tiled.cl", "kmeans/row_bounds.cl"),
        x_t=dtype,
        y_t=dtype,
        BOUND_LANES=1,
        N_OPTIONS=_N_OPTIONS,
        piece_t=_PIECES[screen.form][0],
        **screen.macros(),
    )


class RowBounds:
    """The bounds of one run's rows. With `always`, they are followed even where they gain nothing.

    Attributes
    ----------
    counts : Tensor
        The rows and centres of the last pass's three assignments.
    """

    def __init__(self, rows: PackedRows, centres: Tensor, always: bool, budget: Budget) -> None:
        (n_rows, n_features), screen, dtype = rows.rows.shape, rows.screen, rows.rows.dtype
        self._rows, self._device, self._always = rows, budget.device, always
        n_words, n_centres = screen.n_words(n_features), len(centres)
        self._n_pieces = n_words // _PIECES[screen.form][1]
        self._program = bounds_program(dtype, screen, budget.device)

        def empty(size: int, of: str = "float32") -> Tensor:
            return budget.empty(size, of)

        self._state = fill(empty(7 + _N_OPTIONS, "int32"), 0)  # As in drift_tiled.cl.
        self.counts = self._state[:6].reshape((3, 2))
        self._previous = fill(budget.empty(centres.shape, dtype), 0)
        self._was_hidden = fill(empty(n_centres, "int32"), 0)
        self._drifts, self._order = empty(n_centres), empty(n_centres, "int32")
        self._fast = budget.empty((ceil_div(n_centres, _CENTRES_PER_FAST), n_features), dtype)
        self._pack_fast = make_pack_kernel(self._fast.shape, dtype, screen, "tiles", budget=budget)
        self._assign, self._assign_fast = (
            make_assign_kernel(each.shape, dtype, dtype, screen, budget=budget)
            for each in (centres, self._fast)
        )

        self.uppers, self.lowers, self._scores = empty(n_rows), empty(n_rows), empty(3 * n_rows)
        self._labels = fill(empty(round_up(n_rows, screen.panel_rows), "int32"), 0)
        self._doubtful, self._unread = empty(n_rows, "int32"), empty(1, "int32")
        fitting = budget.slice_bytes() // (4 * n_words + 12) // screen.panel_rows
        n_panels = min(ceil_div(n_rows, screen.panel_rows), max(fitting, 1))
        capacity = n_panels * screen.panel_rows
        self._gathered = replace(
            rows,
            words=budget.empty((n_panels, *rows.words.shape[1:]), rows.words.dtype),
            units=empty(capacity),
            norms=empty(capacity),
            residuals=empty(capacity),
        )

    def assign(
        self, centres: PackedRows, labels: Tensor, n_changed: Tensor, n_measured: Tensor | None
    ) -> None:
        """As an assignment kernel does. The labels must be the last call's, if there was one."""
        self._choose_passes(centres, labels)
        self._list_doubtful(centres, labels)
        capacity, of_listed, of_whole = len(self._gathered.units), self.counts[1], self.counts[2]
        for start in range(0, len(labels), capacity):
            listed = self._doubtful[start : start + capacity]
            record = ScoreRecord(self._scores, of_listed, listed, start)
            gathered, own_labels = self.gather(record, labels)
            self._assign(gathered, centres, own_labels, n_changed, record, n_measured)
            self._renew(gathered, centres, record, own_labels, labels)
        record = ScoreRecord(self._scores, of_whole)
        self._assign(self._rows, centres, labels, n_changed, record, n_measured)
        self._renew(self._rows, centres, record, labels, labels)

    def _choose_passes(self, centres: PackedRows, labels: Tensor) -> None:
        rows, launch, device = self._rows, self._program.launch, self._device
        n_rows, n_centres, most_fast = len(labels), len(centres.rows), len(self._fast)
        frame, n_sampled = (rows.frame.scale, rows.frame.blur), min(n_rows, _SAMPLED_ROWS)
        launch(
            "measure_drifts",
            groups_for(device, n_centres, _ROWS_PER_MEASURING_GROUP),
            *(centres.rows, *centres.rows.shape, centres.norms, *frame),
            *(self._previous, self._was_hidden, self._drifts),
        )
        centres.rows.copy_to(self._previous)
        launch("sort_by_drift", groups_for(device, n_centres), self._drifts, n_centres, self._order)
        launch(
            "forecast_doubt",
            groups_for(device, n_sampled, _ROWS_PER_MEASURING_GROUP),
            *(rows.rows, n_rows, n_sampled, centres.rows, *centres.rows.shape, *frame, labels),
            *(self.lowers, self._drifts, self._order, most_fast, self._state),
        )
        read = _CENTRES_PER_READ[rows.screen.form]
        costs = _READS_TO_FOLLOW * read, n_centres + _READS_IN_DOUBT * read
        most_cost = math.inf if self._always else _MOST_COST * n_centres
        sizes = n_rows, n_sampled, n_centres, most_fast
        launch("choose_passes", 1, *sizes, *costs, most_cost, self._state)

    def _list_doubtful(self, centres: PackedRows, labels: Tensor) -> None:
        rows, numbers = self._rows, self._order[: len(self._fast)]
        fast = self._pack_fast(take_rows(centres.rows, numbers, self._fast), centres.frame)
        record = ScoreRecord(self._scores, self.counts[0], rescores=False)
        self._assign_fast(rows, fast, self._labels[: len(labels)], self._unread, record)
        self._program.launch(
            "list_doubtful",
            ceil_div(len(labels), self._program.group_size),
            *(rows.rows, rows.norms, rows.residuals, centres.rows, *centres.rows.shape),
            *(rows.frame.scale, *fast.errors, self._order, self._labels, self._scores),
            *(self._drifts, labels, self.uppers, self.lowers, self._doubtful, self._state),
        )

    def gather(self, record: ScoreRecord, labels: Tensor) -> tuple[PackedRows, Tensor]:
        """Return the record's rows in whole panels, and their labels. Rows as given stay put."""
        rows, gathered, listed = self._rows, self._gathered, record.origins
        assert listed is not None
        self._program.launch(
            "gather_rows",
            groups_for(self._device, len(listed), _ROWS_PER_GROUP),
            *(listed, record.counts, record.n_before, len(listed), self._n_pieces),
            *(*rows.scored, rows.residuals, labels),
            *(*gathered.scored, gathered.residuals, self._labels),
        )
        return gathered, self._labels[: len(listed)]

    def _renew(
        self,
        rows: PackedRows,
        centres: PackedRows,
        record: ScoreRecord,
        own_labels: Tensor,
        labels: Tensor,
    ) -> None:
        self._program.launch(
            "renew_bounds",
            groups_for(self._device, len(own_labels), _ROWS_PER_GROUP),
            *(rows.norms, rows.residuals, record.counts, record.n_before, len(own_labels)),
            *(*centres.errors, rows.rows.shape[1], self._scores),
            *(*optional(record.origins, self._doubtful), own_labels, labels),
            *(self.uppers, self.lowers),
        )
