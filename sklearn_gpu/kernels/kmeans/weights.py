"""The rows' weights on a device: measuring them, scaling them, and drawing a row by them."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.transfer import download_later
from ..basic.direction import KEY_SOURCES
from ..budget import Budget
from ..sources import load_program
from ..tuning import ceil_div, groups_for
from .seeding import BLOCK

_WEIGHTS_PER_GROUP = 8192


@cache
def _program(device: Device) -> Program:
    paths = *KEY_SOURCES, "kmeans/draw.cl", "kmeans/extremes.cl", "kmeans/weights.cl"
    return load_program(device, *paths, x_t=np.float64, y_t=np.float64, DIRECTIONS=0, BLOCK=BLOCK)


def extremes_later(weights: Tensor) -> Callable[[], np.ndarray]:
    """Return what waits for three numbers that stand for contiguous weights, valid or not."""
    device, n_parts = weights.device, groups_for(weights.device, len(weights), _WEIGHTS_PER_GROUP)
    found = Tensor.empty(3 + 3 * n_parts, "float64", device=device)
    _program(device).launch("find_extremes", n_parts, weights, len(weights), found[3:])
    _program(device).launch("find_extremes", 1, found[3:], 3 * n_parts, found)
    return cache(download_later(found[:3]))


def scale_weights(weights: Tensor, has_direction: Tensor, exponent: int, out: Tensor) -> Tensor:
    """Write ``ldexp(weights, exponent)`` where `has_direction` is above 0, and elsewhere 0."""
    _program(out.device).launch(
        "scale_weights",
        groups_for(out.device, len(out), _WEIGHTS_PER_GROUP),
        *(weights, weights.strides[0], has_direction, has_direction.strides[0]),
        *(len(out), exponent, out),
    )
    return out


def draw_first(weights: Tensor, uniform: float, budget: Budget) -> Tensor:
    """Draw a row in proportion to its weight. Return a tensor that holds its number."""
    totals = budget.per_row(ceil_div(len(weights), BLOCK), "float64")
    drawn = budget.empty(1, "int32")
    _program(budget.device).launch("draw_first", 1, weights, len(weights), uniform, totals, drawn)
    return drawn
