"""The loop of greedy k-means++: ``kmeans/seeding.cl``, in NumPy."""

import numpy as np

from ...kernels.basic.summation import sum_on_host
from ...kernels.kmeans.seeding import BLOCK
from ...kernels.no_float64.distance import listed_distances
from ...kernels.tuning import ceil_div
from ..slices import SlicedRows
from .rows import ScreenedRows

_SEGMENTS = 256


def _add_runs(terms: np.ndarray, length: int) -> np.ndarray:
    """Add up each run of `length` terms, in order."""
    padded = np.pad(terms, (0, -len(terms) % length))
    return padded.reshape(-1, length).cumsum(axis=1)[:, -1]


def _find_term(terms: np.ndarray, before: float, target: float) -> tuple[int, float]:
    """Return where the running sum reaches the target, or last grows, and its value before."""
    running = np.cumsum(np.append(before, terms))[:-1]
    counted = np.flatnonzero((terms > 0) & (running < target))
    return (int(counted[-1]), running[counted[-1]]) if len(counted) else (0, before)


def _draw(potentials: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Draw rows in proportion to their potentials: a segment, then a block, then a row."""
    blocks = _add_runs(potentials, BLOCK)
    length = ceil_div(len(blocks), _SEGMENTS)
    segments, rows = _add_runs(blocks, length), []
    for target in uniforms * segments.cumsum()[-1]:
        place, before = _find_term(segments, 0.0, target)
        for terms, size in ((blocks, length), (potentials, BLOCK)):
            within, before = _find_term(terms[place * size :][:size], before, target)
            place = place * size + within
        rows.append(place)
    return np.array(rows)


def _try_trials(screens: ScreenedRows, trials: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Return the squared distances to the nearest centre that each trial would leave."""
    left = np.tile(nearest, (len(trials), 1))
    for part, screen in screens:
        reach = screen.reach(nearest[part])
        for batch, bounds in screen.lower_bounds(trials):
            which, rows = np.nonzero(bounds.numpy() <= reach)
            distances = listed_distances(screen.rows, rows, trials[batch], which)
            left[batch, part][which, rows] = np.minimum(distances, nearest[part][rows])
    return left


def host_seeds(
    rows: SlicedRows, weights: np.ndarray, first: int, uniforms: np.ndarray
) -> np.ndarray:
    """Return the seeds' row numbers. `uniforms` has a row of draws for each after the first."""
    screens, nearest = ScreenedRows(rows), np.full(rows.shape[0], np.inf)
    seeds, trial_rows = [], np.array([first])
    with np.errstate(under="ignore"):
        for draws in [*uniforms, np.empty(0)]:
            left = _try_trials(screens, rows.host_rows(trial_rows), nearest)
            totals = np.array([_add_runs(weights * distances, BLOCK) for distances in left])
            winner = sum_on_host(totals, n_outer=len(totals)).argmin()
            seeds.append(trial_rows[winner])
            nearest = left[winner]
            trial_rows = _draw(weights * nearest, draws)
    return np.array(seeds, np.int64)
