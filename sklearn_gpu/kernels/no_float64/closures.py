"""The public closure of distances, which are defined in float64, finished on the host."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, DeviceError, Tensor
from ..factory import Operand, Result
from .distance import distance_matrix

_FROM_SQUARED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "euclidean": np.sqrt,
    "sqeuclidean": np.asarray,
}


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

    def pairwise(
        x: Tensor, y: Tensor, *, out: Tensor | None = None, partial: bool = False
    ) -> Tensor:
        x, y = x_operand.contiguous(x, partial), y_operand.contiguous(y)
        out = result.get(out, len(x))
        with np.errstate(over="ignore", under="ignore"):
            out.upload(finish(distance_matrix(x.numpy(), y.numpy())))
        return out

    return pairwise
