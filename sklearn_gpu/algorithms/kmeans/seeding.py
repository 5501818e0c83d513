"""Greedy k-means++, making scikit-learn's choices from the same random numbers."""

import math
from functools import partial

import numpy as np

from ...kernels.basic.rows import take_rows
from ...kernels.kmeans.seeding import SeedingState, make_seeding_kernels
from ...runtime import Tensor
from ...runtime.progress import tracked
from ...runtime.replay import Replayed
from .dataset import Dataset
from .on_host import host_seeds
from .streamed_seeding import stream_seeds
from .weights import device_weights, rescaled, uniform_weights


def _seeding_weights(data: Dataset) -> Tensor:
    """Only ratios matter, so scale the weights to where potentials neither overflow nor vanish."""
    n_rows, n_features = data.rows.shape
    potential_exponent = 2 * math.frexp(2 * data.extent.greatest)[1]
    top = min(0, 1020 - potential_exponent - (n_rows * n_features).bit_length())
    if data.weights is None:
        return uniform_weights(2.0**top, n_rows, data.device)
    return device_weights(rescaled(data.weights, top), n_rows, data.budget)


def choose_seeds(
    data: Dataset, n_clusters: int, random_state: np.random.RandomState, n_trials: int | None = None
) -> np.ndarray:
    """Return the row numbers of the seeds. For rows that stay on the device, so does the loop."""
    n_trials = n_trials or 2 + int(np.log(n_clusters))
    first = data.draw_row(random_state)
    if n_clusters == 1:
        return np.array([first], np.int64)
    draws = random_state.uniform(size=(n_clusters - 1, n_trials))
    return data.within_memory(partial(_follow_draws, data, first, draws), n_clusters)


def _follow_draws(data: Dataset, first: int, draws: np.ndarray) -> np.ndarray:
    rows, device, n_clusters, n_trials = data.rows, data.device, len(draws) + 1, draws.shape[1]
    weights, plan, budget = _seeding_weights(data), data.plan(n_clusters), data.budget
    if plan.seeding == "host":
        return host_seeds(rows, weights.numpy(), first, draws)
    if plan.seeding == "streamed":
        return stream_seeds(rows, weights, first, draws, budget)
    # The last centre draws no trials.
    uniforms = budget.empty((n_clusters, n_trials), "float64")
    uniforms[:-1].upload(draws)

    packed = data.packed(plan)[0].kept[0].codes[plan.codecs[0]]
    kernels = make_seeding_kernels(rows.shape[1], rows.dtype, packed.screen, budget=budget)
    state = SeedingState(rows.shape, rows.dtype, weights, n_trials, budget)
    if plan.seeding == "filtered":
        state.triangle_filter = kernels.triangle_filter(rows.shape, rows.dtype, n_clusters)
    seeds = budget.empty(n_clusters, "int32")
    state.trial_rows[:1].upload([first])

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
    return seeds.numpy().astype(np.int64)
