"""Changing a tensor's dtype, and bringing one into the form that the algorithms take."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ...runtime.narrow import HALVES, NARROW_ROWS, widened
from ..budget import Budget
from ..factory import CONFIGURED, Operand, Result, kernel_factory
from ..sources import Macros, load_program
from ..tuning import groups_for

_RANGES: dict[str, Macros] = {
    "int8": {"LEAST": -128, "GREATEST": 127},
    "uint8": {"LEAST": 0, "GREATEST": 255},
    "int32": {"LEAST": "INT_MIN", "GREATEST": "INT_MAX"},
    "int64": {"LEAST": "LONG_MIN", "GREATEST": "LONG_MAX"},
}


def _converter(
    dtype: np.dtype, result_dtype: np.dtype, device: Device
) -> Callable[[Tensor, Tensor], Tensor]:
    program = load_program(
        device,
        "basic/convert.cl",
        group_size=None,
        x_t=dtype,
        result_t=result_dtype,
        FROM_HALF=int(dtype in HALVES),
        TO_HALF=int(result_dtype == np.float16),
        TO_BOOL=int(result_dtype.kind == "b"),
        **(_RANGES.get(result_dtype.name, {}) if dtype.kind not in "biu" else {}),
    )

    def convert(source: Tensor, target: Tensor) -> Tensor:
        n_groups = groups_for(device, source.size, 16384)
        program.launch("convert_all", n_groups, source, source.size, target)
        return target

    return convert


@kernel_factory
def make_astype_kernel(
    shape: Shape,
    dtype: np.dtype,
    result_dtype: np.dtype,
    *,
    reuse_result_buffer: bool = False,
    device: Device = CONFIGURED,
) -> Callable[..., Tensor]:
    """Return ``f(t)``, which casts as NumPy's ``astype`` does.

    A float beyond an integer's range becomes the nearest end of it, and NaN becomes 0.

    Examples
    --------
    >>> make_astype_kernel(2, "float64", "int32")(Tensor.from_numpy([-1.9, 1e30])).numpy()
    array([        -1, 2147483647], dtype=int32)
    """
    if result_dtype is None:
        raise TypeError("result_dtype must be a dtype. Got None.")
    convert = _converter(dtype, result_dtype, device)
    operand = Operand("The tensor", shape, dtype, device)
    result = Result(shape, result_dtype, device, reuse_result_buffer)

    def astype(tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
        tensor, out = operand.contiguous(tensor), result.get(out)
        return convert(operand.apart(tensor, out), out)

    return astype


def converted(tensor: Tensor, dtype: np.dtype, budget: Budget) -> Tensor:
    """Return a contiguous result of a job in that dtype."""
    if tensor.dtype == dtype:
        return tensor
    return _converter(tensor.dtype, dtype, tensor.device)(
        tensor, budget.result(tensor.shape, dtype)
    )


def as_contiguous_floats(tensor: Tensor, narrow: bool = False) -> Tensor:
    """Return the tensor if it will do, else a contiguous copy.

    Other dtypes become float64, but for those of `narrow` rows if that is true.
    """
    device = tensor.device
    if not tensor.is_contiguous:
        strided, tensor = tensor, Tensor.empty(tensor.shape, tensor.dtype, device=device)
        strided.copy_to(tensor)
    if tensor.dtype in (np.float32, np.float64) or (narrow and tensor.dtype in NARROW_ROWS):
        return tensor
    if not device.has_float64:
        return Tensor.from_numpy(widened(tensor.numpy()).astype("float64", "C"), device=device)
    floats = Tensor.empty(tensor.shape, "float64", device=device)
    return _converter(tensor.dtype, floats.dtype, device)(tensor, floats)
