"""A matrix as the device sees it: a slice of dense rows at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels.basic.extent import Extent, make_extent_kernel
from ..kernels.basic.pairwise import check_pair
from ..kernels.basic.rows import take_rows
from ..kernels.screen.frame import Frame, sample_positions
from ..kernels.screen.pack import PackedRows, make_pack_kernel
from ..kernels.screen.screens import screen_for
from ..kernels.tuning import rows_per_slice
from ..kernels.workspace import Workspace
from ..runtime import Device, Tensor
from ..runtime.replay import Replayed

Matrix = Any  # A NumPy array, a CSR matrix or a tensor.

_KEPT_SPARSE_SLICES = 4


def dense(X: Matrix) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def _in_place(X: Matrix, device: Device) -> Tensor | None:
    if isinstance(X, Tensor):
        return X
    return None if sparse.issparse(X) else Tensor._borrow(np.asarray(X), device)


class SlicedRows:
    """Iterating gives each slice's first row number, and its rows as a tensor.

    Parameters
    ----------
    X : Matrix
    device : Device
    capacity : int, optional
        Rows in a slice, for a single pass. Without it the rows stay on the device as one slice,
        unless they are sparse and would take too much room dense.
    """

    def __init__(self, X: Matrix, device: Device, capacity: int | None = None) -> None:
        check_pair(X.shape, X.shape)
        self.X, self.device = X, device
        self.shape: tuple[int, int] = X.shape
        self.dtype: np.dtype = X.dtype
        self.capacity = capacity or rows_per_slice(
            device, X.shape[0], X.shape[1] * X.dtype.itemsize
        )
        self.is_kept = capacity is None and (
            not sparse.issparse(X) or X.shape[0] <= _KEPT_SPARSE_SLICES * self.capacity
        )
        self._whole = _in_place(X, device)
        if self.is_kept:
            self.capacity = X.shape[0]
            if self._whole is None:
                self._whole = Tensor.empty(self.shape, self.dtype, device=device)
                step = rows_per_slice(device, X.shape[0], X.shape[1] * X.dtype.itemsize)
                for start in range(0, X.shape[0], step):
                    self._whole[start : start + step].upload(dense(X[start : start + step]))
        self._staging = Workspace(device, rows=(self.slice_shape, self.dtype))

    @property
    def slice_shape(self) -> tuple[int, int]:
        return self.capacity, self.shape[1]

    def repeatable(self, job: Callable[[], None]) -> Callable[[], None]:
        """Make a pass over these rows cheaper to repeat, unless it has to bring them again."""
        return Replayed(job) if self.is_kept else job

    def __iter__(self) -> Iterator[tuple[int, Tensor]]:
        for start in range(0, self.shape[0], self.capacity):
            stop = min(start + self.capacity, self.shape[0])
            if self._whole is not None:
                yield start, self._whole[start:stop]
            else:
                rows = self._staging.get().rows[: stop - start]
                rows.upload(dense(self.X[start:stop]))
                yield start, rows

    def validated(self) -> Iterator[tuple[int, Tensor]]:
        """Iterate, and refuse a slice with NaN, infinity or values that are too large."""
        find_extent = make_extent_kernel(self.dtype, device=self.device)
        for start, rows in self:
            find_extent(rows, "X")
            yield start, rows

    def extent(self) -> Extent:
        """Measure the values, and refuse NaN, infinity and those that are too large."""
        find_extent, extent = make_extent_kernel(self.dtype, device=self.device), Extent()
        for _, rows in self:
            extent = extent.union(find_extent(rows, "X"))
        return extent

    def host_rows(self, row_numbers: np.ndarray) -> np.ndarray:
        if not isinstance(self.X, Tensor):
            return dense(self.X[row_numbers])
        numbers = Tensor.from_numpy(row_numbers.astype(np.int32), device=self.device)
        taken = Tensor.empty((len(numbers), self.shape[1]), self.dtype, device=self.device)
        return self.take(numbers, taken).numpy()

    def take(self, row_numbers: Tensor, target: Tensor) -> Tensor:
        """Copy rows to the start of `target`, without the host's help if they are on the device."""
        if self._whole is not None:
            return take_rows(self._whole, row_numbers, target)
        taken = target[: len(row_numbers)]
        taken.upload(self.host_rows(row_numbers.numpy()))
        return taken

    def frame(self, greatest: float) -> Frame:
        """Return a frame around these rows that holds magnitudes up to `greatest`."""
        origin = Tensor.empty(self.shape[1], "float64", device=self.device)
        return Frame.around(self.host_rows(sample_positions(*self.shape)), greatest, origin)


class PackedSlices:
    """Iterating gives each slice's first row number, and its rows packed for the screen."""

    def __init__(self, rows: SlicedRows, frame: Frame, role: str) -> None:
        self.rows, self.frame, self.screen = rows, frame, screen_for(rows.device, rows.shape[1])
        self._pack = make_pack_kernel(
            *(rows.slice_shape, rows.dtype, self.screen, role),
            reuse_result_buffer=not rows.is_kept,
            device=rows.device,
        )
        self._kept = [*self._packed(iter(rows))] if rows.is_kept else None

    def _packed(self, slices: Iterator[tuple[int, Tensor]]) -> Iterator[tuple[int, PackedRows]]:
        return ((start, self._pack(rows, self.frame)) for start, rows in slices)

    def __iter__(self) -> Iterator[tuple[int, PackedRows]]:
        return self._packed(iter(self.rows)) if self._kept is None else iter(self._kept)

    def validated(self) -> Iterator[tuple[int, PackedRows]]:
        return self._packed(self.rows.validated())
