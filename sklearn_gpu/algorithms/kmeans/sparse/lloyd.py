"""A run of Lloyd's algorithm on sparse rows."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from scipy import sparse

from ....kernels.basic.rows import fill
from ....kernels.basic.summation import sum_on_host
from ....kernels.sparse_kmeans.screen import SparseScreen
from ....kernels.sparse_kmeans.update import SparseSums
from ....runtime import Tensor
from ..dataset import Dataset
from ..fit import Shift
from ..means import format_of, weights_to_sum
from ..run import Run
from ..sphere import on_sphere
from .rows import SparseRows, columns_of, greatest_in

_ORDER_MATTERS = 2.0**-30  # Sums of the same squares, in two orders, are nearer than this share.


def sparse_on_sphere(centres: sparse.csr_array) -> sparse.csr_array:
    """Like ``on_sphere``, without the columns that are zero."""
    greatest_in(centres, "init")
    columns = columns_of(centres)
    return columns.widened(on_sphere(columns.narrowed(centres)))


class RoughShift:
    """The centres' last shift, which is added in the dense order only if that is needed.

    `ends` gives the dense centres, after the move and before it.
    """

    def __init__(self, rough: float, ends: Callable[[], Iterable[np.ndarray]]) -> None:
        self._rough, self._ends = rough, ends

    def _exact(self) -> float:
        new, old = self._ends()
        with np.errstate(under="ignore"):
            return float(sum_on_host(np.square(np.subtract(new, old, dtype=np.float64)))[0])

    def __le__(self, tol: float) -> bool:
        is_clear = not self._rough or abs(self._rough - tol) > _ORDER_MATTERS * self._rough
        return (self._rough if is_clear else self._exact()) <= tol

    def __str__(self) -> str:
        return str(self._exact())


class SparseRun(Run):
    """The sums have the dataset's weights, unless it isn't `weighted`."""

    def __init__(
        self, data: Dataset, rows: SparseRows, initial: sparse.csr_array, weighted: bool = True
    ) -> None:
        super().__init__(data, initial.shape[0])
        self._rows, self._listed = rows, rows.listed(initial, data.extent.greatest)
        self._screen = SparseScreen(self._listed, rows.slice_rows)
        self._limbs, self._is_weighted = format_of(data, weighted), weighted

    @property
    def centres(self) -> Tensor:
        """A dense copy."""
        return self._listed.dense(self._listed.lists, self._rows.X.dtype)

    @cached_property
    def _sums(self) -> SparseSums:
        return SparseSums(self._listed, self._limbs, self.data.directions)

    @cached_property
    def _counted(self) -> Tensor:
        return fill(self.data.budget.per_row(len(self.labels), "int32"), -1)

    @cached_property
    def _row_weights(self) -> Tensor:
        return weights_to_sum(self.data, self._is_weighted)

    def assign(self, counts_rows: bool) -> None:
        self._counters._zero()
        for x in self._rows:
            self._screen.assign(x, self.labels, self._counters)
            if counts_rows:
                self._sums.move_rows(x, self._row_weights, self.labels, self._counted)

    def own_keys(self) -> Tensor:
        return self._rows.own_keys(self._listed, self.labels, self._distances)

    def _shift(self, total: float) -> Shift:
        listed, dtype = self._listed, self._rows.X.dtype
        return RoughShift(
            total,
            lambda: (listed.dense(each, dtype).numpy() for each in (listed.lists, listed.previous)),
        )

    def _update(self) -> Callable[[], tuple[int, int, Shift]]:
        self._sums.weigh(self._counters[1:])
        self._sums.move_centres(self._counters[1:], self._total)
        return self._outcome_later()

    def _cluster_weights(self) -> Tensor:
        return self._sums.weights[0]

    def _count_all(self) -> None:
        for x in self._rows:
            self._sums.move_rows(x, self._row_weights, self.labels, self._counted)
        self._sums.weigh(self._counters[1:])

    def _move_all(self) -> None:
        self._sums.find_heaviest()
        self._sums.move_centres(self._counters[1:], self._total)

    def keys_to_mean(self) -> Tensor:
        """Move a run's only centre to the mean of all rows, and return their keys to it."""
        fill(self.labels, 0)
        self._counters._zero()
        self._count_all()
        self._move_all()
        return self.own_keys()
