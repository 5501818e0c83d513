"""Labelling the same rows again and again, as the centres move."""

import numpy as np

from ..kernels.basic.rows import take_rows
from ..kernels.kmeans.assign import make_assign_kernel
from ..kernels.kmeans.prune import (
    MOST_GROUPS,
    GroupedCentres,
    make_pruning_kernels,
    queues_that_fit,
)
from ..kernels.kmeans.row_bounds import BYTES_PER_ROW, RowBounds
from ..kernels.screen.pack import PackedRows, make_pack_kernel
from ..kernels.tuning import ceil_div, power_of_two_above, slice_bytes
from ..runtime import Tensor
from ..runtime.budget import BUFFERS_PER_LIMIT, fits
from .drift import Drift
from .grouping import grouping_order
from .pruning import bounds_may_pay, gpu_bounds_may_pay, is_forced, is_wanted
from .slices import PackedSlices

_LEAST_GROUP_TILES = 2
_GROUPS_FOR_NARROW_ROWS = 8
_GROUPS_IN_LITTLE_MEMORY = 3
_BOUNDS_PER_LIMIT = 8  # Bounds live outside the memory limit, so many must be small beside it.
_SPARE_BYTES = 128 * 2**20
_CENTRES_PER_FAST = 4
# Shares of the rows. Those that stay in doubt are near-ties, which cost the most to assign.
_MOST_FORECAST, _MOST_GATHERED = 0.2, 0.85
_FIRST_REST, _LONGEST_REST = 2, 6  # Passes without bounds.


class Assignment:
    """Scores every centre for every row."""

    is_repeatable = True  # Every pass has the same launches, so it can be replayed.

    def __init__(self, packed: PackedSlices, initial: np.ndarray) -> None:
        self._frame, screen, device = packed.frame, packed.screen, packed.rows.device
        shape, dtype = initial.shape, initial.dtype
        self._pack = make_pack_kernel(
            shape, dtype, screen, "tiles", reuse_result_buffer=True, device=device
        )
        self._assign = make_assign_kernel(shape, dtype, dtype, screen, device=device)

    def prepare(self, centres: Tensor) -> PackedRows:
        """Begin a pass, in which every slice must be labelled once."""
        return self._pack(centres, self._frame)

    def label(
        self, start: int, rows: PackedRows, centres: PackedRows, labels: Tensor, n_changed: Tensor
    ) -> None:
        """Replace a slice's labels, which are those of the last pass, or -1 before the first."""
        self._assign(rows, centres, labels, n_changed)


class PrunedAssignment(Assignment):
    """Scores only the groups of centres that a row's bounds leave in doubt."""

    def __init__(self, packed: PackedSlices, initial: np.ndarray) -> None:
        super().__init__(packed, initial)
        rows, screen, device = packed.rows, packed.screen, packed.rows.device
        n_tiles = ceil_div(len(initial), screen.tile_rows)
        group_tiles = max(_LEAST_GROUP_TILES, ceil_div(n_tiles, _most_groups(packed) or 1))
        size = group_tiles * screen.tile_rows
        self._grouped = GroupedCentres(initial, grouping_order(initial, size), size, screen, device)
        self._kernels = make_pruning_kernels(
            initial.shape, initial.dtype, self._grouped.n_groups, screen, device=device
        )
        self._panel_rows = screen.panel_rows
        starts = range(0, rows.shape[0], rows.capacity)
        bounds = self._kernels.allocate_bounds(len(starts), rows.capacity)
        self._bounds = dict(zip(starts, bounds, strict=True))
        self._always = is_forced()

    def prepare(self, centres: Tensor) -> PackedRows:
        packed = super().prepare(centres)
        self._kernels.follow(packed, self._grouped)
        return packed

    def label(
        self, start: int, rows: PackedRows, centres: PackedRows, labels: Tensor, n_changed: Tensor
    ) -> None:
        bounds = self._bounds[start]
        self._kernels.assign(rows, centres, self._grouped, bounds, self._always, labels, n_changed)

    def rows_scored(self) -> float:
        """Return the work so far, as a number of rows scored against every centre."""
        times = sum(bounds.times_scored() for bounds in self._bounds.values())
        return times * self._panel_rows / self._grouped.n_groups


class GatheringAssignment(Assignment):
    """For GPUs: scores the fastest centres for every row, and all for the rows then in doubt."""

    is_repeatable = False

    def __init__(self, packed: PackedSlices, initial: np.ndarray) -> None:
        super().__init__(packed, initial)
        ((_, rows),), device = packed, packed.rows.device
        self._bounds = RowBounds(rows, initial.shape)
        self._drift = Drift(initial, packed.frame, device)
        self._drifts = Tensor.empty(len(initial), "float64", device=device)
        most_fast = ceil_div(len(initial), _CENTRES_PER_FAST)
        self._fast_numbers = Tensor.empty(most_fast, "int32", device=device)
        self._fast = Tensor.empty((most_fast, initial.shape[1]), initial.dtype, device=device)
        self._always, self._has_bounds = is_forced(), False
        self._rest = self._rest_left = 0 if self._always else _FIRST_REST
        self._rows_scored = 0.0

    def label(
        self, start: int, rows: PackedRows, centres: PackedRows, labels: Tensor, n_changed: Tensor
    ) -> None:
        if self._has_bounds:
            self._has_bounds = self._label_doubtful(centres, labels, n_changed)
            self._rest = 0 if self._has_bounds else min(2 * self._rest + 1, _LONGEST_REST)
            self._rest_left = self._rest
        if not self._has_bounds:
            self._rows_scored += len(labels)
            if self._rest_left:
                self._rest_left -= 1
                super().label(start, rows, centres, labels, n_changed)
                return
            self._bounds.renew(centres, labels, n_changed)
            self._has_bounds = True
        self._drift.remember(centres.rows)

    def _label_doubtful(self, centres: PackedRows, labels: Tensor, n_changed: Tensor) -> bool:
        """Return False, with the labels untouched and the bounds spent, if too many are."""
        drifts, n_moved = self._drift.measure(centres.rows)
        n_fast = min(len(self._fast), max(centres.screen.tile_rows, power_of_two_above(n_moved)))
        order = np.argpartition(-drifts, min(n_fast, len(drifts) - 1))
        slow_drift = float(drifts[order[n_fast:]].max(initial=0))
        self._drifts.upload(drifts)
        moves = labels, self._drifts, slow_drift
        if self._are_many(self._bounds.forecast(*moves), _MOST_FORECAST * len(labels)):
            return False
        numbers = self._fast_numbers[:n_fast]
        numbers.upload(order[:n_fast].astype(np.int32))
        fast = take_rows(centres.rows, numbers, self._fast)
        pack = make_pack_kernel(fast.shape, fast.dtype, centres.screen, "tiles", device=fast.device)
        n_doubtful = self._bounds.follow(pack(fast, self._frame), numbers, *moves)
        self._rows_scored += len(labels) * n_fast / len(drifts)
        if self._are_many(n_doubtful, _MOST_GATHERED * len(labels)):
            return False
        self._bounds.renew_listed(n_doubtful, centres, labels, n_changed)
        self._rows_scored += n_doubtful
        return True

    def _are_many(self, n_rows: int, most: float) -> bool:
        return n_rows > most and not self._always

    def rows_scored(self) -> float:
        """Return the work so far, as a number of rows scored against every centre."""
        return self._rows_scored


def _gathers(packed: PackedSlices, initial: np.ndarray) -> bool:
    """Rows must stay on the device, with room to spare for the bounds and the gathered rows."""
    rows, screen, device = packed.rows, packed.screen, packed.rows.device
    may_pay = gpu_bounds_may_pay(rows.shape, len(initial), screen, device.compute_units)
    if not (is_wanted(may_pay) and rows.is_kept):
        return False
    ((_, kept),) = packed
    held = kept.rows.nbytes + kept.words.nbytes + BUFFERS_PER_LIMIT * initial.nbytes
    added = _BOUNDS_PER_LIMIT * BYTES_PER_ROW * rows.shape[0] + slice_bytes(device)
    return fits(held + added, device)


def _most_groups(packed: PackedSlices) -> int:
    """Beyond some spare room, the bounds take no more than the packed rows, or 8 bytes a row."""
    (n_rows, n_features), device = packed.rows.shape, packed.rows.device
    wanted = min(max(_GROUPS_FOR_NARROW_ROWS, n_features // 2), MOST_GROUPS)
    wanted = min(wanted, max(1, n_features // 2 + _SPARE_BYTES // (4 * n_rows) - 1))
    if not fits(_BOUNDS_PER_LIMIT * 4 * n_rows * (1 + wanted), device):
        wanted = min(wanted, _GROUPS_IN_LITTLE_MEMORY)
    return min(wanted, queues_that_fit(n_features, packed.screen, device))


def assignment_for(packed: PackedSlices, initial: np.ndarray) -> Assignment:
    if packed.screen.form != "vector":
        return (GatheringAssignment if _gathers(packed, initial) else Assignment)(packed, initial)
    may_pay = bounds_may_pay(*packed.rows.shape, len(initial), packed.rows.device.compute_units)
    if not is_wanted(may_pay):
        return Assignment(packed, initial)
    # It copies the centres, packed and not. A job that has run out of memory gets no room for that.
    has_room = fits(BUFFERS_PER_LIMIT * initial.nbytes, packed.rows.device) and _most_groups(packed)
    return (PrunedAssignment if has_room or is_forced() else Assignment)(packed, initial)
