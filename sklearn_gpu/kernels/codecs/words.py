"""The codecs of rows as 32-bit words: Jaccard's bits, and the float32 values of rows with gaps."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..basic.metrics import Metric
from ..basic.topk import make_topk_kernel
from ..basic.words import Words, key_dtype, make_word_kernel, make_word_keys_kernel, n_words
from ..budget import Budget
from ..screen.frame import Sample
from ..search.balls import Balls
from ..search.direct import Top
from ..search.within import make_within_kernel
from .base import NO_QUERIES, Codec, RadiusSearch, Rung, Search, Segment


class _Words(Codec[Words]):
    """It scores every pair, and leaves no query. With gaps its keys are only those of stand-ins."""

    def __init__(self, name: str, has_gaps: bool) -> None:
        self.name, self._has_gaps, self._key_dtype = name, has_gaps, key_dtype(has_gaps)

    def bounds(self, metric: Metric, device: Device) -> bool:
        return metric.name == "jaccard" and not self._has_gaps

    def row_bytes(self, device: Device, n_features: int) -> int:
        return 4 * n_words(n_features, self._has_gaps)

    def pair_time(self, metric: Metric, n_features: int) -> float:
        return 1.5 + 0.06 * n_words(n_features, self._has_gaps)

    def encoder(
        self, shape: Shape, dtype: np.dtype, sample: Sample, reuses: bool, budget: Budget
    ) -> Callable[[Tensor], Words]:
        return make_word_kernel(shape, dtype, self._has_gaps, reuses, budget=budget)

    def _slice_shape(self, x_shape: Shape, n_rows: int, budget: Budget) -> Shape:
        query_bytes = max(self._key_dtype.itemsize * n_rows, 8 * x_shape[1])
        return budget.rows_per_slice(x_shape[0], query_bytes), x_shape[1]

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        n_rows = search.y_shape[0]
        shape = self._slice_shape(search.x_shape, n_rows, budget)

        def run(x: Tensor, segment: Segment, top: Top) -> None:
            y = segment.codes[self]
            dtypes = x.dtype, y.panels.dtype
            keys_of = make_word_keys_kernel(shape, n_rows, *dtypes, self._has_gaps, budget=budget)
            sizes = (shape[0], n_rows), self._key_dtype, search.k
            topk = make_topk_kernel(*sizes, device=budget.device)
            topk(keys_of(x, y), out=top, partial=True)

        return [Rung(shape[0], run)]

    def within(
        self, x: Tensor, segment: Segment, balls: Balls, metric: Metric, budget: Budget
    ) -> RadiusSearch:
        y = segment.codes[self]
        shape = self._slice_shape(x.shape, 2 * y.n_rows, budget)  # What it finds is float64.
        dtypes = x.dtype, y.panels.dtype
        keys_of = make_word_keys_kernel(shape, y.n_rows, *dtypes, self._has_gaps, budget=budget)
        within = make_within_kernel((shape[0], y.n_rows), self._key_dtype, metric, budget=budget)
        for start in range(0, len(x), shape[0]):
            part = slice(start, start + shape[0])
            yield within(keys_of(x[part], y), balls.take(part), segment.start)
        return NO_QUERIES


BITS, WITH_GAPS = _Words("bits", False), _Words("float32 with gaps", True)
