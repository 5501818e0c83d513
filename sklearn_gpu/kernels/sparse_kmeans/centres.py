"""Centres on a device: as lists for float64, and as a table for the screen."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...runtime import Program, Tensor
from ..basic.rows import fill
from ..budget import Budget
from ..tuning import groups_for, round_up
from .columns import WORD, Columns
from .program import groups_of, zeroed

_N_LANES = 9
_TABLE_MULTIPLE = 16
_TOP_EXPONENT, _MOST_SCALING = 40, 500  # No score overflows, nor the scale's square.


class Lists(NamedTuple):
    """See ``lists.cl``."""

    bits: Tensor
    numbers: Tensor
    lane_words: int

    def counts(self) -> np.ndarray:
        """Return the lengths of each centre's lists, without that of the leftover features."""
        return self.bits[:, -_N_LANES:-1].numpy()


class ListedCentres:
    """Centres that are zero outside these columns. No point's magnitude may exceed `greatest`.

    To change them, call :meth:`turn`, mark the `lists`, :meth:`rank` them, write their values, and
    :meth:`finish`.

    Attributes
    ----------
    lists, previous : Lists
        The centres, and those before the last turn.
    shifts : Tensor
        The squared shift between those, in parts.
    """

    def __init__(
        self, n_centres: int, columns: Columns, greatest: float, program: Program, budget: Budget
    ) -> None:
        self.n_centres, self.columns, self.program = n_centres, columns, program
        self.budget, self.n_places = budget, columns.n_words * WORD
        self.scale = 2.0 ** min(_TOP_EXPONENT - math.frexp(greatest)[1], _MOST_SCALING)
        self.places = budget.empty(columns.n_features, "int32")
        self.places.upload(columns.places)
        self.lists, self.previous = self._new_lists(), self._new_lists()
        self.width = round_up(n_centres, _TABLE_MULTIPLE)
        self.table = zeroed(budget.empty((self.n_places, self.width), "float32"))
        self.squares = fill(budget.empty(self.width, "float32"), np.inf)
        self.shifts = budget.empty(n_centres * columns.n_words, "float64")

    def _new_lists(self) -> Lists:
        bits = self.budget.empty((self.n_centres, 2 * self.columns.n_words + _N_LANES), "int32")
        bits._zero()
        numbers = self.budget.empty((self.n_centres, 2 * self.n_places + 2), "float64")
        return Lists(bits, numbers, self.columns.lane_words)

    def for_each_word(self, kernel: str, *arguments: object) -> None:
        self.program.launch(kernel, groups_of(self.program, self.shifts.size), *arguments)

    def turn(self) -> None:
        self.lists, self.previous = self.previous, self.lists

    def rank(self) -> None:
        n_groups = groups_for(self.program.device, self.n_centres * _N_LANES, 32)
        bits, _, lane_words = self.lists
        self.program.launch("rank_marks", n_groups, bits, lane_words, self.n_centres)

    def measure(self) -> None:
        n_groups = groups_for(self.program.device, self.n_centres)
        self.program.launch("measure_centres", n_groups, *self.lists, self.n_centres)

    def finish(self) -> None:
        self.measure()
        self.for_each_word(
            "tabulate_centres",
            *(*self.lists, self.n_centres, *self.previous[:2]),
            *(self.table, self.squares, self.width, self.scale, self.shifts),
        )

    def load(self, centres: sparse.csr_array) -> None:
        """Replace the centres. If these are fewer, the rest are zero."""
        self.turn()
        bits, _, lane_words = self.lists
        bits._zero()
        entries = self.budget.empty((max(centres.nnz, 1), 2), "int32")
        values = self.budget.empty(len(entries), "float64")
        if centres.nnz:
            owners = np.repeat(np.arange(centres.shape[0], dtype=np.int32), np.diff(centres.indptr))
            entries.upload(np.column_stack([owners, self.columns.places[centres.indices]]))
            values.upload(centres.data)
        n_groups = groups_of(self.program, centres.nnz)
        self.program.launch("mark_entries", n_groups, entries, centres.nnz, bits, lane_words)
        self.rank()
        self.program.launch("list_entries", n_groups, entries, values, centres.nnz, *self.lists)
        self.finish()

    def dense(self, lists: Lists, dtype: np.dtype) -> Tensor:
        """Return these or the previous centres in all their columns, and the rows' dtype."""
        matrix = self.budget.result((self.n_centres, self.columns.n_features), dtype)
        return self._spread(lists, self.columns.of_places, matrix)

    def on_host(self, dtype: np.dtype) -> sparse.csr_array:
        """Return these centres. A zero is stored if it is negative."""
        matrix = self.budget.empty((self.n_centres, self.n_places), dtype)
        values = self._spread(self.lists, np.arange(self.n_places), matrix).numpy()
        owners, places = np.nonzero(values.view(f"i{dtype.itemsize}"))
        entries = values[owners, places], (owners, self.columns.of_places[places])
        return sparse.csr_array(entries, (self.n_centres, self.columns.n_features))

    def _spread(self, lists: Lists, of_places: np.ndarray, matrix: Tensor) -> Tensor:
        columns = self.budget.empty(self.n_places, "int32")
        columns.upload(of_places)
        self.for_each_word(
            "spread_centres", *lists, self.n_centres, columns, matrix.shape[1], zeroed(matrix)
        )
        return matrix
