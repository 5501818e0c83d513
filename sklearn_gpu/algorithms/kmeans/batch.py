"""Fits that share their launches: of different rows, or several runs on the same ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from ...kernels.basic.extent import MAX_MAGNITUDE, extents_of
from ...kernels.batch.problems import LIKELY_LIMBS, STATE, Sizes, work_places
from ...kernels.batch.stages import STEPS_PER_ITERATION, Batch, Stages
from ...kernels.budget import Budget, uploaded
from ...kernels.codecs.base import gathered
from ...runtime import Tensor
from .clustering import Clustering
from .means import summed_exponents, summed_weights
from .seeding import Chosen, Draws, Start, seeding_exponent
from .weights import rescaled, unequal_extent

_GREATEST_LIKELY = 2.0**480  # Up to this magnitude, `seeding_exponent` is 0.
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
            numbers = state["inertia"].item, state["n_found"].item
            yield Clustering(self.labels[i], self.centres[i], n_iter, *numbers, weights)


def _scalings(weights: np.ndarray | None, tops: Sequence[int]) -> np.ndarray:
    """Return the weights of each set of rows: as given, for the sums, and for seeding."""
    scaled = np.ones((len(tops), 3, 1 if weights is None else weights.shape[1]))
    if weights is None:
        scaled[:, 2, 0] = np.ldexp(1.0, tops)
        return scaled
    for own, given, top in zip(scaled, weights, tops, strict=True):
        summed = summed_weights(given, unequal_extent(given))
        own[0], own[1], own[2] = given, 1 if summed is None else summed, rescaled(given, top)
    return scaled


def _initial_centres(rows: Tensor, starts: Sequence[Start] | Tensor, budget: Budget) -> Tensor:
    """For draws, return only room."""
    n_sets, n_rows, n_features = rows.shape
    if isinstance(starts, Tensor):
        starts.copy_to(centres := budget.empty(starts.shape, starts.dtype))
        return centres
    if isinstance(first := starts[0], Draws):
        return budget.empty((len(starts), len(first.uniforms) + 1, n_features), rows.dtype)
    if chosen := [start.row_numbers for start in starts if isinstance(start, Chosen)]:
        numbers = (np.array(chosen) + n_rows * np.arange(n_sets)[:, None]).ravel()
        taken = gathered(rows.reshape((n_sets * n_rows, n_features)), numbers, budget)
        return taken.reshape((len(chosen), len(chosen[0]), n_features))
    if len(starts) == 1 and isinstance(first, Tensor):
        return _initial_centres(rows, first[None], budget)
    return uploaded(np.array([np.asarray(start) for start in starts]), rows.dtype, budget)


def fit_together(
    rows: Tensor,
    weights: np.ndarray | None,
    starts: Sequence[Start] | Tensor,
    max_iter: int,
    tol: float,
    budget: Budget,
) -> Fits:
    """Fit from each of the `starts`, which are of one kind, or one tensor of centres.

    `rows` and `weights` have a set of rows for each, or one for them all. Bad rows and centres are
    refused. `tol` is a share of the mean variance.
    """
    n_problems, (n_sets, n_rows, n_features) = len(starts), rows.shape
    states, uniforms, n_trials = np.zeros(n_problems, STATE), None, 0
    if not isinstance(starts, Tensor) and isinstance(starts[0], Draws):
        drawn = cast(Sequence[Draws], starts)
        states["first_row"] = [draws.first for draws in drawn]
        uniforms = uploaded(np.array([draws.uniforms for draws in drawn]), "float64", budget)
        n_trials = uniforms.shape[2]
    if weights is not None:
        states["weight_exponents"] = [summed_exponents(unequal_extent(own)) for own in weights]
    last_step = STEPS_PER_ITERATION * min(int(max_iter), _MOST_ITERATIONS) + 2
    states["tolerance"], states["last_step"] = tol, last_step

    def attempt(n_limbs: int, greatest: float, seeding_tops: Sequence[int]) -> Fits:
        centres = _initial_centres(rows, starts, budget)
        sizes = Sizes(n_rows, n_features, centres.shape[1], n_trials, n_limbs, rows.dtype.itemsize)
        scalings = uploaded(_scalings(weights, seeding_tops), "float64", budget)
        batch = Batch(
            rows.broadcast_to((n_problems, n_rows, n_features)),
            scalings.broadcast_to((n_problems, *scalings.shape[1:])),
            centres,
            budget.result((n_problems, n_rows), "int32"),
            uploaded(states.view(np.int64).reshape(n_problems, -1), "int64", budget),
            budget.empty((n_problems, work_places(sizes, budget.device)[-1]), "int64"),
        )
        batch.work._zero()
        stages = Stages(batch, sizes)
        stages.find_formats(greatest)
        if tol:
            stages.scale_tolerance()
        if uniforms is not None:
            stages.seed(uniforms)
        stages.iterate(last_step)
        stages.total_inertia()
        return Fits(centres, batch.labels, batch.states.numpy().view(STATE)[:, 0])

    # The host goes ahead on a guess of the magnitudes, which the device checks.
    if (fits := attempt(LIKELY_LIMBS, _GREATEST_LIKELY, [0] * n_sets)).states["last_step"].all():
        return fits
    n_limbs = int(max(fits.states[sums][:, 1].max() for sums in ("weighted", "plain")))
    del fits
    tops = [seeding_exponent(extent, n_rows * n_features) for extent in extents_of(rows, "X")]
    if uniforms is None:
        extents_of(_initial_centres(rows, starts, budget), "init")
    return attempt(n_limbs, MAX_MAGNITUDE, tops)
