"""Every distance between two sets of sparse rows: see "All pairs" in docs/sparse.md."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...runtime import Device, Program, Tensor
from ..basic.metrics import Metric
from ..basic.rows import take_rows
from ..budget import Budget, uploaded
from ..factory import CONFIGURED, kernel_factory
from ..pacing import items_per_launch, paced
from ..sources import load_program
from ..tuning import groups_for
from .lists import by_feature
from .program import KEY_SOURCES, Csr, key_macros

VALUE_BYTES, ROW_BYTES = 36, 12  # With lists.


def merging_time(n_values: float) -> float:
    """Return rough nanoseconds on one core, for two rows that store so many between them."""
    return 20 + 4 * n_values


@kernel_factory
def _make_program(metric: Metric, dtype: np.dtype, *, device: Device = CONFIGURED) -> Program:
    return load_program(
        device,
        *KEY_SOURCES,
        "inverted/pairs.cl",
        group_size=None,
        result_t=dtype,
        DISTANCE_OF_KEY=metric.distance_of_key,
        **key_macros(metric),
    )


class Prepared(NamedTuple):
    """Rows on the device, as their keys take them."""

    rows: Csr
    lengths: Tensor
    longest: int
    lists: tuple[Tensor, ...] = ()  # The features, where each one's list starts, and its entries.


class SparsePairs:
    """Measures rows of one width, and gives the distances in this dtype."""

    def __init__(self, metric: Metric, n_features: int, dtype: np.dtype, budget: Budget) -> None:
        self._program = _make_program(metric, dtype, device=budget.device)
        self._n_features, self._budget = n_features, budget

    def _launch(self, name: str, n_tasks: int, *arguments: Tensor | int) -> None:
        n_groups = groups_for(self._budget.device, n_tasks, 256)
        self._program.launch(name, n_groups, *arguments)

    def _lists(self, X: sparse.csr_array, values: Tensor) -> tuple[Tensor, ...]:
        """SciPy transposes the values' places, since the device has scaled the values."""
        on_host = by_feature(X, np.arange(X.nnz, dtype=np.int32))
        *lists, places = (uploaded(each, "int32", self._budget) for each in on_host)
        return *lists, take_rows(values, places, self._budget.empty(X.nnz, "float64"))

    def prepared(self, X: sparse.csr_array, has_lists: bool = False) -> Prepared:
        rows, lengths = Csr.of(X, self._budget), self._budget.empty(X.shape[0], "float64")
        self._launch("prepare_rows", len(lengths), *rows, *X.shape, lengths)
        lists = self._lists(X, rows.values) if has_lists else ()
        return Prepared(rows, lengths, int(np.diff(X.indptr).max()), lists)

    def measure(self, x: Prepared, y: Prepared, buffer: Tensor) -> Tensor:
        """Return the matrix of their distances, which is the start of a flat buffer.

        They have the bits of dense rows. With lists in y they come sooner, and are good to 2**-26.
        """
        device, n_x, n_y = self._budget.device, len(x.lengths), len(y.lengths)
        step = items_per_launch(device, merging_time(x.longest + y.longest), arithmetic="float64")
        sides = *x.rows, x.lengths, *y.rows, y.lengths
        if y.lists:
            step, lists = max(1, step // n_y), (*y.lists, len(y.lists[0]))
            for first in paced(device, range(0, n_x, step)):
                n_queries = min(step, n_x - first)
                sizes = first, n_queries, n_y, self._n_features
                arguments = *sides, *lists, *sizes, buffer
                self._program.launch("listed_pairs", groups_for(device, n_queries), *arguments)
        else:
            for first in paced(device, range(0, n_x * n_y, step)):
                n_pairs = min(step, n_x * n_y - first)
                sizes = first, n_pairs, n_y, self._n_features
                self._launch("sparse_pairs", n_pairs, *sides, *sizes, buffer)
        return buffer[: n_x * n_y].reshape((n_x, n_y))
