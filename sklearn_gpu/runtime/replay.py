"""Repeating a sequence of kernels without the Python that chose them.

On a GPU, choosing and checking a launch takes longer than most small kernels run.
"""

import threading
from collections.abc import Callable
from typing import Any

Step = Callable[[], None]


class _State(threading.local):
    # Each step, with the tensors whose memory it needs.
    recorded: list[tuple[Step, Any]] | None = None


_state = _State()


def submit(step: Step, tensors: Any) -> None:
    """Queue work on the device, and note it if this thread is recording."""
    if _state.recorded is not None:
        _state.recorded.append((step, tensors))
    step()


class Replayed:
    """Runs `job` at the first call, and only the device's part at later ones.

    The job must do the same to the same tensors each time, and must not upload or download.
    """

    def __init__(self, job: Step) -> None:
        self.job = job
        self._recorded: list[tuple[Step, Any]] | None = None

    def __call__(self) -> None:
        if self._recorded is not None:
            for step, _ in self._recorded:
                step()
            return
        _state.recorded = []
        try:
            self.job()
            self._recorded = _state.recorded
        finally:
            _state.recorded = None
