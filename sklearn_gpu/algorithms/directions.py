"""The rows that a metric compares: for cosine and correlation, their directions."""

from collections.abc import Iterator

import numpy as np

from ..kernels.basic.extent import Extent
from ..kernels.basic.metrics import ANGULAR, Metric
from ..kernels.basic.unit_rows import ADDED_FEATURES, GREATEST_VALUE, make_unit_rows_kernel
from ..kernels.tuning import rows_per_slice
from ..runtime import Device, Tensor
from .slices import Matrix, SlicedRows


class _Directions(SlicedRows):
    """Another matrix's slices, each validated and then scaled to rows of length 1."""

    def __init__(self, source: SlicedRows, metric: Metric, are_queries: bool) -> None:
        self.X, self.device, self.capacity = source.X, source.device, source.capacity
        self.shape = source.shape[0], source.shape[1] + ADDED_FEATURES
        self.dtype, self.is_kept = np.dtype("float64"), False
        self._source = source
        self._scale = make_unit_rows_kernel(source.dtype, metric, are_queries, device=self.device)

    def _room(self, n_rows: int) -> Tensor:
        return Tensor.empty((n_rows, self.shape[1]), self.dtype, device=self.device)

    def __iter__(self) -> Iterator[tuple[int, Tensor]]:
        room = self._room(self.capacity)
        return ((start, self._scale(rows, room)) for start, rows in self._source.validated())

    def validated(self) -> Iterator[tuple[int, Tensor]]:
        return iter(self)

    def extent(self) -> Extent:
        self._source.extent()
        return Extent(greatest=GREATEST_VALUE)

    def host_rows(self, row_numbers: np.ndarray) -> np.ndarray:
        rows = Tensor.from_numpy(self._source.host_rows(row_numbers), device=self.device)
        return self._scale(rows, self._room(len(rows))).numpy()


def compared_rows(X: Matrix, metric: Metric, device: Device) -> SlicedRows:
    """Return the rows to search."""
    rows = SlicedRows(X, device)
    if metric.name not in ANGULAR:
        return rows
    if not rows.is_kept:
        capacity = rows_per_slice(device, X.shape[0], 8 * X.shape[1])
        return _Directions(SlicedRows(X, device, capacity), metric, are_queries=False)
    ((_, directions),) = _Directions(rows, metric, are_queries=False)
    return SlicedRows(directions, device)


def compared_queries(X: Matrix, metric: Metric, device: Device, capacity: int) -> SlicedRows:
    """Return the queries, for a single pass."""
    rows = SlicedRows(X, device, capacity)
    return _Directions(rows, metric, are_queries=True) if metric.name in ANGULAR else rows
