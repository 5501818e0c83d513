"""Greedy k-means++ on sparse rows. The host fetches each step's trials."""

import numpy as np

from ....kernels.kmeans.seeding import SeedingState, make_seeding_kernels
from ....kernels.screen.screens import screen_for
from ....kernels.sparse_kmeans.screen import SparseScreen
from ....runtime import Tensor
from ....runtime.progress import tracked
from .rows import SparseRows


def sparse_seeds(
    rows: SparseRows, greatest: float, weights: Tensor, first: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """Return the seeds' row numbers. `draws` has a row of uniforms for each after the first."""
    X, budget, n_trials = rows.X, rows.budget, draws.shape[1]
    # Picking and drawing read no row, so the dense kernels serve, for a width of 1.
    drawing = make_seeding_kernels(1, X.dtype, screen_for(budget.device, 1), budget=budget)
    state = SeedingState((X.shape[0], 1), X.dtype, weights, n_trials, budget)
    numbers = first.repeat(n_trials)
    trials = rows.listed(X[numbers], greatest)
    screen = SparseScreen(trials, rows.slice_rows)
    all_keys = budget.per_row(X.shape[0] * n_trials, "float64")
    seeds = budget.empty(len(draws) + 1, "int32")
    uniforms = budget.empty((len(seeds), n_trials), "float64")
    uniforms[:-1].upload(draws)
    state.trial_rows.upload(numbers)
    for centre in tracked(range(len(seeds)), "Seeding", "centres"):
        n_live = n_trials if centre else 1
        if centre:
            trials.load(X[state.trial_rows.numpy()])
        keys = all_keys[: X.shape[0] * n_live].reshape((X.shape[0], n_live))
        for x in rows:
            screen.try_trials(x, state.nearest, keys)
        screen.total_trials(state, keys)
        drawing.pick_winner(state, n_live)
        screen.keep_winner(state, keys)
        n_draws = n_trials if centre < len(draws) else 0
        drawing.draw_trials(state, uniforms[centre, :n_draws], seeds[centre:])
    return seeds.numpy().astype(np.int64)
