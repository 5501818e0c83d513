"""Greedy k-means++ in one pass over the rows for each centre.

A winner lowers the rows' distances only in the next centre's pass. The draws in between need those
distances in just the blocks that they land in, so these few blocks are brought ahead.
"""

import numpy as np

from ...kernels.budget import Budget
from ...kernels.kmeans.seeding import BLOCK, SeedingState, make_seeding_kernels
from ...kernels.kmeans.seeding_streamed import Winner, make_visit_kernel
from ...kernels.screen.screens import screen_for
from ...runtime import Tensor
from ...runtime.progress import tracked
from ..rows import Rows


def stream_seeds(
    rows: Rows,
    weights: Tensor,
    first: np.ndarray,
    draws: np.ndarray,
    directions: int,
    budget: Budget,
) -> np.ndarray:
    """Return the seeds' row numbers. `draws` has a row of uniforms for each after the first."""
    (n_rows, n_features), device, n_trials = rows.shape, rows.device, draws.shape[1]
    screen = screen_for(device, n_features)
    kernels = make_seeding_kernels(n_features, rows.dtype, screen, budget=budget)
    visit = make_visit_kernel((n_trials, n_features), rows.dtype, directions, device=device)
    state = SeedingState(rows.shape, rows.dtype, weights, n_trials, budget)
    uniforms, unread = Tensor.from_numpy(draws, device=device), budget.empty(1, "i4")
    trials, centre = state.trials, budget.empty(n_features, rows.dtype)

    def draw(step: int) -> np.ndarray:
        kernels.draw_trials(state, uniforms[step], unread)
        return state.trial_rows.numpy()

    seeds: list[int] = []
    numbers, winner = first, None
    for step in tracked(range(len(draws) + 1), "Seeding", "centres"):
        tried = trials[: len(numbers)]
        tried.upload(rows.host_rows(numbers))
        with rows.long_segments() as segments:
            visit(state, segments, winner, tried)
        kernels.pick_winner(state, len(tried))
        winner = Winner(centre, int(state.winner.numpy()))
        seeds.append(numbers[winner.place])
        if step == len(draws):
            break
        trials[winner.place].copy_to(centre)
        # The totals alone choose a draw's block, so a first draw finds the right ones.
        for block in np.unique(draw(step) // BLOCK).tolist():
            with rows.segments(range(block * BLOCK, min((block + 1) * BLOCK, n_rows))) as segments:
                visit(state, segments, winner, trials[:0])
        numbers = draw(step)
    return np.array(seeds, np.int64)
