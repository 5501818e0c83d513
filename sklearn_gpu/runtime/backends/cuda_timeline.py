"""Knowing which earlier work an upload has to wait for, without an event per kernel.

Each large upload ends an epoch with an event on the queue's stream, and each block remembers the
last epoch in which work used it. So while kernels read one buffer, the next can be filled.
"""

import threading
from dataclasses import dataclass

from cuda.bindings import driver

from .cuda_driver import checked, new_event

_KEPT_EPOCHS = 8


@dataclass(slots=True)
class Use:
    epoch: int = -1


class Timeline:
    """Set a `Use` to `epoch` after submitting the work: the event that ends it then covers that."""

    def __init__(self, stream: driver.CUstream) -> None:
        self.epoch = 0
        self.of_any_block = Use()  # For work whose blocks aren't known.
        self._stream = stream
        self._ends = [new_event() for _ in range(_KEPT_EPOCHS)]
        self._lock = threading.RLock()

    def end_epoch(self) -> int:
        with self._lock:
            ended, self.epoch = self.epoch, self.epoch + 1
            checked(driver.cuEventRecord(self._ends[ended % _KEPT_EPOCHS], self._stream))
            return ended

    def hold_back(self, stream: driver.CUstream, use: Use) -> None:
        """End this epoch, and make another stream wait for the work that used a block."""
        with self._lock:
            ended = self.end_epoch()
            needed = min(ended, max(use.epoch, self.of_any_block.epoch, ended - _KEPT_EPOCHS + 1))
            checked(driver.cuStreamWaitEvent(stream, self._ends[needed % _KEPT_EPOCHS], 0))
