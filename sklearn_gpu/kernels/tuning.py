"""Sizes that depend on the kind of device. None of them changes a result."""

from dataclasses import dataclass

from ..runtime import Device
from ..runtime.threads import within_thread_limit


@dataclass(frozen=True)
class Tuning:
    """How kernels are shaped for one kind of device.

    Attributes
    ----------
    form : str
        ``"vector"``: a work-group is one item, which uses explicit vectors. ``"tiled"``: the items
        of a work-group share tiles in local memory.
    group_size : int
        Items in a work-group.
    groups_per_unit : int
        Work-groups for each compute unit, in kernels that share out their work.
    slice_bytes : int
        The most that a slice of input, or one work buffer, should take.
    """

    form: str
    group_size: int
    groups_per_unit: int
    slice_bytes: int


TUNINGS = {
    "cpu": Tuning("vector", group_size=1, groups_per_unit=16, slice_bytes=32 * 2**20),
    "gpu": Tuning("tiled", group_size=256, groups_per_unit=16, slice_bytes=512 * 2**20),
}


def tuning_for(device: Device) -> Tuning:
    return TUNINGS[device.kind]


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def round_up(size: int, step: int) -> int:
    return ceil_div(size, step) * step


def power_of_two_above(size: int) -> int:
    """Return the least power of two that is at least `size`."""
    return 1 << max(size - 1, 0).bit_length()


def groups_for(device: Device, n_tasks: int, tasks_per_group: int = 1) -> int:
    """Return enough work-groups to keep the device busy, but none without work."""
    most = device.compute_units * tuning_for(device).groups_per_unit
    return within_thread_limit(device, min(most, ceil_div(n_tasks, tasks_per_group)))
