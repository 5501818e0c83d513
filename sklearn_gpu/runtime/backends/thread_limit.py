"""Passing ``OMP_NUM_THREADS`` on to CPU drivers, which know it under names of their own."""

import os

# Intel's, and PoCL's before and from version 4. Each is read once, when its driver starts.
_DRIVERS_NAMES = ("DPCPP_CPU_NUM_CUS", "POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT")


def _parsed(variable: str) -> int | None:
    """Return the variable's number, or the first of its list. Nonsense is no limit."""
    first = variable.partition(",")[0].strip()
    return (int(first) or None) if first.isdecimal() else None


# Read once, as OpenMP does: a Dask LocalCluster sets it in the client, and means its workers.
_AT_IMPORT = _parsed(os.environ.get("OMP_NUM_THREADS", ""))


def openmp_limit() -> int | None:
    return _AT_IMPORT


def limit_drivers() -> None:
    limit = openmp_limit()
    if limit is None or limit >= (os.cpu_count() or 1):
        return
    for name in _DRIVERS_NAMES:
        inherited = os.environ.get(name, "")
        if not (inherited.isdecimal() and 0 < int(inherited) <= limit):
            os.environ[name] = str(limit)
