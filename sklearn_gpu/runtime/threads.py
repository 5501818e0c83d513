"""How many of a CPU's cores may work.

A driver's threads can't be limited once it has started. But a work-group runs on one core, so
launching no more groups than the limit has the same effect.
"""

from .backends.thread_limit import openmp_limit
from .config import setting
from .device import Device


def thread_limit() -> int | None:
    """Return the lesser of ``n_threads`` and ``OMP_NUM_THREADS``, if either is set."""
    configured, inherited = setting("n_threads"), openmp_limit()
    return inherited if configured < 0 else min(configured, inherited or configured)


def within_thread_limit(device: Device, n_groups: int) -> int:
    """Lower a number of work-groups that share out their work, if they would use too many cores."""
    limit = thread_limit() if device.kind == "cpu" else None
    return n_groups if limit is None or limit >= device.compute_units else min(n_groups, limit)
