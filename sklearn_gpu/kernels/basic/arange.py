"""Counting."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ..factory import CONFIGURED, Result, arithmetic_factory
from ..sources import load_program
from ..tuning import groups_for


@arithmetic_factory
def make_arange_kernel(
    n: int, dtype: np.dtype, *, reuse_result_buffer: bool = False, device: Device = CONFIGURED
) -> Callable[..., Tensor]:
    """Return ``f()``, which gives 0, 1, ..., n - 1.

    Examples
    --------
    >>> make_arange_kernel(4, "int64")().numpy()
    array([0, 1, 2, 3])
    """
    if n < 0 or (dtype.kind == "i" and n - 1 > np.iinfo(dtype).max):
        raise ValueError(f"n must be at least 0, and n - 1 must fit {dtype}. Got {n}.")
    program = load_program(device, "basic/arange.cl", group_size=None, value_t=dtype)
    result = Result((n,), dtype, device, reuse_result_buffer)

    def arange(*, out: Tensor | None = None) -> Tensor:
        out = result.get(out)
        program.launch("arange", groups_for(device, n, 4096), out, n)
        return out

    return arange
