"""Other libraries' device arrays as tensors, and tensors as theirs, without a copy."""

import sys
from functools import cache, lru_cache, partial
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from .backends import Pointer, load_exchange
from .device import Device
from .discovery import resolve_device
from .errors import DeviceError
from .layout import checked_dtype, dense_layout, is_row_major
from .memory import ForeignMemory
from .narrow import BFLOAT16
from .tensor import DLPACK_CUDA, DLPACK_CUDA_MANAGED, Tensor

Array = TypeVar("Array")


@cache
def _cuda_device(index: int) -> Device:
    return resolve_device(f"cuda:{index}")


def _device_of_interface(array: Any) -> Device | None:
    """An array that we can't view goes through the host, if it knows the way."""
    try:
        checked_dtype(array.__cuda_array_interface__["typestr"])
        resolve_device("cuda")  # It starts the driver, or says why there is none.
    except (TypeError, DeviceError):
        if hasattr(array, "__array__"):
            return None
        raise
    return _cuda_device(load_exchange("cuda").device_index_of(array))


def _is_cupy_sparse(matrix: object) -> bool:
    """Such a matrix is read through the host, and its results are like its stored values."""
    return type(matrix).__module__.startswith("cupyx.scipy.sparse")


def _values_of(example: Any) -> Any:
    return example.data if _is_cupy_sparse(example) else example


def device_for_results(example: object) -> Device | None:
    """Return where the results for such an array belong. Without DLPack, that is the host."""
    example = _values_of(example)
    return device_of(example) if hasattr(type(example), "__dlpack_device__") else None


def device_of(array: Any) -> Device | None:
    """Return the device that holds a tensor or a device array. For anything else, None."""
    if isinstance(array, Tensor):
        return array.device
    if isinstance(array, np.ndarray):
        return None
    if hasattr(type(array), "__sycl_usm_array_interface__"):
        return resolve_device(f"dpctl:{load_exchange('dpctl').device_index_of(array)}")
    if not hasattr(type(array), "__dlpack_device__"):
        return _device_of_interface(array) if hasattr(array, "__cuda_array_interface__") else None
    kind, index = array.__dlpack_device__()
    return _cuda_device(index) if kind in (DLPACK_CUDA, DLPACK_CUDA_MANAGED) else None


def as_tensor(array: object) -> Tensor:
    """View a CuPy, PyTorch, Numba or dpnp array on a device, after the work that is queued on it.

    A tensor that PyTorch negates lazily, such as ``z.conj().imag``, gives a read-only copy.
    """
    if isinstance(array, Tensor):
        return array
    device = device_of(array)
    if device is None:
        raise TypeError(
            f"A {type(array).__name__} on the host can't be viewed: use Tensor.from_numpy."
        )
    return view_on(device, array)


def with_shape(array: Any) -> Any:
    """Return a device array that has a shape and a dtype. An interface alone is viewed."""
    return array if hasattr(type(array), "__dlpack_device__") else as_tensor(array)


def own_handle(array: Array) -> Array:
    """Return an object that keeps an array's memory, whatever is later assigned to the array.

    PyTorch gives a tensor other storage in ``module.half()``, and frees the one that it had.
    """
    detach = getattr(type(array), "detach", None)  # Of the type: a data frame may have that column.
    return detach(array) if detach else array


def storage_address(array: object) -> int | None:
    """Return where a PyTorch tensor's values are. ``resize_`` moves them, under every handle."""
    data_ptr = getattr(type(array), "data_ptr", None)
    return data_ptr(array) if data_ptr else None


def _is_lazily_negated(array: object) -> bool:
    """PyTorch may negate a view by a flag, which no exchange protocol carries."""
    is_neg = getattr(type(array), "is_neg", None)
    return bool(is_neg and is_neg(array))


def as_printed(array: Any) -> Any:
    """Return an array whose memory holds the values that its library shows, or SciPy's matrix."""
    if _is_cupy_sparse(array):
        return array.get()
    return array.resolve_neg() if _is_lazily_negated(array) else array


def view_on(device: Device, array: object) -> Tensor:
    """View another library's array, which is on that device."""
    is_copy, array = _is_lazily_negated(array), own_handle(as_printed(array))
    if hasattr(array, "untyped_storage") and array.numel() and not array.untyped_storage().nbytes():
        raise ValueError("The tensor has no values: its storage has been freed.")
    view = load_exchange(device.backend).view_of(array, device.queue)
    dtype, shape, strides = dense_layout(view.dtype, tuple(view.shape))
    memory = ForeignMemory(device, view.block, view.owner, view.read_only or is_copy)
    return Tensor(memory, dtype, shape, view.strides or strides, view.offset)


def _as_float16_bits(array: Any) -> Any:
    """The exchange goes through NumPy's dtypes, which lack bfloat16."""
    return own_handle(as_printed(array)).view(library_of(array).float16)


def view_bfloat16_on(device: Device, array: object) -> Tensor:
    """The same for an array of bfloat16, which only searches read."""
    return view_on(device, _as_float16_bits(array))._reinterpret(BFLOAT16)


@lru_cache(maxsize=64)
def dtype_name(dtype: object) -> str:
    """Return NumPy's name for any library's dtype."""
    is_bfloat16 = isinstance(dtype, np.dtype) and dtype == BFLOAT16
    return "bfloat16" if is_bfloat16 else str(dtype).removeprefix("torch.")


def copy_if_dense(array: object, target: Tensor) -> object | None:
    """Queue a copy of an array with the target's device, dtype and shape, unless it has gaps.

    This is quicker than a view. Hold on to what it returns until the queue is done.
    """
    device = target.device
    if isinstance(array, Tensor):
        source, strides, owner = array._pointer, array.strides, array
    elif getattr(array, "requires_grad", False) or _is_lazily_negated(array):
        return None
    else:
        array = _as_float16_bits(array) if target.dtype == BFLOAT16 else array
        view = load_exchange(device.backend).view_of(array, device.queue)
        source = Pointer(view.block, view.offset, target.dtype.itemsize)
        strides, owner = view.strides, view
    if strides and not is_row_major(target.shape, strides):
        return None
    device.queue.copy(source, target._pointer, target.nbytes)
    return owner


def library_of(array: object) -> Any:
    """Return the module, such as torch or cupy, that a device array's class comes from."""
    return _library_of_class(type(array))  # type: ignore[arg-type]


@lru_cache(maxsize=64)
def _library_of_class(array_class: type) -> ModuleType | None:
    packages = (sys.modules.get(cls.__module__.partition(".")[0]) for cls in array_class.__mro__)
    return next((package for package in packages if hasattr(package, "from_dlpack")), None)


class _Unfinished:
    """Exports a tensor while kernels may still be writing it."""

    def __init__(self, tensor: Tensor) -> None:
        self.__dlpack__ = partial(load_exchange("cuda").dlpack_capsule, tensor)
        self.__dlpack_device__ = tensor.__dlpack_device__


def in_library_of(example: Any, tensor: Tensor, waits: bool = True) -> Any:
    """Return the tensor as an array of the example's library, or as it is if that is unknown.

    Unless it `waits`, the caller must wait for the device before the array is read.
    """
    example = _values_of(example)
    library = None if isinstance(example, Tensor) else library_of(example)
    if library is None:
        return tensor
    if tensor.dtype == BFLOAT16:
        return in_library_of(example, tensor._reinterpret("float16"), waits).view(example.dtype)
    if tensor.device.backend == "dpctl":
        return load_exchange("dpctl").in_library(library, example, tensor)
    if waits:
        tensor.device.queue.wait()
    tensor._memory.is_shared = True
    # Given a capsule, PyTorch doesn't look up its stream, which is most of its work.
    export = load_exchange("cuda").dlpack_capsule if library.__name__ == "torch" else _Unfinished
    return library.from_dlpack(export(tensor))
