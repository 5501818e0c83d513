"""How a job shares out the memory limit, and backs off when memory runs out all the same.

Half of the limit is for slices of rows, and a work buffer takes at most a sixteenth. The pool
enforces the limit, and a job that it refuses runs again with half those shares. The automatic limit
moves with what is free, so under it a job starts from the full sizes.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Device, OutOfMemoryError, Tensor
from ..runtime.layout import ShapeLike
from ..runtime.memory import memory_limit, pool_of
from .tuning import power_of_two_above, tuning_for

Outcome = TypeVar("Outcome")

BUFFERS_PER_LIMIT = 16
_LEAST_BUFFER = 8 * 2**10  # With less, a slice would be all overhead.
_MOST_HALVINGS = 16


class Budget(NamedTuple):
    """The memory of one attempt at a job. Whatever sizes or allocates a job's buffers is given it.

    Attributes
    ----------
    device : Device
    limit : int or None
        The ``memory_limit``, unless it is the automatic one.
    full_slice : int
        Bytes of a slice, where memory is no object.
    likely_free : int
        Bytes of a job that takes less time than asking the system what is free.
    halvings : int
        How often the job has run out of memory.
    can_shrink : bool
        Whether it would run again. If not, its buffers are placed like a user's own tensors.
    """

    device: Device
    limit: int | None
    full_slice: int
    likely_free: int
    halvings: int = 0
    can_shrink: bool = True

    @classmethod
    def of(cls, device: Device) -> "Budget":
        """Return the budget of a first attempt, under the configured limit."""
        likely_free = 64 * 2**20 if device.uses_host_memory else device.total_memory // 16
        return cls(device, memory_limit(), tuning_for(device).slice_bytes, likely_free)

    def buffer_bytes(self, wanted: int) -> int:
        """Return the size of a buffer that would take `wanted` bytes if memory were no object."""
        allowed = min(wanted, self.limit // BUFFERS_PER_LIMIT) if self.limit else wanted
        return max(allowed >> self.halvings, min(wanted, _LEAST_BUFFER))

    def slice_bytes(self, n_shares: int = 1) -> int:
        """Return the most that one buffer should take, with that many shares of the limit."""
        wanted = min(self.full_slice, self.device.total_memory // 32)
        return min(wanted, n_shares * self.buffer_bytes(wanted))

    def rows_per_slice(self, n_rows: int, row_bytes: int, n_shares: int = 1) -> int:
        """Return a capacity in rows: a power of two, so that many row counts share a closure."""
        fitting = max(1, self.slice_bytes(n_shares) // max(row_bytes, 1))
        return min(power_of_two_above(n_rows), 1 << (fitting.bit_length() - 1))

    def room(self, wanted: int) -> int:
        """Return the bytes that a plan may count on. The system is asked if much is `wanted`."""
        if self.halvings:
            return 0
        free = self.likely_free
        if min(wanted, self.limit or wanted) > free:
            pool = pool_of(self.device)
            free = max(free, pool.measure_limit() - pool.automatic.in_swap)
        return min(free, self.limit or free)

    def empty(self, shape: ShapeLike, dtype: DTypeLike) -> Tensor:
        """Allocate within the limit, or raise ``OutOfMemoryError``."""
        counted = True if self.can_shrink else None
        return Tensor._allocate(shape, dtype, "C", self.device, False, counted=counted)

    def result(self, shape: ShapeLike, dtype: DTypeLike) -> Tensor:
        """Allocate what no slicing shrinks: outside a limit that is set, or has proved tight."""
        counted = False if self.limit or self.halvings else None
        return Tensor._allocate(shape, dtype, "C", self.device, False, counted=counted)

    def per_row(self, shape: ShapeLike, dtype: DTypeLike) -> Tensor:
        """Allocate a few numbers for each row of the data, like a :meth:`result`.

        On a GPU that has no room for them, they are in host memory that its kernels can address.
        So no kernel may use atomics on them, and ``numpy()`` may give a view.
        """
        if self.device.kind == "cpu":
            return self.result(shape, dtype)
        if self.halvings < 2:
            with suppress(OutOfMemoryError):
                return self.result(shape, dtype)
        return Tensor._allocate(shape, dtype, "C", self.device, True, counted=False)


def uploaded(values: np.ndarray, dtype: DTypeLike, budget: Budget) -> Tensor:
    """Return a copy on the device, within the limit."""
    tensor = budget.empty(values.shape, dtype)
    tensor.upload(values.astype(dtype, copy=False))
    return tensor


def shortage(budget: Budget, n_bytes: int, reason: str, inner: int) -> OutOfMemoryError:
    """Return the error of a job that needs so much. It won't advise less than an `inner` job."""
    pool = pool_of(budget.device)
    needed = max(n_bytes + pool.stats["in_use"], inner)
    if budget.limit and budget.limit < needed:
        error = OutOfMemoryError(
            f"memory_limit is too small: one slice needs up to {needed:,} bytes, and the limit "
            f"is {budget.limit:,} bytes."
        )
    elif not budget.limit and pool.automatic.n_bytes < needed:
        error = OutOfMemoryError(
            f"Too little memory is free on {budget.device}: one slice needs up to {needed:,} "
            f"bytes, and {pool.automatic.explained(needed)}"
        )
    else:
        return OutOfMemoryError(f"Even the smallest slices don't fit. {reason}")
    vars(error)["needed"] = needed
    return error


def within_memory(
    job: Callable[[Budget], Outcome],
    device: Device,
    n_features: int,
    n_held: int,
    n_limbs: Callable[[], int] = int,
    advice: Callable[[], int | None] = lambda: None,
) -> Outcome:
    """Run a job that may be repeated, with a smaller budget each time that memory runs out.

    No slicing shrinks its `n_held` centres or neighbours, nor the limbs of the centres' sums. An
    error advises a limit from those sizes, unless `advice` gives the bytes that the job needs.
    """
    budget, pool = Budget.of(device), pool_of(device)
    while True:
        try:
            pool.automatic.begin_job()
            return job(budget)
        except OutOfMemoryError as error:
            reason = str(error)  # Not the error, whose traceback holds the job's tensors.
            inner = getattr(error, "needed", 0)
        finally:
            pool.automatic.end_job()
        is_least = budget.halvings and budget.buffer_bytes(budget.full_slice) <= _LEAST_BUFFER
        if is_least or budget.halvings == _MOST_HALVINGS:
            break
        budget = budget._replace(halvings=budget.halvings + 1)
    pool.release_caches()
    each = n_features * (32 + 9 * n_limbs()) + 512
    raise shortage(budget, advice() or 2**20 + 2**13 * n_features + n_held * each, reason, inner)
