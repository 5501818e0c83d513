"""Bringing a host matrix to the device, as contiguous rows of the dtype in which it is read."""

from collections.abc import Generator
from concurrent.futures import wait
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from functools import cached_property

from ...kernels.basic.widen import make_widen_kernel
from ...kernels.budget import Budget
from ...kernels.tuning import ceil_div
from ...kernels.workspace import Workspace
from ...runtime import Tensor
from ...runtime.background import BackgroundThreads
from ...runtime.memory import pool_of
from .matrix import Matrix, Reordered, dense, unconverted
from .placement import layout_on_host, n_buffers


class Staging:
    """The buffers through which slices of up to `capacity` rows arrive."""

    def __init__(self, X: Matrix, capacity: int, budget: Budget) -> None:
        self._X, self._device, self._capacity = X, budget.device, capacity
        layout, (n_rows, n_features) = layout_on_host(X, budget.device), X.shape
        is_there = isinstance(X, Reordered) and X.is_on_device  # Then no upload needs hiding.
        n_sets = 1 if is_there else min(n_buffers(budget.device), ceil_div(n_rows, capacity))
        self._rows = [
            Workspace(budget, rows=((capacity, n_features), X.dtype)) for _ in range(n_sets)
        ]
        self._step, self._host_bytes, self._words = capacity, 0, []
        row_bytes = n_features * X.dtype.itemsize
        if layout == "narrow":
            self._step = max(1, min(capacity, budget.slice_bytes(n_shares=4) // row_bytes))
            n_words = ceil_div(self._step * n_features * unconverted(X).itemsize, 4)
            self._words = [Workspace(budget, words=(n_words, "int32")) for _ in range(n_sets)]
        elif layout != "plain" and not is_there:
            self._step = max(1, min(capacity, budget.slice_bytes() // 4 // row_bytes))
            self._host_bytes = self._step * row_bytes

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
            if isinstance(self._X, Reordered) and self._X.is_on_device:
                self._X.gather(rows, part)
            elif words is None:
                part.upload(dense(self._X[rows]))
            else:
                values = unconverted(self._X)[rows]
                make_widen_kernel(values.dtype, device=self._device)(values, words, part)
        return target

    def fill(self, whole: Tensor) -> None:
        """Bring all the rows."""
        with self._host_buffer():
            self._bring(0, whole, self._words_for(0))

    def slices(self, part: range) -> Generator[tuple[int, Tensor], None, None]:
        """Yield each slice's first row number and its rows, which last until the next is taken."""
        firsts = part[:: self._capacity]
        n_sets = min(len(self._rows), len(firsts))
        buffers = [(self._rows[i].get().rows, self._words_for(i)) for i in range(n_sets)]

        def bring(number: int) -> Tensor:
            rows, words = buffers[number % n_sets]
            return self._bring(firsts[number], rows[: part.stop - firsts[number]], words)

        with self._host_buffer():
            if n_sets == 1:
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
