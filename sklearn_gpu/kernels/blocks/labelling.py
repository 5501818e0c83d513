"""Lloyd's assignment on blocks: the centres visit them, and each row has a limit."""

from itertools import pairwise

import numpy as np

from ...runtime import Tensor
from ...runtime.progress import keep_alive
from ...runtime.threads import within_thread_limit
from ..basic.rows import fill
from ..budget import Budget
from ..pacing import LAUNCH_NANOSECONDS, measuring_time
from ..tuning import ceil_div
from .build import BlockRows, directions_buffer
from .points import locating_size, padded
from .search import MOST_BATCHED, Kind, blur_of, code_stride, growth_of, program_for

_ROWS_PER_TASK = 1536  # Enough to repay coding the centres, and few enough to stay in a cache.
_TASKS_PER_CORE = 8
_RIVALS_SIZE = 16  # Of ``owners.cl``'s struct, in words.
_GATHERED_NUMBERS = 6  # For each row of a panel that ``resting.cl`` gathers, besides its words.


def _tasks(y: BlockRows, n_centres: int, n_cores: int) -> np.ndarray:
    """Cut the blocks into parts that are short even if all centres tie. The longest come first."""
    if_all_tie = measuring_time(n_centres, y.map.n_features, calls_functions=False)
    n_rows = min(
        _ROWS_PER_TASK, y.n_positions / (_TASKS_PER_CORE * n_cores), LAUNCH_NANOSECONDS / if_all_tie
    )
    most = max(1, int(n_rows) // y.form.panel_rows)
    tasks = [
        (block, *part)
        for block, (first, stop) in enumerate(pairwise(y.order.starts.numpy().tolist()))
        for part in pairwise(np.linspace(first, stop, 1 + ceil_div(stop - first, most), dtype=int))
    ]
    return np.array(sorted(tasks, key=lambda task: task[1] - task[2]), np.int32)


class BlockLabelling:
    """One run's buffers."""

    def __init__(self, y: BlockRows, n_centres: int, directions: int, budget: Budget) -> None:
        device, form, map = budget.device, y.form, y.map
        kind = Kind(y.rows.dtype, y.rows.dtype, directions, form, map.width, 0)
        self._y, self._program = y, program_for(kind, "label", device)
        self._blur, self._stride = blur_of(directions, map.n_features), code_stride(form, map.width)
        self._n_cores = n_cores = within_thread_limit(device, device.compute_units)
        self._tasks = Tensor.from_numpy(_tasks(y, n_centres, n_cores), device=device)
        self._scratch = budget.empty((n_cores, locating_size(form, *map.arguments[2:])), "float64")
        self._codes = budget.empty((n_cores, MOST_BATCHED + form.tile_rows, self._stride), "int32")
        self._points = budget.empty((n_centres, padded(map.width)), "float64")
        self._of_centres = (
            budget.empty(*directions_buffer(n_centres, directions)),
            *(budget.empty(n_centres, "float32") for _ in range(2)),
        )
        self._of_rows = (
            budget.per_row(y.n_positions, "float32"),
            budget.per_row((y.n_positions, 2), "float64"),
            budget.per_row(y.n_positions, "int32"),
            fill(budget.per_row((y.n_positions, _RIVALS_SIZE), "int32"), 0),
            budget.per_row(y.n_positions, "float64"),
        )
        gathered_size = y.codes.words.shape[1] + _GATHERED_NUMBERS * form.panel_rows
        self._gathered = budget.empty((n_cores, gathered_size), "int32")
        self._unread, self._counters = budget.empty(n_centres, "int32"), budget.empty(3, "int32")
        self._previous = budget.empty((n_centres, map.n_features), y.rows.dtype)
        self._drifts = budget.empty(n_centres, "float64"), fill(budget.empty(n_centres, "f4"), 0)
        self._has_ranges = False

    def assign(self, centres: Tensor, labels: Tensor, n_changed: Tensor) -> None:
        """Update the labels of the last assignment, and add to ``n_changed[0]`` how many change."""
        y, map, unread = self._y, self._y.map, self._unread
        # A limit's slack comes from the row's own centre, whose rivals may be longer.
        growth = growth_of(map) * (1 + 2 * map.head_error) ** 2
        self._program.launch(
            "locate_queries",
            min(self._n_cores, ceil_div(len(centres), 16)),
            *(centres, y.order.rows, 0, len(centres), True, *map.arguments, self._blur),
            *(map.head_error, growth, self._scratch, self._points, unread, *self._of_centres),
            *(self._of_rows[1], unread, unread, 0, self._counters),
        )
        if not self._has_ranges:
            centres.copy_to(self._previous)
        drifting = centres, *centres.shape, self._blur, map.scale, self._previous, *self._drifts
        self._program.launch("measure_drifts", self._n_cores, *drifting)
        while True:
            self._program.launch(
                "label_blocks",
                min(self._n_cores, len(self._tasks)),
                *(centres, len(centres), y.rows, map.n_features, *y.order, y.extents, *y.codes),
                *(y.codes.words.shape[1], map.width, map.scale, growth, self._points),
                *(*self._of_centres, *self._of_rows, self._gathered),
                *(self._scratch, self._codes, self._stride),
                *(self._tasks, len(self._tasks), LAUNCH_NANOSECONDS, self._counters),
                *(self._has_ranges, *self._drifts, labels, n_changed),
            )
            if self._counters.numpy()[0] >= len(self._tasks):
                break
            keep_alive()
        self._has_ranges = True
