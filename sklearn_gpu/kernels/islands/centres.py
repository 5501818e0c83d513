"""Dividing rows among centres. Rows that lie together stay in one block, however many they are.

Centres are rows, chosen among a sample. The rows that no centre covers get a sample of their own,
which finds the groups that were too rare for the last. What three rounds leave makes block 0, where
it widens no other ball.

The device makes every decision. The host knows no count, so it launches for the greatest.
"""

import math
from typing import NamedTuple

from ...runtime import Tensor
from ..basic.rows import fill
from ..budget import Budget
from ..pacing import items_per_launch, measuring_time, paced
from ..tuning import groups_for
from .copies import Distinct
from .sources import MOST_BLOCKS, program_for_rows

_ROWS_PER_BLOCK = 256  # At least, on average. A block's visit costs as much as a few tiles.
_MOST_POINTS = 4096
_POINTS_PER_CENTRE = 16
_N_MULTIPLES = 6
# By round, in medians. A point with a wider spacing is of a group that the sample has missed.
_SPARSEST = 30.0**2, 30.0**2, math.inf
_ROUND_FIELDS = 5
_PAIRS_PER_GROUP = 4096


class Partition(NamedTuple):
    """Each distinct row's block and rank in it, and each block's centre.

    `outline` holds the number of blocks, then each one's first position, and then the number of
    positions. It has room for more blocks, as `centres` has.
    """

    labels: Tensor
    ranks: Tensor
    centres: Tensor
    outline: Tensor

    @property
    def n_blocks(self) -> Tensor:
        return self.outline[:1]

    @property
    def starts(self) -> Tensor:
        return self.outline[1:]


class Partitioner:
    """Divides rows into no more blocks than are `affordable`, or two. It doesn't wait."""

    def __init__(self, rows: Tensor, directions: int, affordable: int, budget: Budget) -> None:
        self._rows, self._budget, self._device = rows, budget, budget.device
        self._program = program_for_rows(
            *(self._device, (rows.dtype, rows.dtype), directions),
            *("islands/rough_keys.cl", "islands/rounds.cl", "islands/centres.cl"),
            ROWS_PER_BLOCK=_ROWS_PER_BLOCK,
            MOST_POINTS=_MOST_POINTS,
            POINTS_PER_CENTRE=_POINTS_PER_CENTRE,
            N_MULTIPLES=_N_MULTIPLES,
        )
        self._most_blocks = max(2, min(MOST_BLOCKS, len(rows) // _ROWS_PER_BLOCK, affordable))
        fitting = math.isqrt(budget.slice_bytes() // 4)
        self._most_points = min(_MOST_POINTS, _POINTS_PER_CENTRE * (self._most_blocks - 1), fitting)
        self._round = self._integers(_ROUND_FIELDS)
        self._sizes, self._centres, self._covers = map(self._integers, 3 * [self._most_blocks])
        self._keys, self._spacings = map(self._integers, (self._most_points**2, self._most_points))
        self._tried = self._integers(_N_MULTIPLES * MOST_BLOCKS), self._integers(_N_MULTIPLES)

    def __call__(self, distinct: Distinct) -> Partition:
        labels, ranks, left, spare = map(self._integers, 4 * [len(self._rows)])
        numbers, limits = distinct.numbers, (self._most_blocks, self._most_points)
        fill(self._sizes, 0)
        for i, sparsest in enumerate(_SPARSEST):
            self._program.launch(
                "start_round", 1, i == 0, distinct.n_distinct, *limits, self._sizes, self._round
            )
            self._choose(numbers, sparsest)
            self._label(numbers, labels, ranks, left)
            numbers, left, spare = left, spare, left
        found = Partition(labels, ranks, self._centres, self._integers(self._most_blocks + 2))
        self._program.launch(
            "find_starts",
            groups_for(self._device, len(found.starts), self._program.group_size),
            *(self._round, self._sizes, self._most_blocks, found.n_blocks, found.starts),
        )
        return found

    def _integers(self, count: int) -> Tensor:
        return self._budget.empty(count, "int32")

    def _rows_per_launch(self, n_keys_each: int, multiple: int = 1) -> int:
        row_time = measuring_time(n_keys_each, self._rows.shape[1], calls_functions=False)
        return items_per_launch(self._device, row_time, multiple, "float64")

    def _choose(self, numbers: Tensor, sparsest: float) -> None:
        """Add centres, densest first, and the key up to which each covers other rows."""
        rows, device, launch = self._rows, self._device, self._program.launch
        n_points, step = self._most_points, self._rows_per_launch(self._most_points)
        keys, spacings, tried = self._keys, self._spacings, self._tried
        for start in paced(device, range(0, n_points, step)):
            stop = min(start + step, n_points)
            launch(
                "measure_points",
                groups_for(device, (stop - start) * n_points, _PAIRS_PER_GROUP),
                *(rows, rows.shape[1], numbers, self._round, start, stop, keys),
            )
        launch("find_spacings", groups_for(device, n_points), keys, self._round, spacings)
        launch("try_centres", _N_MULTIPLES, keys, spacings, self._round, *tried)
        accepted = self._round, self._centres, self._covers
        launch("accept_centres", 1, numbers, spacings, *tried, sparsest, *accepted)

    def _label(self, numbers: Tensor, labels: Tensor, ranks: Tensor, left: Tensor) -> None:
        rows, device, group_size = self._rows, self._device, self._program.group_size
        # A launch is no shorter for leaving compute units without a group.
        step = self._rows_per_launch(self._most_blocks, group_size * device.compute_units)
        for start in paced(device, range(0, len(rows), step)):
            stop = min(start + step, len(rows))
            self._program.launch(
                "label_rows",
                groups_for(device, stop - start, group_size),
                *(rows, rows.shape[1], numbers, self._round, start, stop),
                *(self._centres, self._covers, labels, ranks, self._sizes, left),
            )
