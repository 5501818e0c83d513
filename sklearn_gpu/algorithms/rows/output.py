"""Results that are written a slice at a time, to the host or to the device that has the input."""

import numpy as np

from ...kernels.codecs import Segment
from ...runtime import Tensor
from .rows import Rows

Array = np.ndarray | Tensor


def copy_array(source: Array, target: Array) -> None:
    """Copy, wherever each of the two is."""
    if isinstance(source, Tensor):
        source.copy_to(target) if isinstance(target, Tensor) else source.download(target)
    elif isinstance(target, Tensor):
        target.upload(source)
    else:
        target[...] = source


class Output:
    """A result with one row for each of `rows`: a tensor if they came as one, else an array.

    With `in_place`, kernels write straight to the array if they can.
    """

    def __init__(
        self, rows: Rows, row_shape: tuple[int, ...], dtype: str, in_place: bool = False
    ) -> None:
        shape, budget = (rows.shape[0], *row_shape), rows.budget
        self.values: Array
        whole: Tensor | None
        if rows.is_on_device:
            self.values = whole = budget.result(shape, dtype)
        else:
            self.values = np.empty(shape, dtype)
            whole = Tensor._borrow(self.values, rows.device, read_only=False) if in_place else None
        self._is_whole = whole is not None
        buffer_shape = rows.placement.slice_rows, *row_shape
        self._buffer = budget.empty(buffer_shape, dtype) if whole is None else whole

    def place_for(self, x: Segment) -> Tensor:
        """Return where a kernel should write these rows. Call `collect` when it has."""
        return self._buffer[x.start : x.stop] if self._is_whole else self._buffer[: len(x.rows)]

    def collect(self, x: Segment) -> None:
        if isinstance(self.values, Tensor):
            return
        if self._is_whole:
            self._buffer.device.queue.wait()
        else:
            self.place_for(x).download(self.values[x.start : x.stop])
