"""Bringing a host matrix to the device: a slice at a time, or whole in pieces."""

from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from functools import cached_property

from ..kernels.basic.widen import NARROW_TYPES, make_widen_kernel
from ..kernels.tuning import ceil_div, slice_bytes, tuning_for
from ..kernels.workspace import Workspace
from ..runtime import Device, Tensor
from ..runtime.background import BackgroundThreads
from ..runtime.memory import pool_of
from ..runtime.transfer import write_in_pieces
from .host_matrix import Matrix, dense, is_plain, unconverted

_PIECES_PER_SLICE = 8


def _is_narrow(X: Matrix, device: Device) -> bool:
    source = unconverted(X)
    return source.dtype in NARROW_TYPES and source.flags.c_contiguous and device.has_float64


def _n_buffers(device: Device) -> int:
    """A GPU fills one buffer while its kernels read the other. A CPU has no cores to spare."""
    return 2 if device.kind == "gpu" else 1


def staged_row_bytes(X: Matrix, device: Device) -> int:
    """Return what the buffers of a :class:`Staging` take for each row of a slice."""
    narrow = X.source.itemsize if _is_narrow(X, device) else 0
    return int(_n_buffers(device) * X.shape[1] * (X.dtype.itemsize + narrow))


def _piece_rows(X: Matrix, device: Device) -> int:
    piece_bytes = tuning_for(device).slice_bytes // _PIECES_PER_SLICE
    return ceil_div(piece_bytes, X.shape[1] * X.dtype.itemsize)


def comes_in_pieces(X: Matrix, device: Device) -> bool:
    """Tell whether the upload of all of X is long enough to work on its first rows meanwhile.

    Rows that need converting don't: beside the conversion, there is little to gain.
    """
    return device.kind == "gpu" and is_plain(X) and X.shape[0] > _piece_rows(X, device)


def arrivals(
    X: Matrix, device: Device, capacity: int | None = None
) -> Iterator[tuple[int, Tensor]]:
    """Upload what :func:`comes_in_pieces`. Yield each piece's first row, and all the rows so far.

    No piece has more than `capacity` rows. Without it there are two, which suits work that is much
    quicker than the upload: each piece takes some of the host's time from the uploading threads.
    """
    step = min(capacity, _piece_rows(X, device)) if capacity else X.shape[0] * 3 // 4
    whole, start = Tensor.empty(X.shape, X.dtype, device=device), 0
    for stop in write_in_pieces(whole, dense(X), step):
        yield start, whole[:stop]
        start = stop


class Staging:
    """The buffers through which slices of up to `capacity` rows arrive as contiguous floats."""

    def __init__(self, X: Matrix, device: Device, capacity: int) -> None:
        self._X, self._device, self._capacity = X, device, capacity
        self._widen = self._words = None
        n_buffers = min(_n_buffers(device), ceil_div(X.shape[0], capacity))
        self._rows = [
            Workspace(device, rows=((capacity, X.shape[1]), X.dtype)) for _ in range(n_buffers)
        ]
        self._step, self._host_bytes = capacity, 0
        if _is_narrow(X, device):
            self._widen = make_widen_kernel(X.source.dtype, device=device)
            n_words = ceil_div(capacity * X.shape[1] * X.source.itemsize, 4)
            self._words = [Workspace(device, words=(n_words, "int32")) for _ in range(n_buffers)]
        elif not is_plain(X):
            row_bytes = X.shape[1] * X.dtype.itemsize
            self._step = max(1, min(capacity, slice_bytes(device) // 4 // row_bytes))
            self._host_bytes = self._step * row_bytes

    @property
    def n_rows(self) -> int:
        """The rows that the buffers hold together."""
        return len(self._rows) * self._capacity

    @cached_property
    def _uploader(self) -> BackgroundThreads:
        """A thread, so that uploads overlap even with a caller who waits for each slice's work."""
        return BackgroundThreads(1)

    def _host_buffer(self) -> AbstractContextManager[None]:
        """Count the array that each step's rows are converted to."""
        n_bytes = self._host_bytes
        return pool_of(self._device).counting(n_bytes) if n_bytes else nullcontext()

    def _words_for(self, buffer: int) -> Tensor | None:
        return self._words[buffer].get().words if self._words else None

    def _bring(self, first_row: int, target: Tensor, words: Tensor | None) -> Tensor:
        for start in range(0, len(target), self._step):
            part = target[start : start + self._step]
            rows = slice(first_row + start, first_row + start + len(part))
            if self._widen and words is not None:
                self._widen(self._X.source[rows], words, part)
            else:
                part.upload(dense(self._X[rows]))
        return target

    def whole(self) -> Tensor:
        """Return all the rows, as a new tensor."""
        whole = Tensor.empty(self._X.shape, self._X.dtype, device=self._device)
        with self._host_buffer():
            return self._bring(0, whole, self._words_for(0))

    def slices(self, start: int, stop: int) -> Iterator[tuple[int, Tensor]]:
        """Yield each slice's first row number and its rows, which last until the next is taken."""
        firsts = range(start, stop, self._capacity)
        n_buffers = min(len(self._rows), len(firsts))
        buffers = [(self._rows[i].get().rows, self._words_for(i)) for i in range(n_buffers)]

        def bring(number: int) -> Tensor:
            rows, words = buffers[number % n_buffers]
            return self._bring(firsts[number], rows[: stop - firsts[number]], words)

        with self._host_buffer():
            if n_buffers == 1:
                yield from ((first, bring(number)) for number, first in enumerate(firsts))
                return
            expect_upload = getattr(self._device.queue, "expect_upload", lambda: None)
            in_settings = copy_context().run  # Conversions keep to the caller's limit on threads.
            coming = self._uploader.submit(in_settings, bring, 0)
            try:
                for number, first in enumerate(firsts):
                    rows = coming.result()
                    if number + 1 < len(firsts):
                        expect_upload()
                        coming = self._uploader.submit(in_settings, bring, number + 1)
                    yield first, rows
            finally:
                wait([coming])
