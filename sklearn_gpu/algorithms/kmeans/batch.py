"""Fits that share their launches: of different rows, or several runs on the same ones."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...kernels.basic.extent import Extent, checked_greatest, extents_of
from ...kernels.batch.problems import STATE, Sizes, work_places
from ...kernels.batch.stages import STEPS_PER_ITERATION, Batch, Stages
from ...kernels.budget import Budget
from ...kernels.kmeans.update import Limbs
from ...runtime import Tensor
from .lloyd import Clustering
from .means import limbs_for, summed_weights
from .seeding import Draws, Start, seeding_exponent
from .weights import rescaled, unequal_extent

_HALF_EXPONENT = 14  # Differences of values below this power of two fit float16.
_GREATEST_SCALING = 490  # Beyond it, float64's own underflow would show among scaled values.
_MOST_ITERATIONS = 2**60


class Fits(NamedTuple):
    """The outcomes, with one for each problem along the first axis. `states` are ``STATE``s."""

    centres: Tensor
    labels: Tensor
    states: np.ndarray

    @property
    def n_iter(self) -> np.ndarray:
        return self.states["last_step"] // STEPS_PER_ITERATION

    def runs(self, weights: np.ndarray | None) -> Iterator[Clustering]:
        """Yield each outcome, if they are of the same rows."""
        for i, (state, n_iter) in enumerate(zip(self.states, self.n_iter.tolist(), strict=True)):
            inertia, n_found = float(state["inertia"]), state["n_found"]
            yield Clustering(self.labels[i], inertia, self.centres[i], n_iter, n_found, weights)


@lru_cache(maxsize=1024)
def _plain_limbs(least_exponent: int, greatest_exponent: int, dtype: np.dtype) -> Limbs:
    extent = Extent(math.ldexp(0.5, least_exponent), math.ldexp(0.5, greatest_exponent))
    return limbs_for(extent, dtype, None)


def _formats(extent: Extent, weights: np.ndarray | None, dtype: np.dtype) -> tuple[Limbs, Limbs]:
    """Return those of the sums with the weights, and without."""
    exponents = (math.frexp(each if extent.greatest else 1)[1] for each in extent)
    plain, weight_extent = _plain_limbs(*exponents, dtype), unequal_extent(weights)
    return limbs_for(extent, dtype, weight_extent) if weight_extent else plain, plain


def _scalings(extents: Sequence[Extent], weights: np.ndarray | None, size: int) -> np.ndarray:
    """Return the weights of each set of rows: as given, for the sums, and for seeding."""
    tops = [seeding_exponent(extent, size) for extent in extents]
    scaled = np.ones((len(extents), 3, 1 if weights is None else weights.shape[1]))
    if weights is None:
        scaled[:, 2, 0] = np.ldexp(1.0, tops)
        return scaled
    for own, given, top in zip(scaled, weights, tops, strict=True):
        summed = summed_weights(given, unequal_extent(given))
        own[0], own[1], own[2] = given, 1 if summed is None else summed, rescaled(given, top)
    return scaled


def _uploaded(values: np.ndarray, budget: Budget) -> Tensor:
    tensor = budget.empty(values.shape, values.dtype)
    tensor.upload(values)
    return tensor


def fit_together(
    rows: Tensor,
    extents: Sequence[Extent],
    weights: np.ndarray | None,
    starts: Sequence[Start] | Tensor,
    max_iter: int,
    tol: float,
    budget: Budget,
) -> Fits:
    """Fit from each of the `starts`, which are of one kind, or one tensor of centres.

    `rows`, `extents` and `weights` have a set of valid rows for each, or one for them all. `tol`
    is a share of the mean variance.
    """
    n_problems, (_, n_rows, n_features) = len(starts), rows.shape
    states, greatest = np.zeros(n_problems, STATE), np.array([each.greatest for each in extents])
    uniforms, n_trials = None, 0
    if isinstance(starts, Tensor):
        greatest = np.maximum(greatest, [each.greatest for each in extents_of(starts, "init")])
        starts.copy_to(centres := budget.empty(starts.shape, starts.dtype))
    elif drawn := [start for start in starts if isinstance(start, Draws)]:
        states["first_row"] = [draws.first for draws in drawn]
        n_drawn, n_trials = drawn[0].uniforms.shape
        centres = budget.empty((n_problems, n_drawn + 1, n_features), rows.dtype)
        uniforms = _uploaded(np.array([draws.uniforms for draws in drawn]), budget)
    else:
        checked_greatest(given := np.array(starts), "init")
        greatest = np.maximum(greatest, np.abs(given).max(axis=(1, 2)))
        centres = _uploaded(given, budget)
    each_weights = [None] * len(extents) if weights is None else weights
    formats = np.array(
        [_formats(*pair, rows.dtype) for pair in zip(extents, each_weights, strict=True)]
    )
    last_step = STEPS_PER_ITERATION * min(int(max_iter), _MOST_ITERATIONS) + 2
    states["weighted"], states["plain"] = formats[:, 0], formats[:, 1]
    states["tolerance"], states["last_step"] = tol, last_step
    exponents = _HALF_EXPONENT - np.frexp(greatest)[1]
    states["scale"] = np.ldexp(1.0, exponents.clip(max=_GREATEST_SCALING))

    n_limbs = int(formats[..., 1].max())
    sizes = Sizes(n_rows, n_features, centres.shape[1], n_trials, n_limbs, rows.dtype.itemsize)
    scalings = _uploaded(_scalings(extents, weights, n_rows * n_features), budget)
    batch = Batch(
        rows.broadcast_to((n_problems, n_rows, n_features)),
        scalings.broadcast_to((n_problems, *scalings.shape[1:])),
        centres,
        budget.result((n_problems, n_rows), "int32"),
        _uploaded(states.view(np.int64).reshape(n_problems, -1), budget),
        budget.empty((n_problems, work_places(sizes, budget.device)[-1]), "int64"),
    )
    batch.work._zero()
    stages = Stages(batch, sizes)
    if tol:
        stages.scale_tolerance()
    if uniforms is not None:
        stages.seed(uniforms)
    stages.iterate(last_step)
    stages.total_inertia()
    return Fits(centres, batch.labels, batch.states.numpy().view(STATE)[:, 0])
