"""Putting nearby centres in groups, for the bounds of a pruned assignment."""

import numpy as np

from ..tuning import ceil_div

_POWER_STEPS = 3


def grouping_order(centres: np.ndarray, group_size: int) -> np.ndarray:
    """Return an order in which each run of `group_size` centres lies close together."""

    def split(numbers: np.ndarray) -> list[np.ndarray]:
        if len(numbers) <= group_size:
            return [numbers]
        numbers = numbers[np.argsort(_along_main_axis(centres[numbers]), kind="stable")]
        half = ceil_div(len(numbers), group_size) // 2 * group_size
        return split(numbers[:half]) + split(numbers[half:])

    with np.errstate(under="ignore"):
        return np.concatenate(split(np.arange(len(centres))))


def _along_main_axis(points: np.ndarray) -> np.ndarray:
    """Roughly. With einsum, because BLAS's threads would go on spinning beside the kernels."""
    points = points - points.mean(axis=0, dtype=np.float64)
    points /= np.abs(points).max() or 1
    axis = points[np.einsum("ij,ij->i", points, points).argmax()]
    for _ in range(_POWER_STEPS):
        axis = np.einsum("i,ij->j", np.einsum("ij,j->i", points, axis), points)
    return np.einsum("ij,j->i", points, axis)
