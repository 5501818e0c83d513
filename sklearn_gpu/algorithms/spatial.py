"""Search through a tree of boxes, and the choice of when to.

The tree gives the same bits as comparing all pairs, so the choice may depend on anything: it
depends on the shapes, on earlier searches, and on the steps that a few of the queries take.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels.basic.metrics import ANGULAR, Metric
from ..kernels.search.within import Balls
from ..kernels.spatial.search import MAX_TREE_FEATURES, TreeSearch, has_box_bound
from ..kernels.spatial.tree import Tree, build_tree, tree_bytes
from ..kernels.tuning import rows_per_slice
from ..runtime import Tensor
from ..runtime.progress import Progress
from .directions import compared_queries
from .host_matrix import Matrix
from .output import Output, needs_no_buffer
from .residence import leaves_room_to_work
from .slices import SlicedRows
from .spatial_costs import LEAST_SAVING, Costs

_TRIED_QUERIES = 32
_SAMPLE_SHARE = 16  # A trial tree has one row in so many.
_FEW_STEPS = 10  # Hardly any walk takes fewer.
_USUAL_BALL = 30  # Rows within a radius, until a trial tells.
_LEAST_GAMBLE = 5e7  # Nanoseconds. In less, nothing is tried on rows with many features.
_LAUNCH_TIME = 3e8  # Long enough to cost nothing, and short enough to interrupt.
_STALL_TIME = 10 * _LAUNCH_TIME


def _spread(size: int, n_wanted: int) -> np.ndarray:
    """Return numbers below `size`, evenly spread but in no step that data could share."""
    if size <= n_wanted:
        return np.arange(size)
    return np.sort((np.arange(n_wanted) * 0.6180339887498949 % 1 * size).astype(np.int64))


class SpatialIndex:
    """Rows that stay on a device, and their tree. That is built when searches have earned it."""

    def __init__(self, rows: SlicedRows, metric: Metric, is_forced: bool) -> None:
        self._rows, self._metric, self._is_forced = rows, metric, is_forced
        self._device = device = rows.device
        self._costs = Costs(*rows.shape, metric, device.kind, device.compute_units)
        self._tree: Tree | None = None
        self._time_without = 0.0  # Of all the searches so far.
        self._is_promising: bool | None = None
        self._steps: dict[int | None, float] = {}  # Of the last trial: by k, or None for a radius.
        self._tried_radius = -1.0
        if is_forced:
            self._build()

    @classmethod
    def of(cls, rows: SlicedRows, metric: Metric, algorithm: str) -> "SpatialIndex | None":
        """Return an index, unless scikit-learn's `algorithm` or the rows rule one out."""
        is_forced = algorithm in ("kd_tree", "ball_tree")
        if algorithm == "brute" or (is_forced and sparse.issparse(rows.X)):  # As its warning says.
            return None
        is_possible = rows.is_kept and rows.shape[1] <= MAX_TREE_FEATURES and has_box_bound(metric)
        return cls(rows, metric, is_forced) if is_possible else None

    def _build(self) -> None:
        ((_, rows),) = self._rows
        held = 2 * rows.nbytes + 32 * len(rows)  # The rows, and their packed copy at the most.
        added = tree_bytes(self._rows.shape, rows.dtype.itemsize, self._device)
        if leaves_room_to_work(held + added, self._device):
            self._tree = build_tree(rows)

    def _sample_search(self, tree: Tree, X: Matrix, numbers: np.ndarray) -> TreeSearch:
        queries = compared_queries(X, self._metric, self._device, capacity=1).host_rows(numbers)
        x = Tensor.from_numpy(np.ascontiguousarray(queries), device=self._device)
        return TreeSearch(tree, x, self._metric)

    def _has_few_dimensions(self, X: Matrix, n_sampled: int, budget: int) -> bool:
        """Tell whether queries skip much of a small tree, and so would skip more of the whole."""
        if self._is_promising is None:
            sample = self._rows.host_rows(_spread(self._rows.shape[0], n_sampled))
            tree = build_tree(Tensor.from_numpy(np.ascontiguousarray(sample), device=self._device))
            search = self._sample_search(tree, X, _spread(X.shape[0], _TRIED_QUERIES))
            steps = search.try_nearest(min(2, n_sampled), budget)
            self._is_promising = bool(steps.mean() < 0.8 * budget)
        return self._is_promising

    def _is_worth_a_try(self, X: Matrix, k: int) -> bool:
        """Rows with many features often have few dimensions. Finding out may take a small share."""
        costs, time = self._costs, self._time_without
        n_sampled = max(1, costs.n_rows // _SAMPLE_SHARE)
        budget = int(costs._replace(n_rows=n_sampled).all_steps / 2)
        if time < max(_LEAST_GAMBLE, 20 * costs.walking(_TRIED_QUERIES, 2, budget)):
            return False
        whole_trial = costs.building() + costs.walking(_TRIED_QUERIES, k, self._budget(k))
        return time > 50 * whole_trial or self._has_few_dimensions(X, n_sampled, budget)

    def _earned_tree(self, X: Matrix, k: int) -> Tree | None:
        """Build the tree once searches without it have cost more than it does."""
        costs, n_queries = self._costs, X.shape[0]
        if self._tree is not None or self._is_forced or not self._pays(n_queries, k, _FEW_STEPS):
            return self._tree
        self._time_without += costs.comparing(n_queries, k)
        if self._time_without > 2 * costs.building() and (
            self._pays(n_queries, k, costs.usual_steps(k)) or self._is_worth_a_try(X, k)
        ):
            self._build()
        return self._tree

    def _pays(self, n_queries: int, k: int, steps: float) -> bool:
        costs = self._costs
        return costs.walking(n_queries, k, steps) + LEAST_SAVING < costs.comparing(n_queries, k)

    def _budget(self, k: int) -> int:
        """Return the steps after which a query on trial has clearly lost."""
        return 1 + int(min(2 * self._costs.all_steps, 2 * self._costs.steps_worth(k)))

    def _mean_steps(self, steps: np.ndarray, k: int) -> float:
        """A query that gave up might have gone on for long, and outweigh many easy ones."""
        unfinished = np.maximum(2 * steps, self._costs.usual_steps(k))
        return float(np.where(steps > self._budget(k), unfinished, steps).mean())

    def _wants_trial(self, n_queries: int, k: int, key: int | None) -> bool:
        """Where a trial would show in the time, the last one stands in for it."""
        trial = self._costs.walking(_TRIED_QUERIES, k, self._budget(k))
        return key not in self._steps or 16 * trial < self._costs.comparing(n_queries, k)

    def _try_nearest(self, X: Matrix, k: int) -> None:
        assert self._tree is not None
        n_tried = rows_per_slice(self._device, _TRIED_QUERIES, 16 * k)
        search = self._sample_search(self._tree, X, _spread(X.shape[0], n_tried))
        self._steps[k] = self._mean_steps(search.try_nearest(k, self._budget(k)), k)

    def _could_stall(self, n_queries: int, k: int) -> bool:
        """From inside a shell of rows, or far above a slanted plane, a query walks most of a tree.

        A launch that is sized for usual queries would then keep a CPU from Ctrl-C for minutes.
        """
        longest = self._costs.walking(n_queries, k, self._costs.all_steps)
        return self._device.kind == "cpu" and longest > _STALL_TIME

    def pays_for_nearest(self, X: Matrix, k: int) -> bool:
        """Tell whether to call :meth:`nearest` for these queries."""
        tree, n_queries = self._earned_tree(X, k), X.shape[0]
        if tree is None:
            return False
        if self._is_forced or self._pays(n_queries, k, 4 * self._costs.usual_steps(k)):
            if self._could_stall(n_queries, k):
                self._try_nearest(X, k)  # Only to size the launches.
            return True
        if not self._pays(n_queries, k, _FEW_STEPS):
            return False
        if self._wants_trial(n_queries, k, k):
            self._try_nearest(X, k)
        return self._pays(n_queries, k, self._steps[k])

    def pays_for_within(self, X: Matrix, balls: Balls) -> bool:
        """Tell whether to call :meth:`within` for these queries."""
        tree, n_queries = self._earned_tree(X, _USUAL_BALL), X.shape[0]
        if tree is None or self._is_forced:
            return tree is not None
        if not self._pays(n_queries, _USUAL_BALL, _FEW_STEPS):
            return False
        radius = float(balls.radii.max())
        if self._wants_trial(n_queries, _USUAL_BALL, None) or radius != self._tried_radius:
            numbers = _spread(n_queries, _TRIED_QUERIES)
            search, budget = self._sample_search(tree, X, numbers), self._budget(_USUAL_BALL)
            self._steps[None] = self._mean_steps(
                search.try_within(balls.take(numbers), budget), _USUAL_BALL
            )
            self._tried_radius = radius
        # It walks twice: to count, and to copy. The rows that it finds cost as much either way.
        return self._pays(n_queries, 0, 2 * self._steps[None])

    def _queries_per_launch(self, k: int | None) -> int:
        costs, size = self._costs, k or _USUAL_BALL
        steps = self._steps.get(k) or costs.usual_steps(size)
        n_rounds = int(_LAUNCH_TIME / costs.walking(costs.n_walkers, size, steps))
        return costs.n_walkers * max(4, n_rounds)

    def _sliced(self, X: Matrix, bytes_per_query: int) -> SlicedRows:
        """The more queries are ordered together, the more of the tree they find in the cache."""
        is_in_place = isinstance(X, Tensor) or (
            isinstance(X, np.ndarray) and self._device.kind == "cpu"
        )
        if self._metric.name in ANGULAR or not is_in_place:
            bytes_per_query = max(bytes_per_query, 8 * self._rows.shape[1])
        capacity = rows_per_slice(self._device, X.shape[0], bytes_per_query)
        return compared_queries(X, self._metric, self._device, min(capacity, X.shape[0]))

    def _searches(self, queries: SlicedRows) -> Iterator[tuple[slice, TreeSearch]]:
        assert self._tree is not None
        for start, x in queries.validated():
            yield slice(start, start + len(x)), TreeSearch(self._tree, x, self._metric)

    def nearest(self, X: Matrix, k: int, are_rows: bool) -> tuple[Any, Any]:
        """Return each query's distances and indices. If they `are_rows`, none finds itself."""
        device, step = self._device, self._queries_per_launch(k)
        queries = self._sliced(X, 8 if needs_no_buffer(X, device) else 8 * k)
        outputs = [Output(queries, (k,), dtype, in_place=True) for dtype in ("f8", "i8")]
        with Progress("Searching", X.shape[0], "queries") as progress:
            for part, search in self._searches(queries):
                start, size = part.start, part.stop - part.start
                top = outputs[0].slice(start, size), outputs[1].slice(start, size)
                for first in range(0, size, step):
                    search.nearest(start if are_rows else None, top, slice(first, first + step))
                    if X.shape[0] > step:
                        device.queue.wait()
                    progress.advance(min(step, size - first))
                for output in outputs:
                    output.collect(start, size)
        return outputs[0].values, outputs[1].values

    def within(self, X: Matrix, balls: Balls) -> tuple[np.ndarray, np.ndarray]:
        """Return, as arrays of arrays, the distances and indices of the rows in each ball."""
        found = np.empty(X.shape[0], object), np.empty(X.shape[0], object)
        step = self._queries_per_launch(None)
        with Progress("Searching", X.shape[0], "queries") as progress:
            for part, search in self._searches(self._sliced(X, 16)):
                for queries, offsets, *columns in search.within(balls.take(part), step):
                    ends = offsets.tolist()
                    for lists, values in zip(found, columns, strict=True):
                        pieces = (values[start:stop] for start, stop in pairwise(ends))
                        lists[part][queries] = np.fromiter(pieces, object, len(queries))
                    progress.advance(len(queries))
        return found
