"""The kinds of matrix, and copying those on the host without converting them whole."""

import mmap
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol, TypeAlias, TypeGuard

import numpy as np
from scipy import sparse

from ...kernels.basic.rows import take_rows
from ...runtime import Tensor
from ...runtime.background import BackgroundThreads
from ...runtime.threads import thread_limit

_BYTES_PER_THREAD = 16 * 2**20
_PART_BYTES = 64 * 2**20  # An error or Ctrl-C waits for the parts that have begun.
_MOST_THREADS = 8


class Shaped(Protocol):
    """Any library's array."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...


def float_dtype(X: Shaped) -> np.dtype:
    """Return the dtype in which X is read: float32 stays float32, and all else becomes float64."""
    return np.dtype("float32" if X.dtype == np.float32 else "float64")


class Converted:
    """An array of any real dtype and layout, which gives C-ordered rows as it is indexed.

    Their dtype is by default :func:`float_dtype`.
    """

    def __init__(self, source: np.ndarray, dtype: np.dtype | None = None) -> None:
        self.source, self.shape, self.size = source, source.shape, source.size
        self.dtype = float_dtype(source) if dtype is None else dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = np.asarray(self.source[index])
        is_ready = rows.flags.c_contiguous and rows.dtype == self.dtype
        return rows if is_ready else copied(rows, self.dtype)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


class Reordered(Converted):
    """Chosen rows of a tensor, or rows and columns of an array, gathered as they are read."""

    def __init__(self, X: Any, rows: np.ndarray, columns: np.ndarray | None = None) -> None:
        super().__init__(source := unconverted(X), X.dtype)
        self._rows, self._columns = rows, columns
        self.shape = len(rows), source.shape[1] if columns is None else len(columns)
        self.size, self.is_on_device = self.shape[0] * self.shape[1], isinstance(source, Tensor)

    def gather(self, index: slice | np.ndarray, target: Tensor) -> Tensor:
        """Write some of a tensor's rows to `target`, without passing through the host."""
        assert isinstance(self.source, Tensor)
        numbers = Tensor.from_numpy(self._rows[index].astype(np.int32), device=target.device)
        return take_rows(self.source, numbers, target)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        numbers = self._rows[index]
        if isinstance(self.source, Tensor):
            shape, device = (len(numbers), self.shape[1]), self.source.device
            return self.gather(index, Tensor.empty(shape, self.dtype, device=device)).numpy()
        if self._columns is None:
            return super().__getitem__(numbers)
        return np.ascontiguousarray(self.source[np.ix_(numbers, self._columns)], self.dtype)


# What the algorithms take. Its dtype is float32 or float64, or for a search one of NARROW_ROWS.
Matrix: TypeAlias = np.ndarray | Converted | sparse.csr_array | Tensor


def is_sparse(X: object) -> TypeGuard[sparse.csr_array]:
    return bool(sparse.issparse(X))


def dense(X: Matrix) -> np.ndarray:
    return X.toarray() if is_sparse(X) else np.asarray(X)


def taken(X: Matrix, row_numbers: np.ndarray) -> Matrix:
    """Return some rows of a matrix on the host. Sparse ones stay sparse."""
    assert not isinstance(X, Tensor)
    return X[row_numbers]


def reordered(X: Matrix, rows: np.ndarray, columns: np.ndarray | None = None) -> Matrix:
    """Return chosen rows of any matrix. Only a sparse one is copied."""
    if is_sparse(X):
        return X[rows] if columns is None else X[rows][:, columns]
    return Reordered(X, rows, columns)


def threads_for(n_bytes: int) -> int:
    """Touching fresh pages is slow, so threads share a large copy."""
    allowed = min(thread_limit() or _MOST_THREADS, os.cpu_count() or 1)
    return max(1, min(allowed, _MOST_THREADS, n_bytes // _BYTES_PER_THREAD))


def _copy_in_threads(X: np.ndarray, copy: np.ndarray) -> AbstractContextManager[object]:
    """The copy runs during a ``with`` block, and is whole after it."""
    n_threads = threads_for(copy.nbytes)
    n_parts = n_threads * max(1, copy.nbytes // (n_threads * _PART_BYTES))
    parts = zip(np.array_split(copy, n_parts), np.array_split(X, n_parts), strict=True)
    return BackgroundThreads(n_threads).running(np.copyto, parts)


def copied(X: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return a C-ordered copy."""
    copy = np.empty(X.shape, dtype)
    if threads_for(copy.nbytes) == 1:
        np.copyto(copy, X)
    else:
        with _copy_in_threads(X, copy):
            pass
    return copy


@contextmanager
def copied_meanwhile(X: np.ndarray) -> Iterator[tuple[Converted, np.ndarray]]:
    """Yield a matrix and a copy of X, which is whole when the block ends.

    The matrix reads X within the block, and the copy from then on.
    """
    matrix, copy = Converted(X), np.empty(X.shape, X.dtype)
    with _copy_in_threads(X, copy):
        yield matrix, copy
    matrix.source = copy


def unconverted(X: Matrix) -> Any:
    return X.source if isinstance(X, Converted) else X


def is_plain(X: Matrix) -> bool:
    """Tell whether X's bytes on the host are already what a device takes."""
    source = unconverted(X)
    return isinstance(source, np.ndarray) and source.flags.c_contiguous and source.dtype == X.dtype


def is_mapped(X: Matrix) -> bool:
    """Tell whether X views a memory-mapped file. A copy of an ``np.memmap`` only keeps its type."""
    owner = unconverted(X)
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap)
