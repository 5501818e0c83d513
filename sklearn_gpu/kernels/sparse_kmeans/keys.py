"""The keys of all rows: to their own centres, or to every centre."""

from collections.abc import Iterator

import numpy as np

from ...runtime import Tensor
from ..tuning import groups_for
from .centres import ListedCentres
from .columns import WORD
from .program import BINADES, STEP, SparseSlice, groups_of

_STEP_BYTES = 16 * BINADES
_LEAST_KEYS_FOR_TABLES = 8  # For each centre. Making its tables takes as long as so many keys.
_TABLES_PER_SLICE = 4


class SparseKeys:
    """For the centres as they are now, each of which is to get about `n_keys` keys.

    If they are `for_roots` in float32, they may be any keys with the same roots. If it
    `goes_ahead`, it makes room for the longest lists there can be, and doesn't wait to know them.
    """

    def __init__(
        self,
        centres: ListedCentres,
        directions: int,
        n_keys: float,
        for_roots: bool = False,
        goes_ahead: bool = False,
    ) -> None:
        self._centres, self._for_roots, budget = centres, for_roots, centres.budget
        self._has_tables = not directions and n_keys >= _LEAST_KEYS_FOR_TABLES
        self._n_terms, n_steps = 0, np.zeros((centres.n_centres, 8), np.int64)
        room = budget.slice_bytes() // _TABLES_PER_SLICE // _STEP_BYTES
        most_steps = centres.lists.lane_words * WORD // STEP + 1
        if self._has_tables and goes_ahead and 8 * most_steps <= room:
            n_steps += most_steps
        elif self._has_tables:
            n_steps += centres.lists.counts() // STEP + 1
        elif not directions:
            self._n_terms = centres.n_places
        self._starts = np.r_[0, np.cumsum(n_steps)]
        capacity = int(max(min(room, self._starts[-1]), n_steps.sum(axis=1).max(), 1))
        self._tables = budget.empty((capacity, 2, BINADES), "int64")
        self._first_steps = budget.empty(n_steps.size, "int64")

    def parts(self) -> Iterator[range]:
        """Yield as many centres at a time as there is room for tables, which last that long."""
        centres, borders, first = self._centres, self._starts[::8], 0
        while first < centres.n_centres:
            stop = int(borders.searchsorted(borders[first] + len(self._tables), "right")) - 1
            if self._has_tables:
                first_steps = self._first_steps[: 8 * (stop - first)]
                first_steps.upload(self._starts[8 * first : 8 * stop] - borders[first])
                centres.program.launch(
                    "tabulate_leaps",
                    groups_for(first_steps.device, len(first_steps)),
                    *(*centres.lists, first, stop - first, first_steps, self._tables),
                )
            yield range(first, stop)
            first = stop

    def _key_time(self, rows: SparseSlice) -> float:
        return 60 * (rows.mean_stored + 8) + self._n_terms / 2

    def _launch(self, rows: SparseSlice, part: range, labels: Tensor | None, keys: Tensor) -> None:
        centres, n_tasks = self._centres, rows.n_rows * (len(part) if labels is None else 1)
        centres.program.launch(
            "find_keys",
            groups_of(centres.program, 8 * n_tasks),
            *(*rows.arguments, centres.places, centres.columns.n_features, *centres.lists),
            *(part.start, len(part), int(self._has_tables), self._first_steps, self._tables),
            *(int(labels is not None), centres.places if labels is None else labels),
            *(int(self._for_roots), keys),
        )

    def own(self, rows: SparseSlice, part: range, labels: Tensor, keys: Tensor) -> None:
        """Write the keys of the rows whose labels are in the part. Both tensors are whole."""
        for some in rows.launches(self._key_time(rows)):
            self._launch(some, part, labels[some.start :], keys[some.start :])

    def every(
        self, rows: SparseSlice, part: range, block: Tensor
    ) -> Iterator[tuple[SparseSlice, Tensor]]:
        """Yield some rows at a time, and their keys in `block`, as ``[centre][row]``."""
        for some in rows.launches(self._key_time(rows) * len(part), len(block) // len(part)):
            self._launch(some, part, None, block)
            yield some, block[: len(part) * some.n_rows].reshape((len(part), some.n_rows))
