"""Results that are written a slice at a time, to the host or to the device that has the input."""

from typing import Any

import numpy as np

from ..runtime import Tensor
from ..runtime.budget import for_results
from .slices import SlicedRows


class Output:
    """A result with one row for each of `rows`: a tensor if they came as one, else an array."""

    def __init__(self, rows: SlicedRows, row_shape: tuple[int, ...], dtype: Any) -> None:
        shape = (rows.shape[0], *row_shape)
        self._on_device = isinstance(rows.X, Tensor)
        self._buffer = (
            for_results(shape, dtype, rows.device)
            if self._on_device
            else Tensor.empty((rows.capacity, *row_shape), dtype, device=rows.device)
        )
        self.values: Any = self._buffer if self._on_device else np.empty(shape, dtype)

    def slice(self, start: int, size: int) -> Tensor:
        """Return where a kernel should write these rows. Call `collect` when it has."""
        first = start if self._on_device else 0
        return self._buffer[first : first + size]

    def collect(self, start: int, size: int) -> None:
        if not self._on_device:
            self._buffer[:size].download(self.values[start : start + size])
