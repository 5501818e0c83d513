"""The reduction to each row's nearest centre. In the loop, the rows are the queries."""

from collections.abc import Iterator
from typing import Protocol, cast

from ...kernels.basic.extent import Extent
from ...kernels.blocks.labelling import BlockLabelling
from ...kernels.budget import Budget
from ...kernels.codecs import ISLANDS, Product, Segment
from ...kernels.islands.labelling import IslandLabelling
from ...kernels.kmeans.assign import make_assign_kernel
from ...kernels.kmeans.edits import hide_copies
from ...kernels.kmeans.grouping import grouping_order
from ...kernels.kmeans.prune import GroupedCentres, make_pruning_kernels
from ...kernels.kmeans.row_bounds import RowBounds
from ...kernels.screen.frame import Frame
from ...kernels.screen.pack import PackedRows
from ...kernels.screen.screens import screen_of
from ...kernels.tuning import ceil_div
from ...runtime import Tensor
from ...runtime.progress import Progress
from ..pairs import OneSegment, reduce_pairs
from ..plan import Plan
from ..rows import Placement, Rows

_LEAST_GROUP_TILES = 2


class Labels(Protocol):
    """Where a slice's labels are, and what is done once they are new."""

    def place_for(self, x: Segment) -> Tensor: ...
    def collect(self, x: Segment) -> None: ...


class NearestCentre(OneSegment[Tensor]):
    """Scores every centre for every row, and measures in float64 those that the bound leaves.

    The rows are packed in `frame`. ``n_changed[0]`` grows by the labels that it replaces, and on a
    GPU `n_measured` by the pairs that the screen leaves.
    """

    is_repeatable = True  # Every run has the same launches, so it can be replayed.

    def __init__(
        self,
        rows: Rows,
        frame: Frame,
        centres: Tensor,
        n_changed: Tensor,
        plan: Plan,
        budget: Budget,
        n_measured: Tensor | None = None,
    ) -> None:
        self._rows, self._n_changed, self._codec = rows, n_changed, cast(Product, plan.codecs[0])
        self._centres = Rows(centres, Placement(True, len(centres)), budget, Extent())
        self._screen = screen_of(self._codec.format, budget.device)
        self._pack = self._codec.packer(centres.shape, centres.dtype, frame, "tiles", True, budget)
        sizes = centres.shape, rows.dtype, centres.dtype, self._screen, frame.directions
        self._assign = make_assign_kernel(*sizes, budget=budget)
        self._plan, self._budget, self._n_measured = plan, budget, n_measured
        self._prepare(centres, frame)

    def _prepare(self, centres: Tensor, frame: Frame) -> None:
        """Allocate what lasts from one run to the next."""

    def run(self, labels: Labels, progress: Progress | None = None) -> None:
        """Label the rows for the centres as they are now."""
        self._labels = labels
        try:
            centres = self._centres.encoded({self._codec: self._encode})
            reduce_pairs(self._rows, centres, self, progress)
        finally:  # They may hold this, and a cycle would keep the device's memory.
            del self._labels

    def _encode(self, centres: Tensor) -> PackedRows:
        return self._pack(centres)

    def start(self, x: Segment) -> Tensor:
        return self._labels.place_for(x)

    def insert(self, x: Segment, y: Segment, labels: Tensor) -> Iterator[Tensor]:
        if self._plan.hides_copies:
            hide_copies(y.codes[self._codec])
        self._label(x.codes[self._codec], y.codes[self._codec], labels)
        yield labels

    def _label(self, rows: PackedRows, centres: PackedRows, labels: Tensor) -> None:
        self._assign(rows, centres, labels, self._n_changed, n_measured=self._n_measured)

    def finish(self, kept: Tensor, x: Segment) -> None:
        self._labels.collect(x)


class PrunedCentres(NearestCentre):
    """For a CPU: scores only the groups of centres that a row's bounds leave in doubt.

    The labels must be those of its last run, or -1 before the first.
    """

    def _prepare(self, centres: Tensor, frame: Frame) -> None:
        rows, screen, plan, budget = self._rows, self._screen, self._plan, self._budget
        initial, self._always = centres.numpy(), plan.always_prunes
        n_tiles = ceil_div(len(initial), screen.tile_rows)
        size = max(_LEAST_GROUP_TILES, ceil_div(n_tiles, plan.n_groups or 1)) * screen.tile_rows
        order = grouping_order(initial, size)
        self.grouped = GroupedCentres(initial, order, size, screen, budget.device)
        self._kernels = make_pruning_kernels(
            initial.shape,
            initial.dtype,
            self.grouped.n_groups,
            screen,
            frame.directions,
            budget=budget,
        )
        starts = range(0, rows.shape[0], rows.placement.slice_rows)
        bounds = self._kernels.allocate_bounds(len(starts), rows.placement.slice_rows)
        self.bounds = dict(zip(starts, bounds, strict=True))

    def _encode(self, centres: Tensor) -> PackedRows:
        packed = self._pack(centres)
        self._kernels.follow(packed, self.grouped)
        return packed

    def insert(self, x: Segment, y: Segment, labels: Tensor) -> Iterator[Tensor]:
        pair, bounds = (x.codes[self._codec], y.codes[self._codec]), self.bounds[x.start]
        self._kernels.assign(*pair, self.grouped, bounds, self._always, labels, self._n_changed)
        yield labels


class GatheredRows(NearestCentre):
    """For a GPU: scores the fastest centres for every row, and all for the rows then in doubt."""

    def _prepare(self, centres: Tensor, frame: Frame) -> None:
        (segment,) = self._rows.kept
        always = self._plan.always_prunes
        self.bounds = RowBounds(segment.codes[self._codec], centres, always, self._budget)

    def _label(self, rows: PackedRows, centres: PackedRows, labels: Tensor) -> None:
        self.bounds.assign(centres, labels, self._n_changed, self._n_measured)


class CentresOnBlocks(NearestCentre):
    """For a CPU: once rows have labels, the centres search the rows' blocks for those they win."""

    is_repeatable = False

    def _prepare(self, centres: Tensor, frame: Frame) -> None:
        y = self._rows.kept[0].codes[self._plan.codecs[1]]
        self._labelling = BlockLabelling(y, len(centres), frame.directions, self._budget)
        self._has_labels = False

    def insert(self, x: Segment, y: Segment, labels: Tensor) -> Iterator[Tensor]:
        if self._has_labels:
            self._labelling.assign(y.rows, labels, self._n_changed)
            yield labels
        else:
            yield from super().insert(x, y, labels)
        self._has_labels = True


class CentresOnIslands(NearestCentre):
    """For a GPU: each block of rows scores the centres near it, in a frame of its own."""

    def _prepare(self, centres: Tensor, frame: Frame) -> None:
        y = self._rows.kept[0].codes[ISLANDS]
        self._labelling = IslandLabelling(y, len(centres), self._budget)

    def insert(self, x: Segment, y: Segment, labels: Tensor) -> Iterator[Tensor]:
        self._labelling.assign(y.rows, labels, self._n_changed)
        yield labels
