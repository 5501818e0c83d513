"""What surrounds the calls that start a driver or its compiler."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil

from .errors import DeviceError
from .float_mode import standard_float_mode
from .signals import signal_handlers_kept


class Step(NamedTuple):
    """What a driver is asked to do, and the MiB that it needs under ``ulimit -v`` and ``-d``."""

    name: str
    address_space: int
    data: int


# Measured with Intel's CPU driver and PoCL both installed, and rounded up.
LOADING = Step("Loading the drivers", 640, 160)
OPENING = Step("Opening a device", 128, 32)
COMPILING = Step("Compiling a kernel", 128, 128)


def _check_room(step: Step) -> None:
    """A driver that can't allocate ends the process."""
    if sys.platform != "linux":
        return
    process = psutil.Process()
    used = process.memory_info()
    for flag, resource, n_bytes, needed in (
        ("-v", psutil.RLIMIT_AS, used.vms, step.address_space),
        ("-d", psutil.RLIMIT_DATA, used.data, step.data),
    ):
        limit = process.rlimit(resource)[0]
        if limit != psutil.RLIM_INFINITY and (left := (limit - n_bytes) >> 20) < needed:
            raise DeviceError(
                f"{step.name} needs {needed} MiB, and the process's limit leaves {max(left, 0)}. "
                f"Raise it: ulimit {flag} is {limit >> 10}."
            )


@contextmanager
def driver_call(step: Step) -> Iterator[None]:
    """Refuse a step that would crash, and leave the process as it was found."""
    _check_room(step)
    with signal_handlers_kept(), standard_float_mode():
        yield
