"""Results that are written a slice at a time, to the host or to the device that has the input."""

from typing import Any

import numpy as np

from ..runtime import Device, Tensor
from ..runtime.budget import for_results
from ..runtime.memory import writes_to_host
from .host_matrix import Matrix
from .slices import SlicedRows


def needs_no_buffer(X: Matrix, device: Device) -> bool:
    """Tell whether kernels can write the results for these rows straight to their place."""
    return isinstance(X, Tensor) or writes_to_host(device)


class Output:
    """A result with one row for each of `rows`: a tensor if they came as one, else an array.

    With `in_place`, kernels write straight to the array if they can.
    """

    def __init__(
        self, rows: SlicedRows, row_shape: tuple[int, ...], dtype: Any, in_place: bool = False
    ) -> None:
        shape, device = (rows.shape[0], *row_shape), rows.device
        self.values: Any
        whole: Tensor | None
        if isinstance(rows.X, Tensor):
            self.values = whole = for_results(shape, dtype, device)
        else:
            self.values = np.empty(shape, dtype)
            whole = Tensor._borrow(self.values, device, read_only=False) if in_place else None
        self._is_whole = whole is not None
        self._buffer = (
            Tensor.empty((rows.capacity, *row_shape), dtype, device=device)
            if whole is None
            else whole
        )

    def slice(self, start: int, size: int) -> Tensor:
        """Return where a kernel should write these rows. Call `collect` when it has."""
        first = start if self._is_whole else 0
        return self._buffer[first : first + size]

    def collect(self, start: int, size: int) -> None:
        if not self._is_whole:
            self._buffer[:size].download(self.values[start : start + size])
        elif self.values is not self._buffer:
            self._buffer.device.queue.wait()
