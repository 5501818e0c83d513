"""Uploading narrow integers as they are, and making float64 of them on the device."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.transfer import write
from ..factory import CONFIGURED, kernel_factory
from ..sources import load_program
from ..tuning import groups_for

NARROW_TYPES = {
    np.dtype("int8"): "signed char",
    np.dtype("uint8"): "unsigned char",
    np.dtype("int16"): "short",
    np.dtype("uint16"): "unsigned short",
    np.dtype("int32"): "int",
    np.dtype("uint32"): "unsigned int",
}


@kernel_factory
def make_widen_kernel(
    narrow: np.dtype, *, device: Device = CONFIGURED
) -> Callable[[np.ndarray, Tensor, Tensor], None]:
    """Return ``f(values, words, target)``. The contiguous array passes through the int32 words."""
    program = load_program(device, "basic/widen.cl", group_size=None, narrow_t=NARROW_TYPES[narrow])

    def widen(values: np.ndarray, words: Tensor, target: Tensor) -> None:
        write(words, 0, values.reshape(-1))
        program.launch("widen", groups_for(device, target.size, 16384), words, target.size, target)

    return widen
