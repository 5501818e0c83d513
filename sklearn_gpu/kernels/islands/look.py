"""Telling from a sample whether rows would gain from blocks. No answer changes a result."""

import numpy as np

_MOST_POINTS = 256
_FEWEST_COPIED = 6
# Ratios are of a point's distance to its nearest, over that to the mean.
_GROUPED_RATIO, _GROUPED_SHARE = 1 / 3, 1 / 5
_BLURRED_RATIO, _BLURRED_SHARE = 1 / 100, 1 / 8
_CHANCE = 0.02  # Of a point in one normal group passing either.
_OUTLYING_RATIO = 30
_WIDEST_RANGE = 2.0**64


def has_islands(points: np.ndarray, greatest: float = 0.0) -> bool:
    """Tell whether the points have copies, separate groups, far outliers or a dominant column.

    `greatest` is the greatest magnitude among all the points, if that is known.
    """
    points = points[:: -(-len(points) // _MOST_POINTS)]
    peaks = np.abs(points).max(axis=1)
    usual = peaks.argsort()[: max(1, len(points) - 1)]  # A lone outlier costs a product nothing.
    points, peak = points[usual], float(peaks[usual[-1]])
    n_points, n_features = points.shape
    if peak < np.finfo(points.dtype).tiny or greatest > _WIDEST_RANGE * peak:
        return True
    with np.errstate(under="ignore"):
        lengths, squared = _squared_distances((points / peak).astype(np.float32, copy=False))
        nearest = squared.argmin(axis=1)
        gaps = squared[np.arange(n_points), nearest]
        # In few dimensions, every point has a close neighbour.
        by_chance = (_CHANCE / n_points) ** (1 / n_features)
        close, blurred = (
            np.flatnonzero(gaps <= min(ratio, by_chance) ** 2 * lengths)
            for ratio in (_GROUPED_RATIO, _BLURRED_RATIO)
        )
    # Around a group there is empty space: nothing lies two to three times as far as the nearest.
    around, unit = squared[close], gaps[close, None]
    n_grouped = len(close) - ((around > 4 * unit) & (around < 9 * unit)).any(axis=1).sum()
    n_copied = (points[close] == points[nearest[close]]).all(axis=1).sum()
    return bool(
        n_copied >= _FEWEST_COPIED
        or n_grouped >= _GROUPED_SHARE * n_points
        or len(blurred) >= _BLURRED_SHARE * n_points
        or lengths.max() > _OUTLYING_RATIO**2 * np.median(lengths)
    )


def _squared_distances(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return those to the mean, and roughly those to the other points. It overwrites the points."""
    points -= points.mean(axis=0)
    squared = points @ points.T
    lengths = squared.diagonal().copy()
    squared *= -2
    squared += lengths
    squared += lengths[:, None]
    np.fill_diagonal(squared, np.inf)
    return lengths, squared
