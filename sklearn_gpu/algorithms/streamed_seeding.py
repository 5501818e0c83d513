"""Greedy k-means++ in one pass over the rows for each centre.

A winner lowers the rows' distances only in the next centre's pass. The draws in between need those
distances in just the blocks that they land in, so these few blocks are brought ahead.
"""

from functools import partial

import numpy as np

from ..kernels.kmeans.seeding import BLOCK, SeedingState, make_seeding_kernels
from ..kernels.kmeans.seeding_streamed import Winner, make_visit_kernel
from ..kernels.screen.screens import screen_for
from ..runtime import Tensor
from ..runtime.progress import tracked
from .slices import SlicedRows


def stream_seeds(rows: SlicedRows, weights: Tensor, first: int, draws: np.ndarray) -> np.ndarray:
    """Return the seeds' row numbers. `draws` has a row of uniforms for each after the first."""
    (n_rows, n_features), device, n_trials = rows.shape, rows.device, draws.shape[1]
    screen = screen_for(device, n_features)
    kernels = make_seeding_kernels(n_features, rows.dtype, screen, device=device)
    visit = make_visit_kernel((n_trials, n_features), rows.dtype, device=device)
    state = SeedingState(rows.shape, rows.dtype, weights, n_trials)
    uniforms, unread = Tensor.from_numpy(draws, device=device), Tensor.empty(1, "i4", device=device)
    trials, centre = state.trials, Tensor.empty(n_features, rows.dtype, device=device)

    def draw(step: int) -> np.ndarray:
        kernels.draw_trials(state, uniforms[step], unread)
        return state.trial_rows.numpy()

    seeds: list[int] = []
    numbers, winner = np.array([first]), None
    for step in tracked(range(len(draws) + 1), "Seeding", "centres"):
        tried = trials[: len(numbers)]
        tried.upload(rows.host_rows(numbers))
        visit(state, rows.in_long_slices, winner, tried)
        kernels.pick_winner(state, len(tried))
        winner = Winner(centre, int(state.winner.numpy()))
        seeds.append(numbers[winner.place])
        if step == len(draws):
            break
        trials[winner.place].copy_to(centre)
        # The totals alone choose a draw's block, so a first draw finds the right ones.
        for block in np.unique(draw(step) // BLOCK).tolist():
            slices = partial(rows.between, block * BLOCK, min((block + 1) * BLOCK, n_rows))
            visit(state, slices, winner, trials[:0])
        numbers = draw(step)
    return np.array(seeds, np.int64)
