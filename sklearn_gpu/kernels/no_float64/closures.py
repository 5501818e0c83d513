"""The public closures whose results are defined in float64, finished on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime import Device, DeviceError, Tensor
from ...runtime.layout import Shape
from ..basic.extent import make_extent_kernel
from ..factory import Operand, Result
from .distance import distance_matrix
from .screen import Float32Screen

_FROM_SQUARED: dict[str, Any] = {"euclidean": np.sqrt, "sqeuclidean": np.asarray}


def from_squared(metric: str, device: Device) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that turns squared distances into the metric's, or refuse the metric."""
    if metric not in _FROM_SQUARED:
        raise DeviceError(
            f"The metric {metric!r} needs float64, which {device} lacks. Use one of "
            f"{list(_FROM_SQUARED)}, or another device, such as device='cpu'."
        )
    return _FROM_SQUARED[metric]


def host_pairwise(
    x_operand: Operand, y_operand: Operand, result: Result, metric: str, device: Device
) -> Callable[..., Tensor]:
    finish = from_squared(metric, device)

    def pairwise(x: Tensor, y: Tensor, *, out: Any = None, partial: bool = False) -> Tensor:
        x, y = x_operand.contiguous(x, partial), y_operand.contiguous(y)
        out = result.get(out, len(x))
        with np.errstate(over="ignore", under="ignore"):
            out.upload(finish(distance_matrix(x.numpy(), y.numpy())))
        return out

    return pairwise


def host_search(
    x_shape: Shape, y_shape: Shape, dtype: Any, k: int, metric: str, reuse: bool, device: Device
) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]:
    finish, find_extent = from_squared(metric, device), make_extent_kernel(dtype, device=device)
    operands = Operand("x", x_shape, dtype, device), Operand("y", y_shape, dtype, device)
    results = [Result((x_shape[0], k), of, device, reuse) for of in ("f8", "i8")]

    def search(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        x, y = operands[0].contiguous(x), operands[1].contiguous(y)
        find_extent(x, "x")
        find_extent(y, "y")
        squared, found = Float32Screen(y.numpy(), device).nearest(x.numpy(), k)
        distances, indices = (result.get() for result in results)
        distances.upload(finish(squared))
        indices.upload(found)
        return distances, indices

    return search
