"""The reduction that any function ``insert`` defines."""

from collections.abc import Iterator

import numpy as np

from ...kernels.basic.metrics import Metric
from ...kernels.budget import Budget, within_memory
from ...kernels.codecs import Segment
from ...kernels.sweep.fold import Folding, Insert
from ...runtime import Device, Tensor
from ...runtime.progress import Progress
from ..plan import PLANNER, Job, Plan, Planner
from ..rows import Matrix, Rows, Storage
from ..sparse_pairs import distance_blocks
from .base import InOrder, announced_plan


class KeptNumbers(InOrder[Tensor]):
    """Keeps a few float64 numbers for each query, which are also the result."""

    def __init__(self, start: np.ndarray, budget: Budget) -> None:
        self.kept = per_row(start, budget)

    def start(self, x: Segment) -> Tensor:
        return self.kept[x.start : x.stop]

    def finish(self, kept: Tensor, x: Segment) -> None:
        """The numbers are in their places."""


def per_row(values: np.ndarray, budget: Budget) -> Tensor:
    tensor = budget.per_row(values.shape, values.dtype)
    tensor.upload(values)
    return tensor


class _Fold(KeptNumbers):
    def __init__(
        self, folding: Folding, start: np.ndarray, values: np.ndarray, budget: Budget
    ) -> None:
        super().__init__(start, budget)
        self._folding, self._values = folding, per_row(values, budget)

    def launches(self, x: Segment, y: Segment, kept: Tensor) -> Iterator[int]:
        return self._folding.add(x, y, self._values[y.start : y.stop], kept)


def _fold_sparse(
    X: Matrix, Y: Matrix, insert: Insert, kept: Tensor, values: Tensor, plan: Plan, budget: Budget
) -> Tensor:
    folding = Folding(insert, Metric("precomputed"), (1, 1), np.dtype("float64"), budget)
    with Progress("Reducing", X.shape[0] * Y.shape[0], "pairs", budget.device) as progress:
        for queries, rows, block in distance_blocks(X, Y, plan, budget):
            folding.add_block(block, queries.start, rows.start, values[rows], kept[queries])
            progress.advance(block.size)
    return kept


def run_fold(
    X: Matrix,
    Y: Matrix,
    insert: Insert,
    start: np.ndarray,
    values: np.ndarray,
    plan: Plan,
    budget: Budget,
) -> Tensor:
    """Return what each row of X keeps, from `start` on. The rows of Y each have their `values`."""
    if plan.route == "sparse":
        kept = per_row(start, budget)
        return _fold_sparse(X, Y, insert, kept, per_row(values, budget), plan, budget)
    metric = plan.job.metric
    if metric.name == "precomputed":  # The queries hold all there is to know.
        Y = budget.empty((X.shape[1], 0), "float64")
    queries, rows = Rows(X, plan.queries, budget), Rows(Y, plan.rows, budget)
    sides = queries.slice_shape[0], rows.slice_shape[0]
    folding = Folding(insert, metric, sides, queries.dtype, budget)
    reduction = _Fold(folding, start, values, budget)
    reduction.run(queries, rows, "Reducing")
    return reduction.kept


def fold_pairs(
    X: Matrix,
    Y: Matrix,
    metric: Metric,
    insert: Insert,
    start: np.ndarray,
    values: np.ndarray,
    device: Device,
    planner: Planner = PLANNER,
) -> Tensor:
    """Plan :func:`run_fold`, and run it within the memory limit."""
    job = Job("fold", Storage.of(Y, device), Storage.of(X, device), metric=metric)

    def attempt(budget: Budget) -> Tensor:
        return run_fold(X, Y, insert, start, values, announced_plan(job, budget, planner), budget)

    return within_memory(attempt, device, X.shape[1], 0)
