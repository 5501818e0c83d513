"""Values that are kept beside estimators, outside their state."""

import weakref
from typing import Any


class SideTable:
    """Holds a value for as long as its owner lives. It goes by identity: owners may lack a hash."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Any, weakref.finalize]] = {}

    def get(self, owner: object, default: Any = None) -> Any:
        return self._entries.get(id(owner), (default,))[0]

    def __setitem__(self, owner: object, value: Any) -> None:
        self.discard(owner)
        finalizer = weakref.finalize(owner, self._entries.pop, id(owner), None)
        finalizer.atexit = False  # Other exit handlers may still search.
        self._entries[id(owner)] = value, finalizer

    def discard(self, owner: object) -> None:
        if entry := self._entries.pop(id(owner), None):
            entry[1].detach()

    def clear(self) -> None:
        for _, finalizer in self._entries.copy().values():
            finalizer.detach()
        self._entries.clear()
