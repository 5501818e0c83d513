"""Whether k-means skips the work that bounds prove needless. No result depends on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..kernels.kmeans.assign_tensor import is_narrow_on
from ..kernels.screen.screens import Screen

# With less, the bounds' setup and launches would show where they decide nothing.
_LEAST_WORK_PER_CORE = 2**26
_LEAST_ROWS_PER_CENTRE = 16
_FEATURES_PER_SCORE = 12  # Ranking a score takes as long as multiplying this many.
# A GPU's pass must take about 5 ms, since the host's part of a pruned one takes nearly 2.
_LEAST_WORK_PER_GPU_UNIT = {"tensor": 2**33, "tiled": 2**30}
_LEAST_GPU_CENTRES = 1024  # With fewer, gathering a row takes about as long as scoring it.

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


def gpu_bounds_may_pay(
    shape: tuple[int, int], n_centres: int, screen: Screen, n_units: int
) -> bool:
    """Narrow rows on tensor cores have a faster kernel than the one that bounds need."""
    n_rows, n_features = shape
    work = n_rows * n_centres * (n_features + _FEATURES_PER_SCORE)
    return (
        _LEAST_GPU_CENTRES <= n_centres <= n_rows // _LEAST_ROWS_PER_CENTRE
        and work >= _LEAST_WORK_PER_GPU_UNIT[screen.form] * n_units
        and not is_narrow_on(screen, n_features)
    )


def is_wanted(pays: bool) -> bool:
    forced = _forced.get()
    return pays if forced is None else forced
