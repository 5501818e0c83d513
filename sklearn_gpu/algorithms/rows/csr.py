"""Sparse matrices in the one form that the algorithms take."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...kernels.basic.extent import checked_greatest
from ...runtime.background import BackgroundThreads
from ...runtime.narrow import widened
from .matrix import Matrix, is_sparse, threads_for

_SORTING_BYTES = 64  # Sorting an entry takes as long as copying so many.
_UNASKED = sparse.csr_array((1, 1))


def _sort_part(rows: sparse.csr_array, first: int, stop: int) -> None:
    part, starts = sparse.csr_array((stop - first, rows.shape[1])), rows.indptr[first : stop + 1]
    entries = slice(starts[0], starts[-1])
    # The constructor would copy these views.
    part.data, part.indices, part.indptr = (
        rows.data[entries],
        rows.indices[entries],
        starts - starts[0],
    )
    part.has_sorted_indices = False
    part.sort_indices()


def _sort_in_threads(rows: sparse.csr_array) -> None:
    """Some of scikit-learn's vectorizers leave each row's columns unsorted."""
    n_threads = min(threads_for(_SORTING_BYTES * rows.nnz), rows.shape[0])
    if n_threads > 1 and not rows.has_sorted_indices:
        borders = pairwise(rows.shape[0] * i // n_threads for i in range(n_threads + 1))
        with BackgroundThreads(n_threads).running(partial(_sort_part, rows), borders):
            pass
        rows.has_sorted_indices = True


def _check_indices(X: Any) -> None:
    """SciPy's constructors don't, and its conversions would write past their arrays."""
    if X.format in ("csr", "csc") and X.nnz:
        size, name = (X.shape[1], "columns") if X.format == "csr" else (X.shape[0], "rows")
        if not 0 <= X.indices[: X.nnz].min() <= X.indices[: X.nnz].max() < size:
            raise ValueError(f"X stores a value outside its {size} {name}.")


def _is_canonical(X: Any) -> bool:
    """Ask a new matrix, since SciPy remembers its answer even if the indices are edited."""
    if X.format != "csr" or not X.has_canonical_format:  # If it doubts, it may sort in place.
        return False
    fresh = copy(_UNASKED)  # Much quicker than a constructor. Only the indices are read.
    fresh.indices, fresh.indptr = X.indices, X.indptr
    return bool(fresh.has_canonical_format)


def canonical(X: Any) -> sparse.csr_array | sparse.csr_matrix:
    """Return a SciPy matrix as CSR with rising columns and no entry twice. X stays as it is.

    Repeated entries add up as in ``toarray``: in their own dtype, and in the order of storage.
    """
    _check_indices(X)
    if _is_canonical(X):
        return X
    rows = X.tocsr(copy=True)
    _sort_in_threads(rows)
    rows.sum_duplicates()
    if X.format in ("csr", "csc", "coo", "bsr") and rows.nnz < X.nnz:
        entries = X.tocoo()
        places = entries.row.astype(np.int64) * X.shape[1] + entries.col
        rows.data[:] = 0
        np.add.at(rows.data, np.unique(places, return_inverse=True)[1], entries.data)
    return rows


def check_values(values: np.ndarray) -> None:
    if values.size:
        checked_greatest(values if values.dtype.kind == "f" else values.astype(np.float64), "X")


class Cut(NamedTuple):
    """The most that a slice of sparse rows may hold, and what its values and rows each take."""

    n_rows: int
    n_bytes: int
    value_bytes: int
    row_bytes: int

    def _fits(self, X: sparse.csr_array) -> bool:
        n_bytes = self.value_bytes * X.nnz + self.row_bytes * X.shape[0]
        return bool(n_bytes <= self.n_bytes and X.nnz == len(X.data) == len(X.indices))

    def slices(self, X: Matrix) -> Iterator[tuple[int, sparse.csr_array]]:
        """Yield each slice's first row number and its rows. It has one at least, however long."""
        if is_sparse(X) and X.shape[0] <= self.n_rows and self._fits(X):
            yield 0, X
            return
        for first in range(0, X.shape[0], self.n_rows):
            if is_sparse(X):
                yield from self._cut(X, first, min(first + self.n_rows, X.shape[0]))
                continue
            values = widened(np.asarray(X[first : first + self.n_rows]))
            block = sparse.csr_array(values)
            yield from ((first + at, rows) for at, rows in self._cut(block, 0, block.shape[0]))

    def _cut(
        self, X: sparse.csr_array, first: int, stop: int
    ) -> Iterator[tuple[int, sparse.csr_array]]:
        starts = X.indptr[first : stop + 1].astype(np.int64)
        bytes_before = self.value_bytes * starts + self.row_bytes * np.arange(len(starts))
        at = 0
        while at < stop - first:
            fitting = bytes_before.searchsorted(bytes_before[at] + self.n_bytes, "right") - 1
            end = max(at + 1, int(fitting))
            stored, own_starts = slice(starts[at], starts[end]), starts[at : end + 1] - starts[at]
            arrays = X.data[stored], X.indices[stored], own_starts.astype(X.indptr.dtype)
            yield first + at, sparse.csr_array(arrays, (end - at, X.shape[1]))
            at = end
