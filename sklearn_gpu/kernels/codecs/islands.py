"""A GPU's product codec for untidy rows: blocks with their own centres, and copies scored once."""

from collections.abc import Callable
from typing import cast

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..basic.metrics import Metric
from ..budget import Budget
from ..islands.blocks import Blocks, block_encoder
from ..islands.nearest import make_block_search_kernel
from ..islands.within import make_block_radius_kernel
from ..screen.formats import FLOAT32
from ..screen.frame import Sample
from ..screen.screens import screen_for, searched_screen
from ..search.balls import Balls
from ..search.direct import Top
from ..search.radius import Candidates
from ..search.screened import Overflow, list_capacity
from ..tuning import power_of_two_above
from .base import Codec, RadiusSearch, Rung, Search, Segment
from .listing import screened_within
from .products import PRODUCTS

_PLAIN = PRODUCTS[FLOAT32]
_PAIRS_PER_CANDIDATE = 16  # That float64 goes through in the same time.
_ENCODING_BYTES = 24  # For each row, while copies are found.


class _Islands(Codec[Blocks]):
    name = "islands"

    def bounds(self, metric: Metric, device: Device) -> bool:
        return metric.is_screened and screen_for(device).form != "vector"

    def pays(self, n_rows: int, k: int) -> bool:
        return _PLAIN.pays(n_rows, k)

    def row_bytes(self, device: Device, n_features: int) -> int:
        return 4 * searched_screen(device, n_features).n_words(n_features) + 20 + _ENCODING_BYTES

    def query_bytes(self, n_rows: int, k: int, budget: Budget) -> int:
        return _PLAIN.query_bytes(n_rows, k, budget)

    def pair_time(self, metric: Metric, n_features: int) -> float:
        return _PLAIN.pair_time(metric, n_features)

    def encoder(
        self, shape: Shape, dtype: np.dtype, sample: Sample, reuses: bool, budget: Budget
    ) -> Callable[[Tensor], Blocks]:
        encode = block_encoder(shape, dtype, sample.directions, reuses, budget)
        return cast(Callable[[Tensor], Blocks], encode)

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        """Lists are as long as memory allows. If that is short, fewer queries get longer ones."""
        n_queries, short = search.x_shape[0], list_capacity(search.k, budget)

        def with_room(room: int) -> Rung:
            def run(x: Tensor, segment: Segment, top: Top) -> Overflow:
                y = segment.codes[self]
                sizes = search.x_shape, search.dtype, search.y_dtype, search.k, room
                return make_block_search_kernel(*sizes, *_form(y), budget=budget)(x, y, top)

            return Rung(n_queries, run)

        long = power_of_two_above(search.y_shape[0] // _PAIRS_PER_CANDIDATE)
        long = budget.rows_per_slice(long, 8)
        first = max(short, budget.rows_per_slice(long, 8 * n_queries))
        return [with_room(first), with_room(long)] if long >= 4 * first else [with_room(first)]

    def within(
        self, x: Tensor, segment: Segment, balls: Balls, metric: Metric, budget: Budget
    ) -> RadiusSearch:
        y = segment.codes[self]

        def lister(capacity: int, room: int) -> Callable[[Tensor, np.ndarray], Candidates]:
            sizes = (capacity, x.shape[1]), y.rows.shape, x.dtype, y.rows.dtype, room
            list_candidates = make_block_radius_kernel(*sizes, *_form(y), budget=budget)
            return lambda x, radii: list_candidates(x, y, radii)

        return screened_within(lister, x, segment, balls, metric, budget)


def _form(y: Blocks) -> tuple[object, ...]:
    """Return what a search's closure depends on. Segments with about as many blocks share one."""
    return power_of_two_above(len(y)), y.screen, y.directions


ISLANDS = _Islands()
