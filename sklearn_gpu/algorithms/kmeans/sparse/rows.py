"""A CSR matrix as the device sees it, and centres for it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from ....kernels.basic.extent import Extent, QueuedExtent, checked_greatest, make_extent_kernel
from ....kernels.basic.pairwise import check_pair
from ....kernels.budget import Budget
from ....kernels.sparse_kmeans.centres import ListedCentres
from ....kernels.sparse_kmeans.columns import Columns, used_columns
from ....kernels.sparse_kmeans.keys import SparseKeys
from ....kernels.sparse_kmeans.program import SparseSlice, sparse_program
from ....runtime import Tensor
from ....runtime.progress import keep_alive
from ...plan import Facts, Job, Planner
from ...plan.sparse_kmeans import centre_bytes
from ...rows import Matrix, Placement
from ...rows.csr import canonical
from ...rows.matrix import is_sparse

_ENTRIES_PER_COLUMN = 256  # With so many, unused columns cost less than looking for them.


def as_csr(matrix: Matrix) -> sparse.csr_array:
    if is_sparse(matrix):
        return matrix
    values = np.asarray(matrix)
    n_rows, n_features = values.shape
    places = np.flatnonzero(values != 0)
    starts = places.searchsorted(n_features * np.arange(n_rows + 1))
    return sparse.csr_array((values.take(places), places % n_features, starts), values.shape)


def greatest_in(matrix: Matrix, name: str) -> float:
    """Return the greatest magnitude in a host matrix, and refuse unusable values."""
    values = matrix.data if is_sparse(matrix) else np.asarray(matrix)
    return checked_greatest(values, name) if values.size else 0.0


def columns_of(rows: sparse.csr_array) -> Columns:
    """They include the first, which a centre without a direction gets."""
    return Columns(used_columns(rows.shape[1], rows.indices, np.zeros(1, int)))


class SparseRows:
    """A sparse matrix, placed as a plan says. Iterating gives a slice at a time.

    If it is `deferred` and stays, the search for its :meth:`extent` is queued here.
    """

    def __init__(
        self,
        X: sparse.csr_array,
        placement: Placement,
        directions: int,
        budget: Budget,
        deferred: bool = False,
    ) -> None:
        check_pair(X.shape, X.shape)
        X = canonical(X)  # The plugin passes scikit-learn's matrices, which may be unsorted.
        self.X, self.directions, self.budget = X, directions, budget
        self.program = sparse_program(X.dtype, directions, budget.device)
        self.slice_rows = n_rows = min(placement.slice_rows, X.shape[0])
        self._starts = budget.empty(n_rows + 1, "int64")
        self._lengths = budget.empty((n_rows, 2), "float64")
        self._kept: SparseSlice | None = None
        self.asked: tuple[np.ndarray, int] | None = None  # The last room's columns and centres.
        self.is_deferred = deferred and n_rows == X.shape[0] and X.nnz > 0
        if n_rows == X.shape[0]:
            self._values = self._whole(X.data, X.dtype)
            if self.is_deferred:
                self._queued = QueuedExtent(self._values[: X.nnz], "X")
            self._columns = self._whole(X.indices, "i4")
            self._kept = self._measured(0, n_rows)
        else:
            capacity = int(max(X.nnz * n_rows // X.shape[0], np.diff(X.indptr).max(), 1))
            self._columns, self._values = (budget.empty(capacity, of) for of in ("i4", X.dtype))

    @property
    def stays(self) -> bool:
        return self._kept is not None

    def _whole(self, array: np.ndarray, dtype: DTypeLike) -> Tensor:
        borrowed = Tensor._borrow(array, self.budget.device) if array.dtype == dtype else None
        if borrowed is not None:
            return borrowed
        copy = self.budget.empty(max(len(array), 1), dtype)
        copy[: len(array)].upload(array)
        return copy

    def _measured(self, start: int, stop: int) -> SparseSlice:
        borders, n_rows = self.X.indptr[start : stop + 1], stop - start
        self._starts[: n_rows + 1].upload(borders - borders[0])
        tensors = self._starts, self._columns, self._values, self._lengths[:n_rows]
        rows = SparseSlice(start, *tensors, int(borders[-1] - borders[0]) / n_rows)
        rows.measure(self.program, self.X.shape[1])
        return rows

    def __iter__(self) -> Iterator[SparseSlice]:
        if self._kept is not None:
            yield self._kept
            return
        X, start = self.X, 0
        while start < X.shape[0]:
            borders = X.indptr[start : start + self.slice_rows + 1]
            n_rows = int((borders - borders[0]).searchsorted(len(self._values), "right")) - 1
            entries = slice(borders[0], borders[n_rows])
            for buffer, array in (self._columns, X.indices), (self._values, X.data):
                buffer[: len(array[entries])].upload(array[entries])
            yield self._measured(start, start + n_rows)
            keep_alive()
            start += n_rows

    def extent(self) -> Extent:
        """Return the range of the magnitudes, and refuse unusable values."""
        if self.is_deferred:
            _ = self._is_used  # The host lists the columns meanwhile.
            return self._queued.checked()
        measure, extent = make_extent_kernel(self.X.dtype, device=self.budget.device), Extent()
        for rows in self:
            n_stored = int(self.X.indptr[rows.stop] - self.X.indptr[rows.start])
            extent = extent.union(measure(rows.values[:n_stored], "X"))
        return extent

    def squared_lengths(self) -> Tensor:
        """Return them as they are scaled. Only a row of zeros has 0."""
        squares = self.budget.per_row(self.X.shape[0], "float64")
        for rows in self:
            rows.lengths[:, 1].copy_to(squares[rows.start : rows.stop])
        return squares

    @cached_property
    def _is_used(self) -> np.ndarray:
        if self.X.nnz >= _ENTRIES_PER_COLUMN * self.X.shape[1]:
            return np.ones(self.X.shape[1], bool)
        return used_columns(self.X.shape[1], self.X.indices)

    def used_with(self, centres: sparse.csr_array) -> np.ndarray:
        """Return a mask of the columns that a row or a centre uses."""
        return np.asarray(self._is_used | used_columns(self.X.shape[1], centres.indices))

    def centres_per_turn(self, centres: sparse.csr_array, job: Job, planner: Planner) -> int:
        """Ask for the plan again, now that the columns are known. Return 0 if all centres fit."""
        n_columns = int(np.count_nonzero(self.used_with(centres)))
        wanted = 2 * centres.shape[0] * centre_bytes(job, n_columns)
        plan = planner.decide(
            job, self.budget, Facts(self.budget.room(wanted), n_columns=n_columns)
        )
        if plan.centres_per_turn:
            planner.announce(plan)
        return plan.centres_per_turn

    def room_for(self, centres: sparse.csr_array, greatest: float, n_at_once: int) -> ListedCentres:
        """Return room for so many of the centres. `greatest` is the magnitude of these rows."""
        greatest = max(greatest, greatest_in(centres, "init"))
        self.asked = (is_used := self.used_with(centres)), n_at_once
        sizes = n_at_once, Columns(is_used), 1.0 if self.directions else greatest
        return ListedCentres(*sizes, self.program, self.budget)

    def listed(self, centres: sparse.csr_array, greatest: float) -> ListedCentres:
        """Bring all the centres to the device."""
        listed = self.room_for(centres, greatest, centres.shape[0])
        listed.load(centres)
        return listed

    def own_keys(self, centres: ListedCentres, labels: Tensor, keys: Tensor) -> Tensor:
        """Write each row's key to its own centre."""
        goes_ahead = self.stays and self.budget.device.kind == "gpu"
        n_keys = len(labels) / centres.n_centres
        finder = SparseKeys(centres, self.directions, n_keys, goes_ahead=goes_ahead)
        for part in finder.parts():
            for rows in self:
                finder.own(rows, part, labels, keys)
        return keys
