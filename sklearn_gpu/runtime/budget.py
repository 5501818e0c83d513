"""How work shares out the memory limit, and backs off when memory runs out all the same.

Half of the limit is for slices of rows, and a work buffer takes at most a sixteenth. Those shares
are a plan. The pool enforces the limit, and a job that it refuses runs again with half the shares.
"""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from .device import Device
from .errors import OutOfMemoryError
from .memory import idle_bytes_allowed, memory_limit, pool_of
from .tensor import Tensor

Outcome = TypeVar("Outcome")

LEAST_BUFFER = 8 * 2**10  # With less, a slice would be all overhead.
BUFFERS_PER_LIMIT = 16
_MOST_HALVINGS = 16
_SURELY_FREE = 64 * 2**20  # Asking the system would take longer than work of this size.

# How often the job in progress has run out of memory. None outside a job.
_halvings: ContextVar[int | None] = ContextVar("halvings", default=None)


def n_halvings() -> int:
    return _halvings.get() or 0


def budget_key() -> tuple[int | None, int]:
    """Return what decides the sizes of slices and buffers, besides the device."""
    return memory_limit(), n_halvings()


def buffer_bytes(wanted: int) -> int:
    """Return the size for a work buffer that would take `wanted` bytes if memory were no object."""
    limit, halvings = budget_key()
    allowed = min(wanted, limit // BUFFERS_PER_LIMIT) if limit else wanted
    return max(allowed >> halvings, min(wanted, LEAST_BUFFER))


def _free_on_host() -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # In a container, its own limit comes first.
        most = int(Path("/sys/fs/cgroup/memory.max").read_text())
        used = psutil.Process().memory_info()
        free = min(free, most - (used.rss - used.shared))
    return free


def _free_bytes(device: Device) -> int:
    """Return what the device could give us, if we dropped all that we hold."""
    ask = _free_on_host if device.kind == "cpu" else getattr(device.queue, "free_memory", None)
    stats = pool_of(device).stats
    return device.total_memory if ask is None else ask() + stats["in_use"] + stats["pooled"]


def fits(n_bytes: int, device: Device) -> bool:
    """Tell whether a job may plan on that much: within the limit, or most of what is free."""
    limit, halvings = budget_key()
    if halvings or (limit and n_bytes > limit):
        return False
    surely_free = _SURELY_FREE if device.kind == "cpu" else idle_bytes_allowed(device)
    return n_bytes <= surely_free or n_bytes <= 0.9 * _free_bytes(device)


def for_results(shape: Any, dtype: Any, device: Device) -> Tensor:
    """Allocate on the device, but outside the memory limit if one is set."""
    return Tensor._allocate(shape, dtype, "C", device, False, counted=not memory_limit())


def per_row(shape: Any, dtype: Any, device: Device) -> Tensor:
    """Allocate a few numbers for each row of the data, outside the memory limit if one is set.

    On a GPU that has no room for them, they are in host memory that its kernels can address. So
    no kernel may use atomics on them, and ``numpy()`` may give a view.
    """
    if device.kind == "cpu":
        return for_results(shape, dtype, device)
    if n_halvings() < 2:
        with suppress(OutOfMemoryError):
            return for_results(shape, dtype, device)
    return Tensor._allocate(shape, dtype, "C", device, True, counted=False)


def in_smaller_slices(
    job: Callable[[], Outcome], device: Device, wanted: int, least_needed: Callable[[], int]
) -> Outcome:
    """Run a job that may be repeated, with smaller buffers each time that memory runs out.

    `wanted` is as in :func:`buffer_bytes`. `least_needed` gives bytes that would be enough.
    """
    if _halvings.get() is not None:  # The enclosing job starts again.
        return job()
    for halvings in range(_MOST_HALVINGS + 1):
        token = _halvings.set(halvings)
        try:
            return job()
        except OutOfMemoryError as error:
            reason = str(error)  # Not the error, whose traceback holds the job's tensors.
            if halvings and buffer_bytes(wanted) <= LEAST_BUFFER:
                break
        finally:
            _halvings.reset(token)
    limit, pool = memory_limit(), pool_of(device)
    pool.make_room(1, 0)
    needed = least_needed() + pool.stats["in_use"]
    if limit and limit < needed:
        raise OutOfMemoryError(
            f"memory_limit is too small: one slice needs up to {needed:,} bytes, and the limit "
            f"is {limit:,} bytes."
        )
    raise OutOfMemoryError(f"Even the smallest slices don't fit. {reason}")
