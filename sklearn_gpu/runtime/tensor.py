"""An array on a device: its views, its copies, and its exchange with other libraries."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import layout, transfer
from .backends import load_exchange
from .device import Device
from .discovery import DeviceLike, resolve_device
from .layout import Index, Shape, ShapeLike
from .memory import BorrowedMemory
from .regions import Regions
from .replay import Command, submit
from .view import StridedView

DLPACK_CUDA, DLPACK_CUDA_HOST, DLPACK_CUDA_MANAGED = 2, 3, 13


class Tensor(StridedView):
    """An array on a device. Make one with :meth:`empty` or :meth:`from_numpy`.

    Indexing, :meth:`transpose` and :meth:`broadcast_to` give views of the same memory.

    Attributes
    ----------
    shape : tuple of int
    strides : tuple of int
        The step along each axis, in elements. They alone say how the tensor is laid out.
    dtype : numpy.dtype
        float32, float64, int32 or int64, or one of the narrow bool, int8, uint8 and float16.
    device : Device
    read_only : bool
        Whether it views memory that kernels and copies may not write.
    is_contiguous : bool
        Whether the elements lie in row-major order, without gaps.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_gpu import Tensor
    >>> Tensor.from_numpy(np.arange(6).reshape(2, 3)).T[1:].numpy()
    array([[1, 4],
           [2, 5]])
    """

    _base: "Tensor | None" = None  # A view keeps it alive, for a workspace's weak reference.

    @staticmethod
    def empty(
        shape: ShapeLike,
        dtype: DTypeLike,
        order: str = "C",
        memory: str = "device",
        *,
        device: DeviceLike = None,
        fast_alloc: bool | None = None,
    ) -> "Tensor":
        """Allocate a tensor, without a host array or a transfer.

        Parameters
        ----------
        shape : int or tuple of int
        dtype : float32, float64, int32, int64, bool, int8, uint8 or float16
        order : {"C", "F"}
            Which axis is adjacent in memory: the last or the first.
        memory : {"device", "host"}
            ``"host"`` is pinned staging memory, which :meth:`numpy` views without a copy.
        device, fast_alloc : optional
            As in :func:`set_config`, which gives the defaults.
        """
        if memory not in ("device", "host"):
            raise ValueError(f"memory must be 'device' or 'host'. Got {memory!r}.")
        return Tensor._allocate(
            shape, dtype, order, resolve_device(device), memory == "host", fast_alloc
        )

    @staticmethod
    def from_numpy(
        array: ArrayLike, *, device: DeviceLike = None, fast_alloc: bool | None = None
    ) -> "Tensor":
        """Copy an array to a device. Column-major arrays stay column-major."""
        array = np.asarray(array)
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return Tensor.from_numpy(array.T, device=device, fast_alloc=fast_alloc).T
        dtype = array.dtype.newbyteorder("=")
        tensor = Tensor.empty(array.shape, dtype, device=device, fast_alloc=fast_alloc)
        tensor.upload(array)
        return tensor

    @staticmethod
    def _borrow(array: np.ndarray, device: Device, read_only: bool = True) -> "Tensor | None":
        """Return a view of a host array, if the device's kernels can reach it there."""
        if array.size == 0 or not (array.flags.c_contiguous and array.flags.aligned):
            return None
        borrowed = BorrowedMemory(device, array.reshape(-1), read_only)
        if borrowed.block is None:
            return None
        dtype = layout.checked_dtype(array.dtype)
        return Tensor(borrowed, dtype, array.shape, layout.dense_strides(array.shape))

    @property
    def packed_dim(self) -> int | None:
        """The axis whose elements are adjacent in memory, or None if no axis has a stride of 1."""
        adjacent = [axis for axis, stride in enumerate(self.strides) if stride == 1]
        return max(adjacent, key=lambda axis: (self.shape[axis] > 1, axis), default=None)

    def estimate_layout(self) -> str | None:
        """Guess ``"C"``, ``"F"`` or None from the strides. No kernel relies on the guess."""
        steps = [step for n, step in zip(self.shape, self.strides, strict=True) if n > 1]
        if self.is_contiguous or (steps[-1:] == [1] and steps == sorted(steps, reverse=True)):
            return "C"
        return "F" if steps[:1] == [1] and steps == sorted(steps) else None

    def _view(self, shape: Shape, strides: Shape, offset: int = 0) -> "Tensor":
        view = Tensor(self._memory, self.dtype, shape, strides, self._pointer.offset + offset)
        view._base = self if self._base is None else self._base
        return view

    def _zero(self) -> None:
        """Zero a tensor that has no gaps."""
        if self.size:
            submit(Command(self.device.queue, "zero", (self._pointer, self.nbytes), self))

    def __getitem__(self, index: Index) -> "Tensor":
        if type(index) is slice and index.step is None and self.shape:  # The algorithms' slices.
            start, stop, _ = index.indices(self.shape[0])
            if stop - start == self.shape[0]:
                return self
            if start < stop:
                shape = (stop - start, *self.shape[1:])
                return self._view(shape, self.strides, start * self.strides[0])
        elif type(index) is int and self.shape and 0 <= index < self.shape[0]:
            return self._view(self.shape[1:], self.strides[1:], index * self.strides[0])
        return self._view(*layout.index_view(self.shape, self.strides, index))

    def transpose(self, *axes: Any) -> "Tensor":
        """View the axes in another order, by default reversed."""
        given = axes[0] if len(axes) == 1 and np.iterable(axes[0]) else axes
        order = [axis + self.ndim * (axis < 0) for axis in given] or range(self.ndim)[::-1]
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(f"{tuple(given)} is not an order of {self.ndim} axes.")
        return self._view(
            tuple(self.shape[axis] for axis in order), tuple(self.strides[axis] for axis in order)
        )

    @property
    def T(self) -> "Tensor":
        """A view with the axes reversed."""
        return self.transpose()

    def broadcast_to(self, shape: ShapeLike) -> "Tensor":
        """View the tensor repeated to `shape`, by NumPy's rules."""
        shape = layout.checked_shape(shape)
        return self._view(shape, layout.broadcast_strides(self.shape, self.strides, shape))

    def reshape(self, shape: ShapeLike) -> "Tensor":
        """View a contiguous tensor in another shape of the same size."""
        shape = layout.checked_shape(shape)
        if not self.is_contiguous or math.prod(shape) != self.size:
            raise ValueError(f"Can't view {self} as {shape}: it must be contiguous, and as large.")
        return self._view(shape, layout.dense_strides(shape))

    def upload(self, host: ArrayLike, regions: Regions = None) -> None:
        """Copy from a host array: all of it, or a list of :class:`CopyRegion`."""
        transfer.upload(host, self, regions)

    def download(self, host: np.ndarray, regions: Regions = None) -> None:
        """Copy to a NumPy array: everything, or a list of :class:`CopyRegion`."""
        transfer.download(self, host, regions)

    def copy_to(self, other: "Tensor", regions: Regions = None) -> None:
        """Copy to a tensor on any device: everything, or a list of :class:`CopyRegion`."""
        transfer.copy(self, other, regions)

    def numpy(self) -> np.ndarray:
        """Wait for the device, and return the values: a copy, or a view of host memory."""
        if self._memory.host_visible:
            self.device.queue.wait()
            return np.asarray(_HostView(self))
        if not self.is_contiguous and self.T.is_contiguous:
            return self.T.numpy().T
        array = np.empty(self.shape, self.dtype)
        if self.is_contiguous and array.size:
            transfer.read(self, 0, array.reshape(-1))
        else:
            self.download(array)
        return array

    def _share(self, backend: str, refusal: type[Exception]) -> ModuleType:
        """Finish our work on the tensor, and return the back end's module for exchanging it."""
        if self.device.backend != backend:
            raise refusal(f"That exchange needs a tensor on {backend}. This is on {self.device}.")
        self._memory.is_shared = True
        self.device.queue.wait()
        return load_exchange(backend)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        return self._share("cuda", AttributeError).array_interface(self)

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, object]:
        return self._share("dpctl", AttributeError).array_interface(self)

    def __dlpack__(self, **request: object) -> Any:
        return self._share("cuda", BufferError).dlpack_capsule(self, **request)

    def __dlpack_device__(self) -> tuple[int, int]:
        if self.device.backend != "cuda":
            raise BufferError(f"DLPack needs a tensor on cuda. This is on {self.device}.")
        if self._memory.host_visible:
            return DLPACK_CUDA_HOST, 0
        return DLPACK_CUDA, self.device.index

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False and not self._memory.host_visible:
            raise ValueError("A tensor in device memory can't be viewed on the host.")
        return (np.array if copy else np.asarray)(self.numpy(), dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A tensor without axes has no length.")
        return self.shape[0]

    def __reduce__(self) -> tuple[Callable[[np.ndarray], "Tensor"], tuple[np.ndarray]]:
        return Tensor.from_numpy, (self.numpy(),)

    def __repr__(self) -> str:
        place = f"{self.device.backend}:{self.device.index}"
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, strides={self.strides}, {place})"


class _HostView:
    """What NumPy holds as the base of a view, which keeps the tensor's block out of the pool."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        start = tensor.device.queue.host_view(tensor._pointer.block).ctypes.data
        self.__array_interface__ = {
            "version": 3,
            "data": (start + tensor._pointer.byte_offset, False),
            "typestr": tensor.dtype.str,
            "shape": tensor.shape,
            "strides": tuple(stride * tensor.dtype.itemsize for stride in tensor.strides),
        }
