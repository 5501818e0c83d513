"""The range of a tensor's magnitudes, which is also how input is validated."""

import math
import struct
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.narrow import NARROW_ROWS, wide_dtype
from ...runtime.transfer import download_later
from ..factory import CONFIGURED, MAX_LENGTH, kernel_factory
from ..sources import load_program
from ..tuning import ceil_div, groups_for
from ..workspace import Workspace

MAX_MAGNITUDE = 1e150  # Squared distances must not overflow float64.
_VALUES_PER_GROUP = 16384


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
def _program(rows: np.dtype, allows_gaps: bool = False, *, device: Device) -> Program:
    """The dtype of the `rows` is narrow, or else that of the values' bits."""
    return load_program(
        device,
        "basic/extent.cl",
        group_size=None,
        x_t=rows,
        bits_t=np.dtype(f"i{wide_dtype(rows).itemsize}"),
        IS_NARROW=int(rows in NARROW_ROWS),
        ALLOWS_GAPS=int(allows_gaps),
    )


def _decoded(least: int, greatest: int, name: str, dtype: np.dtype) -> Extent:
    """Read the bits that the kernel wrote. It took one off the least."""
    if not greatest:
        return Extent()
    bits, values = ("2q", "2d") if dtype == np.float64 else ("2i", "2f")
    extent = Extent(*struct.unpack(values, struct.pack(bits, least + 1, greatest)))
    named = np.dtype("float64") if dtype in NARROW_ROWS else dtype  # What they stand for.
    _check_magnitude(extent.greatest, name, named)
    return extent


def _joined(found: np.ndarray, name: str, dtype: np.dtype) -> list[Extent]:
    """The same for each array, from its parts. An error names the worst value of all."""
    leasts, greatests = found[..., 0].min(axis=1).tolist(), found[..., 1].max(axis=1).tolist()
    _decoded(0, max(greatests), name, dtype)
    return [_decoded(low, high, name, dtype) for low, high in zip(leasts, greatests, strict=True)]


@kernel_factory
def make_extent_kernel(
    dtype: np.dtype, allows_gaps: bool = False, *, device: Device = CONFIGURED
) -> Callable[[Tensor, str], Extent]:
    """Return ``f(t, name)``, which measures a contiguous tensor, and refuses unusable values."""
    bits_dtype = np.dtype(f"i{wide_dtype(dtype).itemsize}")
    program = _program(
        read_as := dtype if dtype in NARROW_ROWS else bits_dtype, allows_gaps, device=device
    )
    work = Workspace(device, extents=((groups_for(device, MAX_LENGTH), 2), bits_dtype))

    def find_extent(tensor: Tensor, name: str) -> Extent:
        if tensor.size == 0:
            return Extent()
        n_parts = groups_for(device, tensor.size, _VALUES_PER_GROUP)
        extents, bits = work.get().extents[:n_parts], tensor._reinterpret(read_as)
        program.launch("find_extent", n_parts, bits, 1, tensor.size, n_parts, extents)
        return _joined(extents.numpy()[None], name, dtype)[0]

    return find_extent


class QueuedExtent:
    """The same for floats, without waiting. Kernels queued from now can read `greatest`."""

    def __init__(self, tensor: Tensor, name: str) -> None:
        device, bits = tensor.device, tensor._reinterpret(f"i{tensor.dtype.itemsize}")
        program = _program(bits.dtype, device=device)
        n_parts = groups_for(device, bits.size, _VALUES_PER_GROUP)
        found = Tensor.empty(2 + 2 * n_parts, bits.dtype, device=device)
        joined, parts = found[:2], found[2:]
        program.launch("find_extent", n_parts, bits, 1, bits.size, n_parts, parts)
        program.launch("join_extents", 1, parts, n_parts, joined)
        self._download, self._name = download_later(joined), name
        self.greatest = found[1:2]._reinterpret(tensor.dtype)

    @cached_property
    def _extent(self) -> Extent:
        least, greatest = self._download().tolist()
        return _decoded(least, greatest, self._name, self.greatest.dtype)

    def checked(self) -> Extent:
        """Wait for this measurement alone, and refuse unusable values."""
        return self._extent


def extents_of(arrays: Tensor, name: str) -> list[Extent]:
    """The same for each array along the first axis of a tensor that isn't empty."""
    device, bits = arrays.device, arrays._reinterpret(f"i{arrays.dtype.itemsize}")
    n_groups = groups_for(device, arrays.size, _VALUES_PER_GROUP)
    n_parts = ceil_div(n_groups, len(arrays))
    found = Tensor.empty((len(arrays), n_parts, 2), bits.dtype, device=device)
    sizes = len(arrays), arrays.size // len(arrays), n_parts
    _program(bits.dtype, device=device).launch("find_extent", n_groups, bits, *sizes, found)
    return _joined(found.numpy(), name, arrays.dtype)
