"""Greedy k-means++, making scikit-learn's choices from the same random numbers."""

import math
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ...kernels.basic.extent import Extent
from ...kernels.basic.rows import take_rows
from ...kernels.kmeans.seeding import (
    SeedingState,
    make_seeding_kernels,
    screened_at_once,
    usual_trials,
)
from ...kernels.kmeans.weights import draw_first
from ...kernels.no_float64.draws import draw_rows
from ...runtime import Tensor
from ...runtime.progress import tracked
from ...runtime.replay import Replayed
from ..rows import Matrix
from ..rows.output import Array, copy_array
from .dataset import CheckedRows, Dataset
from .on_host import host_seeds
from .sparse.seeding import sparse_seeds
from .sphere import LEAST_UNPACKED
from .streamed_seeding import stream_seeds
from .weights import probabilities

_LEAST_UNIFORM = 2.0**-54  # A draw of 0 could land on a row without weight.


class Draws(NamedTuple):
    """A seeding's uniform numbers: one for the first centre, and a row for each later one."""

    first: float
    uniforms: np.ndarray

    @classmethod
    def of(
        cls, n_clusters: int, random_state: np.random.RandomState, n_trials: int | None = None
    ) -> "Draws":
        first = max(random_state.random_sample(), _LEAST_UNIFORM)
        shape = n_clusters - 1, n_trials or usual_trials(n_clusters)
        return cls(first, random_state.uniform(size=shape))

    def first_of_equals(self, n_rows: int) -> int:
        """Return the row that ``random_state.choice`` would draw, mostly without its chances."""
        # Rounding in the running sum of equal chances moves each row's border by less than this.
        slack = n_rows**2 * 2.0**-51
        if slack < self.first * n_rows % 1 < 1 - slack:
            return int(self.first * n_rows)
        borders = probabilities(n_rows, None)
        np.cumsum(borders, out=borders)
        borders /= borders[-1]
        return int(borders.searchsorted(self.first, side="right"))


class Chosen(NamedTuple):
    """Rows to start from."""

    row_numbers: np.ndarray


# Of a run: its centres, or what chooses them.
Start: TypeAlias = Matrix | CheckedRows | Draws | Chosen


def seeding_exponent(extent: Extent, n_values: int) -> int:
    """Only ratios matter, so weights are scaled to where potentials neither overflow nor vanish."""
    return min(0, 1020 - 2 * math.frexp(2 * extent.greatest)[1] - n_values.bit_length())


def _first_row(data: Dataset, weights: Tensor, draws: Draws) -> Array:
    """Return its number, as int32. A device that draws it by weight keeps it."""
    if not data.weights.matter:
        return np.array([draws.first_of_equals(len(weights))], np.int32)
    if data.device.has_float64:
        return draw_first(weights, draws.first, data.budget)
    return draw_rows(weights.numpy(), np.array([draws.first])).astype(np.int32)


def _seeds(data: Dataset, draws: Draws) -> Array:
    """For rows that stay on the device, so do the loop and its result."""
    return data.within_memory(partial(_follow_draws, data, draws), len(draws.uniforms) + 1)


def choose_seeds(data: Dataset, draws: Draws) -> np.ndarray:
    """Return the row numbers of the seeds."""
    return np.asarray(_seeds(data, draws)).astype(np.int64)


def centres_from(data: Dataset, start: Start) -> Matrix | CheckedRows:
    if not isinstance(start, Draws | Chosen):
        return start
    seeds = _seeds(data, start) if isinstance(start, Draws) else start.row_numbers
    return data.taken_rows(seeds)  # Only now: a seeding that runs out of memory frees the rows.


def _follow_draws(data: Dataset, drawn: Draws) -> Array:
    weights = data.weights.scaled(seeding_exponent(data.point_extent, math.prod(data.rows.shape)))
    first, draws = _first_row(data, weights, drawn), drawn.uniforms
    if len(draws) == 0:
        return first
    if data.sparse_rows is not None:
        greatest = data.extent.greatest
        return sparse_seeds(data.sparse_rows, greatest, weights, np.asarray(first), draws)
    rows, device, n_clusters, n_trials = data.rows, data.device, len(draws) + 1, draws.shape[1]
    plan, budget = data.plan(n_clusters), data.budget
    if plan.seeding == "host":
        return host_seeds(rows, weights.numpy(), np.asarray(first), draws, data.directions)
    is_packable = not data.directions or data.extent.greatest < LEAST_UNPACKED
    if plan.seeding == "streamed" or not is_packable:
        return stream_seeds(rows, weights, np.asarray(first), draws, data.directions, budget)
    # The last centre draws no trials.
    uniforms = budget.empty((n_clusters, n_trials), "float64")
    uniforms[:-1].upload(draws)

    packed = data.packed(plan)[0].kept[0].codes[plan.codecs[0]]
    kind = packed.screen, screened_at_once(n_trials), data.directions
    kernels = make_seeding_kernels(rows.shape[1], rows.dtype, *kind, budget=budget)
    state = SeedingState(rows.shape, rows.dtype, weights, n_trials, budget)
    if plan.seeding == "filtered":
        state.triangle_filter = kernels.triangle_filter(rows.shape, rows.dtype, n_clusters)
    seeds = budget.empty(n_clusters, "int32")
    copy_array(first, state.trial_rows[:1])

    def keep_best_trial(n_live: int) -> None:
        take_rows(packed.rows, state.trial_rows[:n_live], state.trials)
        kernels.try_trials(state, n_live, packed)
        kernels.pick_winner(state, n_live)
        kernels.keep_winner(state, packed)

    step = Replayed(partial(keep_best_trial, n_trials))
    for centre in tracked(range(n_clusters), "Seeding", "centres", device):
        if centre == 0:
            keep_best_trial(1)
        else:
            step()
        n_draws = n_trials if centre < n_clusters - 1 else 0
        kernels.draw_trials(state, uniforms[centre, :n_draws], seeds[centre:])
    return seeds
