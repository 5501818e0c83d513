"""Telling whether a search's queries are the fitted rows over again."""

import os

import numpy as np

from ...kernels.search.equal import are_equal
from ...kernels.tuning import ceil_div
from ...runtime import Tensor
from ...runtime.background import BackgroundThreads
from ...runtime.narrow import HALVES
from ...runtime.threads import thread_limit
from ..rows import Matrix, Rows
from ..rows.matrix import is_sparse, unconverted

_FIRST_VALUES, _VALUES_PER_PART = 2**12, 2**22
_MOST_THREADS = 8


def _are_equal_on_host(queries: np.ndarray, rows: np.ndarray) -> bool:
    """Other queries nearly always differ in an even sample, so that comes first."""
    if rows.dtype in HALVES:  # NumPy compares their bits far faster.
        queries, rows = queries.view(np.int16), rows.view(np.int16)
    sample = slice(None, None, max(1, rows.size // _FIRST_VALUES))
    if not np.array_equal(queries[sample], rows[sample]):
        return False
    if rows.size <= _VALUES_PER_PART:
        return np.array_equal(queries, rows)
    n_parts = ceil_div(rows.size, _VALUES_PER_PART)
    parts = zip(np.array_split(queries, n_parts), np.array_split(rows, n_parts), strict=True)
    threads = BackgroundThreads(min(thread_limit() or os.cpu_count() or 1, _MOST_THREADS))
    with threads.running(np.array_equal, parts) as comparisons:
        return all(comparison.result() for comparison in comparisons)


def are_the_rows(queries: Matrix, rows: Rows) -> bool:
    """Tell whether the queries have the rows' values, which also shows that they are valid.

    It says no, unread, to sparse queries, and to any that it would have to convert or move.
    """
    if queries is rows.X:
        return True
    if queries.shape != rows.shape or queries.dtype != rows.dtype:
        return False
    if isinstance(queries, Tensor):
        return len(rows.kept) == 1 and are_equal(queries, rows.kept[0].rows, rows.budget)
    if isinstance(rows.X, Tensor) or is_sparse(queries) or is_sparse(rows.X):
        return False
    given, fitted = unconverted(queries), unconverted(rows.X)
    return given.dtype == fitted.dtype and _are_equal_on_host(given, fitted)
