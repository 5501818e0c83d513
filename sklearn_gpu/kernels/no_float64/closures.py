"""The public closure of distances, which are defined in float64, finished on the host."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, DeviceError, Tensor
from ..basic.metrics import ANGULAR, Metric
from ..factory import Operand, Result
from .distance import distance_matrix

_METRICS = ["euclidean", "sqeuclidean", *ANGULAR]


def check_metric(metric: Metric, device: Device) -> None:
    """Refuse a metric that needs float64 on a device without it."""
    if not device.has_float64 and metric.name not in _METRICS:
        raise DeviceError(
            f"The metric {metric.name!r} needs float64, which {device} lacks. Use one of "
            f"{_METRICS}, or another device, such as device='cpu'."
        )


def host_pairwise(
    x_operand: Operand, y_operand: Operand, result: Result, metric: Metric, device: Device
) -> Callable[..., Tensor]:
    check_metric(metric, device)

    def pairwise(
        x: Tensor, y: Tensor, *, out: Tensor | None = None, partial: bool = False
    ) -> Tensor:
        x, y = x_operand.contiguous(x, partial), y_operand.contiguous(y)
        out = result.get(out, len(x))
        with np.errstate(over="ignore", under="ignore"):
            keys = distance_matrix(x.numpy(), y.numpy(), metric.directions)
            out.upload(metric.distances_of(keys))
        return out

    return pairwise
