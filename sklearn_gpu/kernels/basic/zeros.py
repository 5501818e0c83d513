"""Tensors of zeros."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..factory import CONFIGURED, Result, kernel_factory


@kernel_factory
def make_zeros_kernel(
    shape: Shape, dtype: np.dtype, *, reuse_result_buffer: bool = False, device: Device = CONFIGURED
) -> Callable[..., Tensor]:
    """Return ``f()``, which gives a tensor of zeros, without a transfer.

    Examples
    --------
    >>> make_zeros_kernel((1, 2), "float64")().numpy()
    array([[0., 0.]])
    """
    result = Result(shape, dtype, device, reuse_result_buffer)

    def zeros(*, out: Tensor | None = None) -> Tensor:
        out = result.get(out)
        if out.read_only:
            raise ValueError("out is read-only.")
        out._zero()
        if out._memory.is_shared:  # The other library reads on a queue of its own.
            device.queue.wait()
        return out

    return zeros
