"""Copies between pageable host memory and a GPU.

The driver moves pageable memory through one thread. Here several threads each fill a pinned
buffer while the bus empties another. Uploads have a stream of their own, to run beside kernels.
"""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from queue import Empty, SimpleQueue

import numpy as np
from cuda.bindings import driver

from ..background import BackgroundThreads
from .cuda_driver import PrimaryContext, checked, new_event, new_stream

CHUNK_BYTES = 4 * 2**20
_LONG_CHUNK_BYTES = 8 * 2**20  # Python hands out the shorter ones too slowly for a large upload.
_SMALL_BYTES = 4096
_MOST_THREADS = 12
_WRITE_COMBINED = driver.CU_MEMHOSTALLOC_WRITECOMBINED  # Quicker to fill, and slow to read.

_Move = Callable[[int, int], None]  # Takes a chunk's first byte and its size.


class _Slot:
    """A pinned buffer, and the event that says when the bus is done with it."""

    def __init__(self, n_bytes: int, flags: int = 0) -> None:
        self.address = checked(driver.cuMemHostAlloc(n_bytes, flags))
        self.event = new_event()


class Stager:
    def __init__(self, context: PrimaryContext, stream: driver.CUstream) -> None:
        self._context = context
        self._stream = stream
        self.upload_stream, self._uploaded = new_stream(), new_event()
        # Apart, so that the results for an array's first pieces don't queue behind its last.
        n_threads = min(_MOST_THREADS, os.cpu_count() or 1)
        self._uploaders, self._downloaders = (BackgroundThreads(n_threads) for _ in range(2))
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

    def _in_chunks(
        self, threads: BackgroundThreads, ends: Sequence[int], size: int, move: _Move
    ) -> Generator[int, None, None]:
        """Yield each end once the bytes before it are moved. The threads go on meanwhile."""

        def run(start: int) -> None:
            with self._context:
                move(start, min(size, ends[-1] - start))

        n_done = 0
        with threads.running(run, zip(range(0, ends[-1], size))) as jobs:
            for end in ends:
                while n_done * size < end:
                    jobs[n_done].result()
                    n_done += 1
                yield end

    def _hand_over(self) -> None:
        """Make the queue's later work wait for the chunks that have been given to the bus."""
        with self._context:
            checked(driver.cuEventRecord(self._uploaded, self.upload_stream))
            checked(driver.cuStreamWaitEvent(self._stream, self._uploaded, 0))

    def upload(self, host: int, target: int, ends: Sequence[int]) -> Iterator[int]:
        """Copy on `upload_stream`. Yield each end once later work will see the bytes before it."""
        stream = self.upload_stream
        is_long = ends[-1] >= _MOST_THREADS * _LONG_CHUNK_BYTES
        chunk_bytes = _LONG_CHUNK_BYTES if is_long else CHUNK_BYTES

        def move(start: int, size: int) -> None:
            slot = self._upload_slot()
            ctypes.memmove(slot.address, host + start, size)
            checked(driver.cuMemcpyHtoDAsync(target + start, slot.address, size, stream))
            checked(driver.cuEventRecord(slot.event, stream))

        try:
            with closing(self._in_chunks(self._uploaders, ends, chunk_bytes, move)) as moved:
                for end in moved:
                    self._hand_over()
                    yield end
        except BaseException:  # Chunks on the bus must land before the block is used again.
            self._hand_over()
            raise

    def download(self, source: int, host: int, n_bytes: int) -> None:
        def move(start: int, size: int) -> None:
            slot = self._download_slot()
            checked(driver.cuMemcpyDtoHAsync(slot.address, source + start, size, self._stream))
            checked(driver.cuEventRecord(slot.event, self._stream))
            checked(driver.cuEventSynchronize(slot.event))
            ctypes.memmove(host + start, slot.address, size)

        list(self._in_chunks(self._downloaders, [n_bytes], CHUNK_BYTES, move))

    def download_later(self, source: int, array: np.ndarray) -> Callable[[], None]:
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

        # Also if it is never called. The stream orders a later copy behind this one.
        weakref.finalize(finish, self._small_slots.put, slot)
        return finish
