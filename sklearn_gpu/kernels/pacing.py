"""Cutting long work into several launches.

Python sees Ctrl-C only between them, and the driver of a GPU that draws a display ends any launch
that takes a few seconds.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from ..runtime import Device
from ..runtime.replay import Command, submit
from ..runtime.threads import within_thread_limit
from .factory import MAX_LENGTH

LAUNCH_NANOSECONDS = 2.5e8

Arithmetic = Literal["float32", "float64", "tensor"]

# A GPU's float32 multiply-adds in a nanosecond that do a CPU core's work. Kernels reach about half
# of its peak, and the slowest tensor cores are four times as fast as that.
_CORE_SPEEDS: dict[Arithmetic, float] = {"float32": 130, "float64": 20, "tensor": 30}

_unwaited: dict[Device, float] = defaultdict(float)  # In launches of the full length.


def screening_time(n_pairs: int, n_features: int) -> float:
    """Return rough nanoseconds on one core. No result depends on them."""
    return n_pairs * 0.015 * (n_features + 16)


def measuring_time(n_pairs: int, n_features: int, calls_functions: bool) -> float:
    """The same for float64 distances, which may call ``pow`` or ``sin``."""
    return n_pairs * (20 if calls_functions else 0.3) * (n_features + 4)


def packing_time(n_rows: int, n_features: int) -> float:
    """The same for packing rows, which are read in scattered order."""
    return n_rows * (100 + 2.0 * n_features)


def cores_worth(device: Device, arithmetic: Arithmetic) -> float:
    """Return how many of those cores the device equals."""
    if device.kind == "cpu":
        return within_thread_limit(device, device.compute_units)
    slowdown = device.float64_slowdown if arithmetic == "float64" else 1
    return device.compute_units * device.unit_speed / (slowdown * _CORE_SPEEDS[arithmetic])


def items_per_launch(
    device: Device, nanoseconds_each: float, multiple: int = 1, arithmetic: Arithmetic = "float32"
) -> int:
    """Return how many items a launch may take."""
    allowed = LAUNCH_NANOSECONDS * cores_worth(device, arithmetic)
    fitting = min(int(allowed / max(nanoseconds_each, 1e-3)), MAX_LENGTH)
    return max(1, fitting // multiple) * multiple


def paced(device: Device, starts: range, n_fitting: int | None = None) -> Iterator[int]:
    """Yield where each launch starts, and keep one or two launches' time of work in a GPU's queue.

    `n_fitting` is what :func:`items_per_launch` allows, unless that is the step. A CPU's back end
    keeps its own queue short.
    """
    for start in starts:
        if device.kind == "gpu":
            if _unwaited[device] >= 1:
                _unwaited[device] = 0
                waiting = "catch_up" if hasattr(device.queue, "catch_up") else "wait"
                command = Command(device.queue, waiting, (), None)
                if start > starts.start:  # A replay needs only the waits within its own work.
                    submit(command)
                else:
                    command.run()
            _unwaited[device] += min(starts.step, starts.stop - start) / (n_fitting or starts.step)
        yield start
