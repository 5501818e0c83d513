"""Whether k-means skips the work that bounds prove needless. No result depends on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..kernels.screen.screens import Screen

# With less, the bounds' setup and launches would show where they decide nothing.
_LEAST_WORK_PER_CORE = 2**26
_LEAST_ROWS_PER_CENTRE = 16
_FEATURES_PER_SCORE = 12  # Ranking a score takes as long as multiplying this many.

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


def bounds_may_pay(n_rows: int, n_features: int, n_centres: int, n_cores: int = 2) -> bool:
    """Tell whether Lloyd's algorithm should try bounds on a sample."""
    has_rows = n_rows >= _LEAST_ROWS_PER_CENTRE * n_centres
    work = n_rows * n_centres * (n_features + _FEATURES_PER_SCORE)
    return has_rows and work >= _LEAST_WORK_PER_CORE * max(n_cores, 2)


def prunes(screen: Screen, pays: bool) -> bool:
    """Only the vector form can: on a GPU, every row is scored."""
    forced = _forced.get()
    return screen.form == "vector" and (pays if forced is None else forced)
