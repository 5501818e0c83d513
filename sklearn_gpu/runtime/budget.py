"""How work shares out the memory limit, and backs off when memory runs out all the same.

Half of the limit is for slices of rows, and a work buffer takes at most a sixteenth. Those shares
are a plan. The pool enforces the limit, and a job that it refuses runs again with half the shares.
The automatic limit moves with what is free, so under it the plan starts from the full sizes.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from .attempts import Attempt, current_attempt, in_progress
from .device import Device
from .errors import OutOfMemoryError
from .memory import memory_limit, pool_of
from .tensor import Tensor

Outcome = TypeVar("Outcome")

LEAST_BUFFER = 8 * 2**10  # With less, a slice would be all overhead.
BUFFERS_PER_LIMIT = 16
_MOST_HALVINGS = 16


def n_halvings() -> int:
    """Return how often the job in progress has run out of memory."""
    attempt = current_attempt()
    return 0 if attempt is None else attempt.halvings


def budget_key() -> tuple[int | None, int]:
    """Return what decides the sizes of slices and buffers, besides the device."""
    return memory_limit(), n_halvings()


def buffer_bytes(wanted: int) -> int:
    """Return the size for a work buffer that would take `wanted` bytes if memory were no object."""
    limit, halvings = budget_key()
    allowed = min(wanted, limit // BUFFERS_PER_LIMIT) if limit else wanted
    return max(allowed >> halvings, min(wanted, LEAST_BUFFER))


def _likely_free(device: Device) -> int:
    """Return a size of job that takes less time than asking the system what is free."""
    return 64 * 2**20 if device.kind == "cpu" else device.total_memory // 16


def fits(n_bytes: int, device: Device) -> bool:
    """Tell whether a job may plan on that much: within the limit, or most of what is free."""
    limit, halvings = budget_key()
    if halvings or (limit and n_bytes > limit):
        return False
    if n_bytes <= _likely_free(device):
        return True
    pool = pool_of(device)
    return n_bytes <= pool.measure_limit() - pool.automatic.in_swap


def for_results(shape: Any, dtype: Any, device: Device) -> Tensor:
    """Allocate on the device, but outside a memory limit that is set, or has no room to spare."""
    if not memory_limit() and not n_halvings():
        with suppress(OutOfMemoryError):
            return Tensor._allocate(shape, dtype, "C", device, False)
    return Tensor._allocate(shape, dtype, "C", device, False, counted=False)


def per_row(shape: Any, dtype: Any, device: Device) -> Tensor:
    """Allocate a few numbers for each row of the data, as :func:`for_results` does.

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
    if current_attempt() is not None:  # The enclosing job starts again.
        return job()
    for halvings in range(_MOST_HALVINGS + 1):
        try:  # Ctrl-C may come as soon as it is set.
            in_progress.set(Attempt(halvings))
            return job()
        except OutOfMemoryError as error:
            reason = str(error)  # Not the error, whose traceback holds the job's tensors.
            if halvings and buffer_bytes(wanted) <= LEAST_BUFFER:
                break
        finally:
            in_progress.set(None)
    limit, pool = memory_limit(), pool_of(device)
    pool.release_caches()
    needed = least_needed() + pool.stats["in_use"]
    if limit and limit < needed:
        raise OutOfMemoryError(
            f"memory_limit is too small: one slice needs up to {needed:,} bytes, and the limit "
            f"is {limit:,} bytes."
        )
    if not limit and pool.automatic.n_bytes < needed:
        raise OutOfMemoryError(
            f"Too little memory is free on {device}: one slice needs up to {needed:,} bytes, and "
            f"{pool.automatic.explained(needed)}"
        )
    raise OutOfMemoryError(f"Even the smallest slices don't fit. {reason}")
