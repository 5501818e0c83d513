"""Exact nearest neighbours of any number of queries."""

from collections.abc import Iterator

import numpy as np

from ..kernels.screen.pack import PackedRows
from ..kernels.search.exact import make_slice_search_kernel, queries_per_slice
from ..kernels.search.screened import screening_pays
from ..runtime import Device, Tensor
from .slices import Matrix, PackedSlices, SlicedRows

Neighbours = tuple[np.ndarray, np.ndarray]


class SearchIndex:
    """Rows that are ready to be searched on a device. They must not change afterwards."""

    def __init__(self, X: Matrix, device: Device) -> None:
        self.rows = SlicedRows(X, device)
        greatest = self.rows.extent().greatest
        self._packed = None
        if screening_pays(self.rows.capacity, k=1):
            self._packed = PackedSlices(self.rows, self.rows.frame(greatest), "scattered")

    def __iter__(self) -> Iterator[tuple[int, Tensor | PackedRows]]:
        return iter(self.rows if self._packed is None else self._packed)


def _merge(first: Neighbours, second: Neighbours, k: int) -> Neighbours:
    """Merge the neighbours from two slices of rows. The first slice wins ties."""
    distances, indices = (np.hstack(pair) for pair in zip(first, second, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)


def _without_self(found: Neighbours, first_row: int) -> Neighbours:
    """Drop each row from its own neighbours or, if duplicates pushed it out, drop the last."""
    distances, indices = found
    is_dropped = indices == first_row + np.arange(len(indices))[:, None]
    is_dropped[:, -1] |= ~is_dropped.any(axis=1)
    shape = (len(indices), indices.shape[1] - 1)
    return distances[~is_dropped].reshape(shape), indices[~is_dropped].reshape(shape)


def find_neighbours(index: SearchIndex, queries: Matrix | None, k: int) -> Neighbours:
    """Return the distances and indices of each query's k nearest rows.

    Without queries, they are the rows themselves, and none is its own neighbour.
    """
    rows, device = index.rows, index.rows.device
    X, n_searched = (rows.X, k + 1) if queries is None else (queries, k)
    sliced = SlicedRows(X, device, queries_per_slice(device, X.shape[0], X.shape[1], n_searched))
    buffers = [Tensor.empty(sliced.capacity * n_searched, of, device=device) for of in ("f8", "i8")]

    def search_part(x: Tensor, first_row: int, y: Tensor | PackedRows) -> Neighbours:
        y_shape = (y if isinstance(y, Tensor) else y.rows).shape
        shape = (len(x), min(n_searched, y_shape[0]))
        squared, numbers = (buffer[: shape[0] * shape[1]].reshape(shape) for buffer in buffers)
        search = make_slice_search_kernel(
            sliced.slice_shape, y_shape, X.dtype, rows.dtype, shape[1], device=device
        )
        search(x, y, (squared, numbers))
        return squared.numpy(), numbers.numpy() + first_row

    distances, indices = np.empty((X.shape[0], k)), np.empty((X.shape[0], k), np.int64)
    for start, x in sliced.validated():
        parts = (search_part(x, first_row, y) for first_row, y in index)
        found = next(parts)
        for part in parts:
            found = _merge(found, part, n_searched)
        if queries is None:
            found = _without_self(found, start)
        np.sqrt(found[0], out=distances[start : start + len(x)])
        indices[start : start + len(x)] = found[1]
    return distances, indices
