"""Repeating a sequence of kernels without the Python that chose them.

On a GPU, choosing and checking a launch takes longer than most small kernels run.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

from .backends import Queue

Step = Callable[[], None]

_REPLAYS_BEFORE_CHAINING = 3  # Making a chain costs as much as several replays.


class Command(NamedTuple):
    """A call of a queue's method that submits work or waits for it, and the tensors it needs."""

    queue: Queue
    operation: str
    arguments: tuple[object, ...]
    tensors: object

    def run(self) -> None:
        getattr(self.queue, self.operation)(*self.arguments)


class _State(threading.local):
    recorded: list[Command] | None = None


_state = _State()


def is_recording() -> bool:
    return _state.recorded is not None


def submit(command: Command) -> None:
    """Queue work on the device, and note it if this thread is recording."""
    if _state.recorded is not None:
        _state.recorded.append(command)
    command.run()


class Replayed:
    """Runs `job` at the first call, and only the device's part at later ones.

    The job must do the same to the same tensors each time, on one device, and must not upload or
    download.
    """

    def __init__(self, job: Step) -> None:
        self.job = job
        self._commands: list[Command] | None = None
        self._chain: Step | None = None
        self._n_replays = 0

    def __call__(self) -> None:
        if self._chain is not None:
            self._chain()
        elif self._commands is None:
            self._record()
        else:
            self._replay(self._commands)

    def _record(self) -> None:
        _state.recorded = []
        try:
            self.job()
            self._commands = _state.recorded
        finally:
            _state.recorded = None

    def _replay(self, commands: list[Command]) -> None:
        for command in commands:
            command.run()
        self._n_replays += 1
        if self._n_replays == _REPLAYS_BEFORE_CHAINING and commands:
            if any(command.operation in ("wait", "catch_up") for command in commands):
                return
            chain = getattr(commands[0].queue, "chain", None)
            self._chain = chain and chain(commands)
