"""Matrices on the host that must not be converted whole."""

import mmap
import os
from typing import Any

import numpy as np
from scipy import sparse

from ..runtime.background import BackgroundThreads
from ..runtime.threads import thread_limit

_BYTES_PER_THREAD = 16 * 2**20
_MOST_THREADS = 8

Matrix = Any  # A NumPy array, a Converted one, a CSR matrix or a tensor.


def float_dtype(X: Any) -> np.dtype:
    """Return the dtype in which X is read: float32 stays float32, and all else becomes float64."""
    return np.dtype("float32" if X.dtype == np.float32 else "float64")


class Converted:
    """An array of any real dtype and layout, which gives C-ordered floats as it is indexed."""

    def __init__(self, source: np.ndarray) -> None:
        self.source, self.shape, self.size = source, source.shape, source.size
        self.dtype = float_dtype(source)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.ascontiguousarray(self.source[index], self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def dense(X: Matrix) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def copied(X: np.ndarray) -> np.ndarray:
    """Return a C-ordered copy. Touching fresh pages is slow, so threads share a large one."""
    allowed = min(thread_limit() or _MOST_THREADS, os.cpu_count() or 1)
    n_threads = min(allowed, _MOST_THREADS, X.nbytes // _BYTES_PER_THREAD)
    if n_threads < 2:
        return X.copy()
    copy, threads = np.empty(X.shape, X.dtype), BackgroundThreads(n_threads)
    parts = zip(np.array_split(copy, n_threads), np.array_split(X, n_threads), strict=True)
    for job in [threads.submit(np.copyto, *part) for part in parts]:
        job.result()
    return copy


def unconverted(X: Matrix) -> Any:
    return X.source if isinstance(X, Converted) else X


def is_mapped(X: Matrix) -> bool:
    """Tell whether X views a memory-mapped file. A copy of an ``np.memmap`` only keeps its type."""
    owner = unconverted(X)
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap)
