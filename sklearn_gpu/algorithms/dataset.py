"""The rows that k-means is fitted to."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..kernels.basic.extent import Extent
from ..kernels.kmeans.update import Limbs
from ..kernels.screen.frame import Frame, scale_for
from ..kernels.screen.pack import PackedRows, make_pack_kernel
from ..kernels.screen.screens import screen_for
from ..runtime import Device, Tensor
from ..runtime.budget import n_halvings
from .host_matrix import Matrix
from .residence import Outcome, within_memory
from .slices import PackedSlices, SlicedRows
from .weights import unequal_extent


class _EarlyPacking:
    """Packs rows as they arrive, to the same bits as if it had waited for them all."""

    so_far: PackedRows | None = None

    def __call__(self, rows: SlicedRows, arrived: Tensor, extent: Extent) -> None:
        frame = self.so_far.frame if self.so_far else rows.frame(extent.greatest)
        if (scale := scale_for(extent.greatest)) != frame.scale:
            frame, self.so_far = Frame(frame.origin, scale), None  # It starts again.
        screen = screen_for(rows.device, rows.shape[1])
        pack = make_pack_kernel(rows.shape, rows.dtype, screen, "panels", device=rows.device)
        self.so_far = pack(arrived, frame, self.so_far)


def _validated(
    X: Matrix, device: Device, packs: bool
) -> tuple[SlicedRows, Extent, PackedSlices | None, int]:
    early = _EarlyPacking()
    rows = SlicedRows(X, device, on_arrival=early if packs and device.has_float64 else None)
    packed = PackedSlices(rows, whole.frame, "panels", whole) if (whole := early.so_far) else None
    return rows, rows.extent(), packed, n_halvings()


class Dataset:
    """Rows, validated and packed once for every seeding and every run of Lloyd's algorithm.

    `weights` are float64, none negative and not all zero, or None. The two extents fix the format
    of the clusters' sums: parts of one matrix that are given the whole's have sums that add.
    Without `packs`, rows aren't packed during their upload, since they may never need to be.
    """

    def __init__(
        self, X: Matrix, weights: np.ndarray | None, device: Device, packs: bool = True
    ) -> None:
        self.weights = weights
        self.device = device
        placed = within_memory(partial(_validated, X, device, packs), device, X.shape[1], 0)
        self.rows, self.extent, self._packed, self._n_halvings = placed
        self.weight_extent = unequal_extent(weights)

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
        greatest = max(greatest, self.extent.greatest)  # The whole's extent may have come since.
        if self._packed is None or not self._packed.frame.holds(greatest):
            self._packed = None  # Frees the old copy first.
            self._packed = PackedSlices(self.rows, self.rows.frame(greatest), "panels")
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
