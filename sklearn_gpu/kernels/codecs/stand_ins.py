"""The codec that searches the rows' stand-ins with other codecs, and re-scores what those find."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ...runtime.narrow import NARROW_ROWS
from ..basic.extent import make_extent_kernel
from ..basic.metrics import SQEUCLIDEAN, Metric
from ..basic.rows import take_rows
from ..basic.words import make_narrow_panel_kernel
from ..budget import Budget
from ..factory import Result, kernel_factory
from ..screen.frame import Sample, origin_size, sample_positions, scale_for
from ..screen.screens import searched_format
from ..search.balls import Balls, Lists
from ..search.direct import Top
from ..search.screened import Overflow, list_capacity
from ..stand_ins.candidates import Rescorer, make_choosing_kernel
from ..stand_ins.points import constants_of, measure_of, n_coordinates, place, point_dtype
from ..workspace import Buffer, Workspace
from .base import NO_QUERIES, Codec, RadiusSearch, Rung, Search, Segment
from .differences import DIFFERENCES
from .float64 import FLOAT64
from .ladder import lists_within, make_ladder, queries_per_slice
from .products import PRODUCTS
from .words import WITH_GAPS

_FEWEST_ROWS = 256
_ROWS_PER_NEIGHBOUR = 16
_SPARE_CANDIDATES = 4, 256  # Beside the k nearest: at first, and for queries with near-ties.
_GREATEST_NARROW_SCALE = 2.0**100  # A kernel applies it in float32.


class Placed(NamedTuple):
    """A segment's stand-ins with their own codes, and the constants of their bound.

    Where the codes suffice, or the stand-ins would outweigh narrow rows, `points` has no features.
    """

    points: Segment
    constants: Tensor


@kernel_factory
def _make_workspace(first: Buffer, second: Buffer, *, budget: Budget) -> Workspace:
    return Workspace(budget, first=first, second=second)


def _two_buffers(first: Buffer, second: Buffer, budget: Budget) -> tuple[Tensor, Tensor]:
    work = _make_workspace(first, second, budget=budget).get()
    return work.first, work.second


@kernel_factory
def _make_results(
    shape: Shape, dtype: np.dtype, n_constants: int, reuses: bool, *, budget: Budget
) -> list[Result]:
    """The stand-ins, the constants, and the origin of the stand-ins' codes."""
    sizes = (shape, dtype), ((n_constants,), "f8"), ((origin_size(shape[1]),), "f8")
    return [Result(size, of, budget, reuses) for size, of in sizes]


def _middle(rows: np.ndarray) -> np.ndarray:
    """Return each feature's median, without its gaps."""
    ranks = np.count_nonzero(rows == rows, axis=0, keepdims=True) // 2
    return np.nan_to_num(np.take_along_axis(np.sort(rows, axis=0), ranks, 0)[0])


class _ReadingPoints(Codec[Callable[[Budget], Tensor]]):
    """The codecs that follow a screen. Its "codes" give the stand-ins, which they may make anew."""

    name = "points"

    def _ladder(self, device: Device, n_rows: int, k: int) -> tuple[Codec, ...]:
        pays = DIFFERENCES.bounds(SQEUCLIDEAN, device) and DIFFERENCES.pays(n_rows, k)
        return (DIFFERENCES, FLOAT64) if pays else (FLOAT64,)

    def pair_time(self, metric: Metric, n_features: int) -> float:
        return FLOAT64.pair_time(metric, n_features)

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        def run(x: Tensor, segment: Segment, top: Top) -> None:
            codecs = self._ladder(budget.device, search.y_shape[0], search.k)
            points = Segment(0, segment.codes[self](budget))
            make_ladder(search, codecs, budget=budget)(x, points, top)

        return [Rung(search.x_shape[0], run)]

    def within(
        self, x: Tensor, segment: Segment, balls: Balls, metric: Metric, budget: Budget
    ) -> RadiusSearch:
        return FLOAT64.within(x, Segment(0, segment.codes[self](budget)), balls, metric, budget)


_READING_POINTS = _ReadingPoints()


@dataclass(frozen=True, repr=False)
class StandIns(Codec[Placed]):
    """A query is left if a row beyond its candidates is within reach of its k-th key."""

    metric: Metric
    name = "stand-ins"

    def bounds(self, metric: Metric, device: Device) -> bool:
        return metric.has_euclidean_stand_ins

    def pays(self, n_rows: int, k: int) -> bool:
        return n_rows >= _FEWEST_ROWS and k <= n_rows // _ROWS_PER_NEIGHBOUR

    def _screen(self, device: Device, width: int) -> Codec:
        return WITH_GAPS if self.metric.allows_gaps else PRODUCTS[searched_format(device, width)]

    def _ladder(self, device: Device, shape: Shape, k: int) -> tuple[Codec, ...]:
        if self.metric.allows_gaps:
            return (WITH_GAPS,)
        screen = self._screen(device, shape[1])
        return (screen, _READING_POINTS) if screen.pays(shape[0], k) else (_READING_POINTS,)

    def row_bytes(self, device: Device, n_features: int) -> int:
        width = n_coordinates(self.metric, n_features)
        return 8 * width + self._screen(device, width).row_bytes(device, width)

    def narrow_row_bytes(self, device: Device, n_features: int, itemsize: int) -> int:
        """Without gaps, their stand-ins count: they exist while they are encoded."""
        if self.metric.allows_gaps:
            return itemsize * n_features
        width, of = n_coordinates(self.metric, n_features), point_dtype(self.metric, np.dtype("f4"))
        return of.itemsize * width + self._screen(device, width).row_bytes(device, width)

    def query_bytes(self, n_rows: int, k: int, budget: Budget) -> int:
        return 4 * n_rows if self.metric.allows_gaps else 16 * list_capacity(k, budget)

    def pair_time(self, metric: Metric, n_features: int) -> float:
        if metric.allows_gaps:
            return WITH_GAPS.pair_time(metric, n_features)
        return 0.3 + 0.013 * n_features

    def encoder(
        self, shape: Shape, dtype: np.dtype, sample: Sample, reuses: bool, budget: Budget
    ) -> Callable[[Tensor], Placed]:
        metric, device, width = self.metric, budget.device, n_coordinates(self.metric, shape[1])
        if metric.allows_gaps and dtype in NARROW_ROWS:
            return self._narrow_encoder(shape, dtype, sample.greatest, reuses, budget)
        of, scale = point_dtype(metric, dtype), scale_for(sample.greatest)
        values = constants_of(metric, shape[1], of, _middle(sample.rows), scale)
        results = _make_results((shape[0], width), of, len(values), reuses, budget=budget)
        screen = self._screen(device, width)

        def sample_of(points: Tensor, origin: Tensor) -> Sample:
            positions = sample_positions(*points.shape).astype(np.int32)
            sizes = (len(positions), "i4"), ((len(positions), width), of)
            numbers, taken = _two_buffers(*sizes, budget)
            numbers.upload(positions)
            rows = np.array(take_rows(points, numbers, taken).numpy())
            return Sample(rows, make_extent_kernel(of, device=device)(points, "X").greatest, origin)

        def encode(rows: Tensor) -> Placed:
            points, constants, origin = (result.get() for result in results)
            constants.upload(values)
            points = place(rows, metric, constants, points)
            fitted = sample if metric.allows_gaps else sample_of(points, origin)
            codes = screen.encoder((shape[0], width), of, fitted, reuses, budget)(points)
            if metric.allows_gaps:
                return Placed(
                    Segment(0, budget.empty((len(rows), 0), of), {screen: codes}), constants
                )
            if reuses or dtype not in NARROW_ROWS:
                readers = {screen: codes, _READING_POINTS: lambda budget: points}
                return Placed(Segment(0, points, readers), constants)

            def place_again(budget: Budget) -> Tensor:
                return place(rows, metric, constants, budget.empty((len(rows), width), of))

            codes = codes.without_values(measure_of(rows, metric, constants), budget)
            readers = {screen: codes, _READING_POINTS: place_again}
            return Placed(Segment(0, codes.rows, readers), constants)

        return encode

    def _narrow_encoder(
        self, shape: Shape, dtype: np.dtype, greatest: float, reuses: bool, budget: Budget
    ) -> Callable[[Tensor], Placed]:
        """With gaps. Around the origin 0, a row's stand-in is its values at a scale, exactly."""
        scale, of = min(scale_for(greatest), _GREATEST_NARROW_SCALE), np.dtype("float32")
        values = constants_of(self.metric, shape[1], of, 0, scale)
        (constants := budget.empty(len(values), "float64")).upload(values)
        pack = make_narrow_panel_kernel(shape, dtype, reuses, budget=budget)

        def encode(rows: Tensor) -> Placed:
            codes: dict[Codec, object] = {WITH_GAPS: pack(rows, scale)}
            return Placed(Segment(0, budget.empty((len(rows), 0), of), codes), constants)

        return encode

    def _queries(
        self, x: Tensor, capacity: int, segment: Segment, budget: Budget
    ) -> tuple[Tensor, Rescorer]:
        (_, rows, _), constants = segment.codes[self]
        sizes = ((capacity, n_coordinates(self.metric, x.shape[1])), rows.dtype), (capacity, "f8")
        points, margins = _two_buffers(*sizes, budget)
        points = place(x, self.metric, constants, points, margins)
        return points, Rescorer(x, margins, segment.rows, self.metric, constants)

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        n_rows, width = search.y_shape[0], n_coordinates(self.metric, search.y_shape[1])

        def with_candidates(k: int) -> Rung:
            n_queries = queries_per_slice(search.x_shape[0], width, k, budget)

            def run(x: Tensor, segment: Segment, top: Top) -> Overflow:
                points, rescorer = self._queries(x, n_queries, segment, budget)
                shape, key_dtype = (n_queries, k), "f4" if self.metric.allows_gaps else "f8"
                keys, rows = _two_buffers((shape, key_dtype), (shape, "i8"), budget)
                found = keys[: len(x)], rows[: len(x)]
                sizes = (n_queries, width), (n_rows, width), points.dtype, points.dtype, k
                codecs = self._ladder(budget.device, (n_rows, width), k)
                ladder = make_ladder(Search(*sizes, SQEUCLIDEAN), codecs, budget=budget)
                ladder(points, segment.codes[self].points, found)
                return make_choosing_kernel(*shape, search.k, budget=budget)(rescorer, found, top)

            return Rung(n_queries, run)

        counts = [search.k + spare for spare in _SPARE_CANDIDATES]
        return [with_candidates(count) for count in counts if count <= n_rows // 2]

    def within(
        self, x: Tensor, segment: Segment, balls: Balls, metric: Metric, budget: Budget
    ) -> RadiusSearch:
        y, width = segment.codes[self].points, n_coordinates(self.metric, x.shape[1])
        step = budget.rows_per_slice(len(x), 8 * width)
        codecs = self._ladder(budget.device, (len(y.rows), width), 0)
        for part in (slice(start, start + step) for start in range(0, len(x), step)):
            own = balls.take(part)
            points, rescorer = self._queries(x[part], step, segment, budget)
            wider = Balls(np.arange(len(points)), rescorer.widened(own.radii, budget), False)
            for found in lists_within(points, y, wider, SQEUCLIDEAN, codecs, budget):
                if len(found.indices):
                    owners, rows = found.owners(), found.indices + segment.start
                    keys = rescorer.keys_of(owners, found.indices, budget)
                    is_within = (keys <= own.radii[owners]) & (rows != own.own_rows[owners])
                    kept = np.flatnonzero(is_within)
                    offsets = kept.searchsorted(found.offsets)
                    yield Lists(own.queries[found.queries], offsets, keys[kept], rows[kept])
        return NO_QUERIES
