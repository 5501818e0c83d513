"""The sums and draws of greedy k-means++: ``kmeans/seeding.cl``, in NumPy."""

import numpy as np

from ..basic.summation import sum_on_host
from ..kmeans.seeding import BLOCK
from ..tuning import ceil_div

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


def draw_rows(potentials: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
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


def best_trial(distances: np.ndarray, weights: np.ndarray) -> int:
    """Return the trial whose row of squared distances has the least weighted sum."""
    totals = np.array([_add_runs(weights * row, BLOCK) for row in distances])
    return int(sum_on_host(totals, n_outer=len(totals)).argmin())
