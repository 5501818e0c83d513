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
_LONG_CHUNK_BYTES = 8 * 2**20  # Python hands out the shorter ones too slowly for a large upload.
_SMALL_BYTES = 256
_MOST_THREADS = 12
_WRITE_COMBINED = driver.CU_MEMHOSTALLOC_WRITECOMBINED  # Quicker to fill, and slow to read.


class _Slot:
    """A pinned buffer, and the event that says when the bus is done with it."""

    def __init__(self, n_bytes: int, flags: int = 0) -> None:
        self.address = checked(driver.cuMemHostAlloc(n_bytes, flags))
        self.event = new_event()


class Stager:
    def __init__(self, context: PrimaryContext, stream: Any) -> None:
        self._context = context
        self._stream = stream
        self.upload_stream, self._uploaded = new_stream(), new_event()
        self._threads = BackgroundThreads(min(_MOST_THREADS, os.cpu_count() or 1))
        self._local = threading.local()
        self._small_slots: SimpleQueue[_Slot] = SimpleQueue()

    def _upload_slot(self) -> _Slot:
        """Return this thread's two in turn, once the bus is done with them."""
        slots = vars(self._local).setdefault("upload_slots", [])
        slots.append(slots.pop(0) if len(slots) == 2 else _Slot(_LONG_CHUNK_BYTES, _WRITE_COMBINED))
        checked(driver.cuEventSynchronize(slots[-1].event))
        return slots[-1]

    def _download_slot(self) -> _Slot:
        if not hasattr(self._local, "download_slot"):
            self._local.download_slot = _Slot(CHUNK_BYTES)
        return self._local.download_slot

    def _in_chunks(self, n_bytes: int, size: int, move: Callable[[int, int], None]) -> None:
        def run(start: int) -> None:
            with self._context:
                move(start, min(size, n_bytes - start))

        jobs = [self._threads.submit(run, start) for start in range(0, n_bytes, size)]
        try:
            for job in jobs:
                job.result()
        finally:  # No thread may touch the host array once the caller has it back.
            wait([job for job in jobs if not job.cancel()])

    def upload(self, host: int, target: int, n_bytes: int) -> None:
        """Copy on `upload_stream`. The queue's later work waits for the copy."""
        stream = self.upload_stream
        is_long = n_bytes >= _MOST_THREADS * _LONG_CHUNK_BYTES

        def move(start: int, size: int) -> None:
            slot = self._upload_slot()
            ctypes.memmove(slot.address, host + start, size)
            checked(driver.cuMemcpyHtoDAsync(target + start, slot.address, size, stream))
            checked(driver.cuEventRecord(slot.event, stream))

        try:
            self._in_chunks(n_bytes, _LONG_CHUNK_BYTES if is_long else CHUNK_BYTES, move)
        finally:
            checked(driver.cuEventRecord(self._uploaded, stream))
            checked(driver.cuStreamWaitEvent(self._stream, self._uploaded, 0))

    def download(self, source: int, host: int, n_bytes: int) -> None:
        def move(start: int, size: int) -> None:
            slot = self._download_slot()
            checked(driver.cuMemcpyDtoHAsync(slot.address, source + start, size, self._stream))
            checked(driver.cuEventRecord(slot.event, self._stream))
            checked(driver.cuEventSynchronize(slot.event))
            ctypes.memmove(host + start, slot.address, size)

        self._in_chunks(n_bytes, CHUNK_BYTES, move)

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
