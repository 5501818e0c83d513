"""The reduction to each row's distances to its own cluster and to the nearest other.

The rows pass in the order of their clusters, so a query keeps three numbers however many there are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...kernels.basic.direction import points_of
from ...kernels.basic.metrics import Metric
from ...kernels.budget import Budget, within_memory
from ...kernels.codecs import Segment
from ...kernels.screen.frame import sample_positions
from ...kernels.sweep.fold import Insert
from ...kernels.sweep.panels import PANELS
from ...kernels.sweep.silhouette import FOLD_SOURCES, START, ClusterSums
from ...runtime import Device, Tensor
from ..plan import PLANNER, Job, Plan, Planner
from ..rows import Matrix, Rows, Storage
from ..rows.matrix import reordered
from .base import announced_plan, packed
from .fold import KeptNumbers, per_row, run_fold


class MeanDistances(NamedTuple):
    """From each row to the others of its cluster, NaN if it has none, and to the nearest other."""

    own: np.ndarray
    other: np.ndarray

    def silhouettes(self) -> np.ndarray:
        with np.errstate(invalid="ignore", under="ignore"):
            return np.nan_to_num((self.other - self.own) / np.maximum(self.own, self.other))


class _Silhouette(KeptNumbers):
    def __init__(
        self, start: np.ndarray, sizes: np.ndarray, dtype: np.dtype, plan: Plan, budget: Budget
    ) -> None:
        super().__init__(start, budget)
        self._sums = ClusterSums(dtype, plan.job.metric, budget.device)
        self._sizes, self._is_mutual = per_row(sizes, budget), plan.route == "mutual"

    def launches(self, x: Segment, y: Segment, kept: Tensor) -> Iterator[int]:
        if self._is_mutual:
            return self._sums.add_all(y, self._sizes, kept)
        return self._sums.add(x, y, self._sizes[y.start : y.stop], kept)


def _origin(rows: Rows, directions: int) -> np.ndarray:
    """Return a point amid the rows. The nearer they are to it, the fewer are measured twice."""
    with np.errstate(all="ignore"):  # Streamed rows are refused later, if they aren't finite.
        points = points_of(rows.host_rows(sample_positions(*rows.shape)), directions)
    return np.sort(points, axis=0)[len(points) // 2].astype(np.float64)


def _by_products(
    X: Matrix, start: np.ndarray, sizes: np.ndarray, plan: Plan, budget: Budget
) -> Tensor:
    metric, rows = plan.job.metric, Rows(X, plan.rows, budget)
    origin = _origin(rows, metric.directions)
    rows = packed(rows, metric, origin)
    queries = rows if plan.rows.stays else packed(Rows(X, plan.queries, budget), metric, origin)
    reduction = _Silhouette(start, sizes, X.dtype, plan, budget)
    reduction.run(queries, rows, "Silhouettes")
    return reduction.kept


def mean_distances(
    X: Matrix,
    labels: np.ndarray,
    metric: Metric,
    device: Device,
    planner: Planner = PLANNER,
    row_numbers: np.ndarray | None = None,
) -> MeanDistances:
    """Measure the rows of X, or those numbered. Their labels count from 0, and skip no number."""
    counts = np.bincount(labels)
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    chosen = order if row_numbers is None else row_numbers[order]
    X = reordered(X, chosen, chosen if metric.name == "precomputed" else None)
    metric.check_features(X.shape[1])
    sizes = np.zeros(len(labels), np.int32)
    sizes[np.cumsum(counts) - 1] = counts
    start, storage = np.tile(START, (len(labels), 1)), Storage.of(X, device)
    job = Job("silhouette", storage, storage, len(counts), metric)

    def attempt(budget: Budget) -> np.ndarray:
        plan = announced_plan(job, budget, planner)
        if PANELS in plan.codecs:
            return _by_products(X, start, sizes, plan, budget).numpy()
        insert, values = Insert(len(START), FOLD_SOURCES), sizes[:, None].astype(np.float64)
        return run_fold(X, X, insert, start, values, plan, budget).numpy()

    kept = np.empty_like(start)
    kept[order] = within_memory(attempt, device, X.shape[1], 0)
    _, own_sums, other = kept.T
    with np.errstate(invalid="ignore", under="ignore"):
        return MeanDistances(own_sums / (counts[labels] - 1), other)
