"""A GPU's two bounds for each row, and the assignment of only the rows that they leave in doubt."""

from dataclasses import replace

from ...runtime import Device, Program, Tensor
from ..budget import Budget
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import groups_for, round_up
from .assign import make_assign_kernel
from .score_record import ScoreRecord, optional

BYTES_PER_ROW = 28
_PIECES = {"tiled": ("int", 1), "tensor": ("int4", 4)}  # Words of a row that lie together.
_ROWS_PER_GROUP = 256
_ROWS_PER_COUNTING_GROUP = 8192  # Each item ends with an atomic.


def bounds_program(screen: Screen, device: Device) -> Program:
    paths, piece = ("screen/bound.cl", "kmeans/row_bounds.cl"), _PIECES[screen.form][0]
    return load_program(device, *paths, BOUND_LANES=1, piece_t=piece, **screen.macros())


class RowBounds:
    """The bounds of one run's rows, which stay on the device. `renew` must come first."""

    def __init__(self, rows: PackedRows, centres_shape: tuple[int, ...], budget: Budget) -> None:
        (n_rows, n_features), screen, device = rows.rows.shape, rows.screen, rows.rows.device
        self._rows, self._device, dtype = rows, device, rows.rows.dtype
        self._budget = budget
        n_words = screen.n_words(n_features)
        self._n_pieces = n_words // _PIECES[screen.form][1]
        self._program = bounds_program(screen, device)
        self._assign = make_assign_kernel(centres_shape, dtype, dtype, screen, budget=budget)

        def empty(size: int, of: str = "float32") -> Tensor:
            return budget.empty(size, of)

        self.uppers, self.lowers, self._scores = empty(n_rows), empty(n_rows), empty(3 * n_rows)
        self._labels = empty(round_up(n_rows, screen.panel_rows), "int32")
        self._doubtful, self._count = empty(n_rows, "int32"), empty(1, "int32")
        fitting = min(n_rows, budget.rows_per_slice(n_rows, 4 * n_words + 12))
        capacity = round_up(fitting, screen.panel_rows)
        self._gathered = replace(
            rows,
            words=budget.empty(
                (capacity // screen.panel_rows, *rows.words.shape[1:]), rows.words.dtype
            ),
            units=empty(capacity),
            norms=empty(capacity),
            residuals=empty(capacity),
        )

    def renew(self, centres: PackedRows, labels: Tensor, n_changed: Tensor) -> None:
        """Assign every row, and set its bounds."""
        self._renew(self._rows, None, centres, labels, labels, n_changed)

    def forecast(self, labels: Tensor, drifts: Tensor, slow_drift: float) -> int:
        """Return about the fewest rows that `follow` could leave in doubt, at little cost."""
        self._count._zero()
        self._program.launch(
            "forecast_doubt",
            groups_for(self._device, len(labels), _ROWS_PER_COUNTING_GROUP),
            *(self.uppers, self.lowers, labels, len(labels), drifts, slow_drift, self._count),
        )
        return int(self._count.numpy()[0])

    def follow(
        self, fast: PackedRows, numbers: Tensor, labels: Tensor, drifts: Tensor, slow_drift: float
    ) -> int:
        """Move the bounds with the centres. List the rows in doubt, and return how many there are.

        The `fast` centres, whose labels are `numbers`, are scored. No other has drifted farther
        than `slow_drift`.
        """
        rows, (n_rows, n_features), dtype = self._rows, self._rows.rows.shape, fast.rows.dtype
        assign = make_assign_kernel(fast.rows.shape, dtype, dtype, rows.screen, budget=self._budget)
        self._labels._zero()
        assign(rows, fast, self._labels[:n_rows], self._count, ScoreRecord(self._scores))
        self._count._zero()
        self._program.launch(
            "list_doubtful",
            groups_for(self._device, n_rows, _ROWS_PER_GROUP),
            *(rows.norms, rows.residuals, n_rows, *fast.errors, n_features),
            *(numbers, self._labels, self._scores, drifts, slow_drift, labels),
            *(self.uppers, self.lowers, self._doubtful, self._count),
        )
        return int(self._count.numpy()[0])

    def renew_listed(
        self, n_listed: int, centres: PackedRows, labels: Tensor, n_changed: Tensor
    ) -> None:
        """Assign the rows that `follow` listed, and set their bounds."""
        capacity = len(self._gathered.units)
        for start in range(0, n_listed, capacity):
            listed = self._doubtful[start : min(start + capacity, n_listed)]
            gathered, own_labels = self.gather(listed, labels)
            self._renew(gathered, listed, centres, own_labels, labels, n_changed)

    def gather(self, listed: Tensor, labels: Tensor) -> tuple[PackedRows, Tensor]:
        """Return the listed rows in whole panels, and their labels. Rows as given stay in place."""
        rows, gathered = self._rows, self._gathered
        self._program.launch(
            "gather_rows",
            groups_for(self._device, len(listed), _ROWS_PER_GROUP),
            *(listed, len(listed), self._n_pieces, *rows.scored, rows.residuals, labels),
            *(*gathered.scored, gathered.residuals, self._labels),
        )
        return gathered, self._labels[: len(listed)]

    def _renew(
        self,
        rows: PackedRows,
        listed: Tensor | None,
        centres: PackedRows,
        own_labels: Tensor,
        labels: Tensor,
        n_changed: Tensor,
    ) -> None:
        self._assign(rows, centres, own_labels, n_changed, ScoreRecord(self._scores, listed))
        self._program.launch(
            "renew_bounds",
            groups_for(self._device, len(own_labels), _ROWS_PER_GROUP),
            *(rows.norms, rows.residuals, len(own_labels), *centres.errors, rows.rows.shape[1]),
            *(self._scores, *optional(listed, self._doubtful), own_labels, labels),
            *(self.uppers, self.lowers),
        )
