"""Sharing memory with other CUDA libraries, without a copy."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from cuda.bindings import driver
from cuda.core import Buffer
from cuda.core.utils import StridedMemoryView

from ..layout import span
from ..view import StridedView
from . import ForeignArray
from .cuda_backend import Block, CudaQueue
from .cuda_driver import address_of, checked


def device_index_of(array: Any) -> int:
    """Return the card of an array that has only ``__cuda_array_interface__``."""
    address = array.__cuda_array_interface__["data"][0]
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(checked(driver.cuPointerGetAttribute(attribute, address))) if address else 0


def _with_stream(array: Any, queue: CudaQueue) -> SimpleNamespace:
    """cuda-core reads only the interface's version 3, which says what stream to wait for."""
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ValueError("A device array with a mask is not supported: fill its gaps first.")
    if interface["version"] < 3:
        queue.wait_for_device()
    return SimpleNamespace(__cuda_array_interface__=interface | {"version": 3}, owner=array)


def view_of(array: object, queue: CudaQueue) -> ForeignArray:
    """Describe an array, and order the queue after the work that its library has submitted."""
    if not hasattr(type(array), "__dlpack_device__"):
        array = _with_stream(array, queue)
    view = queue.context.call(StridedMemoryView.from_any_interface, array, int(queue.stream))
    use = queue.timeline.of_any_block  # It may be a view of one of our own.
    use.epoch = queue.timeline.epoch
    block, dtype = Block(view.ptr, 0, use), np.dtype(view.dtype)
    return ForeignArray(block, view, dtype, view.shape, view.strides, view.readonly)


def array_interface(tensor: StridedView) -> dict[str, object]:
    return {
        "version": 3,
        "data": (address_of(tensor._pointer) if tensor.size else 0, tensor.read_only),
        "typestr": tensor.dtype.str,
        "shape": tensor.shape,
        "strides": tuple(stride * tensor.dtype.itemsize for stride in tensor.strides),
        "stream": None,
    }


def _bytes_spanned(tensor: StridedView) -> int:
    if tensor.is_contiguous:
        return int(tensor.nbytes)
    return int((1 + span(tensor.shape, tensor.strides, 0)[1]) * tensor.dtype.itemsize)


def _capsule(tensor: StridedView, request: dict[str, object]) -> object:
    buffer = Buffer.from_handle(address_of(tensor._pointer), _bytes_spanned(tensor), owner=tensor)
    view = StridedMemoryView.from_buffer(
        buffer, tensor.shape, tensor.strides, dtype=tensor.dtype, is_readonly=tensor.read_only
    )
    return view.__dlpack__(**request)


def dlpack_capsule(tensor: Any, **request: object) -> object:
    """The capsule keeps the tensor alive. The caller has waited for the queue."""
    if tensor.strides and min(tensor.strides) < 0:
        raise BufferError("DLPack's consumers don't take negative strides: copy the tensor first.")
    return tensor.device.queue.context.call(_capsule, tensor, request)
