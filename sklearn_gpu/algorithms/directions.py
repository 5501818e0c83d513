"""The rows that a metric compares: for cosine and correlation, their directions."""

from collections.abc import Iterator
from itertools import starmap

import numpy as np

from ..kernels.basic.extent import Extent
from ..kernels.basic.metrics import ANGULAR, Metric
from ..kernels.basic.unit_rows import ADDED_FEATURES, GREATEST_VALUE, make_unit_rows_kernel
from ..kernels.workspace import Workspace
from ..runtime import Device, Tensor
from .host_matrix import Matrix
from .slices import SlicedRows


class _Directions(SlicedRows):
    """Another matrix's slices, each scaled to rows of length 1."""

    def __init__(self, source: SlicedRows, metric: Metric, are_queries: bool) -> None:
        self.X, self.device, self.capacity = source.X, source.device, source.capacity
        self.shape = source.shape[0], source.shape[1] + ADDED_FEATURES
        self.dtype, self.is_kept = np.dtype("float64"), False
        self._source = source
        self._scale = make_unit_rows_kernel(source.dtype, metric, are_queries, device=self.device)
        self._work = Workspace(self.device, room=(self.slice_shape, self.dtype))

    def _scaled(self, slices: Iterator[tuple[int, Tensor]]) -> Iterator[tuple[int, Tensor]]:
        room = self._work.get().room
        return starmap(lambda first, rows: (first, self._scale(rows, room)), slices)

    def between(self, start: int, stop: int) -> Iterator[tuple[int, Tensor]]:
        return self._scaled(self._source.between(start, stop))

    def validated(self, part: tuple[int, int] | None = None) -> Iterator[tuple[int, Tensor]]:
        return self._scaled(self._source.validated(part))

    def extent(self) -> Extent:
        self._source.extent()
        return Extent(greatest=GREATEST_VALUE)

    def host_rows(self, row_numbers: np.ndarray) -> np.ndarray:
        rows = Tensor.from_numpy(self._source.host_rows(row_numbers), device=self.device)
        room = Tensor.empty((len(rows), self.shape[1]), self.dtype, device=self.device)
        return self._scale(rows, room).numpy()


class _KeptDirections(SlicedRows):
    """Directions that were validated as they were made, so that they need no measuring."""

    def extent(self) -> Extent:
        return Extent(greatest=GREATEST_VALUE)


def compared_rows(X: Matrix, metric: Metric, device: Device) -> SlicedRows:
    """Return the rows to search."""
    if metric.name not in ANGULAR:
        return SlicedRows(X, device)
    rows = SlicedRows(X, device, derived_bytes=8 * (X.shape[1] + ADDED_FEATURES))
    if not rows.is_kept:
        return _Directions(rows, metric, are_queries=False)
    ((_, directions),) = _Directions(rows, metric, are_queries=False).validated()
    del rows  # Frees a copy on the device before the packed one is made.
    return _KeptDirections(directions, device)


def compared_queries(X: Matrix, metric: Metric, device: Device, capacity: int) -> SlicedRows:
    """Return the queries, for a single pass."""
    rows = SlicedRows(X, device, capacity)
    return _Directions(rows, metric, are_queries=True) if metric.name in ANGULAR else rows
