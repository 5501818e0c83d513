"""What a device has free, and the cap that ``memory_limit="auto"`` makes of it."""

from .device import Device
from .host_memory import available_ram, available_swap

_SHARE = 0.9
_MOST_UNMEASURED = 16 * 2**20  # Asking the system takes longer than allocating a small block.


def available(device: Device, held: int) -> int:
    """Return what the device could give us, if we dropped the `held` bytes."""
    if device.uses_host_memory:
        free = available_ram(held) or device.total_memory
        return min(free, device.total_memory) if device.is_integrated else free
    free_memory = getattr(device.queue, "free_memory", None)
    return device.total_memory if free_memory is None else int(free_memory()) + held


class AutomaticLimit:
    """Most of what a device had free when it was last asked. No cache is keyed by it."""

    def __init__(self) -> None:
        self.n_bytes = 0
        self.available = 0
        self.in_swap = 0  # Part of the limit. It spares a refusal, but no plan counts on it.
        self._granted = 0  # The last limit from before other programs took nearly all.
        self._unmeasured = 0  # What the pool has grown by since.
        self._is_in_job = self._may_only_fall = False

    def begin_job(self) -> None:
        """Until it ends, the limit is measured once, and may then only fall.

        The blocks that a job has yet to write are both held and free, so they would count twice.
        """
        self._is_in_job, self._may_only_fall = True, False

    def end_job(self) -> None:
        self._is_in_job = self._may_only_fall = False

    def measure(self, device: Device, in_use: int, pooled: int) -> int:
        """Ask the system, and return the new limit."""
        held = in_use + pooled
        swap = available_swap(held) if device.kind == "cpu" else 0
        self.available, self.in_swap = available(device, held) + swap, int(_SHARE * swap)
        share = int(_SHARE * self.available)
        # When other programs take nearly all, what we hold stays, with half of the rest.
        limit = max(share, min(self._granted, (in_use + self.available) // 2))
        if in_use < share:
            self._granted = limit
        if self._may_only_fall:
            limit = min(limit, self.n_bytes)
        self.n_bytes, self._unmeasured, self._may_only_fall = limit, 0, self._is_in_job
        return limit

    def is_stale_after(self, growth: int) -> bool:
        """Note that the pool is about to grow, and tell whether to measure first."""
        self._unmeasured += growth
        return self._unmeasured > min(_MOST_UNMEASURED, self.n_bytes // 16)

    def expire(self) -> None:
        self._unmeasured += _MOST_UNMEASURED

    def explained(self, needed: int) -> str:
        return (
            f"memory_limit='auto' allows {self.n_bytes:,} of {self.available:,} bytes that other "
            f"programs and arrays leave free. Free some, or lift the cap with "
            f"set_config(memory_limit={needed:_}) or more."
        )
