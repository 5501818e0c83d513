"""Sharing memory with dpnp and numba-dpex, without a copy."""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any, Protocol

import dpctl
import dpctl.memory
import numpy as np

from ..errors import DeviceError
from ..view import StridedView
from . import ForeignArray
from .dpctl_backend import DpctlQueue, Usm, sycl_devices


class UsmArray(Protocol):
    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]: ...


def _queue_of(array: UsmArray) -> dpctl.SyclQueue:
    queue = array.__sycl_usm_array_interface__["syclobj"]
    return queue if isinstance(queue, dpctl.SyclQueue) else _memory_of(array).sycl_queue


def _memory_of(array: UsmArray) -> Usm:
    """Return the bytes from the array's lowest element to its highest."""
    return dpctl.memory.as_usm_memory(array)


def device_index_of(array: UsmArray) -> int:
    device, known = _queue_of(array).sycl_device, sycl_devices()
    if device not in known:
        raise DeviceError(
            f"The array is on {device.filter_string}, and sklearn_gpu's kernels need one of SYCL's "
            f"OpenCL devices: {[found.filter_string for found in known]}. Make the array there."
        )
    return known.index(device)


def view_of(array: UsmArray, queue: DpctlQueue) -> ForeignArray:
    """Describe an array, once the work that its library has submitted is done."""
    interface, theirs = array.__sycl_usm_array_interface__, _queue_of(array)
    if theirs.sycl_context != queue.sycl_queue.sycl_context:
        raise DeviceError("The array must be in its device's default SYCL context.")
    theirs.wait()
    shape, strides = tuple(interface["shape"]), interface.get("strides")
    dtype = np.dtype(interface["typestr"])
    if 0 in shape:
        return ForeignArray(queue.allocate(1, False), array, dtype, shape, None, False)
    steps = zip(shape, strides, strict=True) if strides else ()
    offset = sum((1 - size) * stride for size, stride in steps if stride < 0)
    read_only = interface["data"][1]
    return ForeignArray(_memory_of(array), array, dtype, shape, strides, read_only, offset)


def array_interface(tensor: StridedView) -> dict[str, object]:
    block, offset, _ = tensor._pointer
    if isinstance(block, np.ndarray):
        raise AttributeError("This tensor views a NumPy array, which is not USM memory.")
    return {
        "version": 1,
        "data": (block._pointer, tensor.read_only),
        "typestr": f"|{tensor.dtype.str[1:]}",
        "shape": tensor.shape,
        "strides": None if tensor.is_contiguous else tensor.strides,
        "offset": offset,
        # dpnp's default queue, since it combines only arrays that have the same one.
        "syclobj": dpctl.get_device_cached_queue(sycl_devices()[tensor.device.index]),
    }


def in_library(library: ModuleType, example: UsmArray, tensor: UsmArray) -> UsmArray:
    """View a tensor as one of the library's arrays, on the example's queue."""
    interface = tensor.__sycl_usm_array_interface__ | {"syclobj": _queue_of(example)}
    view = SimpleNamespace(__sycl_usm_array_interface__=interface, owner=tensor)
    # dpnp copies anything but a usm_ndarray, whose module has moved from dpctl to dpnp.
    usm_arrays = sys.modules.get(f"{library.__name__}.tensor") or sys.modules["dpctl.tensor"]
    return library.asarray(usm_arrays.asarray(view))
