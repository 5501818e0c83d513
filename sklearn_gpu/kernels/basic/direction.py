"""What the host knows of ``direction.cl``. `directions` is :attr:`Metric.directions`."""

import math

import numpy as np

# In the order in which a program needs them.
KEY_SOURCES = "basic/distance.cl", "basic/direction.cl"
KEYS_WITHOUT_DIRECTION = {1: 2.0, 2: 9.0}


def key_blur(directions: int, n_features: int) -> float:
    """Return how far a key's root may be from the distance between its rows' points."""
    return math.sqrt((n_features + 128) * 2.0**-53) if directions else 0.0


def points_of(rows: np.ndarray, directions: int) -> np.ndarray:
    """Return the rows themselves, or their unit vectors but for rounding, with zeros for none."""
    if not directions:
        return rows
    with np.errstate(under="ignore"):
        points = rows.astype(np.float64)
        if rows.itemsize == 8:
            points = np.ldexp(points, -np.frexp(np.abs(points).max(axis=1, keepdims=True))[1])
        if directions == 2:
            points -= points[:, :1].copy()
            points -= points.mean(axis=1, keepdims=True)
        lengths = np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
        points /= np.where(lengths > 0, lengths, 1)
    return points
