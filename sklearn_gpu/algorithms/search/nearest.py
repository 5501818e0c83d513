"""The reduction to each query's k nearest rows."""

from collections.abc import Iterator

import numpy as np

from ...kernels.basic.rows import take_rows
from ...kernels.codecs import Search, Segment, make_ladder, queries_per_slice
from ...kernels.search.direct import Top
from ...kernels.search.finish import make_finish_kernel
from ...kernels.search.merge import Found, make_merge_kernel
from ...runtime import Tensor
from ...runtime.progress import Progress
from ..pairs import OneSegment, Reduction, reduce_pairs
from ..plan import PLANNER, Plan, Planner
from ..rows import Matrix, Rows
from ..rows.output import Array, Output
from .index import Index, Resident
from .inverted import Inverted
from .mutual import nearest_of_all
from .replay import Export, Neighbours
from .tree import LazyTree

_DTYPES = "float64", "int64"  # Of keys or distances, and of indices.


class Nearest(Reduction[Top | None, Top | None, Found]):
    """Keeps the queries' best so far, or nothing where the rows are one segment.

    The best are as large as the results, and like those live outside the memory limit.
    """

    def __init__(self, queries: Rows, plan: Plan) -> None:
        job, budget, (capacity, width) = plan.job, queries.budget, queries.slice_shape
        self._plan, self._queries, self._budget = plan, queries, budget
        self._k = k = job.k + job.skips_own
        self._metric = job.metric
        self._step, self._best = capacity, None
        if plan.rows.slice_rows < job.rows.n_rows:
            self._step = queries_per_slice(capacity, width, k, budget)
            n_held = min(plan.queries_per_pass or queries.shape[0], queries.shape[0])
            self._best = [budget.per_row((n_held, k), dtype) for dtype in _DTYPES]
            self._gathered = budget.empty((self._step, width), queries.dtype)
        key_dtype = queries.dtype if job.metric.name == "precomputed" else np.dtype("float64")
        self._found = [budget.empty(self._step * k, dtype) for dtype in (key_dtype, "int64")]
        self._finish = make_finish_kernel(job.metric, key_dtype, device=budget.device)
        self.outputs = [Output(queries, (job.k,), dtype) for dtype in _DTYPES]

    def start(self, x: Segment) -> Top | None:
        if self._best is None:
            return None
        keys, indices = self._best
        first = x.start % len(keys)  # They hold the queries of one pass.
        return keys[first : first + len(x.rows)], indices[first : first + len(x.rows)]

    def limit(self, kept: Top | None, x: Segment) -> Top | None:
        """A kernel that takes a limit reads the k-th key, and inserts what passes in its place."""
        return kept if self._plan.codecs[0].improves(self._k) else None

    def insert(self, x: Segment, y: Segment, best: Top | None) -> Iterator[Found]:
        codecs, shape, left = self._plan.codecs, self._queries.slice_shape, None
        search = Search(shape, y.rows.shape, x.rows.dtype, y.rows.dtype, self._k, self._metric)
        if best is not None and y.start >= self._k:
            left = codecs[0].improve(search, x.rows, y, best, self._budget).queries()
        k = min(self._k, len(y.rows))
        if len(y.rows) < self._plan.rows.slice_rows:  # The last may be too short for a screen.
            codecs = tuple(codec for codec in codecs if codec.pays(len(y.rows), k))
        search = search._replace(x_shape=(self._step, shape[1]), k=k)
        for first in range(0, len(x.rows if left is None else left), self._step):
            part = slice(first, first + self._step)
            rows = x.rows[part] if left is None else take_rows(x.rows, left[part], self._gathered)
            keys, indices = (t[: len(rows) * k].reshape((len(rows), k)) for t in self._found)
            make_ladder(search, codecs, budget=self._budget)(rows, y, (keys, indices))
            yield Found((keys, indices), y.start, y.start, part if left is None else left[part])

    def merge(self, kept: Top | None, found: Found) -> Top:
        if kept is None:
            return found.top
        make_merge_kernel(device=self._budget.device)(kept, found)
        return kept

    def finish(self, kept: Top | None, x: Segment) -> None:
        assert kept is not None
        self._finish(kept, x.start, (self.outputs[0].place_for(x), self.outputs[1].place_for(x)))
        for output in self.outputs:
            output.collect(x)


class NearestInTree(OneSegment[Top]):
    """A walk finishes its own list, and so writes straight to the results."""

    def __init__(self, queries: Rows, plan: Plan, tree: LazyTree, progress: Progress) -> None:
        self._plan, self._tree, self._progress = plan, tree, progress
        self.outputs = [Output(queries, (plan.job.k,), dtype, in_place=True) for dtype in _DTYPES]

    def start(self, x: Segment) -> Top:
        return self.outputs[0].place_for(x), self.outputs[1].place_for(x)

    def insert(self, x: Segment, y: Segment, top: Top) -> Iterator[Top]:
        job, step = self._plan.job, self._plan.launch_queries
        search = self._tree.search(x.rows, job.metric)
        for first in range(0, len(x.rows), step):
            search.nearest(x.start if job.skips_own else None, top, slice(first, first + step))
            if job.queries.n_rows > step:
                x.rows.device.queue.wait()
            self._progress.advance(min(step, len(x.rows) - first) * len(y.rows))
        yield top

    def finish(self, kept: Top, x: Segment) -> None:
        for output in self.outputs:
            output.collect(x)


def _nearest_of_each(queries: Rows, rows: Rows, plan: Plan, tree: LazyTree) -> list[Output]:
    reduction: Nearest | NearestInTree
    with Progress("Searching", queries.shape[0] * rows.shape[0], "pairs", rows.device) as progress:
        if plan.route == "tree":
            reduction = NearestInTree(queries, plan, tree, progress)
            reduce_pairs(queries, rows, reduction)
        else:
            reduction = Nearest(queries, plan)
            reduce_pairs(queries, rows, reduction, progress, plan.queries_per_pass)
    return reduction.outputs


def find_neighbours(
    index: Index,
    queries: Matrix | None,
    k: int,
    planner: Planner = PLANNER,
    export: Export | None = None,
    in_keys: bool = False,
) -> Neighbours:
    """Return the distances and indices of each query's k nearest rows.

    Without queries, they are the rows themselves, and none is its own neighbour. Results for a
    tensor are tensors, or what `export` makes of those. `in_keys` gives keys for the distances.
    """
    X = index.X if queries is None else queries

    def search(resident: Resident) -> Neighbours:
        plan = resident.plan_search("nearest", X, planner, k, queries is None, in_keys=in_keys)
        rows = resident.codes.rows(plan)
        if plan.route == "replay":
            return resident.codes.recordings.nearest(rows.kept[0], X, plan, export)
        if plan.route == "mutual":
            outputs = nearest_of_all(rows, plan, isinstance(X, Tensor))
        else:
            outputs = _nearest_of_each(resident.queries(X, plan), rows, plan, resident.tree)
        return exported(outputs[0].values, outputs[1].values)

    def search_sparse(inverted: Inverted) -> Neighbours:
        plan = inverted.plan_search("nearest", X, planner, k, queries is None)
        keys, indices = inverted.nearest(X, plan)
        distances = keys if in_keys else index.metric.distances_of(keys)
        if not isinstance(X, Tensor):
            return distances, indices
        on_device = [inverted.budget.result(keys.shape, dtype) for dtype in _DTYPES]
        on_device[0].upload(distances)
        on_device[1].upload(indices)
        return exported(*on_device)

    def exported(distances: Array, indices: Array) -> Neighbours:
        if export and isinstance(distances, Tensor) and isinstance(indices, Tensor):
            found = export(distances), export(indices)
            index.device.queue.wait()
            return found
        return distances, indices

    if index.stays_sparse:
        return index.run_sparse(search_sparse, k, planner)
    return index.run(search, k, planner)
