"""Sums of rows by their labels."""

import math
from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..factory import CONFIGURED, Operand, Result, arithmetic_factory
from ..sources import load_program
from ..tuning import ceil_div, groups_for
from ..workspace import Workspace

# The chunks decide the order of summation, so these are the same on every device.
_LEAST_CHUNK_ROWS, _MOST_CHUNKS, _MOST_TOTALS = 256, 4096, 2**21


@arithmetic_factory
def make_group_sum_kernel(
    shape: Shape,
    dtype: np.dtype,
    n_groups: int,
    *,
    label_dtype: np.dtype = np.dtype("int32"),  # noqa: B008
    reuse_result_buffer: bool = False,
    device: Device = CONFIGURED,
) -> Callable[..., Tensor]:
    """Return ``f(t, labels)``, which adds up the rows of t that have each label below `n_groups`.

    Floats add in float64, in the same order on every device, and keep their dtype. Integers give
    int64. Rows with a negative label are left out. It waits for the device, to raise
    ``IndexError`` if a label is too large.

    Examples
    --------
    >>> labels = Tensor.from_numpy(np.int32([2, 0, 2, -1]))
    >>> make_group_sum_kernel(4, "float64", 3)(Tensor.from_numpy([1.0, 2, 4, 8]), labels).numpy()
    array([2., 0., 5.])
    """
    if not shape or n_groups < 1:
        raise ValueError(f"There must be an axis and a group. Got {shape} and {n_groups} groups.")
    if label_dtype not in (np.int32, np.int64):
        raise ValueError(f"label_dtype must be int32 or int64. Got {label_dtype}.")
    total_dtype = np.dtype("float64" if dtype.kind == "f" else "int64")
    result_dtype = dtype if dtype.kind == "f" else total_dtype
    program = load_program(
        device,
        "basic/group_sum.cl",
        group_size=None,
        value_t=dtype,
        label_t=label_dtype,
        total_t=total_dtype,
        result_t=result_dtype,
    )
    n_rows, width = shape[0], math.prod(shape[1:])
    fitting = min(_MOST_CHUNKS, _MOST_TOTALS // max(1, n_groups * width))
    n_chunks = max(1, min(fitting, ceil_div(n_rows, _LEAST_CHUNK_ROWS)))
    n_tasks = n_chunks * (width if program.group_size > 1 else min(width, 1))
    operand = Operand("The tensor", shape, dtype, device)
    label_operand = Operand("labels", (n_rows,), label_dtype, device)
    result = Result((n_groups, *shape[1:]), result_dtype, device, reuse_result_buffer)
    work = Workspace(device, totals=(n_chunks * n_groups * width, total_dtype), flag=(1, "int32"))

    def group_sum(tensor: Tensor, labels: Tensor, *, out: Tensor | None = None) -> Tensor:
        inputs = operand.contiguous(tensor), label_operand.contiguous(labels)
        out, buffers = result.get(out), work.get()
        buffers.totals._zero()
        buffers.flag._zero()
        n_adding = groups_for(device, n_tasks, program.group_size)
        sizes = n_rows, width, n_groups, n_chunks
        program.launch("add_chunks", n_adding, *inputs, *sizes, buffers.totals, buffers.flag)
        if buffers.flag.numpy()[0]:
            raise IndexError(f"A label is not below n_groups, which is {n_groups}.")
        n_joining = groups_for(device, out.size, 256)
        program.launch("join_chunks", n_joining, buffers.totals, out.size, n_chunks, out)
        return out

    return group_sum
