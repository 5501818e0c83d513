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
from ..rows.output import copy_array
from .clustering import Clustering
from .seeding import Chosen, Draws, Start, seeding_exponent
from .weights import GivenWeights, Weights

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

    def runs(self, weights: Weights) -> Iterator[Clustering]:
        """Yield each outcome, if they are of the same rows."""
        for i, (state, n_iter) in enumerate(zip(self.states, self.n_iter.tolist(), strict=True)):
            numbers = state["inertia"].item, state["n_found"].item
            yield Clustering(self.labels[i], self.centres[i], n_iter, *numbers, weights)


def _scalings(weights: GivenWeights | None, tops: Sequence[int], budget: Budget) -> Tensor:
    """Return the weights of each set of rows: as given, and then for the sums and for seeding.

    Of given weights, the last two are only room.
    """
    if weights is None:
        return uploaded(np.array([[[1.0], [1.0], [2.0**top]] for top in tops]), "float64", budget)
    scalings = budget.empty((len(tops), 3, weights.values.shape[1]), "float64")
    copy_array(weights.values, scalings[:, 0])
    return scalings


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
    weights: GivenWeights | None,
    starts: Sequence[Start] | Tensor,
    max_iter: int,
    tol: float,
    budget: Budget,
) -> Fits:
    """Fit from each of the `starts`, which are of one kind, or one tensor of centres.

    `rows` and `weights` have a set of rows for each, or one for them all. Bad weights, rows and
    centres are refused. `tol` is a share of the mean variance.
    """
    n_problems, (n_sets, n_rows, n_features) = len(starts), rows.shape
    states, uniforms, n_trials = np.zeros(n_problems, STATE), None, 0
    if not isinstance(starts, Tensor) and isinstance(starts[0], Draws):
        drawn = cast(Sequence[Draws], starts)
        states["first_uniform"] = [draws.first for draws in drawn]
        states["first_row"] = -1 if weights else [draws.first_of_equals(n_rows) for draws in drawn]
        uniforms = uploaded(np.array([draws.uniforms for draws in drawn]), "float64", budget)
        n_trials = uniforms.shape[2]
    last_step = STEPS_PER_ITERATION * min(int(max_iter), _MOST_ITERATIONS) + 2
    states["tolerance"], states["last_step"] = tol, last_step

    def attempt(n_limbs: int, greatest: float, seeding_tops: Sequence[int]) -> Fits:
        centres = _initial_centres(rows, starts, budget)
        sizes = Sizes(n_rows, n_features, centres.shape[1], n_trials, n_limbs, rows.dtype.itemsize)
        scalings = _scalings(weights, seeding_tops, budget)
        states["seeding_exponent"] = seeding_tops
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
        stages.find_formats(greatest, scales_weights=weights is not None)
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
    if weights:
        weights.checked()
    tops = [seeding_exponent(extent, n_rows * n_features) for extent in extents_of(rows, "X")]
    if uniforms is None:
        extents_of(_initial_centres(rows, starts, budget), "init")
    return attempt(n_limbs, MAX_MAGNITUDE, tops)
