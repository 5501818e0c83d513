"""Copies between pageable host memory and a GPU.

The driver moves pageable memory through one thread. Here several threads each fill a pinned
buffer while the bus empties another. Uploads have a stream of their own, to run beside kernels.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import wait
from queue import Empty, SimpleQueue
from typing import Any

from cuda.bindings import driver

from ..background import BackgroundThreads
from .cuda_driver import PrimaryContext, checked, new_event, new_stream

CHUNK_BYTES = 4 * 2**20
_SMALL_BYTES = 256
_MOST_THREADS = 8


class _Slot:
    """A pinned buffer, and the event that says when the bus is done with it."""

    def __init__(self, n_bytes: int = CHUNK_BYTES) -> None:
        self.address = checked(driver.cuMemHostAlloc(n_bytes, 0))
        self.event = new_event()


class Stager:
    def __init__(self, context: PrimaryContext, stream: Any) -> None:
        self._context = context
        self._stream = stream
        self.upload_stream, self._uploaded = new_stream(), new_event()
        self._threads = BackgroundThreads(min(_MOST_THREADS, os.cpu_count() or 1))
        self._local = threading.local()
        self._small_slots: SimpleQueue[_Slot] = SimpleQueue()

    def _next_slot(self) -> _Slot:
        slots = getattr(self._local, "slots", None) or [_Slot(), _Slot()]
        self._local.slots = slots[::-1]
        checked(driver.cuEventSynchronize(slots[0].event))
        return slots[0]

    def _in_chunks(self, n_bytes: int, move: Callable[[_Slot, int, int], None]) -> None:
        def run(start: int) -> None:
            with self._context:
                move(self._next_slot(), start, min(CHUNK_BYTES, n_bytes - start))

        jobs = [self._threads.submit(run, start) for start in range(0, n_bytes, CHUNK_BYTES)]
        try:
            for job in jobs:
                job.result()
        finally:  # No thread may touch the host array once the caller has it back.
            wait([job for job in jobs if not job.cancel()])

    def upload(self, host: int, target: int, n_bytes: int) -> None:
        """Copy on `upload_stream`. The queue's later work waits for the copy."""
        stream = self.upload_stream

        def move(slot: _Slot, start: int, size: int) -> None:
            ctypes.memmove(slot.address, host + start, size)
            checked(driver.cuMemcpyHtoDAsync(target + start, slot.address, size, stream))
            checked(driver.cuEventRecord(slot.event, stream))

        try:
            self._in_chunks(n_bytes, move)
        finally:
            checked(driver.cuEventRecord(self._uploaded, stream))
            checked(driver.cuStreamWaitEvent(self._stream, self._uploaded, 0))

    def download(self, source: int, host: int, n_bytes: int) -> None:
        def move(slot: _Slot, start: int, size: int) -> None:
            checked(driver.cuMemcpyDtoHAsync(slot.address, source + start, size, self._stream))
            checked(driver.cuEventRecord(slot.event, self._stream))
            checked(driver.cuEventSynchronize(slot.event))
            ctypes.memmove(host + start, slot.address, size)

        self._in_chunks(n_bytes, move)

    def download_later(self, source: int, array: Any) -> Callable[[], None]:
        """Queue a small copy. Return what waits for it, but not for the work queued after it."""
        assert array.nbytes <= _SMALL_BYTES
        with self._context:
            try:
                slot = self._small_slots.get_nowait()
            except Empty:
                slot = _Slot(_SMALL_BYTES)
            checked(driver.cuMemcpyDtoHAsync(slot.address, source, array.nbytes, self._stream))
            checked(driver.cuEventRecord(slot.event, self._stream))

        def finish() -> None:
            checked(driver.cuEventSynchronize(slot.event))
            ctypes.memmove(array.ctypes.data, slot.address, array.nbytes)
            self._small_slots.put(slot)

        return finish
