"""Greedy k-means++, making scikit-learn's choices from the same random numbers."""

import math
from functools import partial

import numpy as np

from ..kernels.kmeans.seeding import SeedingState, make_seeding_kernels
from ..runtime import Tensor
from ..runtime.progress import tracked
from ..runtime.replay import Replayed
from .dataset import Dataset
from .no_float64.seeding import host_seeds
from .pruning import is_forced, is_wanted
from .streamed_seeding import stream_seeds
from .weights import device_weights, rescaled, uniform_weights

# With less, the screen reads a row faster than the triangle inequality can excuse it.
_LEAST_FEATURES = 24
_LEAST_VALUES = {"cpu": 2**21, "gpu": 2**27}
_LEAST_ROWS_PER_CENTRE = 128
# A GPU's test takes launches of its own, so the host looks a few times at whether it spares enough.
_LOOKS, _LEAST_STEPS_PER_LOOK = 16, 16
_MOST_SCREENED_SHARE = 0.7


def _skipping_pays(data: Dataset, n_clusters: int) -> bool:
    n_rows, n_features = data.rows.shape
    return (
        n_features >= _LEAST_FEATURES
        and n_rows * n_features >= _LEAST_VALUES[data.device.kind]
        and n_rows >= _LEAST_ROWS_PER_CENTRE * n_clusters
    )


def _seeding_weights(data: Dataset) -> Tensor:
    """Only ratios matter, so scale the weights to where potentials neither overflow nor vanish."""
    n_rows, n_features = data.rows.shape
    potential_exponent = 2 * math.frexp(2 * data.extent.greatest)[1]
    top = min(0, 1020 - potential_exponent - (n_rows * n_features).bit_length())
    if data.weights is None:
        return uniform_weights(2.0**top, n_rows, data.device)
    return device_weights(rescaled(data.weights, top), n_rows, data.device)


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
    if not device.has_float64:
        return host_seeds(rows, _seeding_weights(data).numpy(), first, draws)
    if not rows.is_kept:
        return stream_seeds(rows, _seeding_weights(data), first, draws)
    # The last centre draws no trials.
    uniforms = Tensor.empty((n_clusters, n_trials), "float64", device=device)
    uniforms[:-1].upload(draws)

    ((_, packed),) = data.packed()
    kernels = make_seeding_kernels(rows.shape[1], rows.dtype, packed.screen, device=device)
    state = SeedingState(rows.shape, rows.dtype, _seeding_weights(data), n_trials)
    if is_wanted(_skipping_pays(data, n_clusters)):
        state.territories = kernels.territories(rows.shape, rows.dtype, n_clusters)
    seeds = Tensor.empty(n_clusters, "int32", device=device)
    state.trial_rows[:1].upload([first])

    def keep_best_trial(n_live: int, skips: bool) -> None:
        rows.take(state.trial_rows[:n_live], state.trials)
        kernels.try_trials(state, n_live, packed, skips)
        kernels.pick_winner(state, n_live)
        kernels.keep_winner(state, packed)
        if state.territories:
            state.territories.add_centre(state.trials, state.winner)

    plain, skipping = (
        Replayed(partial(keep_best_trial, n_trials, skips)) for skips in (False, True)
    )
    always_skips = device.kind == "cpu" or is_forced()
    step = skipping if always_skips else plain
    steps_per_look = max(_LEAST_STEPS_PER_LOOK, n_clusters // _LOOKS)
    for centre in tracked(range(n_clusters), "Seeding", "centres", device):
        if centre == 0:
            keep_best_trial(1, always_skips)
        elif state.territories and not always_skips and centre % steps_per_look == 0:
            skipping()
            step = skipping if state.territories.listed_share() < _MOST_SCREENED_SHARE else plain
        else:
            step()
        n_draws = n_trials if centre < n_clusters - 1 else 0
        kernels.draw_trials(state, uniforms[centre, :n_draws], seeds[centre:])
    return seeds.numpy().astype(np.int64)
