"""The keys of ``basic/distance.cl`` and ``basic/direction.cl``, in NumPy, with the same bits.

They are squared distances, unless `directions` is that of cosine or correlation.
"""

import numpy as np

from ...runtime.narrow import widened
from ..basic.direction import KEYS_WITHOUT_DIRECTION

VALUES_PER_STEP = 2**19  # Bounds the host's temporary arrays.


def _add_up(terms: np.ndarray) -> np.ndarray:
    n_grouped = terms.shape[-1] // 8 * 8
    sums = np.zeros((*terms.shape[:-1], 8))
    for start in range(0, n_grouped, 8):
        sums += terms[..., start : start + 8]
    for _ in range(3):
        sums = sums[..., 0::2] + sums[..., 1::2]
    total = sums[..., 0]
    for j in range(n_grouped, terms.shape[-1]):
        total += terms[..., j]
    return total


def _centred(rows: np.ndarray, directions: int) -> np.ndarray:
    rows = rows.astype(np.float64)
    sizes = _add_up(np.abs(rows)).clip(np.ldexp(1.0, -1023), 2.0**1022)
    rows *= np.ldexp(2.0, -np.frexp(sizes)[1])[..., None]
    if directions == 2:
        rows = rows - rows[..., :1]
        rows -= _add_up(rows)[..., None] / rows.shape[-1]
    return rows


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Return the rows' unit vectors in float64, with zeros for those that have none."""
    with np.errstate(all="ignore"):
        scaled = _centred(rows, 1)
        squares = _add_up(scaled * scaled)[:, None]
        return scaled * np.where(squares > 0, 1 / np.sqrt(squares), 0)


def paired_distances(x: np.ndarray, y: np.ndarray, directions: int = 0) -> np.ndarray:
    """Return the keys between rows, which lie along the last axis and broadcast."""
    with np.errstate(all="ignore"):
        if not directions:
            return _add_up(np.square(np.subtract(x, y, dtype=np.float64)))
        x, y = _centred(x, directions), _centred(y, directions)
        lengths = np.sqrt(_add_up(x * x) * _add_up(y * y))
        keys = (2 - 2 * (_add_up(x * y) / lengths)).clip(0, 4)
        return np.where(lengths == 0, KEYS_WITHOUT_DIRECTION[directions], keys)


def listed_distances(
    x: np.ndarray, x_rows: np.ndarray, y: np.ndarray, y_rows: np.ndarray, directions: int = 0
) -> np.ndarray:
    """Return the key from each ``x[x_rows[i]]`` to ``y[y_rows[i]]``."""
    distances = np.empty(len(x_rows))
    step = max(1, VALUES_PER_STEP // max(x.shape[1], 8))
    for start in range(0, len(distances), step):
        part = slice(start, start + step)
        distances[part] = paired_distances(x[x_rows[part]], widened(y[y_rows[part]]), directions)
    return distances


def distance_matrix(x: np.ndarray, y: np.ndarray, directions: int = 0) -> np.ndarray:
    """Return the key from each row of x to each row of y."""
    distances = np.empty((len(x), len(y)))
    n_pairs = max(1, VALUES_PER_STEP // max(x.shape[1], 8))
    width = max(1, min(len(y), n_pairs))
    for top in range(0, len(x), n_pairs // width):
        for left in range(0, len(y), width):
            rows, columns = slice(top, top + n_pairs // width), slice(left, left + width)
            distances[rows, columns] = paired_distances(x[rows, None], y[columns], directions)
    return distances
