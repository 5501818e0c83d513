"""Exact nearest neighbours of any number of queries."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ..kernels.basic.metrics import ANGULAR, EUCLIDEAN, Metric
from ..kernels.basic.topk import make_topk_kernel
from ..kernels.screen.frame import sample_positions
from ..kernels.screen.pack import PackedRows
from ..kernels.search.direct import Top, make_direct_search_kernel
from ..kernels.search.exact import make_slice_search_kernel, queries_per_slice
from ..kernels.search.finish import make_finish_kernel
from ..kernels.search.manhattan import code_rows, coding_pays, make_manhattan_search_kernel
from ..kernels.search.screened import screening_pays
from ..runtime import Device, Tensor
from .directions import compared_queries, compared_rows
from .few_queries import FewQueries
from .no_float64.search import HostIndex
from .output import Output
from .slices import Matrix, PackedSlices, SlicedRows
from .spatial import SpatialIndex

Neighbours = tuple[np.ndarray, np.ndarray]


class SearchIndex:
    """Rows that are ready to be searched on a device. They must not change afterwards.

    With precomputed distances, or on a device without float64, `rows` is not set.
    """

    def __init__(
        self, X: Matrix, device: Device, metric: Metric = EUCLIDEAN, algorithm: str = "auto"
    ) -> None:
        metric.check_features(X.shape[1])
        self.X, self.device, self.metric = X, device, metric
        self._packed = self.coded = self.few_queries = self.spatial = None
        self.on_host = None if device.has_float64 else HostIndex(X, device, metric.name)
        if metric.name == "precomputed" or self.on_host:
            return
        self.rows = compared_rows(X, metric, device)
        greatest = self.rows.extent().greatest
        if metric.is_screened and screening_pays(self.rows.capacity, k=1):
            self._packed = PackedSlices(self.rows, self.rows.frame(greatest), "scattered")
            if self.rows.is_kept and metric.name not in ANGULAR:
                ((_, packed),) = self._packed
                self.few_queries = FewQueries(packed, metric)
        if metric.name == "manhattan" and self.rows.is_kept and coding_pays(device, X.shape[0], 1):
            ((_, rows),) = self.rows
            self.coded = code_rows(rows, self.rows.host_rows(sample_positions(*X.shape)))
        self.spatial = SpatialIndex.of(self.rows, metric, algorithm)

    def __iter__(self) -> Iterator[tuple[int, Tensor | PackedRows]]:
        return iter(self.rows if self._packed is None else self._packed)


def _merge(first: Neighbours, second: Neighbours, k: int) -> Neighbours:
    """Merge the neighbours from two slices of rows. The first slice wins ties."""
    distances, indices = (np.hstack(pair) for pair in zip(first, second, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)


class _SliceSearch:
    """Finds the keys and indices of the k nearest rows, for a slice of queries."""

    def __init__(self, index: SearchIndex, queries: SlicedRows, k: int) -> None:
        self._index, self._queries, self._k = index, queries, k
        size, device = queries.capacity * k, queries.device
        self._buffers = [Tensor.empty(size, dtype, device=device) for dtype in ("f8", "i8")]

    def _room(self, n_queries: int, k: int) -> Top:
        squared, indices = (b[: n_queries * k].reshape((n_queries, k)) for b in self._buffers)
        return squared, indices

    def _among(self, x: Tensor, y: Tensor | PackedRows) -> Top:
        rows = y if isinstance(y, Tensor) else y.rows
        k = min(self._k, len(rows))
        top, metric = self._room(len(x), k), self._index.metric
        sizes = self._queries.slice_shape, rows.shape, x.dtype, rows.dtype, k
        if metric.is_screened:
            make_slice_search_kernel(*sizes, device=x.device)(x, y, top)
        elif (coded := self._index.coded) and coding_pays(x.device, len(rows), k):
            make_manhattan_search_kernel(sizes[0], x.dtype, rows.dtype, device=x.device)(
                x, coded, top
            )
        else:
            make_direct_search_kernel(*sizes, metric, device=x.device)(x, rows, top)
        return top

    def __call__(self, x: Tensor) -> Top:
        if self._index.rows.is_kept:
            ((_, y),) = self._index
            return self._among(x, y)
        merged = np.empty((len(x), 0)), np.empty((len(x), 0), np.int64)
        for first_row, y in self._index:
            squared, indices = self._among(x, y)
            merged = _merge(merged, (squared.numpy(), indices.numpy() + first_row), self._k)
        top = self._room(len(x), self._k)
        for tensor, values in zip(top, merged, strict=True):
            tensor.upload(values)
        return top


def find_neighbours(index: SearchIndex, queries: Matrix | None, k: int) -> tuple[Any, Any]:
    """Return the distances and indices of each query's k nearest rows.

    Without queries, they are the rows themselves, and none is its own neighbour.
    """
    if index.on_host:
        return index.on_host.nearest(queries, k)
    device, metric = index.device, index.metric
    X, n_searched = (index.X, k + 1) if queries is None else (queries, k)
    if index.spatial and index.spatial.pays_for_nearest(X, k):
        return index.spatial.nearest(X, k, are_rows=queries is None)
    capacity = queries_per_slice(device, X.shape[0], X.shape[1], n_searched)
    sliced = compared_queries(X, metric, device, capacity)
    search: Callable[[Tensor], Top]
    if metric.name == "precomputed":
        topk = make_topk_kernel(
            sliced.slice_shape, X.dtype, n_searched, reuse_result_buffer=True, device=device
        )
        search, key_dtype = partial(topk, partial=True), X.dtype
    else:
        search, key_dtype = _SliceSearch(index, sliced, n_searched), "float64"
    finish = make_finish_kernel(metric, key_dtype, device=device)
    distances, indices = Output(sliced, (k,), "float64"), Output(sliced, (k,), "int64")
    for start, x in sliced.validated():
        finish(search(x), start, (distances.slice(start, len(x)), indices.slice(start, len(x))))
        distances.collect(start, len(x))
        indices.collect(start, len(x))
    return distances.values, indices.values
