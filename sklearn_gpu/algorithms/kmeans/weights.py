"""Sample weights: on the device, and as the chances of a draw."""

import math

import numpy as np

from ...kernels.basic.elementwise import make_binary_kernel
from ...kernels.basic.extent import Extent
from ...kernels.basic.reduce import make_sum_kernel
from ...kernels.budget import Budget
from ...runtime import Device, Tensor


def uniform_weights(weight: float, n_rows: int, device: Device) -> Tensor:
    return Tensor.from_numpy(np.float64(weight), device=device).broadcast_to(n_rows)


def device_weights(weights: np.ndarray | None, n_rows: int, budget: Budget) -> Tensor:
    if weights is None:
        return uniform_weights(1.0, n_rows, budget.device)
    on_device = budget.per_row(n_rows, "float64")
    on_device.upload(weights)
    return on_device


def unequal_extent(weights: np.ndarray | None) -> Extent | None:
    """Return the extent of the weights, or None if they are all equal."""
    if weights is None or weights.min() == weights.max():
        return None
    return Extent(weights.min(where=weights > 0, initial=np.inf), weights.max())


def rescaled(weights: np.ndarray, top_exponent: int, greatest: float | None = None) -> np.ndarray:
    """Multiply by the power of two that puts the greatest just below ``2**top_exponent``."""
    return np.ldexp(weights, top_exponent - math.frexp(greatest or weights.max())[1])


def queue_weighted_sum(values: Tensor, weights: Tensor, total: Tensor) -> Tensor:
    """Write the sum of the products, which replace the values, to `total`."""
    shape, device = values.shape, values.device
    make_binary_kernel(shape, shape, "f8", "multiply", device=device)(values, weights, out=values)
    return make_sum_kernel(shape, "f8", 0, device=device)(values, out=total)


def weighted_sum(values: Tensor, weights: Tensor, total: Tensor) -> float:
    return float(queue_weighted_sum(values, weights, total).numpy())


def probabilities(n_rows: int, weights: np.ndarray | None) -> np.ndarray:
    """Return each row's chance in a draw by weight."""
    return np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()


def draw_row(n_rows: int, weights: np.ndarray | None, random_state: np.random.RandomState) -> int:
    """Draw the row that ``random_state.choice`` would, without its copy of the chances."""
    uniform = random_state.random_sample()
    # Rounding in the running sum of equal chances moves each row's border by less than this.
    slack = n_rows**2 * 2.0**-51
    if weights is None and slack < uniform * n_rows % 1 < 1 - slack:
        return int(uniform * n_rows)
    chances = probabilities(n_rows, weights)
    np.cumsum(chances, out=chances)
    chances /= chances[-1]
    return int(chances.searchsorted(uniform, side="right"))
