"""The product of two matrices."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..factory import CONFIGURED, Operand, Result, arithmetic_factory
from ..pacing import Arithmetic, items_per_launch, paced
from ..sources import load_program
from ..tuning import groups_for

_PRODUCT_NANOSECONDS = 0.1
_ENTRIES_PER_ITEM = 32


@arithmetic_factory
def make_matmul_kernel(
    x_shape: Shape,
    y_shape: Shape,
    dtype: np.dtype,
    *,
    reuse_result_buffer: bool = False,
    device: Device = CONFIGURED,
) -> Callable[..., Tensor]:
    """Return ``f(x, y)``, which gives ``x @ y`` for two matrices of floats.

    Each entry is summed in `dtype`, fused and in order, so every device gives the same bits.

    Examples
    --------
    >>> x = Tensor.from_numpy([[1.0, 2.0], [3.0, 4.0]])
    >>> make_matmul_kernel(x.shape, x.shape, x.dtype)(x, x.T).numpy()
    array([[ 5., 11.],
           [11., 25.]])
    """
    if len(x_shape) != 2 or len(y_shape) != 2 or x_shape[1] != y_shape[0]:
        raise ValueError(f"Can't multiply matrices of shapes {x_shape} and {y_shape}.")
    if dtype.kind != "f":
        raise ValueError(f"A matrix product needs float32 or float64. Got {dtype}.")
    (n_rows, depth), n_columns = x_shape, y_shape[1]
    panel = (
        32 if device.kind == "gpu" else min(16, max(4, device.vector_width)) * 4 // dtype.itemsize
    )
    program = load_program(device, "basic/matmul.cl", group_size=None, value_t=dtype, PANEL=panel)
    x_operand, y_operand = (
        Operand("x", x_shape, dtype, device),
        Operand("y", y_shape, dtype, device),
    )
    result = Result((n_rows, n_columns), dtype, device, reuse_result_buffer)
    arithmetic: Arithmetic = "float64" if dtype == np.float64 else "float32"
    step = items_per_launch(device, _PRODUCT_NANOSECONDS * (depth + 8) * n_columns, 8, arithmetic)

    def matmul(x: Tensor, y: Tensor, *, out: Tensor | None = None) -> Tensor:
        x, y, out = x_operand.contiguous(x), y_operand.contiguous(y), result.get(out)
        x, y = x_operand.apart(x, out), y_operand.apart(y, out)
        for start in paced(device, range(0, n_rows, step)):
            rows, target = x[start : start + step], out[start : start + step]
            n_groups = groups_for(device, target.size, _ENTRIES_PER_ITEM * program.group_size)
            program.launch("multiply", n_groups, rows, len(rows), depth, y, n_columns, target)
        return out

    return matmul
