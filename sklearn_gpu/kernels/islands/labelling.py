"""Lloyd's assignment of rows in blocks.

The rows stay as they were packed. In each pass, a block lists its *rivals*: the centres that its
ball leaves in the running. They are packed in its frame, where a product's error is small beside
the gaps between its rows. Copies take the label of their original.
"""

from typing import NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ..basic.metrics import Metric
from ..basic.pairwise import make_measuring_kernel
from ..basic.rows import take_rows
from ..budget import Budget, uploaded
from ..kmeans.assign import assign_program
from ..kmeans.assign_tensor import labelling_program, rescoring_buffers
from ..pacing import items_per_launch, paced, screening_time
from ..screen.screens import Screen
from ..tuning import ceil_div, groups_for, round_up
from .blocks import LabelledBlocks, packing_program, visit_bytes

_TASKS_PER_GROUP = 4  # With more, few of a task's rows would be left to fill a panel to re-score.
_MOST_PANELS = 32
_KEY_METRICS = "sqeuclidean", "cosine", "correlation"  # By directions. Multiples of the keys.


def label_program(dtype: np.dtype, screen: Screen, directions: int, device: Device) -> Program:
    if screen.form == "tensor":
        paths = "screen/bound.cl", "kmeans/judge_tensor.cuh", "islands/assign_tensor.cuh"
        return labelling_program((dtype, dtype), screen, directions, device, *paths)
    return assign_program(dtype, dtype, screen, directions, device, "islands/assign")


def _first_tasks(starts: np.ndarray, step: int) -> np.ndarray:
    """Count the pieces before each block, and then all, if each multiple of `step` is a cut."""
    n_pieces = (starts[1:] - 1) // step - starts[:-1] // step + 1
    return np.append(0, np.where(np.diff(starts), n_pieces, 0).cumsum())


class _Batch(NamedTuple):
    """Blocks whose rivals are packed at one time, and their tasks."""

    blocks: slice
    tasks: range


class IslandLabelling:
    """Labels the rows of `y` with the nearest of that many centres, which have their dtype."""

    def __init__(self, y: LabelledBlocks, n_centres: int, budget: Budget) -> None:
        n_features, screen, dtype = y.rows.shape[1], y.screen, y.rows.dtype
        self._y, self._device, self._n_words = y, budget.device, screen.n_words(n_features)
        device, empty = budget.device, budget.empty
        self._packing = packing_program(device, dtype, screen, y.directions, "islands/rivals.cl")
        self._labelling = label_program(dtype, screen, y.directions, device)

        self._capacity = round_up(n_centres, screen.tile_rows)
        block_bytes = self._capacity * visit_bytes(screen, n_features)
        n_at_once = min(len(y), budget.rows_per_slice(len(y), block_bytes))
        self._points = take_rows(y.rows, y.centres, empty((len(y), n_features), dtype))
        shapes = (n_at_once, n_features), (n_centres, n_features)
        self._measure = make_measuring_kernel(
            *shapes, dtype, dtype, "f8", Metric(_KEY_METRICS[y.directions]), device=device
        )
        self._distances = empty((n_at_once, n_centres), "float64")
        room = n_at_once * self._capacity
        self._listed = empty(room, "int32"), empty(n_at_once, "int32")
        words = empty(room * self._n_words, screen.format.word_dtype)
        self._rivals = words, empty(room, "float32"), empty(room, "float32")
        self._residuals, self._extremes = empty(room, "float32"), empty(2 * n_at_once, "float32")

        n_distinct, step = len(y.order), screen.panel_rows
        self._found = empty(n_distinct, "int32")
        if screen.form == "tensor":
            self._n_groups, self._rescoring = rescoring_buffers(budget, self._n_words, screen)
            self._n_groups = min(self._n_groups, self._labelling.n_resident("label_blocks"))
            step *= min(
                _MOST_PANELS, ceil_div(n_distinct, step * _TASKS_PER_GROUP * self._n_groups)
            )
            self._by_position = [empty(n_distinct, of) for of in ("float32", "float32", "int32")]
        first_tasks = _first_tasks(y.host_starts, step)
        n_tasks = int(first_tasks[-1])
        self._tasks, self._n_undecided = empty((n_tasks, 3), "int32"), empty(n_tasks, "int32")
        cuts = y.starts, uploaded(first_tasks, "int32", budget), step
        self._packing.launch("cut_blocks", len(y), *cuts, self._tasks)
        self._batches = [
            _Batch(slice(first, stop), range(first_tasks[first], first_tasks[stop]))
            for first in range(0, len(y), n_at_once)
            for stop in [min(first + n_at_once, len(y))]
        ]
        task_time = screening_time(step * n_centres, n_features)
        self._n_fitting = items_per_launch(device, task_time, arithmetic=screen.arithmetic)

    def assign(self, centres: Tensor, labels: Tensor, n_changed: Tensor) -> None:
        """Overwrite the labels, and add to ``n_changed[0]`` how many changed. It doesn't wait."""
        for blocks, tasks in self._batches:
            self._pack_rivals(centres, blocks)
            step = min(self._n_fitting, max(len(tasks), 1))
            for start in paced(self._device, tasks[::step], self._n_fitting):
                self._label(centres, blocks, self._tasks[start : min(start + step, tasks.stop)])
        self._packing.launch(
            "spread_labels",
            groups_for(self._device, len(labels), 2048),
            *(self._found, self._y.positions, len(labels), labels, n_changed),
        )

    def _pack_rivals(self, centres: Tensor, blocks: slice) -> None:
        y, points, (n_centres, n_features) = self._y, self._points[blocks], centres.shape
        distances = self._measure(points, centres, out=self._distances[: len(points)], partial=True)
        self._packing.launch(
            "list_rivals",
            len(points),
            *(distances, 2.0 if y.directions else 1.0, n_centres, y.radii[blocks], n_features),
            *(y.blur, self._capacity, *self._listed, self._extremes),
        )
        self._packing.launch(
            "pack_rivals",
            groups_for(self._device, len(points) * self._capacity, 32),
            *(centres, n_features, *self._listed, len(points), self._capacity),
            *(y.origins[blocks], y.scales[blocks], self._n_words),
            *(*self._rivals, self._residuals, self._extremes),
        )

    def _label(self, centres: Tensor, blocks: slice, tasks: Tensor) -> None:
        y, n_features = self._y, centres.shape[1]
        n_groups, buffers = len(tasks), list[Tensor]()
        if y.screen.form == "tensor":
            n_groups, own = min(n_groups, self._n_groups), self._rescoring.get()
            self._n_undecided._zero()
            buffers = [*self._by_position, self._n_undecided, own.words, own.units, own.shortlists]
        self._labelling.launch(
            "label_blocks",
            n_groups,
            *(y.rows, y.order, *y.scored, y.residuals, tasks, len(tasks), blocks.start),
            *(y.scales[blocks], centres, *self._listed, self._capacity, *self._rivals),
            *(self._extremes, y.screen.format.dot_error(n_features), 2 * y.blur),
            *(n_features, self._n_words, *buffers, self._found),
        )
