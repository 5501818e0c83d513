"""Values that are kept beside estimators, outside their state."""

import weakref
from typing import Generic, TypeVar

Value = TypeVar("Value")


class SideTable(Generic[Value]):
    """Holds a value for as long as its owner lives. It goes by identity: owners may lack a hash."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Value, weakref.finalize]] = {}

    def get(self, owner: object) -> Value | None:
        return self._entries.get(id(owner), (None,))[0]

    def __setitem__(self, owner: object, value: Value) -> None:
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
