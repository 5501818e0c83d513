"""The steps of mini-batch k-means.

A batch is labelled on the device. It is small, so the host averages it, in float64 and in the order
of its rows.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ...kernels.basic.extent import within_range
from ...runtime import Device
from ..plan import Planner
from ..rows import Rows
from ..rows.matrix import Matrix, dense, taken
from .dataset import Dataset
from .labelling import labels_and_distances


def draw_batches(
    chances: np.ndarray, size: int, random_state: np.random.RandomState
) -> Iterator[np.ndarray]:
    """Yield the draws of ``random_state.choice``, which would add the chances up for each."""
    cumulative = np.cumsum(chances)
    cumulative /= cumulative[-1]
    while True:
        yield cumulative.searchsorted(random_state.random_sample(size), side="right")


def subset(rows: Rows, row_numbers: np.ndarray) -> Matrix:
    """Return some rows on the host. Sparse ones stay sparse."""
    return taken(rows.X, row_numbers) if sparse.issparse(rows.X) else rows.host_rows(row_numbers)


def draw_sample(
    data: Dataset, size: int, random_state: np.random.RandomState
) -> tuple[Matrix, np.ndarray | None]:
    """Draw rows with replacement, and return them with their weights."""
    numbers = random_state.randint(0, data.rows.shape[0], size)
    return subset(data.rows, numbers), None if data.weights is None else data.weights[numbers]


def absorb(
    batch: Matrix,
    weights: np.ndarray,
    centres: np.ndarray,
    counts: np.ndarray,
    device: Device,
    planner: Planner,
) -> tuple[np.ndarray, float]:
    """Return the centres moved by a batch on the host, and its inertia before the move.

    Each centre is the mean of all rows that it was ever given. `counts`, their weight, grows.
    """
    n_rows = batch.shape[0]
    found, distances = labels_and_distances(batch, centres, device, planner)
    labels = np.asarray(found)
    added = np.bincount(labels, weights, len(centres))
    counts += added
    # Shares of the new total can't overflow, whatever the weights.
    totals = np.where(counts > 0, counts, 1)
    shares = sparse.csc_array(
        (weights / totals[labels], labels, np.arange(n_rows + 1)), shape=(len(centres), n_rows)
    )
    means = centres * (1 - added / totals)[:, None] + dense(shares @ batch)
    return within_range(means).astype(centres.dtype), float(np.sum(weights * distances.numpy()))


def squared_shift(centres: np.ndarray, previous: np.ndarray) -> float:
    return float(np.square(np.subtract(centres, previous, dtype=np.float64)).sum())


def reassign(
    batch: Matrix,
    centres: np.ndarray,
    counts: np.ndarray,
    ratio: float,
    random_state: np.random.RandomState,
) -> int:
    """Move the centres that hold under `ratio` of the greatest weight to rows of the batch.

    Return how many moved: at most half as many as the batch has rows.
    """
    is_light, most = counts < ratio * counts.max(), batch.shape[0] // 2
    if np.count_nonzero(is_light) > most:
        is_light[np.argsort(counts, kind="stable")[most:]] = False
    n_moved = int(np.count_nonzero(is_light))
    if n_moved:
        centres[is_light] = dense(taken(batch, random_state.choice(batch.shape[0], n_moved, False)))
        counts[is_light] = counts.min(where=~is_light, initial=counts.max())
    return n_moved
