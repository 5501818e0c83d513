"""Exact nearest neighbours of any number of queries."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..kernels.basic.topk import make_topk_kernel
from ..kernels.search.direct import Top
from ..kernels.search.exact import queries_per_slice
from ..kernels.search.finish import make_finish_kernel
from ..runtime import Tensor
from ..runtime.progress import Progress
from .directions import compared_queries
from .few_queries import Export
from .host_matrix import Matrix
from .output import Output
from .prepared import PreparedRows, SearchIndex
from .slice_search import SliceSearch
from .slices import SlicedRows
from .streamed_search import stream_nearest, streamed_queries_per_slice

__all__ = ["SearchIndex", "find_for_few", "find_neighbours"]


def _among_kept(
    index: PreparedRows, queries: SlicedRows, k: int, progress: Progress
) -> Iterator[tuple[int, Top]]:
    """Yield each slice of queries' first number, and the keys and indices of its k nearest."""
    search: Callable[[Tensor], Top]
    if index.metric.name == "precomputed":
        topk = make_topk_kernel(
            queries.slice_shape, queries.dtype, k, reuse_result_buffer=True, device=index.device
        )
        search = partial(topk, partial=True)
    else:
        ((_, y),) = index.for_nearest(k)
        search = partial(SliceSearch(index.metric, queries.slice_shape, k, index.device), y=y)
    for start, x in queries.validated():
        yield start, search(x)
        progress.advance(len(x) * index.X.shape[0])


def _nearest(index: PreparedRows, queries: Matrix | None, k: int) -> tuple[Any, Any]:
    if index.on_host:
        return index.on_host.nearest(queries, k)
    device, metric = index.device, index.metric
    X, n_searched = (index.X, k + 1) if queries is None else (queries, k)
    if index.spatial and index.spatial.pays_for_nearest(X, k):
        return index.spatial.nearest(X, k, are_rows=queries is None)
    if metric.name == "precomputed" or index.rows.is_kept:
        search = _among_kept
        capacity = queries_per_slice(device, X.shape[0], X.shape[1], n_searched)
    else:
        search = stream_nearest
        capacity = streamed_queries_per_slice(index, X.shape, n_searched)
    sliced = compared_queries(X, metric, device, capacity)
    key_dtype = X.dtype if metric.name == "precomputed" else "float64"
    finish = make_finish_kernel(metric, key_dtype, device=device)
    distances, indices = Output(sliced, (k,), "float64"), Output(sliced, (k,), "int64")
    with Progress("Searching", X.shape[0] * index.X.shape[0], "pairs", device) as progress:
        for start, top in search(index, sliced, n_searched, progress):
            size = len(top[0])
            finish(top, start, (distances.slice(start, size), indices.slice(start, size)))
            distances.collect(start, size)
            indices.collect(start, size)
    return distances.values, indices.values


def find_neighbours(index: SearchIndex, queries: Matrix | None, k: int) -> tuple[Any, Any]:
    """Return the distances and indices of each query's k nearest rows.

    Without queries, they are the rows themselves, and none is its own neighbour.
    """
    return index.search(partial(_nearest, queries=queries, k=k), k)


def find_for_few(
    index: SearchIndex, queries: Matrix, k: int, export: Export | None
) -> tuple[Any, Any] | None:
    """Return what :meth:`FewQueries.nearest` does, or None if another search suits them better."""

    def find(rows: PreparedRows) -> tuple[Any, Any] | None:
        if not (rows.few_queries and rows.few_queries.takes(queries, k)):
            return None
        # Asked last, because the answer may take a trial, and counts towards building the tree.
        if rows.spatial and rows.spatial.pays_for_nearest(queries, k):
            return None
        return rows.few_queries.nearest(queries, k, export)

    return index.search(find, k)
