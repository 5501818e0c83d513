"""Nearest neighbours, and radius search."""

from typing import Any

import numpy as np

from ...kernels.no_float64.closures import from_squared
from ...kernels.no_float64.distance import VALUES_PER_STEP, listed_distances
from ...kernels.no_float64.screen import Neighbours, least_of
from ...runtime import Device
from ..host_matrix import Matrix
from ..slices import SlicedRows
from .rows import ScreenedRows, beside_input, host_slices, validate


class HostIndex:
    """Rows that are ready to be searched. Without queries, no row is its own neighbour."""

    def __init__(self, X: Matrix, device: Device, metric: str) -> None:
        self._from_squared = from_squared(metric, device)
        self._X, self._device, self._takes_root = X, device, metric == "euclidean"
        rows = SlicedRows(X, device)
        rows.extent()
        self._screens = ScreenedRows(rows)

    def _valid(self, queries: Matrix | None) -> Matrix:
        if queries is None:
            return self._X
        validate(queries, self._device)
        return queries

    def _nearest_to_slice(self, x: np.ndarray, k: int) -> Neighbours:
        squared, indices = np.empty((len(x), 0)), np.empty((len(x), 0), np.int64)
        for part, screen in self._screens:
            more, rows = screen.nearest(x, min(k, len(screen.rows)))
            merged = np.hstack([squared, more]), np.hstack([indices, rows + part.start])
            squared, indices = least_of(*merged, k)
        return squared, indices

    def nearest(self, queries: Matrix | None, k: int) -> tuple[Any, Any]:
        X = self._valid(queries)
        distances, indices = np.empty((X.shape[0], k)), np.empty((X.shape[0], k), np.int64)
        for part, x in host_slices(X, max(1, 4 * VALUES_PER_STEP // max(X.shape[1], k))):
            squared, rows = self._nearest_to_slice(x, k + (queries is None))
            if queries is None:  # If duplicates pushed a row out of its own list, the last goes.
                is_own = rows == np.arange(part.start, part.stop)[:, None]
                squared, rows = least_of(np.where(is_own, np.inf, squared), rows, k)
            distances[part], indices[part] = self._from_squared(squared), rows
        return beside_input(X, distances), beside_input(X, indices)

    def within(self, queries: Matrix | None, radii: np.ndarray) -> list[Neighbours]:
        """Return the distances and indices of the rows within each query's radius, by index."""
        X, pieces = self._valid(queries), []
        with np.errstate(over="ignore", under="ignore"):
            squared_radii = radii * radii if self._takes_root else np.abs(radii)
        for query_part, x in host_slices(X):
            for part, screen in self._screens:
                reach = screen.reach(squared_radii[query_part, None])
                for batch, bounds in screen.lower_bounds(x):
                    which, rows = np.nonzero(bounds.numpy() <= reach[batch])
                    found = self._from_squared(listed_distances(x[batch], which, screen.rows, rows))
                    which, rows = which + query_part.start + batch.start, rows + part.start
                    kept = (found <= radii[which]) & ((rows != which) | (queries is not None))
                    pieces.append((which[kept], found[kept], rows[kept]))
        which, found, rows = map(np.concatenate, zip(*pieces, strict=True))
        order = np.argsort(which, kind="stable")
        cuts = np.searchsorted(which[order], np.arange(1, X.shape[0]))
        return list(zip(np.split(found[order], cuts), np.split(rows[order], cuts), strict=True))
