"""Every distance between two sets of sparse rows, by merging each pair's stored values."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...runtime import Device, Program, Tensor
from ..basic.metrics import Metric
from ..budget import Budget
from ..factory import CONFIGURED, kernel_factory
from ..pacing import items_per_launch, paced
from ..sources import load_program
from ..tuning import groups_for
from .program import KEY_SOURCES, Csr, key_macros

VALUE_BYTES = ROW_BYTES = 12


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


class SparsePairs:
    """Measures rows of one width. The distances have the bits of dense rows', in this dtype."""

    def __init__(self, metric: Metric, n_features: int, dtype: np.dtype, budget: Budget) -> None:
        self._program = _make_program(metric, dtype, device=budget.device)
        self._n_features, self._budget = n_features, budget

    def _launch(self, name: str, n_tasks: int, *arguments: Tensor | int) -> None:
        n_groups = groups_for(self._budget.device, n_tasks, 256)
        self._program.launch(name, n_groups, *arguments)

    def prepared(self, X: sparse.csr_array) -> Prepared:
        rows, lengths = Csr.of(X, self._budget), self._budget.empty(X.shape[0], "float64")
        self._launch("prepare_rows", len(lengths), *rows, *X.shape, lengths)
        return Prepared(rows, lengths, int(np.diff(X.indptr).max()))

    def measure(self, x: Prepared, y: Prepared, buffer: Tensor) -> Tensor:
        """Return the matrix of their distances, which is the start of a flat buffer."""
        device, n_x, n_y = self._budget.device, len(x.lengths), len(y.lengths)
        step = items_per_launch(device, merging_time(x.longest + y.longest), arithmetic="float64")
        for first in paced(device, range(0, n_x * n_y, step)):
            n_pairs, sides = min(step, n_x * n_y - first), (*x.rows, x.lengths, *y.rows, y.lengths)
            sizes = first, n_pairs, n_y, self._n_features
            self._launch("sparse_pairs", n_pairs, *sides, *sizes, buffer)
        return buffer[: n_x * n_y].reshape((n_x, n_y))
