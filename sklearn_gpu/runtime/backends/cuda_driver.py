"""Calling CUDA's driver for one device, from any thread."""

import ctypes
from array import array
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from cuda.bindings import driver
from cuda.core import ObjectCode

from ..errors import DeviceError
from . import Pointer, Scalar

Value = TypeVar("Value")
Returned = tuple[driver.CUresult, *tuple[object, ...]]  # By a driver call: a status, then values.
Kernel = tuple[driver.CUfunction, int, ObjectCode]  # With its bytes of dynamic shared memory.

_RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


def checked(result: Returned) -> Any:
    """Return the value of a driver call, or raise its error."""
    status = result[0]
    if not status:
        return result[1] if len(result) > 1 else None
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError
    raise DeviceError(f"CUDA failed with {status.name}.")


def beside_captures(function: Callable[..., Value], *arguments: object) -> Value:
    """Make a call that would otherwise ruin any graph that the user is capturing.

    Our arrays may be dropped at any time, and then we wait for our own stream, and free memory.
    """
    mode = checked(driver.cuThreadExchangeStreamCaptureMode(_RELAXED))
    try:
        return function(*arguments)
    finally:
        driver.cuThreadExchangeStreamCaptureMode(mode)


def new_event() -> driver.CUevent:
    return checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))


def new_stream() -> driver.CUstream:
    return checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))


def address_of(place: Pointer) -> int:
    return place.block.address + place.offset * place.itemsize


class ParameterTable:
    """A kernel's arguments as the driver reads them, at `address`, for as long as this lives."""

    __slots__ = ("_table", "_values", "address")

    def __init__(self, arguments: Sequence[Pointer | Scalar]) -> None:
        self._values = [
            ctypes.c_uint64(a[0][0] + a[1] * a[2]) if type(a) is Pointer else a for a in arguments
        ]  # address_of, without the calls: this is most of what a launch costs.
        self._table = array("Q", map(ctypes.addressof, self._values))
        self.address = self._table.buffer_info()[0]


class PrimaryContext:
    """Makes a device current within a ``with`` block, and then puts the caller's back."""

    def __init__(self, index: int) -> None:
        device = checked(driver.cuDeviceGet(index))
        self.handle = checked(driver.cuDevicePrimaryCtxRetain(device))
        self._address = int(self.handle)

    def call(self, function: Callable[..., Value], *arguments: object) -> Value:
        """Call a function as in a ``with`` block, but sooner if the device is current already."""
        if int(driver.cuCtxGetCurrent()[1]) == self._address:
            return function(*arguments)
        with self:
            return function(*arguments)

    def __enter__(self) -> None:
        checked(driver.cuCtxPushCurrent(self.handle))

    def __exit__(self, *exception: object) -> None:
        driver.cuCtxPopCurrent()
