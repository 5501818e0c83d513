"""The map from a row to its point and its block, as ``locate.cl`` reads it."""

import math
from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ..budget import Budget
from ..sources import Macros
from ..tuning import round_up
from .forms import ByteForm
from .look import Look, heads_of, small_algebra, squared_distances

MOST_BLOCKS = 256
NEAR = 4  # Blocks that a query visits first.

_LLOYD_ITERATIONS = 2
_FAR_SEEDS_SHARE = 8  # One seed in so many goes to a row that is far from all the others.


def padded(width: int) -> int:
    return round_up(width, 16)


def located_rows(form: ByteForm) -> int:
    """Each takes two registers for its sums. AVX-512 has 32, and AVX2 16."""
    return 8 if form.lanes == 16 else 6


def locating_macros(form: ByteForm) -> Macros:
    return form.macros() | {
        "LOCATED": located_rows(form),
        "DOUBLE_LANES": form.lanes // 2,
        "MOST_BLOCKS": MOST_BLOCKS,
    }


def locating_size(form: ByteForm, n_features: int, width: int, n_blocks: int) -> int:
    """Return the float64 scratch of one work-group."""
    return located_rows(form) * sum(map(padded, (n_features, width, n_blocks)))


class PointMap(NamedTuple):
    """It has a head if `width` is less than `n_features`.

    Attributes
    ----------
    numbers : Tensor
        The origin, any axes, the seeds, and each seed's bias.
    near : Tensor
        For each block, itself and those whose seeds are nearest.
    head_error : float
        How far a point may be from the exact head and tail, as a share of its row's length.
    """

    numbers: Tensor
    scale: float
    n_features: int
    width: int
    n_blocks: int
    near: Tensor
    head_error: float

    @property
    def arguments(self) -> tuple[Tensor, float, int, int, int]:
        return self.numbers, self.scale, self.n_features, self.width, self.n_blocks


def _seeds(points: np.ndarray, n_seeds: int) -> np.ndarray:
    """Return seeds that are as dense as the points, and in every distant group."""
    n_far = n_seeds // _FAR_SEEDS_SHARE
    seeds = points[np.arange(n_seeds) * len(points) // n_seeds]
    norms = np.einsum("ij,ij->i", points, points)
    gaps = squared_distances(points, seeds[n_far:]).min(axis=1)
    for seed in seeds[:n_far]:
        seed[:] = points[gaps.argmax()]
        gaps = np.minimum(gaps, norms + seed @ seed - 2 * (points @ seed))
    for _ in range(_LLOYD_ITERATIONS):
        homes = (np.einsum("ij,ij->i", seeds, seeds) / 2 - points @ seeds.T).argmin(axis=1)
        members = (homes == np.arange(n_seeds)[:, None]).astype(np.float64)
        counts = members.sum(axis=1, keepdims=True)
        seeds = np.where(counts, members @ points / counts, seeds)
    # Queries are sorted by block, and a batch of them should want the same blocks.
    return seeds[seeds[:, seeds.std(axis=0).argmax()].argsort()]


def _by_panels(matrix: np.ndarray, n_columns: int, form: ByteForm) -> np.ndarray:
    whole = np.pad(matrix, ((0, 0), (0, padded(n_columns) - matrix.shape[1])))
    return whole.reshape(len(whole), -1, form.lanes).swapaxes(0, 1).ravel()


def _head_error(axes: np.ndarray) -> float:
    """The tail is the root of a difference of squares, so it errs by the root of their errors."""
    n_features, n_axes = axes.shape
    rounding = (n_features + 8) * n_axes * 2.0**-52
    departure = float(np.linalg.norm(axes.T @ axes - np.eye(n_axes)))
    return 2 * math.sqrt(departure + rounding) + 2.0**-22


def point_map(look: Look, width: int, n_blocks: int, form: ByteForm, budget: Budget) -> PointMap:
    """Without a head, points stay about zero, since subtracting an origin would round them."""
    points, n_features = look.points, len(look.origin)
    if look.axes is None or look.axes.shape[1] < width - 1:  # Another thread has looked again.
        width = n_features
    with small_algebra():
        origin, shift, axes, head_error = np.zeros(n_features), look.origin * look.scale, [], 0.0
        if look.axes is not None and width < n_features:
            own = look.axes[:, : width - 1]
            origin, shift, head_error = look.origin, np.zeros(width), _head_error(own)
            points, axes = heads_of(points, own), [_by_panels(own, width, form)]
        seeds = _seeds(points, n_blocks) if n_blocks > 1 else np.zeros((1, width))
        biases = np.full(padded(n_blocks), 2.0**1000)
        biases[:n_blocks] = np.einsum("ij,ij->i", seeds, seeds / 2 + shift)
        gaps = squared_distances(seeds, seeds)
    np.fill_diagonal(gaps, -np.inf)
    near = gaps.argsort(axis=1)[:, :NEAR].astype(np.int32)
    origin = np.pad(origin, (0, padded(n_features) - n_features))
    numbers = np.concatenate([origin, *axes, _by_panels(seeds.T, n_blocks, form), biases])
    tensors = [budget.empty(each.shape, each.dtype) for each in (numbers, near)]
    tensors[0].upload(numbers)
    tensors[1].upload(near)
    return PointMap(tensors[0], look.scale, n_features, width, n_blocks, tensors[1], head_error)
