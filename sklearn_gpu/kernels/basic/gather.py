"""Picking along an axis by index."""

import math
from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape, checked_shape
from ...runtime.program import WORD_TYPES
from ..factory import CONFIGURED, Operand, Result, kernel_factory
from ..sources import load_program
from ..tuning import groups_for
from ..workspace import Workspace


@kernel_factory
def make_gather_kernel(
    shape: Shape,
    index_shape: Shape,
    dtype: np.dtype,
    axis: int = 0,
    *,
    index_dtype: np.dtype = np.dtype("int64"),  # noqa: B008
    reuse_result_buffer: bool = False,
    device: Device = CONFIGURED,
) -> Callable[..., Tensor]:
    """Return ``f(t, indices)``, which is ``np.take(t, indices, axis)``.

    It waits for the device, to raise ``IndexError`` if an index is out of range.

    Examples
    --------
    >>> gather = make_gather_kernel(3, (2, 2), "float64")
    >>> gather(Tensor.from_numpy([5.0, 6.0, 7.0]), Tensor.from_numpy([[1, 1], [-1, 0]])).numpy()
    array([[6., 6.],
           [7., 5.]])
    """
    if axis is None or not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis {axis} is out of range for shape {shape}.")
    if index_dtype not in (np.int32, np.int64):
        raise ValueError(f"index_dtype must be int32 or int64. Got {index_dtype}.")
    outer, length, inner = shape[:axis], shape[axis], shape[axis:][1:]
    word = np.dtype(f"i{dtype.itemsize}")
    word_t = WORD_TYPES[dtype.itemsize]
    program = load_program(
        device, "basic/gather.cl", group_size=None, word_t=word_t, index_t=index_dtype
    )
    operand = Operand("The tensor", shape, dtype, device)
    index_operand = Operand("indices", index_shape, index_dtype, device)
    result = Result(checked_shape(outer + index_shape + inner), dtype, device, reuse_result_buffer)
    work, sizes = Workspace(device, flag=(1, "int32")), (math.prod(outer), length, math.prod(inner))

    def gather(tensor: Tensor, indices: Tensor, *, out: Tensor | None = None) -> Tensor:
        tensor, indices = operand.contiguous(tensor), index_operand.contiguous(indices)
        out, flag = result.get(out), work.get().flag
        words = operand.apart(tensor, out)._reinterpret(word)
        picks = index_operand.apart(indices, out), indices.size
        flag._zero()
        n_groups = groups_for(device, out.size, 4096)
        program.launch("gather", n_groups, words, *sizes, *picks, out._reinterpret(word), flag)
        if flag.numpy()[0]:
            raise IndexError(f"An index is out of range for axis {axis}, of size {length}.")
        return out

    return gather
