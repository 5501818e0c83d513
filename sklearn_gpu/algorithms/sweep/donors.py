"""The reduction to the donors of each gap: the nearest rows that have a value in its column."""

from collections.abc import Callable, Iterator

import numpy as np

from ...kernels.basic.metrics import NAN_EUCLIDEAN
from ...kernels.basic.rows import fill
from ...kernels.budget import Budget, within_memory
from ...kernels.codecs import Segment
from ...kernels.sweep.donors import NO_DONOR, DonorSearch, Heaps
from ...runtime import Device
from ..plan import PLANNER, Job, Planner
from ..rows import Rows, Storage
from .base import InOrder, announced_plan, packed

# Gives values to some gaps of one column, from its number and their donors' distances and indices.
# A row of those is sorted, and ends in NaN and `NO_DONOR` if there are too few.
Combine = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


class _Donors(InOrder[Heaps]):
    """Keeps the heaps of one slice at a time."""

    def __init__(self, queries: Rows, gaps: np.ndarray, k: int, combine: Combine) -> None:
        budget, step = queries.budget, queries.placement.slice_rows
        self._search, self._gaps, self._combine = DonorSearch(budget.device), gaps, combine
        self._starts = np.concatenate([[0], np.cumsum(np.count_nonzero(gaps, axis=1))])
        n_gaps = int((self._starts[step:] - self._starts[:-step]).max(initial=0))
        n_gaps = n_gaps or int(self._starts[-1])
        self._heaps = Heaps(
            budget.empty(step + 1, "int64"),
            budget.empty(n_gaps, "int32"),
            budget.empty((n_gaps, k), "float64"),
            budget.empty((n_gaps, k), "int32"),
        )
        self.values = np.empty(self._starts[-1])

    def _columns(self, x: Segment) -> np.ndarray:
        return np.nonzero(self._gaps[x.start : x.stop])[1]

    def start(self, x: Segment) -> Heaps:
        starts, columns = self._starts[x.start : x.stop + 1], self._columns(x)
        heaps = Heaps(
            self._heaps.starts[: len(starts)], *(part[: len(columns)] for part in self._heaps[1:])
        )
        heaps.starts.upload(starts - starts[0])
        heaps.columns.upload(columns)
        fill(heaps.keys, np.inf)
        fill(heaps.donors, NO_DONOR)
        return heaps

    def launches(self, x: Segment, y: Segment, kept: Heaps) -> Iterator[int]:
        return self._search.offer(x, y, kept)

    def finish(self, kept: Heaps, x: Segment) -> None:
        keys, donors = kept.keys.numpy(), kept.donors.numpy()
        by_key = np.lexsort((donors, keys))
        keys, donors = (np.take_along_axis(part, by_key, axis=1) for part in (keys, donors))
        distances = np.where(donors == NO_DONOR, np.nan, np.sqrt(keys * x.rows.shape[1]))
        columns, values = self._columns(x), self.values[self._starts[x.start] :]
        by_column = np.argsort(columns, kind="stable")
        for some in np.split(by_column, np.flatnonzero(np.diff(columns[by_column])) + 1):
            values[some] = self._combine(int(columns[some[0]]), distances[some], donors[some])


def values_from_donors(
    X: np.ndarray,
    gaps: np.ndarray,
    Y: np.ndarray,
    k: int,
    combine: Combine,
    device: Device,
    planner: Planner = PLANNER,
) -> np.ndarray:
    """Return a value for each of the `gaps`, in row-major order, from up to k donors in Y.

    Both matrices have NaN where they lack a value. Each row of X has one of the gaps, or more.
    """
    k, most_gaps = min(k, len(Y)), int(np.count_nonzero(gaps, axis=1).max())
    storages = Storage.of(Y, device), Storage.of(X, device)
    job = Job("donors", *storages, k, NAN_EUCLIDEAN, n_lists=most_gaps)

    def attempt(budget: Budget) -> np.ndarray:
        plan, origin = announced_plan(job, budget, planner), np.zeros(X.shape[1])
        queries = packed(Rows(X, plan.queries, budget), NAN_EUCLIDEAN, origin)
        rows = packed(Rows(Y, plan.rows, budget), NAN_EUCLIDEAN, origin)
        reduction = _Donors(queries, gaps, k, combine)
        reduction.run(queries, rows, "Imputing", plan.queries_per_pass)
        return reduction.values

    return within_memory(attempt, device, X.shape[1], k)
