"""The rows that k-means is fitted to."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..kernels.basic.extent import Extent
from ..kernels.kmeans.update import Limbs
from ..runtime import Device
from ..runtime.budget import n_halvings
from .host_matrix import Matrix
from .residence import Outcome, within_memory
from .slices import PackedSlices, SlicedRows
from .weights import unequal_extent


def _validated(X: Matrix, device: Device) -> tuple[SlicedRows, Extent, int]:
    rows = SlicedRows(X, device)
    return rows, rows.extent(), n_halvings()


class Dataset:
    """Rows, validated and packed once for every seeding and every run of Lloyd's algorithm.

    `weights` are float64, none negative and not all zero, or None. The two extents fix the format
    of the clusters' sums: parts of one matrix that are given the whole's have sums that add.
    """

    def __init__(self, X: Matrix, weights: np.ndarray | None, device: Device) -> None:
        self.weights = weights
        self.device = device
        placed = within_memory(partial(_validated, X, device), device, X.shape[1], 0)
        self.rows, self.extent, self._n_halvings = placed
        self.weight_extent = unequal_extent(weights)
        self._packed: PackedSlices | None = None

    def within_memory(self, job: Callable[[], Outcome], n_centres: int) -> Outcome:
        """Run a job on the rows. Whenever memory runs out, cut them smaller and run it again."""

        def attempt() -> Outcome:
            if n_halvings() > self._n_halvings:
                self._packed = None
                self.rows.place()
                self._n_halvings = n_halvings()
            return job()

        n_limbs = Limbs.spanning(self.extent, self.rows.dtype, self.weight_extent).n_limbs + 1
        return within_memory(attempt, self.device, self.rows.shape[1], n_centres, n_limbs)

    def packed(self, greatest: float = 0.0) -> PackedSlices:
        """Return the packed rows, in a frame that also holds centres of this magnitude."""
        if self._packed is None or not self._packed.frame.holds(greatest):
            self._packed = None  # Frees the old copy first.
            frame = self.rows.frame(max(greatest, self.extent.greatest))
            self._packed = PackedSlices(self.rows, frame, "panels")
        return self._packed

    def probabilities(self) -> np.ndarray:
        """Return each row's chance in a draw by weight."""
        if self.weights is None:
            return np.full(self.rows.shape[0], 1 / self.rows.shape[0])
        return self.weights / self.weights.sum()

    def draw_row(self, random_state: np.random.RandomState) -> int:
        """Draw the row that ``random_state.choice`` would, without its copy of the chances."""
        uniform, n_rows = random_state.random_sample(), self.rows.shape[0]
        # Rounding in the running sum of equal chances moves each row's border by less than this.
        slack = n_rows**2 * 2.0**-51
        if self.weights is None and slack < uniform * n_rows % 1 < 1 - slack:
            return int(uniform * n_rows)
        chances = self.probabilities()
        np.cumsum(chances, out=chances)
        chances /= chances[-1]
        return int(chances.searchsorted(uniform, side="right"))
