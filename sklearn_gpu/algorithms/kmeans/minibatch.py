"""The steps of mini-batch k-means, as the host takes them.

A batch is labelled on the device, and averaged in float64, in the order of its rows.
"""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from ...kernels.basic.extent import within_range
from ...runtime import Device
from ..plan import Planner
from ..rows import Rows
from ..rows.csr import canonical
from ..rows.matrix import Matrix, dense, is_sparse, taken
from .dataset import Dataset
from .labelling import labels_and_distances
from .sparse.rows import as_csr
from .weights import probabilities

Centres: TypeAlias = np.ndarray | sparse.csr_array  # The second on the route ``sparse``.


class BatchDraws:
    """The draws of ``random_state.choice``, which would add the chances up for each batch."""

    def __init__(
        self,
        n_rows: int,
        weights: np.ndarray | None,
        size: int,
        random_state: np.random.RandomState,
    ) -> None:
        self._borders = np.r_[0, np.cumsum(probabilities(n_rows, weights))]
        self._borders /= self._borders[-1]
        self._is_even, self._size, self.random_state = weights is None, size, random_state

    def draw(self, n_batches: int) -> np.ndarray:
        self._before, borders = self.random_state.get_state(legacy=False), self._borders
        uniforms = self.random_state.random_sample((n_batches, self._size))
        if not self._is_even:
            return borders.searchsorted(uniforms, side="right") - 1
        # Bisection costs more than a step on a GPU. Rounding moves a border by less than this.
        n_rows = len(borders) - 1
        numbers, slack = (places := uniforms * n_rows).astype(np.int64), n_rows**2 * 2.0**-51
        is_close = np.abs(places - numbers - 0.5) >= 0.5 - slack
        numbers[is_close] = borders.searchsorted(uniforms[is_close], side="right") - 1
        return numbers

    def keep(self, n_batches: int) -> None:
        """Leave the generator as if only so many of the last batches had been drawn."""
        self.random_state.set_state(self._before)
        self.random_state.random_sample(n_batches * self._size)


def subset(rows: Rows, row_numbers: np.ndarray) -> Matrix:
    """Return some rows on the host. Sparse ones stay sparse."""
    return taken(rows.X, row_numbers) if sparse.issparse(rows.X) else rows.host_rows(row_numbers)


def draw_sample(
    data: Dataset, size: int, random_state: np.random.RandomState
) -> tuple[Matrix, np.ndarray | None]:
    """Draw rows with replacement, and return them with their weights."""
    numbers = random_state.randint(0, data.rows.shape[0], size)
    weights = data.weights.on_host
    return subset(data.rows, numbers), None if weights is None else weights[numbers]


def absorb(
    batch: Matrix,
    weights: np.ndarray,
    centres: Centres,
    counts: np.ndarray,
    device: Device,
    planner: Planner,
) -> tuple[Centres, float]:
    """Return the centres moved by a batch on the host, and its inertia before the move.

    Each centre is the mean of all rows that it was ever given. `counts`, their weight, grows.
    """
    n_rows, k = batch.shape[0], centres.shape[0]
    found, distances = labels_and_distances(batch, centres, device, planner)
    labels = np.asarray(found)
    added = np.bincount(labels, weights, k)
    counts += added
    if counts.max() == np.inf:
        raise ValueError("A cluster's sample weights add up to more than float64 holds.")
    # Shares of the new total can't overflow, whatever the weights.
    totals = np.where(counts > 0, counts, 1)
    shares = sparse.csc_array(
        (weights / totals[labels], labels, np.arange(n_rows + 1)), shape=(k, n_rows)
    )
    kept, inertia = 1 - added / totals, float(np.sum(weights * distances.numpy()))
    if is_sparse(centres):
        return _sparse_means(centres, kept, shares.tocsr() @ as_csr(batch)), inertia
    means = centres * kept[:, None] + dense(shares @ batch)
    return within_range(means).astype(centres.dtype), inertia


def _sparse_means(
    centres: sparse.csr_array, kept: np.ndarray, sums: sparse.csr_array
) -> sparse.csr_array:
    values = centres.data * np.repeat(kept, np.diff(centres.indptr))
    sums.sort_indices()
    means = sparse.csr_array((values, centres.indices, centres.indptr), centres.shape) + sums
    means.data = within_range(means.data).astype(centres.dtype, copy=False)
    return means


def squared_shift(centres: Centres, previous: Centres) -> float:
    """Zeros are left out of the sum, so that dense centres give the bits of sparse ones."""
    gaps = centres.astype(np.float64) - previous
    values = canonical(gaps).data if is_sparse(gaps) else gaps
    return float(np.square(values[values != 0]).sum())


def light_centres(counts: np.ndarray, ratio: float) -> np.ndarray:
    return counts < ratio * counts.max()


def reassign(
    batch: Matrix,
    centres: Centres,
    counts: np.ndarray,
    ratio: float,
    random_state: np.random.RandomState,
) -> tuple[Centres, int]:
    """Move the centres that hold under `ratio` of the greatest weight to rows of the batch.

    Return the centres, and how many moved: at most half as many as the batch has rows.
    """
    is_light, most = light_centres(counts, ratio), batch.shape[0] // 2
    if np.count_nonzero(is_light) > most:
        is_light[np.argsort(counts, kind="stable")[most:]] = False
    n_moved = int(np.count_nonzero(is_light))
    if n_moved:
        rows = taken(batch, random_state.choice(batch.shape[0], n_moved, False))
        if is_sparse(centres):
            order = np.where(is_light, len(counts) + is_light.cumsum() - 1, np.arange(len(counts)))
            centres = sparse.vstack([centres, as_csr(rows)], "csr", centres.dtype)[order]
        else:
            centres[is_light] = dense(rows)
        counts[is_light] = counts.min(where=~is_light, initial=counts.max())
    return centres, n_moved
