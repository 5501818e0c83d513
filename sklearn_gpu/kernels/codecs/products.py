"""The codecs that bound a squared Euclidean distance by a product of rounded rows."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..basic.metrics import Metric
from ..budget import Budget
from ..screen.formats import FLOAT16, FLOAT32, INT16, INT16_AS_FLOAT32, Format
from ..screen.frame import Frame, Sample
from ..screen.pack import PackedRows, make_pack_kernel
from ..screen.screens import screen_of
from ..search.balls import Balls
from ..search.direct import Top
from ..search.improve import GREATEST_IMPROVED_K, make_improve_kernel
from ..search.mutual import mutual_bytes, search_mutually
from ..search.radius import LEAST_ROOM, Candidates, make_radius_kernel
from ..search.screened import (
    Overflow,
    list_capacities,
    list_capacity,
    make_screened_search_kernel,
)
from .base import Codec, RadiusSearch, Rung, Search, Segment
from .listing import screened_within

_FEWEST_ROWS = 256
_GREATEST_K_ON_A_CPU = 4096
_HALVED_ROWS_PER_NEIGHBOUR = 2048
_SHARES_PER_LISTS = 4  # Rows that stay leave over a quarter of the memory for work.


class Product(Codec[PackedRows]):
    """The codec of one format. ``screen_of`` picks the form that runs it."""

    def __init__(self, format: Format) -> None:
        self.format, self.name = format, format.name

    def bounds(self, metric: Metric, device: Device) -> bool:
        return metric.is_screened

    def pays(self, n_rows: int, k: int) -> bool:
        greatest = min(_GREATEST_K_ON_A_CPU, n_rows // 5) if self.format is INT16 else n_rows // 8
        return n_rows >= _FEWEST_ROWS and k <= greatest

    def row_bytes(self, device: Device, n_features: int) -> int:
        return 4 * screen_of(self.format, device).n_words(n_features) + 28

    def query_bytes(self, n_rows: int, k: int, budget: Budget) -> int:
        return 16 * list_capacity(k, budget) if k else 32 * LEAST_ROOM

    def pair_time(self, metric: Metric, n_features: int) -> float:
        return 0.26 + 0.012 * n_features

    def packer(
        self, shape: Shape, dtype: np.dtype, frame: Frame, role: str, reuses: bool, budget: Budget
    ) -> Callable[[Tensor], PackedRows]:
        """Like :meth:`encoder`, in a given frame, and for any of ``make_pack_kernel``'s roles."""
        screen = screen_of(self.format, budget.device)
        pack = make_pack_kernel(
            shape, dtype, screen, role, reuse_result_buffer=reuses, budget=budget
        )
        return lambda rows: pack(rows, frame)

    def encoder(
        self, shape: Shape, dtype: np.dtype, sample: Sample, reuses: bool, budget: Budget
    ) -> Callable[[Tensor], PackedRows]:
        return self.packer(shape, dtype, Frame.around(sample), "scattered", reuses, budget)

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        """Short lists, and then long ones for the queries that have many near-ties."""
        (n_queries, n_features), k = search.x_shape, search.k
        screen, directions = screen_of(self.format, budget.device), search.metric.directions

        def with_room(room: int) -> Rung:
            shape = min(n_queries, budget.rows_per_slice(n_queries, 8 * room)), n_features

            def run(x: Tensor, segment: Segment, top: Top) -> Overflow:
                sizes = shape, search.dtype, search.y_dtype, k, screen, room
                kernel = make_screened_search_kernel(*sizes, directions, budget=budget)
                return kernel(x, segment.codes[self], top)

            return Rung(shape[0], run)

        rooms = list_capacities(n_queries, search.y_shape[0], k, screen, budget)
        return [with_room(room) for room in rooms]

    def improves(self, k: int) -> bool:
        return k <= GREATEST_IMPROVED_K

    def improve(
        self, search: Search, x: Tensor, segment: Segment, best: Top, budget: Budget
    ) -> Overflow:
        y = segment.codes[self]
        sizes = search.x_shape, search.dtype, search.y_dtype, search.k, y.screen
        return make_improve_kernel(*sizes, y.frame.directions, budget=budget)(
            x, y, segment.start, best
        )

    def halves(self, device: Device, n_rows: int, k: int) -> bool:
        """Its candidates cost more than a query's, so there must be many pairs for each."""
        has_form = screen_of(self.format, device).form != "vector"
        return has_form and n_rows >= _HALVED_ROWS_PER_NEIGHBOUR * max(k, 16)

    def mutual(self, search: Search, segment: Segment, top: Top, budget: Budget) -> Overflow:
        """If every row's list wouldn't fit beside the rows, it leaves them all."""
        y = segment.codes[self]
        wanted = _SHARES_PER_LISTS * mutual_bytes(y, search.k)
        if budget.room(wanted) < wanted:
            return Overflow.of_all(len(y.rows), budget)
        return search_mutually(y, search.k, top, budget)

    def within(
        self, x: Tensor, segment: Segment, balls: Balls, metric: Metric, budget: Budget
    ) -> RadiusSearch:
        y = segment.codes[self]

        def lister(capacity: int, room: int) -> Callable[[Tensor, np.ndarray], Candidates]:
            sizes = (capacity, x.shape[1]), y.rows.shape, x.dtype, y.rows.dtype, room, y.screen
            list_candidates = make_radius_kernel(*sizes, metric.directions, budget=budget)
            return lambda x, radii: list_candidates(x, y, radii)

        return screened_within(lister, x, segment, balls, metric, budget)


PRODUCTS = {format: Product(format) for format in (INT16, INT16_AS_FLOAT32, FLOAT32, FLOAT16)}
