"""Keeping a CPU's queue short, so that no wait for it outlasts a user's patience after Ctrl-C.

Under a limit on threads it stays empty. A caller that ran ahead would be one thread too many.
"""

from collections import deque
from contextlib import suppress
from typing import Protocol

from ..threads import must_spare_cores

_MOST_LAUNCHES = 4


class Event(Protocol):
    def wait(self) -> None: ...


class Backlog:
    """The events of the latest launches."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque()

    def add(self, event: Event) -> None:
        """Note a launch, and wait until only a few are unfinished."""
        if must_spare_cores():
            event.wait()
            return
        self._events.append(event)
        with suppress(IndexError):  # Other threads take events too.
            while len(self._events) > _MOST_LAUNCHES:
                self._events.popleft().wait()
