"""The codec of bytes, whose sums of absolute differences bound Manhattan distances."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..basic.metrics import Metric
from ..budget import Budget
from ..screen.frame import Sample
from ..search.direct import Top
from ..search.manhattan import ByteRows, byte_range, make_byte_kernel, make_manhattan_search_kernel
from ..tuning import round_up, tuning_for
from .base import Codec, Rung, Search, Segment

_FEWEST_ROWS = 1024
_GREATEST_K = 256


class _Bytes(Codec[ByteRows]):
    name = "bytes"

    def bounds(self, metric: Metric, device: Device) -> bool:
        has_avx2 = device.is_x86 and device.vector_width >= 8
        return metric.name == "manhattan" and tuning_for(device).form == "vector" and has_avx2

    def pays(self, n_rows: int, k: int) -> bool:
        return n_rows >= _FEWEST_ROWS and 0 < k <= min(_GREATEST_K, n_rows // 64)

    def row_bytes(self, device: Device, n_features: int) -> int:
        return round_up(n_features, 8) + 8

    def query_bytes(self, n_rows: int, k: int, budget: Budget) -> int:
        return 0

    def pair_time(self, metric: Metric, n_features: int) -> float:
        return 0.3 + 0.01 * n_features

    def encoder(
        self, shape: Shape, dtype: np.dtype, sample: Sample, reuses: bool, budget: Budget
    ) -> Callable[[Tensor], ByteRows]:
        return partial(make_byte_kernel(shape, dtype, reuses, budget=budget), *byte_range(sample))

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        """Its kernel measures each pair in float64 as soon as it passes, so no query is left."""

        def run(x: Tensor, segment: Segment, top: Top) -> None:
            sizes = search.x_shape, search.dtype, search.y_dtype
            make_manhattan_search_kernel(*sizes, budget=budget)(x, segment.codes[self], top)

        return [Rung(search.x_shape[0], run)]


BYTES = _Bytes()
