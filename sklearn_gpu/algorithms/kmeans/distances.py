"""The reduction that keeps every pair: the distances from rows to centres."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...kernels.basic.metrics import EUCLIDEAN, Metric
from ...kernels.basic.pairwise import make_pairwise_distance_kernel
from ...kernels.budget import Budget, within_memory
from ...kernels.codecs import Segment
from ...runtime import Device, Tensor
from ...runtime.progress import Progress
from ..pairs import Reduction, reduce_pairs
from ..plan import PLANNER, Facts, Job, Plan, Planner
from ..rows import Matrix, Rows, Storage
from ..rows.matrix import is_sparse
from ..rows.output import Array, copy_array
from ..sparse_pairs import distance_blocks
from .sparse.advice import enough_memory
from .sparse.queries import sparse_distances


class _AllDistances(Reduction[Array, None, tuple[Segment, Tensor]]):
    def __init__(self, queries: Rows, rows: Rows, metric: Metric) -> None:
        self._metric = metric
        shape, budget = (queries.shape[0], rows.shape[0]), queries.budget
        self._x_shape, dtype = queries.slice_shape, np.result_type(queries.dtype, rows.dtype)
        self._block = budget.empty(queries.slice_shape[0] * rows.slice_shape[0], dtype)
        self.values = (
            budget.result(shape, dtype) if queries.is_on_device else np.empty(shape, dtype)
        )

    def start(self, x: Segment) -> Array:
        return self.values[x.start : x.stop]

    def limit(self, kept: Array, x: Segment) -> None:
        """Every pair matters."""

    def insert(self, x: Segment, y: Segment, limit: None) -> Iterator[tuple[Segment, Tensor]]:
        pairwise = make_pairwise_distance_kernel(
            self._x_shape,
            y.rows.shape,
            x.rows.dtype,
            self._metric,
            y_dtype=y.rows.dtype,
            result_dtype=self._block.dtype,
            device=self._block.device,
        )
        block = self._block[: len(x.rows) * len(y.rows)].reshape((len(x.rows), len(y.rows)))
        yield y, pairwise(x.rows, y.rows, out=block, partial=True)

    def merge(self, kept: Array, found: tuple[Segment, Tensor]) -> Array:
        y, block = found
        copy_array(block, kept[:, y.start : y.stop])
        return kept

    def finish(self, kept: Array, x: Segment) -> None:
        """The blocks are in their places."""


def _between_sparse(X: Matrix, Y: Matrix, plan: Plan, budget: Budget) -> np.ndarray:
    values = np.empty((X.shape[0], Y.shape[0]), np.result_type(X.dtype, Y.dtype))
    with Progress("Distances", values.size, "pairs") as progress:
        for block in distance_blocks(X, Y, plan, budget, values.dtype):
            block.distances.download(values[block.queries, block.rows])
            progress.advance(block.distances.size)
    return values


def all_distances(
    X: Matrix, Y: Matrix, device: Device, planner: Planner = PLANNER, metric: Metric = EUCLIDEAN
) -> Array:
    """Return the distances from the rows of X to those of Y, in float32 if both are."""
    job = Job("distances", Storage.of(Y, device), Storage.of(X, device), metric=metric)

    def measure(budget: Budget) -> Array:
        planner.announce(
            plan := planner.decide(job, budget, Facts(budget.room(job.rows.most_bytes())))
        )
        if plan.route == "sparse" and is_sparse(X):
            return (_between_sparse if is_sparse(Y) else sparse_distances)(X, Y, plan, budget)
        queries, rows = Rows(X, plan.queries, budget), Rows(Y, plan.rows, budget)
        distances = _AllDistances(queries, rows, metric)
        with Progress("Distances", X.shape[0] * Y.shape[0], "pairs") as progress:
            reduce_pairs(queries, rows, distances, progress)
        return distances.values

    advice = partial(enough_memory, X, job, planner, device, Y)
    return within_memory(measure, device, X.shape[1], 0, advice=advice)
