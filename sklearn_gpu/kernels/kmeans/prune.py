"""Lloyd's assignment for rows that keep bounds from one iteration to the next."""

from typing import NamedTuple

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..budget import Budget
from ..factory import MAX_LENGTH, kernel_factory
from ..pacing import items_per_launch, screening_time
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..tuning import ceil_div, groups_for, round_up
from ..workspace import Workspace
from .assign import assign_program

MOST_GROUPS = 32  # A bit for each fits a word.
_QUEUED_NUMBERS = 4  # What a queued row takes besides its words.
_PANELS_PER_QUEUE = 64  # A work-group ends with part-filled queues, so it takes many rows for each.


def queues_that_fit(n_features: int, screen: Screen, budget: Budget) -> int:
    """Return how many groups of centres can have their queue of rows, on every core."""
    queue_bytes = 4 * screen.panel_rows * (screen.n_words(n_features) + _QUEUED_NUMBERS)
    return budget.slice_bytes() // (queue_bytes * budget.device.compute_units)


class GroupedCentres:
    """One run's centres in groups, and how far they have drifted since the last assignment.

    Attributes
    ----------
    numbers : Tensor
        The centres' labels, group after group. All but the last have `group_size` centres.
    groups, drifts : Tensor
        By label + 1, so that rows without a label come first.
    previous : Tensor
        The centres as last followed.
    scored : tuple of Tensor
        Their packed words, units and norms, in the order of `numbers`.
    """

    def __init__(
        self,
        centres: np.ndarray,
        numbers: np.ndarray,
        group_size: int,
        screen: Screen,
        device: Device,
    ) -> None:
        self.group_size, self.n_groups = group_size, ceil_div(len(numbers), group_size)
        groups = np.zeros(len(numbers) + 1, np.int32)
        groups[numbers + 1] = np.arange(len(numbers)) // group_size
        self.numbers = Tensor.from_numpy(numbers.astype(np.int32), device=device)
        self.groups = Tensor.from_numpy(groups, device=device)
        self.previous = Tensor.from_numpy(centres, device=device)
        n_padded = round_up(len(centres), screen.tile_rows)
        n_words = screen.n_words(centres.shape[1])
        self.scored = (
            Tensor.empty(n_padded * n_words, screen.format.word_dtype, device=device),
            *(Tensor.empty(n_padded, "float32", device=device) for _ in range(2)),
        )
        self.drifts = Tensor.from_numpy(np.full(len(groups), np.inf, np.float32), device=device)
        self.group_drifts = Tensor.empty(self.n_groups, "float32", device=device)


class SliceBounds(NamedTuple):
    """What the kernel keeps for one slice of rows. It scores them all if they are labelled -1."""

    bounds: Tensor
    records: Tensor  # Two for each work-group of each launch.

    def times_scored(self) -> int:
        """Return how often a group of centres has been scored for a panel of rows."""
        return int(self.records.numpy()[:, 1].sum())


class Pruning:
    """The closures for one shape of centres."""

    def __init__(
        self,
        shape: Shape,
        dtype: np.dtype,
        n_groups: int,
        screen: Screen,
        directions: int,
        budget: Budget,
    ) -> None:
        self._budget, device = budget, budget.device
        self._shape, self._n_groups, self._screen, self._device = shape, n_groups, screen, device
        self._program = assign_program(dtype, dtype, screen, directions, device)
        queues = n_groups * (screen.n_words(shape[1]) + _QUEUED_NUMBERS)
        per_lane = round_up(shape[0], screen.tile_rows) + 1 + n_groups + queues
        fitting = budget.rows_per_slice(MAX_LENGTH, 4 * per_lane * screen.panel_rows)
        self._most_work_groups = groups_for(device, max(fitting, device.compute_units))
        scratch_shape = self._most_work_groups, per_lane * screen.panel_rows
        self._work = Workspace(budget, scratch=(scratch_shape, "float32"))
        self._step = items_per_launch(device, screening_time(*shape), screen.panel_rows)

    def allocate_bounds(self, n_slices: int, capacity: int) -> list[SliceBounds]:
        size = round_up(capacity, self._screen.panel_rows) * (1 + self._n_groups)
        bounds = self._budget.per_row((n_slices, size), "float32")
        n_records = ceil_div(capacity, self._step) * self._work_groups(min(capacity, self._step))
        records = self._budget.per_row((n_slices, n_records, 2), "int64")
        records._zero()
        return [SliceBounds(bounds[i], records[i]) for i in range(n_slices)]

    def _work_groups(self, n_rows: int) -> int:
        n_panels = ceil_div(n_rows, self._screen.panel_rows)
        wanted = max(n_panels // (_PANELS_PER_QUEUE * self._n_groups), self._device.compute_units)
        return min(self._most_work_groups, wanted, n_panels)

    def follow(self, centres: PackedRows, grouped: GroupedCentres) -> None:
        """Bring `grouped` up to date. Every slice must then be assigned once."""
        frame, n_words = centres.frame, self._screen.n_words(self._shape[1])
        self._program.launch(
            "follow_centres",
            groups_for(self._device, min(self._n_groups, ceil_div(centres.rows.size, 2**14))),
            *(centres.rows, *self._shape, n_words, *centres.scored),
            *(grouped.numbers, grouped.group_size, *grouped.scored, grouped.previous),
            *(frame.scale, frame.blur, grouped.drifts, grouped.group_drifts),
        )

    def assign(
        self,
        rows: PackedRows,
        centres: PackedRows,
        grouped: GroupedCentres,
        bounds: SliceBounds,
        always_prunes: bool,
        labels: Tensor,
        n_changed: Tensor,
    ) -> None:
        """Update the labels and their bounds, and add to ``n_changed[0]`` how many changed."""
        (n_centres, n_features), screen = self._shape, self._screen
        scratch = self._work.get().scratch
        for start in range(0, len(rows.rows), self._step):
            part = rows.part(start, start + self._step)
            n_rows = min(self._step, len(labels) - start)
            own_bounds = bounds.bounds[start * (1 + self._n_groups) :]
            records = bounds.records[start // self._step * self._work_groups(self._step) :]
            self._program.launch(
                "assign_undecided",
                self._work_groups(n_rows),
                *(part.rows, n_rows, *part.scored, part.residuals),
                *(centres.rows, n_centres, *centres.scored, *centres.errors),
                *(n_features, screen.n_words(n_features)),
                *(*grouped.scored, grouped.numbers, grouped.groups),
                *(grouped.group_size // screen.tile_rows, grouped.drifts, grouped.group_drifts),
                *(scratch, scratch.shape[1], int(always_prunes), own_bounds, records),
                *(labels[start:], n_changed),
            )


@kernel_factory
def make_pruning_kernels(
    centres_shape: Shape,
    dtype: np.dtype,
    n_groups: int,
    screen: Screen,
    directions: int = 0,
    *,
    budget: Budget,
) -> Pruning:
    return Pruning(centres_shape, dtype, n_groups, screen, directions, budget)
