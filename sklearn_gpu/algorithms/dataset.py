"""The rows that k-means is fitted to."""

import numpy as np

from ..runtime import Device
from .slices import Matrix, PackedSlices, SlicedRows
from .weights import unequal_extent


class Dataset:
    """Rows, validated and packed once for every seeding and every run of Lloyd's algorithm.

    `weights` are float64, none negative and not all zero, or None. The two extents fix the format
    of the clusters' sums: parts of one matrix that are given the whole's have sums that add.
    """

    def __init__(self, X: Matrix, weights: np.ndarray | None, device: Device) -> None:
        self.rows = SlicedRows(X, device)
        self.weights = weights
        self.device = device
        self.extent = self.rows.extent()
        self.weight_extent = unequal_extent(weights)
        self._packed: PackedSlices | None = None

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
        chances = self.probabilities()
        np.cumsum(chances, out=chances)
        chances /= chances[-1]
        return int(chances.searchsorted(random_state.random_sample(), side="right"))
