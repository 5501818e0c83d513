"""Scoring sparse rows against the centres, and what the scores decide."""

from collections.abc import Iterator

from ...runtime import Tensor
from ..factory import MAX_LENGTH
from ..kmeans.seeding import SeedingState
from ..tuning import groups_for, tuning_for
from .centres import ListedCentres
from .program import SparseSlice, groups_of

_LONGEST_TIE = 2**17  # The terms that a row's ties are expected to take, at most.


class SparseScreen:
    """For slices of up to `n_rows` rows."""

    def __init__(self, centres: ListedCentres, n_rows: int) -> None:
        self._centres, self._program, budget = centres, centres.program, centres.budget
        self._scores_first = tuning_for(budget.device).form == "tiled"
        self._most_rows, n_lows = MAX_LENGTH, groups_for(budget.device, n_rows)
        if self._scores_first:
            self._most_rows = n_lows = budget.rows_per_slice(n_rows, 4 * centres.width)
        self._lows = budget.empty((n_lows, centres.width), "float32")

    def _scored(self, rows: SparseSlice) -> Iterator[tuple[SparseSlice, int, tuple[object, ...]]]:
        """Yield each launch's rows, its work-groups, and the arguments that both kernels take."""
        centres, program = self._centres, self._program
        slack = 2.0**-50 + 2.0**-1000 * centres.scale**2
        n_terms = min(centres.n_places, _LONGEST_TIE)
        time = 0.1 * (rows.mean_stored + 4) * centres.width + n_terms / 2
        table = centres.places, centres.table, centres.squares, centres.width, centres.scale
        for part in rows.launches(time, self._most_rows):
            scoring = *part.arguments, *table, self._lows
            if self._scores_first:
                n_groups = groups_of(program, part.n_rows * centres.width)
                program.launch("score_rows", n_groups, *scoring)
            n_groups = min(groups_of(program, part.n_rows), len(self._lows))
            yield part, n_groups, (*scoring, slack, centres.columns.n_features, *centres.lists)

    def assign(self, rows: SparseSlice, labels: Tensor, n_changed: Tensor) -> None:
        """Write the slice's part of all the `labels`, and add the changes to ``n_changed[0]``."""
        for part, n_groups, arguments in self._scored(rows):
            results = self._centres.n_centres, labels[part.start :], n_changed
            self._program.launch("assign_rows", n_groups, *arguments, *results)

    def try_trials(self, rows: SparseSlice, nearest: Tensor, keys: Tensor) -> None:
        """Write each row's key to each of the first centres, or its `nearest` if that is less."""
        for part, n_groups, arguments in self._scored(rows):
            results = keys.shape[1], nearest[part.start :], keys[part.start :]
            self._program.launch("try_trials", n_groups, *arguments, *results)

    def total_trials(self, state: SeedingState, keys: Tensor) -> None:
        """Total, by block, the potentials that each trial would leave."""
        n_groups, weights = groups_for(keys.device, state.totals.size, 32), state.weights
        arguments = keys, *keys.shape, weights, weights.strides[0], state.totals
        self._program.launch("total_trials", n_groups, *arguments)

    def keep_winner(self, state: SeedingState, keys: Tensor) -> None:
        n_groups = groups_of(self._program, len(keys))
        self._program.launch("keep_trial", n_groups, keys, *keys.shape, state.winner, state.nearest)
