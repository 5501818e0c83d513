"""Arithmetic on shapes and strides. Strides count elements."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from types import EllipsisType

import numpy as np
from numpy.typing import DTypeLike

from .narrow import NARROW_ROWS

MAX_RANK = 8
Shape = tuple[int, ...]
ShapeLike = int | Sequence[int]
AxisIndex = int | np.integer | slice | EllipsisType | None
Index = AxisIndex | tuple[AxisIndex, ...]
DTYPES = tuple(map(np.dtype, ["float32", "float64", "int32", "int64"]))
NARROW_DTYPES = (np.dtype("bool"), *NARROW_ROWS)  # Stored, not computed in.
_CANONICAL: dict[np.dtype | None, np.dtype] = {dtype: dtype for dtype in DTYPES + NARROW_DTYPES}


def checked_dtype(dtype: DTypeLike | None) -> np.dtype:
    given = None if dtype is None else np.dtype(dtype)
    if given not in _CANONICAL:
        raise TypeError(
            "dtype must be float32, float64, int32, int64, bool, int8, uint8 or float16. "
            f"Got {given}."
        )
    return _CANONICAL[given]


def checked_shape(shape: ShapeLike) -> Shape:
    if type(shape) is tuple or (type(shape) is not int and np.iterable(shape)):
        sizes = tuple(map(operator.index, shape))
    else:
        sizes = (operator.index(shape),)
    if len(sizes) > MAX_RANK or (sizes and min(sizes) < 0):
        raise ValueError(f"A shape has at most {MAX_RANK} sizes, none negative. Got {sizes}.")
    return sizes


@lru_cache(maxsize=1024)
def dense_strides(shape: Shape, order: str = "C") -> Shape:
    if order == "F":
        return dense_strides(shape[::-1])[::-1]
    if order != "C":
        raise ValueError(f"order must be 'C' or 'F'. Got {order!r}.")
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@lru_cache(maxsize=1024)
def dense_layout(dtype: DTypeLike, shape: Shape) -> tuple[np.dtype, Shape, Shape]:
    """Return the dtype and the shape, checked, and row-major strides."""
    return checked_dtype(dtype), checked_shape(shape), dense_strides(shape)


@lru_cache(maxsize=1024)
def is_row_major(shape: Shape, strides: Shape) -> bool:
    expected = 1
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if size != 1 and stride != expected:
            return 0 in shape
        expected *= size
    return True


def index_view(shape: Shape, strides: Shape, index: Index) -> tuple[Shape, Shape, int]:
    """Apply integers, slices, None and an ellipsis. Return the shape, strides and offset."""
    items = list(index) if isinstance(index, tuple) else [index]
    n_skipped = len(shape) - sum(item is not None and item is not ... for item in items)
    ellipses = [position for position, item in enumerate(items) if item is ...]
    if n_skipped < 0 or len(ellipses) > 1:
        raise IndexError(f"{index!r} does not fit a tensor of shape {shape}.")
    position = ellipses[0] if ellipses else len(items)
    items[position : position + 1] = [slice(None)] * n_skipped

    axes = iter(zip(shape, strides, strict=True))
    new_shape, new_strides, offset = [], [], 0
    for item in items:
        size, stride = (1, 0) if item is None else next(axes)
        if item is None or isinstance(item, slice):
            kept = range(size)[item or slice(None)]
            new_shape.append(len(kept))
            new_strides.append(stride * kept.step)
            offset += stride * kept.start if kept else 0
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            if not -size <= item < size:
                raise IndexError(f"Index {item} is out of range for an axis of size {size}.")
            offset += stride * (int(item) % size)
        else:
            raise TypeError(f"Tensors take integers, slices, None and '...'. Got {item!r}.")
    return checked_shape(new_shape), tuple(new_strides), offset


def span(shape: Shape, strides: Shape, offset: int) -> tuple[int, int]:
    """Return the least and the greatest position that a view with elements reaches."""
    moves = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return offset + sum(m for m in moves if m < 0), offset + sum(m for m in moves if m > 0)


def broadcast_strides(shape: Shape, strides: Shape, target: Shape) -> Shape:
    n_new = len(target) - len(shape)
    if n_new < 0 or any(a not in (1, b) for a, b in zip(shape, target[n_new:], strict=True)):
        raise ValueError(f"Can't broadcast shape {shape} to {target}.")
    kept = (0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True))
    return (0,) * n_new + tuple(kept)


def merge_axes(shape: Shape, *strides: Sequence[int]) -> list[list[int]]:
    """Return the shape, then each strides, innermost axis first and with the fewest axes."""
    merged: list[list[int]] = []
    for size, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if merged and steps == [merged[-1][0] * step for step in merged[-1][1:]]:
            merged[-1][0] *= size
        elif size != 1:
            merged.append([size, *steps])
    return [list(column) for column in zip(*merged or [[1] * (1 + len(strides))], strict=True)]
