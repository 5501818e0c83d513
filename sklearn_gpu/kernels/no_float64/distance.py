"""The squared distance of ``basic/distance.cl``, in NumPy."""

import numpy as np

VALUES_PER_STEP = 2**19  # Bounds the host's temporary arrays.


def paired_distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the squared distances between rows, which lie along the last axis and broadcast."""
    with np.errstate(all="ignore"):
        squares = np.square(np.subtract(x, y, dtype=np.float64))
        n_grouped = squares.shape[-1] // 8 * 8
        sums = np.zeros((*squares.shape[:-1], 8))
        for start in range(0, n_grouped, 8):
            sums += squares[..., start : start + 8]
        for _ in range(3):
            sums = sums[..., 0::2] + sums[..., 1::2]
        total = sums[..., 0]
        for j in range(n_grouped, squares.shape[-1]):
            total += squares[..., j]
    return total


def listed_distances(
    x: np.ndarray, x_rows: np.ndarray, y: np.ndarray, y_rows: np.ndarray
) -> np.ndarray:
    """Return the squared distance from each ``x[x_rows[i]]`` to ``y[y_rows[i]]``."""
    distances = np.empty(len(x_rows))
    step = max(1, VALUES_PER_STEP // max(x.shape[1], 8))
    for start in range(0, len(distances), step):
        part = slice(start, start + step)
        distances[part] = paired_distances(x[x_rows[part]], y[y_rows[part]])
    return distances


def distance_matrix(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the squared distance from each row of x to each row of y."""
    distances = np.empty((len(x), len(y)))
    n_pairs = max(1, VALUES_PER_STEP // max(x.shape[1], 8))
    width = max(1, min(len(y), n_pairs))
    for top in range(0, len(x), n_pairs // width):
        for left in range(0, len(y), width):
            rows, columns = slice(top, top + n_pairs // width), slice(left, left + width)
            distances[rows, columns] = paired_distances(x[rows, None], y[columns])
    return distances
