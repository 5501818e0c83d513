"""Telling from a sample whether rows would gain from blocks. No answer changes a result."""

import numpy as np

_MOST_POINTS = 256
_FEWEST_COPIED = 6
_CLOSE_RATIO = 1 / 3  # Of a point's distance to its nearest, over that to the mean.
_CLOSE_SHARE = 1 / 8
_CHANCE = 0.02  # Of a point in one normal group counting as close.
_OUTLYING_RATIO = 30
_WIDEST_RANGE = 2.0**64


def has_islands(points: np.ndarray, greatest: float = 0.0) -> bool:
    """Tell whether the points have copies, tight groups or far outliers.

    `greatest` is the greatest magnitude among all the points, if that is known.
    """
    points = points[:: -(-len(points) // _MOST_POINTS)]
    (n_points, n_features), peak = points.shape, float(max(points.max(), -points.min()))
    if peak < np.finfo(points.dtype).tiny or greatest > _WIDEST_RANGE * peak:
        return True
    with np.errstate(under="ignore"):
        centred = (points / peak).astype(np.float32, copy=False)
        centred -= centred.mean(axis=0)
        squared = centred @ centred.T
        lengths = squared.diagonal().copy()
        squared *= -2
        squared += lengths
        np.fill_diagonal(squared, np.inf)
        nearest = squared.argmin(axis=1)
        gaps = squared[np.arange(n_points), nearest] + lengths
        # In few dimensions, every point has a close neighbour.
        ratio = min(_CLOSE_RATIO, (_CHANCE / n_points) ** (1 / n_features))
        close = np.flatnonzero(gaps <= ratio**2 * lengths)
    n_copied = (points[close] == points[nearest[close]]).all(axis=1).sum()
    is_outlying = lengths.max() > _OUTLYING_RATIO**2 * np.median(lengths)
    return bool(n_copied >= _FEWEST_COPIED or len(close) >= _CLOSE_SHARE * n_points or is_outlying)
