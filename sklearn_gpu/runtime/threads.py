"""How many of a CPU's cores may work.

A driver's threads can't be limited once it has started. But a work-group runs on one core, so
launching no more groups than the limit has the same effect, if the caller rests meanwhile: see
``backends.backlog``. Under a limit of one, Intel's driver is told to use the calling thread: see
``backends.callers_queue``.
"""

import os
from functools import cache

from threadpoolctl import LibController, ThreadpoolController

from .backends.thread_limit import openmp_limit
from .config import setting
from .device import Device

_N_CORES = os.cpu_count() or 1
_N_OWN_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _N_CORES

# Finding them reads through all of the process's libraries, so it is done once.
thread_pools = cache(ThreadpoolController)


@cache
def _openmp_libraries() -> list[LibController]:
    return thread_pools().select(user_api="openmp").lib_controllers


def _threadpoolctl_limit() -> int | None:
    """It sets every OpenMP library's count. PyTorch, say, sets only its own, which is no bound."""
    most = max([library.num_threads for library in _openmp_libraries()], default=_N_CORES)
    return most if most < _N_CORES else None


def thread_limit() -> int | None:
    """Return the least of ``n_threads``, ``OMP_NUM_THREADS`` and threadpoolctl's limit, if any."""
    bounds = setting("n_threads"), openmp_limit(), _threadpoolctl_limit()
    return min([bound for bound in bounds if bound and bound > 0], default=None)


def must_spare_cores() -> bool:
    """Tell whether the limit is below the number of cores that the process may run on."""
    return (thread_limit() or _N_OWN_CORES) < _N_OWN_CORES


def within_thread_limit(device: Device, n_groups: int) -> int:
    """Lower a number of work-groups that share out their work, if they would use too many cores."""
    limit = thread_limit() if device.kind == "cpu" else None
    return n_groups if limit is None or limit >= device.compute_units else min(n_groups, limit)
