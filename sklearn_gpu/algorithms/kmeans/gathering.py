"""A GPU's pruned assignment, which gathers the rows that Hamerly's bounds leave in doubt."""

from collections.abc import Iterator

import numpy as np

from ...kernels.basic.rows import take_rows
from ...kernels.codecs import Segment
from ...kernels.kmeans.drift import Drift
from ...kernels.kmeans.row_bounds import RowBounds
from ...kernels.screen.frame import Frame
from ...kernels.screen.pack import PackedRows
from ...kernels.tuning import ceil_div, power_of_two_above
from ...runtime import Tensor
from .assignment import NearestCentre

_CENTRES_PER_FAST = 4
# Shares of the rows. Those that stay in doubt are near-ties, which cost the most to assign.
_MOST_FORECAST, _MOST_GATHERED = 0.2, 0.85
_FIRST_REST, _LONGEST_REST = 2, 6  # Passes without bounds.


class GatheredRows(NearestCentre):
    """Scores the fastest centres for every row, and all for the rows then in doubt."""

    is_repeatable = False

    def _prepare(self, centres: Tensor, frame: Frame) -> None:
        budget, (n_centres, n_features) = self._budget, centres.shape
        (segment,) = self._rows.kept
        self.bounds = RowBounds(segment.codes[self._codec], centres.shape, budget)
        self._drift = Drift(centres, frame)
        self._drifts = budget.empty(n_centres, "float64")
        most_fast = ceil_div(n_centres, _CENTRES_PER_FAST)
        self._fast_numbers = budget.empty(most_fast, "int32")
        self._fast = budget.empty((most_fast, n_features), centres.dtype)
        self._always, self._has_bounds = self._plan.always_prunes, False
        self.rows_scored = 0.0  # The work so far, as rows that met every centre.
        self._rest = self._rest_left = 0 if self._always else _FIRST_REST

    def insert(self, x: Segment, y: Segment, labels: Tensor) -> Iterator[Tensor]:
        centres = y.codes[self._codec]
        if self._has_bounds:
            self._has_bounds = self._label_doubtful(centres, labels)
            self._rest = 0 if self._has_bounds else min(2 * self._rest + 1, _LONGEST_REST)
            self._rest_left = self._rest
        if not self._has_bounds:
            self.rows_scored += len(labels)
            if self._rest_left:
                self._rest_left -= 1
                yield from super().insert(x, y, labels)
                return
            self.bounds.renew(centres, labels, self._n_changed)
            self._has_bounds = True
        self._drift.remember(centres.rows)
        yield labels

    def _label_doubtful(self, centres: PackedRows, labels: Tensor) -> bool:
        """Return False, with the labels untouched and the bounds spent, if too many are."""
        drifts, n_moved = self._drift.measure(centres.rows)
        n_fast = min(len(self._fast), max(centres.screen.tile_rows, power_of_two_above(n_moved)))
        order = np.argpartition(-drifts, min(n_fast, len(drifts) - 1))
        slow_drift = float(drifts[order[n_fast:]].max(initial=0))
        self._drifts.upload(drifts)
        moves = labels, self._drifts, slow_drift
        if self._are_many(self.bounds.forecast(*moves), _MOST_FORECAST * len(labels)):
            return False
        numbers = self._fast_numbers[:n_fast]
        numbers.upload(order[:n_fast].astype(np.int32))
        fast = take_rows(centres.rows, numbers, self._fast)
        pack = self._codec.packer(
            fast.shape, fast.dtype, centres.frame, "tiles", False, self._budget
        )
        n_doubtful = self.bounds.follow(pack(fast), numbers, *moves)
        self.rows_scored += len(labels) * n_fast / len(drifts)
        if self._are_many(n_doubtful, _MOST_GATHERED * len(labels)):
            return False
        self.bounds.renew_listed(n_doubtful, centres, labels, self._n_changed)
        self.rows_scored += n_doubtful
        return True

    def _are_many(self, n_rows: int, most: float) -> bool:
        return n_rows > most and not self._always
