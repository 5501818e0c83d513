"""Small chores on contiguous tensors: filling them, and moving rows by int32 index."""

import math
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from ...runtime import Device, Program, Tensor
from ...runtime.layout import ShapeLike
from ...runtime.program import WORD_TYPES
from ..sources import load_program
from ..tuning import groups_for


@cache
def _program(device: Device, value_t: np.dtype | str) -> Program:
    return load_program(device, "basic/rows.cl", group_size=None, value_t=value_t)


def _move(kernel: str, source: Tensor, rows: Tensor, target: Tensor) -> None:
    width = math.prod(source.shape[1:])
    n_groups = groups_for(source.device, len(rows) * width, 4096)
    # As integers, so that float32 and int32 share a program, and float64 needs no support.
    source, target = (
        tensor._reinterpret(f"i{tensor.dtype.itemsize}") for tensor in (source, target)
    )
    program = _program(source.device, WORD_TYPES[source.dtype.itemsize])
    program.launch(kernel, n_groups, source, rows, len(rows), width, target)


def take_rows(source: Tensor, rows: Tensor, target: Tensor) -> Tensor:
    """Write ``source[rows]`` to the first rows of `target`, and return those."""
    _move("take_rows", source, rows, target)
    return target[: len(rows)]


def put_rows(source: Tensor, rows: Tensor, target: Tensor) -> None:
    """Do ``target[rows] = source``."""
    _move("put_rows", source, rows, target)


def fill(tensor: Tensor, value: float) -> Tensor:
    n_groups = groups_for(tensor.device, tensor.size, 16384)
    _program(tensor.device, tensor.dtype).launch("fill", n_groups, tensor, tensor.size, value)
    return tensor


def full(shape: ShapeLike, value: float, dtype: DTypeLike, device: Device) -> Tensor:
    """Return a new tensor that holds one value throughout."""
    return fill(Tensor.empty(shape, dtype, device=device), value)
