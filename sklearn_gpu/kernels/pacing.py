"""Cutting a CPU's long work into several launches, since Python sees Ctrl-C only between them."""

from ..runtime import Device
from ..runtime.threads import within_thread_limit
from .factory import MAX_LENGTH

LAUNCH_NANOSECONDS = 2.5e8


def screening_time(n_pairs: int, n_features: int) -> float:
    """Return rough nanoseconds on one core. No result depends on them."""
    return n_pairs * 0.015 * (n_features + 16)


def measuring_time(n_pairs: int, n_features: int, calls_functions: bool) -> float:
    """The same for float64 distances, which may call ``pow`` or ``sin``."""
    return n_pairs * (20 if calls_functions else 0.3) * (n_features + 4)


def packing_time(n_rows: int, n_features: int) -> float:
    """The same for packing rows, which are read in scattered order."""
    return n_rows * (100 + 2.0 * n_features)


def items_per_launch(device: Device, nanoseconds_each: float, multiple: int = 1) -> int:
    """Return how many items a launch may take. A GPU's slices are short enough as they are."""
    if device.kind != "cpu":
        return MAX_LENGTH
    allowed = LAUNCH_NANOSECONDS * within_thread_limit(device, device.compute_units)
    fitting = min(int(allowed / max(nanoseconds_each, 1e-3)), MAX_LENGTH)
    return max(1, fitting // multiple) * multiple
