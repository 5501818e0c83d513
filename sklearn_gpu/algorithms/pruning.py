"""Whether k-means skips the work that bounds prove needless. No result depends on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..kernels.screen.screens import Screen

_forced: ContextVar[bool | None] = ContextVar("pruning", default=None)


@contextmanager
def forced_pruning(is_on: bool) -> Iterator[None]:
    """For tests and benchmarks: prune even where it doesn't pay, or never."""
    token = _forced.set(is_on)
    try:
        yield
    finally:
        _forced.reset(token)


def is_forced() -> bool:
    return _forced.get() is True


def prunes(screen: Screen, pays: bool) -> bool:
    """Only the vector form can: on a GPU, every row is scored."""
    forced = _forced.get()
    return screen.form == "vector" and (pays if forced is None else forced)
