"""Nearest neighbours among rows that don't stay on the device.

Each slice of rows is brought and packed once, and meets all the queries before the next one comes.
Their best so far are as large as the results, and like those live outside the memory limit.
"""

from collections.abc import Iterator

from ..kernels.basic.rows import take_rows
from ..kernels.screen.pack import PackedRows
from ..kernels.search.direct import Top
from ..kernels.search.exact import queries_per_slice
from ..kernels.search.streamed import (
    GREATEST_IMPROVED_K,
    improving_room,
    make_improve_kernel,
    make_merge_kernel,
)
from ..kernels.tuning import rows_per_slice, tuning_for
from ..runtime import Tensor
from ..runtime.budget import per_row
from ..runtime.progress import Progress
from .prepared import PreparedRows, Searched
from .slice_search import SliceSearch
from .slices import SlicedRows


def _improves(index: PreparedRows, k: int) -> bool:
    return index.is_packed and k <= GREATEST_IMPROVED_K


def streamed_queries_per_slice(index: PreparedRows, shape: tuple[int, int], k: int) -> int:
    if not _improves(index, k):
        return queries_per_slice(index.device, *shape, k)
    return rows_per_slice(index.device, shape[0], 8 * max(shape[1], improving_room(k)))


class _Improver:
    """Brings a slice of queries' best so far up to date with a slice of rows."""

    def __init__(self, index: PreparedRows, queries: SlicedRows, k: int) -> None:
        self._queries, self._k, self._improves = queries, k, _improves(index, k)
        (capacity, n_features), device = queries.slice_shape, queries.device
        shape = queries_per_slice(device, capacity, n_features, k), n_features
        self._search = SliceSearch(index.metric, shape, k, device)
        self._merge = make_merge_kernel(device=device)
        self._gathered = Tensor.empty(shape, queries.dtype, device=device)

    def __call__(self, x: Tensor, y: Searched, first_row: int, best: Top) -> None:
        step = len(self._gathered)
        if self._improves and first_row >= self._k and isinstance(y, PackedRows):
            improve = make_improve_kernel(
                self._queries.slice_shape, x.dtype, y.rows.dtype, self._k, y.screen, device=x.device
            )
            left = improve(x, y, first_row, best).queries()
            for start in range(0, len(left), step):
                listed = left[start : start + step]
                found = self._search(take_rows(x, listed, self._gathered), y)
                self._merge(found, first_row, best, listed)
            return
        for start in range(0, len(x), step):
            part = slice(start, start + step)
            self._merge(self._search(x[part], y), first_row, (best[0][part], best[1][part]), None)


def stream_nearest(
    index: PreparedRows, queries: SlicedRows, k: int, progress: Progress
) -> Iterator[tuple[int, Top]]:
    """Yield each slice of queries' first number, and the keys and indices of its k nearest."""
    n_queries, capacity, device = queries.shape[0], queries.capacity, queries.device
    # Queries go in blocks, so that their best so far are never a second copy of huge results.
    block = capacity * max(1, 4 * tuning_for(device).slice_bytes // (16 * k * capacity))
    keys, indices = (per_row((min(block, n_queries), k), of, device) for of in ("f8", "i8"))
    improve = _Improver(index, queries, k)
    for first in range(0, n_queries, block):
        stop = min(first + block, n_queries)

        def best(start: int, first: int = first, stop: int = stop) -> Top:
            part = slice(start - first, min(start + capacity, stop) - first)
            return keys[part], indices[part]

        single = list(queries.validated((first, stop))) if stop - first <= capacity else None
        for first_row, y in index.for_nearest(k):
            n_rows = len(y if isinstance(y, Tensor) else y.rows)
            for start, x in single or (
                queries.between(first, stop) if first_row else queries.validated((first, stop))
            ):
                improve(x, y, first_row, best(start))
                progress.advance(len(x) * n_rows)
        for start in range(first, stop, capacity):
            yield start, best(start)
