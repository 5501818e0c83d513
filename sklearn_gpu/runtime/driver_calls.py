"""What surrounds the calls that start a driver or its compiler."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from .errors import DeviceError
from .float_mode import standard_float_mode
from .signals import signal_handlers_kept

# MiB under each flag of ulimit: what Intel's CPU driver and PoCL were seen to take, rounded up.
_OPENING, _COMPILING = {"-v": 48, "-d": 16}, {"-v": 128, "-d": 128}


def _check_room(action: str, needs: dict[str, int]) -> None:
    """An OpenCL driver that can't allocate ends the process."""
    if sys.platform != "linux":
        return
    process = psutil.Process()
    used = process.memory_info()
    for flag, resource, n_bytes in (
        ("-v", psutil.RLIMIT_AS, used.vms),
        ("-d", psutil.RLIMIT_DATA, used.data),
    ):
        limit, needed = process.rlimit(resource)[0], needs[flag]
        if limit != psutil.RLIM_INFINITY and (left := (limit - n_bytes) >> 20) < needed:
            raise DeviceError(
                f"{action} needs {needed} MiB, and the process's limit leaves {max(left, 0)}. "
                f"Raise it: ulimit {flag} is {limit >> 10}."
            )


def check_room_to_open() -> None:
    _check_room("Opening a device", _OPENING)


def check_room_to_compile() -> None:
    _check_room("Compiling a kernel", _COMPILING)


def address_space_advice() -> str | None:
    """A driver that can't be mapped looks as if it were not installed."""
    if sys.platform != "linux":
        return None
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
    if limit == psutil.RLIM_INFINITY:
        return None
    return f"An installed driver may lack the room to load: ulimit -v is {limit >> 10}."


@contextmanager
def driver_call() -> Iterator[None]:
    """Leave the process as it was found, and let no thread of the driver inherit a float mode."""
    with signal_handlers_kept(), standard_float_mode():
        yield
