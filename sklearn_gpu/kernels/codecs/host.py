"""The ladder of a device without float64: it screens in float32, and NumPy measures the rest."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ...runtime.narrow import BFLOAT16, widened
from ..basic.metrics import Metric
from ..budget import Budget
from ..no_float64.screen import Float32Screen
from ..screen.frame import Sample
from ..search.balls import Balls, Lists
from ..search.direct import Top
from .base import NO_QUERIES, Codec, RadiusSearch, Rung, Search, Segment


def _numbers(rows: Tensor | np.ndarray) -> np.ndarray:
    values = np.asarray(rows)
    return widened(values) if values.dtype == BFLOAT16 else values


class _OnHost(Codec[Float32Screen]):
    name = "float32 > float64 on the host"
    reads_host = True

    def row_bytes(self, device: Device, n_features: int) -> int:
        return 4 * n_features + 4

    def narrow_row_bytes(self, device: Device, n_features: int, itemsize: int) -> int:
        return itemsize * n_features + 12

    def pair_time(self, metric: Metric, n_features: int) -> float:
        return 3 + 0.2 * n_features

    def encoder(
        self, shape: Shape, dtype: np.dtype, sample: Sample, reuses: bool, budget: Budget
    ) -> Callable[[Tensor], Float32Screen]:
        return lambda rows: Float32Screen(np.asarray(rows), budget, sample.directions)

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        def run(x: Tensor, segment: Segment, top: Top) -> None:
            found = segment.codes[self].nearest(_numbers(x), search.k)
            for target, values in zip(top, found, strict=True):
                target.upload(values)

        return [Rung(search.x_shape[0], run)]

    def within(
        self, x: Tensor, segment: Segment, balls: Balls, metric: Metric, budget: Budget
    ) -> RadiusSearch:
        screen, queries = segment.codes[self], _numbers(x)
        with np.errstate(over="ignore", under="ignore"):
            limits = screen.limits(np.square(metric.euclidean_radii(balls.radii))[:, None])
        for part, bounds in screen.lower_bounds(queries):
            own, (which, rows) = balls.take(part), np.nonzero(bounds.numpy() <= limits[part])
            found = metric.distances_of(screen.keys(queries[part], which, rows))
            rows = rows + segment.start
            kept = (found <= own.radii[which]) & (rows != own.own_rows[which])
            offsets = which[kept].searchsorted(np.arange(len(own.queries) + 1))
            yield Lists(own.queries, offsets, found[kept], rows[kept])
        return NO_QUERIES


ON_HOST = _OnHost()
