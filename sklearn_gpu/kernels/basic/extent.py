"""The range of a tensor's magnitudes, which is also how input is validated."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Tensor
from ..factory import CONFIGURED, MAX_LENGTH, kernel_factory
from ..sources import load_program
from ..tuning import groups_for
from ..workspace import Workspace

MAX_MAGNITUDE = 1e150  # Squared distances must not overflow float64.


class MagnitudeError(ValueError):
    """A value is NaN, infinite or too large."""


class Extent(NamedTuple):
    """The least magnitude other than zero (infinity if there is none), and the greatest."""

    least: float = math.inf
    greatest: float = 0.0

    def union(self, other: "Extent") -> "Extent":
        return Extent(min(self.least, other.least), max(self.greatest, other.greatest))


def _check_magnitude(greatest: float, name: str, dtype: np.dtype) -> None:
    if math.isnan(greatest):
        raise MagnitudeError(f"Input {name} contains NaN.")
    if math.isinf(greatest):
        raise MagnitudeError(f"Input {name} contains infinity or a value too large for {dtype!r}.")
    if greatest > MAX_MAGNITUDE:
        raise MagnitudeError(
            f"Input {name} holds a value of magnitude {greatest:.3g}. Beyond 1e150, squared "
            "distances overflow float64: rescale the data."
        )


def within_range(means: np.ndarray) -> np.ndarray:
    """Clip float64 means, which rounding may take just past the greatest of their values."""
    return means.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)


def checked_greatest(values: np.ndarray, name: str) -> float:
    """Return the greatest magnitude in a host array, and refuse unusable values."""
    greatest = float(max(values.max(), -values.min()))
    _check_magnitude(greatest, name, values.dtype)
    return greatest


@kernel_factory
def make_extent_kernel(
    dtype: np.dtype, *, device: Device = CONFIGURED
) -> Callable[[Tensor, str], Extent]:
    """Return ``f(t, name)``, which measures a contiguous tensor, and refuses unusable values."""
    bits_dtype = np.dtype(f"i{dtype.itemsize}")
    program = load_program(device, "basic/extent.cl", group_size=None, bits_t=bits_dtype)
    work = Workspace(device, extents=((groups_for(device, MAX_LENGTH), 2), bits_dtype))

    def find_extent(tensor: Tensor, name: str) -> Extent:
        if tensor.size == 0:
            return Extent()
        extents = work.get().extents[: groups_for(device, tensor.size, 16384)]
        bits = tensor._reinterpret(bits_dtype)
        program.launch("find_extent", len(extents), bits, tensor.size, extents)
        found = extents.numpy()
        greatest = float(found[:, 1].max().view(dtype))
        _check_magnitude(greatest, name, dtype)
        if not greatest:
            return Extent()
        least_bits = found[:, 0].min(keepdims=True) + 1  # The kernel took one off.
        return Extent(float(least_bits.view(dtype)[0]), greatest)

    return find_extent
