"""Exact search from float32 lower bounds. docs/exactness.md explains why they hold."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.narrow import NARROW_ROWS, widened
from ..basic.direction import KEYS_WITHOUT_DIRECTION, key_blur, points_of
from ..basic.topk import make_topk_kernel
from ..budget import Budget
from ..screen.frame import TOP_EXPONENT, sample_positions, scale_for, underflow_blur
from ..sources import Macros, load_program
from ..tuning import groups_for, tuning_for
from .distance import VALUES_PER_STEP, listed_distances

Neighbours = tuple[np.ndarray, np.ndarray]

_BYTES_PER_PAIR = 32  # What the host needs for a query that top-k leaves undecided.
_GREATEST_FACTOR = 2.0**120


@cache
def _program(device: Device, dtype: np.dtype, lanes: int) -> Program:
    macros: Macros = {"y_t": dtype, "IS_NARROW": int(dtype in NARROW_ROWS), "LANES": lanes}
    return load_program(device, "no_float64/bounds.cl", group_size=None, **macros)


def _lanes(device: Device, n_rows: int) -> int:
    lanes = 16 if device.vector_width >= 16 else 8
    return lanes if tuning_for(device).form == "vector" and n_rows >= lanes else 1


def _parts(rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield some of the rows at a time, in a dtype that NumPy computes in."""
    step = max(1, VALUES_PER_STEP // rows.shape[1])
    for start in range(0, len(rows), step):
        part = slice(start, min(start + step, len(rows)))
        yield part, widened(rows[part])


class Float32Screen:
    """Valid rows on the host, with a centred, scaled float32 copy of their points on the device.

    The copy of narrow rows is in their own dtype, and the kernel makes their points.
    """

    def __init__(self, rows: np.ndarray, budget: Budget, directions: int = 0) -> None:
        self.rows, self._budget, self._device = rows, budget, budget.device
        self._directions, is_narrow = directions, rows.dtype in NARROW_ROWS
        peaks = (float(np.abs(values).max()) for _, values in _parts(rows))
        self._scale = scale_for(1.0 if directions else max(peaks))
        self._columns = budget.empty(rows.shape[::-1], rows.dtype if is_narrow else "float32").T
        self._slack = budget.empty(len(rows), "float32")
        self._maps = budget.empty((2, len(rows) if is_narrow else 1), "float32").T
        self._origin = np.zeros(rows.shape[1])
        if is_narrow:
            self._map_rows()
        else:
            sample = points_of(rows[sample_positions(*rows.shape)], directions)
            self._origin = np.median(sample.astype(np.float64), axis=0)
            self._round(rows, self._columns, self._slack)

    def _slack_of(self, points: np.ndarray, rounded: np.ndarray) -> np.ndarray:
        """Return more than rounding these scaled points to float32 moves them."""
        slack = np.linalg.norm(rounded, axis=1) * 2**-22 + points.shape[1] ** 0.5 * 2**-61
        if self._directions:  # Without one, a row's point is nearer to others than its key says.
            shortfall = KEYS_WITHOUT_DIRECTION[self._directions] ** 0.5 - 1
            slack -= ~points.any(axis=1) * shortfall * self._scale
        return np.asarray(slack)

    def _round(self, rows: np.ndarray, target: Tensor, slack: Tensor) -> None:
        for part, values in _parts(rows):
            points = points_of(values, self._directions)
            with np.errstate(over="ignore", under="ignore"):
                shifted = (points - self._origin) * self._scale
                is_too_far = np.abs(shifted).max(axis=1) > 2.0 ** (TOP_EXPONENT + 3)
                shifted[is_too_far] = 0
                target[part].upload(shifted)
                slack[part].upload(np.where(is_too_far, np.inf, self._slack_of(points, shifted)))

    def _maps_of(self, values: np.ndarray) -> np.ndarray:
        """Return each row's factor and offset. The slack has what they miss its point by."""
        means = values.mean(axis=1) * (self._directions == 2)
        lengths = np.linalg.norm(values - means[:, None], axis=1) if self._directions else 1.0
        factors = (self._scale / np.where(lengths > 0, lengths, np.inf)).clip(max=_GREATEST_FACTOR)
        return (factors * np.array([np.ones_like(means), -means])).T.astype(np.float32)

    def _map_rows(self) -> None:
        for part, values in _parts(self.rows):
            self._columns[part].upload(self.rows[part])
            values = values.astype(np.float64)
            with np.errstate(under="ignore"):
                self._maps[part].upload(maps := self._maps_of(values))
                factors, offsets = maps.T.astype(np.float64)
                mapped = values * factors[:, None] + offsets[:, None]
                points = points_of(values, self._directions)
                missed = np.linalg.norm(mapped - points * self._scale, axis=1) * (1 + 2**-20)
                flushed = factors * 2.0**-125 * values.shape[1] ** 0.5  # Subnormals may read as 0.
                self._slack[part].upload(missed + flushed + self._slack_of(points, mapped))

    def keys(self, x: np.ndarray, x_rows: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return listed_distances(x, x_rows, self.rows, rows, self._directions)

    def limits(self, squared: np.ndarray) -> np.ndarray:
        """Return the greatest lower bound of a row that float64 puts this near, or nearer."""
        blur = underflow_blur(self._scale, self.rows.shape[1])
        blur += key_blur(self._directions, self.rows.shape[1]) * self._scale
        with np.errstate(over="ignore", under="ignore"):
            return np.sqrt(squared) * self._scale * (1 + 2**-20) + blur

    def _capacity(self, n_queries: int) -> int:
        row_bytes = max(_BYTES_PER_PAIR * len(self.rows), 4 * self.rows.shape[1])
        return self._budget.rows_per_slice(n_queries, row_bytes)

    def lower_bounds(self, queries: np.ndarray) -> Iterator[tuple[slice, Tensor]]:
        """Yield slices of the queries, each with its bounds, which the next one overwrites."""
        (n_rows, n_features), device = self.rows.shape, self._device
        capacity = self._capacity(len(queries))
        x, slack, bounds = (
            self._budget.empty((capacity, *shape), "float32")
            for shape in [(n_features,), (), (n_rows,)]
        )
        for start in range(0, len(queries), capacity):
            size = min(capacity, len(queries) - start)
            self._round(queries[start : start + size], x, slack)
            _program(device, self._columns.dtype, _lanes(device, n_rows)).launch(
                "lower_bounds",
                groups_for(device, size * n_rows, 2048),
                *(x, slack, size, self._columns, self._maps, self._slack, n_rows, n_features),
                *(1 - (n_features + 16) * 2**-23, bounds),
            )
            yield slice(start, start + size), bounds[:size]

    def nearest(self, queries: np.ndarray, k: int) -> Neighbours:
        """Return the keys and indices of each query's k nearest rows."""
        squared, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        shape = (self._capacity(len(queries)), len(self.rows))
        topk = make_topk_kernel(
            shape, "float32", min(k + 1, shape[1]), reuse_result_buffer=True, device=self._device
        )
        for part, bounds in self.lower_bounds(queries):
            x = queries[part]
            least, rows = (top.numpy() for top in topk(bounds, partial=True))
            rows = np.sort(rows[:, :k], axis=1)
            found = self.keys(x, np.arange(len(x)).repeat(k), rows.ravel())
            squared[part], indices[part] = _least_of(found.reshape(rows.shape), rows, k)

            # These k are the nearest unless the next lower bound is within their limit.
            limits = self.limits(squared[part, -1:])
            if self._directions:  # All rows tie for a query without one.
                all_tie = ~points_of(x, self._directions).any(axis=1)
                indices[part][all_tie], limits[all_tie] = np.arange(k), -np.inf
            undecided = np.flatnonzero((least[:, k:] <= limits).any(axis=1))
            if len(undecided):
                is_near = bounds.numpy()[undecided] <= limits[undecided]
                places = part.start + undecided
                squared[places], indices[places] = self._among(x[undecided], is_near, k)
        return squared, indices

    def _among(self, x: np.ndarray, is_near: np.ndarray, k: int) -> Neighbours:
        """Re-score the marked pairs, of which each query has at least k."""
        queries, rows = np.nonzero(is_near)
        squared = self.keys(x, queries, rows)
        firsts = np.searchsorted(queries, np.arange(len(x)))
        chosen = np.lexsort((squared, queries))[firsts[:, None] + np.arange(k)]
        return squared[chosen], rows[chosen]


def _least_of(squared: np.ndarray, indices: np.ndarray, k: int) -> Neighbours:
    """Keep each row's k least distances, in order. Ties go to the earlier column."""
    order = np.argsort(squared, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(squared, order, 1), np.take_along_axis(indices, order, 1)
