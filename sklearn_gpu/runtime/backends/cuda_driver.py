"""Calling CUDA's driver for one device, from any thread."""

from typing import Any

from cuda.bindings import driver

from ..errors import DeviceError


def checked(result: tuple[Any, ...]) -> Any:
    """Return the value of a driver call, or raise its error."""
    status = result[0]
    if not status:
        return result[1] if len(result) > 1 else None
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError
    raise DeviceError(f"CUDA failed with {status.name}.")


class PrimaryContext:
    """Makes a device current within a ``with`` block, and then puts the caller's back."""

    def __init__(self, index: int) -> None:
        device = checked(driver.cuDeviceGet(index))
        self._context = checked(driver.cuDevicePrimaryCtxRetain(device))
        self._address = int(self._context)

    def is_current(self) -> bool:
        return int(driver.cuCtxGetCurrent()[1]) == self._address

    def __enter__(self) -> None:
        checked(driver.cuCtxPushCurrent(self._context))

    def __exit__(self, *exception: object) -> None:
        driver.cuCtxPopCurrent()
