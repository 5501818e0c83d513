"""A CPU's codec of blocks, for many rows that stay. ``kernels/blocks`` says how it works."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..basic.metrics import Metric
from ..blocks.build import BlockRows, build_blocks, row_bytes
from ..blocks.forms import ByteForm
from ..blocks.goals import make_nearest_kernel, make_within_kernel, nearest_mutually
from ..blocks.points import point_map
from ..blocks.search import Kind
from ..budget import Budget
from ..screen.frame import Sample
from ..search.balls import Balls
from ..search.direct import Top
from ..search.radius import LEAST_ROOM, Candidates
from ..search.screened import Overflow
from .base import Codec, RadiusSearch, Rung, Search, Segment
from .listing import screened_within

VISITED_SHARE = 0.5  # Of the blocks, by a usual query.


@dataclass(frozen=True, repr=False)
class Blocks(Codec[BlockRows]):
    """One layout of the rows.

    Attributes
    ----------
    form : ByteForm
    head : int
        The coordinates of a point, its tail's length included, or 0 if a row is coded whole.
    n_blocks : int
    links_copies : bool
        Whether only the first of equal rows is coded and scored.
    refines : bool
        Whether long rows with a head are also coded whole.
    """

    form: ByteForm
    head: int = 0
    n_blocks: int = 1
    links_copies: bool = True
    refines: bool = True

    def __post_init__(self) -> None:
        head = f" of a head of {self.head}" if self.head else ""
        blocks = f" in {self.n_blocks} blocks" if self.n_blocks > 1 else ""
        object.__setattr__(self, "name", f"{self.form.name} bytes{head}{blocks}")

    def bounds(self, metric: Metric, device: Device) -> bool:
        return metric.is_screened

    def row_bytes(self, device: Device, n_features: int) -> int:
        return row_bytes(self.form, n_features, self.head or n_features)

    def query_bytes(self, n_rows: int, k: int, budget: Budget) -> int:
        return 8 * self.head + (4 * k if k else 32 * LEAST_ROOM)

    def query_entries(self, n_features: int, k: int, budget: Budget) -> int:
        """The more queries are sorted by block together, the fuller the tiles of a visit."""
        return max(self.head or n_features, 256, 4 * k)

    def pair_time(self, metric: Metric, n_features: int) -> float:
        visited = VISITED_SHARE if self.n_blocks > 1 else 1
        return visited * (0.06 + (self.head or n_features) / self.form.speed)

    def encoder(
        self, shape: Shape, dtype: np.dtype, sample: Sample, reuses: bool, budget: Budget
    ) -> Callable[[Tensor], BlockRows]:
        assert sample.look is not None
        map = point_map(sample.look, self.head or shape[1], self.n_blocks, self.form, budget)
        directions = sample.directions
        return lambda rows: build_blocks(
            rows, map, self.form, directions, self.links_copies, budget, self.refines
        )

    def _kind(self, dtype: np.dtype, y: BlockRows, metric: Metric) -> Kind:
        sizes = y.map.width, y.whole.n_words if y.whole else 0
        return Kind(dtype, y.rows.dtype, metric.directions, self.form, *sizes)

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        def run(x: Tensor, segment: Segment, top: Top) -> Overflow:
            kind = self._kind(search.dtype, y := segment.codes[self], search.metric)
            return make_nearest_kernel(search.x_shape, kind, search.k, budget=budget)(x, y, top)

        return [Rung(search.x_shape[0], run)]

    def halves(self, device: Device, n_rows: int, k: int) -> bool:
        """Where there are blocks, each query skips more than half of them by itself."""
        return self.n_blocks == 1

    def mutual(self, search: Search, segment: Segment, top: Top, budget: Budget) -> None:
        y = segment.codes[self]
        nearest_mutually(y, self._kind(search.dtype, y, search.metric), top, budget)

    def within(
        self, x: Tensor, segment: Segment, balls: Balls, metric: Metric, budget: Budget
    ) -> RadiusSearch:
        kind = self._kind(x.dtype, y := segment.codes[self], metric)

        def lister(capacity: int, room: int) -> Callable[[Tensor, np.ndarray], Candidates]:
            sizes = (capacity, x.shape[1]), y.rows.shape, kind, room
            list_candidates = make_within_kernel(*sizes, budget=budget)
            return lambda x, radii: list_candidates(x, y, radii)

        return screened_within(lister, x, segment, balls, metric, budget)
