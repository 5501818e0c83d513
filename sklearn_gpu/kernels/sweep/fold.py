"""Any sweep: float64 distances a block at a time, and a function that inserts each in turn."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ..basic.metrics import Metric
from ..basic.pairwise import make_pairwise_distance_kernel
from ..budget import Budget
from ..codecs import Segment
from ..pacing import items_per_launch, measuring_time, paced
from ..sources import load_program
from ..tuning import groups_for

_CPU_BLOCK_BYTES = 2**23  # It is read again from the cache.


class Insert(NamedTuple):
    """The source of the function ``insert``, as files and text, and the numbers that it keeps."""

    width: int
    paths: tuple[str, ...] = ()
    code: str = ""

    @classmethod
    def of(cls, statements: str, width: int) -> "Insert":
        """The compiler's messages count the statements' own lines."""
        return cls(width, code=f'DEFINE_INSERT {{\n#line 1 "source"\n{statements}\n}}\n')


def block_bytes(n_pairs: int, budget: Budget) -> int:
    most = min(8 * n_pairs, budget.slice_bytes())
    return min(most, _CPU_BLOCK_BYTES) if budget.device.kind == "cpu" else most


class Folding:
    """A sweep of up to so many queries and rows at once. Precomputed queries are their block."""

    def __init__(
        self,
        insert: Insert,
        metric: Metric,
        sides: tuple[int, int],
        dtype: np.dtype,
        budget: Budget,
    ) -> None:
        self._metric, self._device = metric, budget.device
        self._is_given = metric.name == "precomputed"
        self._program = load_program(
            budget.device,
            *("basic/distance.cl", "sweep/fold.cl", *insert.paths),
            group_size=None,
            code=insert.code,
            distance_t=dtype if self._is_given else np.float64,
            x_t=np.float64,
            y_t=np.float64,
            WIDTH=insert.width,
        )
        n_queries, n_rows = sides
        self._step = max(1, block_bytes(n_queries * n_rows, budget) // (8 * n_queries))
        self._block = budget.empty(0 if self._is_given else n_queries * self._step, "float64")

    def _measured(self, x: Tensor, y: Tensor) -> Tensor:
        pairwise = make_pairwise_distance_kernel(
            x.shape,
            y.shape,
            x.dtype,
            self._metric,
            y_dtype=y.dtype,
            result_dtype="float64",
            device=self._device,
        )
        return pairwise(x, y, out=self._block[: len(x) * len(y)].reshape((len(x), len(y))))

    def _distances(self, x: Tensor, y: Segment) -> Tensor:
        """A GPU's items read adjacent queries, and a CPU's adjacent rows. Metrics are symmetric."""
        if self._is_given:
            return x[:, y.start : y.stop]
        is_gpu = self._device.kind == "gpu"
        return self._measured(y.rows, x).T if is_gpu else self._measured(x, y.rows)

    def add(self, x: Segment, y: Segment, values: Tensor, kept: Tensor) -> Iterator[int]:
        """Pass the rows y by the queries x, and yield the number of pairs in each launch."""
        time = measuring_time(len(x.rows), y.rows.shape[1], self._metric.calls_functions)
        n_fitting = items_per_launch(self._device, time, arithmetic="float64")
        step = min(self._step, n_fitting)
        for first in paced(self._device, range(0, len(y.rows), step), n_fitting):
            part = Segment(y.start + first, y.rows[first : first + step])
            block = self._distances(x.rows, part)
            self.add_block(block, x.start, part.start, values[first:], kept)
            yield block.size

    def add_block(
        self, block: Tensor, first_query: int, first_row: int, values: Tensor, kept: Tensor
    ) -> None:
        """Insert distances that have been measured. `values` and `kept` start where they do."""
        n_groups = groups_for(self._device, len(block), self._program.group_size)
        across = block.shape[0], block.strides[0], first_query
        along = block.shape[1], block.strides[1], first_row
        own_values = values, values.shape[1]
        self._program.launch("fold_block", n_groups, block, *across, *along, *own_values, kept)
