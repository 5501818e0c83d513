"""Where a tensor's elements are, which is all that kernels and copies need to know of it."""

import math
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from . import layout
from .backends import Pointer
from .device import Device
from .layout import Shape, ShapeLike
from .memory import Memory, OwnedMemory


class StridedView:
    """Elements at regular steps in a block of memory. :class:`Tensor` adds indexing and copies."""

    def __init__(
        self, memory: Memory, dtype: np.dtype, shape: Shape, strides: Shape, offset: int = 0
    ) -> None:
        self.shape = shape
        self.strides = strides
        self.dtype = dtype
        self.device = memory.device
        self.read_only = memory.read_only
        self.is_contiguous = layout.is_row_major(shape, strides)
        self._memory = memory
        self._pointer = Pointer(memory.block, offset, dtype.itemsize)

    @classmethod
    def _allocate(
        cls,
        shape: ShapeLike,
        dtype: DTypeLike,
        order: str,
        device: Device,
        on_host: bool,
        fast_alloc: bool | None = None,
        counted: bool | None = None,
    ) -> Self:
        shape, dtype = layout.checked_shape(shape), layout.checked_dtype(dtype)
        strides = layout.dense_strides(shape, order)
        n_bytes = math.prod(shape) * dtype.itemsize
        owned = OwnedMemory(device, n_bytes, on_host, fast_alloc, counted)
        tensor = cls(owned, dtype, shape, strides)
        if not owned.pooled and tensor.size:  # Not _zero: an allocation is never replayed.
            owned.device.queue.zero(tensor._pointer, tensor.nbytes)
        return tensor

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes of the elements, without the gaps between them."""
        return self.size * self.dtype.itemsize

    def _reinterpret(self, dtype: DTypeLike) -> Self:
        """View the same bits as another dtype of the same size."""
        offset = self._pointer.offset
        return type(self)(self._memory, np.dtype(dtype), self.shape, self.strides, offset)

    def _at(self, position: int) -> Pointer:
        return Pointer(self._memory.block, self._pointer.offset + position, self.dtype.itemsize)
