"""Dividing rows among centres. Rows that lie together stay in one block, however many they are.

Centres are rows, chosen among a sample. The rows that no centre covers get a sample of their own,
which finds the groups that were too rare for the last. What three rounds leave makes block 0, where
it widens no other ball.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ..basic.metrics import Metric
from ..basic.pairwise import make_measuring_kernel
from ..basic.rows import fill, take_rows
from ..basic.topk import make_topk_kernel
from ..budget import Budget
from ..tuning import groups_for, round_up
from .copies import uploaded
from .sources import program_for_rows

_MOST_POINTS = 4096
_POINTS_PER_CENTRE = 16
_NEIGHBOURS = 3  # A point's spacing is its key to the last of these, in the sample.
_MULTIPLES = (4.0 * 2.0 ** np.arange(6)) ** 2  # Of a centre's spacing, that it may cover.
_SPARE_COVER = 4.0  # For the rows that lie a little beyond the sample.
# By round, in medians. A point with a wider spacing is of a group that the sample has missed.
_SPARSEST = 30.0**2, 30.0**2, math.inf
_FEWEST_LEFT = 64
_PAIRWISE_TILE = 32  # That kernel sizes its launch by the pairs, and is slow for fewer columns.


def key_metric(directions: int) -> Metric:
    """Return the metric whose distances are a multiple of the keys."""
    return Metric(("sqeuclidean", "cosine", "correlation")[directions])


class Partition(NamedTuple):
    """Each distinct row's block and rank in it, and each block's size, centre and greatest key."""

    labels: Tensor
    ranks: Tensor
    sizes: np.ndarray
    centres: Tensor
    greatest_keys: np.ndarray


class Partitioner:
    """Divides the rows that are named by their numbers."""

    def __init__(self, rows: Tensor, directions: int, budget: Budget) -> None:
        self._rows, self._metric, self._budget = rows, key_metric(directions), budget
        self._device, dtypes = budget.device, (rows.dtype, rows.dtype)
        self._program = program_for_rows(self._device, dtypes, directions, "islands/centres.cl")

    def __call__(self, distinct: Tensor, most_blocks: int) -> Partition:
        rows, budget = self._rows, self._budget
        labels, ranks = (budget.empty(len(rows), "int32") for _ in range(2))
        sizes = fill(budget.empty(most_blocks, "int32"), 0)
        numbers, left, most = [0], distinct, most_blocks - 1
        for sparsest in _SPARSEST:
            chosen, covers = self._choose(left, most, sparsest)
            left = self._label(left, chosen, covers, len(numbers), labels, ranks, sizes)
            numbers += chosen.tolist()
            most = min(most_blocks - len(numbers), len(left) // _POINTS_PER_CENTRE)
            if most == 0 or len(left) < _FEWEST_LEFT:
                break
        numbers[0] = numbers[1]
        centres = uploaded(np.array(numbers), "int32", budget)
        high_words = fill(budget.empty(len(centres), "int32"), 0)
        self._program.launch(
            "measure_radii",
            groups_for(self._device, len(distinct), 32),
            *(rows, rows.shape[1], distinct, len(distinct), labels, centres, high_words),
        )
        rounded_up = ((high_words.numpy().astype(np.int64) + 1) << 32).view(np.float64)
        return Partition(labels, ranks, sizes[: len(centres)].numpy(), centres, rounded_up)

    def _empty_rows(self, count: int) -> Tensor:
        return self._budget.empty((count, self._rows.shape[1]), self._rows.dtype)

    def _keys(self, x: Tensor, y: Tensor, capacity: int) -> Tensor:
        sizes = (capacity, x.shape[1]), y.shape, x.dtype, y.dtype, "f8"
        pairwise = make_measuring_kernel(*sizes, self._metric, device=self._device)
        return pairwise(x, y, out=self._budget.empty((len(x), len(y)), "f8"), partial=True)

    def _choose(self, numbers: Tensor, most: int, sparsest: float) -> tuple[np.ndarray, np.ndarray]:
        """Return centres, densest first, and the key up to which each covers other rows."""
        budget, room = self._budget, self._budget.slice_bytes() // 8
        fitting = min(math.isqrt(room), room // self._rows.shape[1] + 1)
        sampled = numbers[: min(_MOST_POINTS, _POINTS_PER_CENTRE * most, fitting)]
        points = take_rows(self._rows, sampled, self._empty_rows(len(sampled)))
        keys, k = self._keys(points, points, len(points)), min(_NEIGHBOURS + 1, len(points))
        spacings = make_topk_kernel(keys.shape, "f8", k, device=self._device)(keys)[0].numpy()[
            :, -1
        ]
        order = spacings.argsort()
        tried = budget.empty((len(_MULTIPLES), most), "int32")
        counter = budget.empty(len(_MULTIPLES), "int32")
        self._program.launch(
            "choose_centres",
            len(_MULTIPLES),
            *(keys, len(points), uploaded(order, "int32", budget)),
            *(uploaded(spacings, "float64", budget), uploaded(_MULTIPLES, "float64", budget)),
            *(most, tried, counter),
        )
        counts = counter.numpy()
        best = np.argmax(counts <= most)  # The least multiple that covers all, or else the least.
        chosen = tried.numpy()[best, : counts[best]]
        with np.errstate(all="ignore"):
            chosen = chosen[~(spacings[chosen] > sparsest * spacings[order[len(order) // 2]])]
            return sampled.numpy()[chosen], spacings[chosen] * (_MULTIPLES[best] * _SPARE_COVER)

    def _label(
        self,
        numbers: Tensor,
        centres: np.ndarray,
        covers: np.ndarray,
        first_label: int,
        labels: Tensor,
        ranks: Tensor,
        sizes: Tensor,
    ) -> Tensor:
        """Start block 0 afresh, and return the numbers of the rows that end up there."""
        rows, budget, width = self._rows, self._budget, round_up(len(centres), _PAIRWISE_TILE)
        padded = uploaded(np.resize(centres, width), "int32", budget)
        points = take_rows(rows, padded, self._empty_rows(width))
        step = budget.rows_per_slice(len(numbers), 32 * max(rows.shape[1], width))
        taken, left = self._empty_rows(step), budget.empty(len(numbers), "int32")
        blocks = uploaded(covers, "float64", budget), len(centres), width, first_label
        fill(sizes[:1], 0)
        for start in range(0, len(numbers), step):
            part = numbers[start : start + step]
            self._program.launch(
                "label_rows",
                groups_for(self._device, len(part), self._program.group_size),
                *(self._keys(take_rows(rows, part, taken), points, step), part, len(part)),
                *(*blocks, labels, ranks, sizes, left),
            )
        return left[: int(sizes[:1].numpy()[0])]
