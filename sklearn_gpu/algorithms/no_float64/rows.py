"""A matrix as the host and the float32 screen see it."""

from collections.abc import Iterator

import numpy as np

from ...kernels.no_float64.distance import VALUES_PER_STEP, paired_distances
from ...kernels.no_float64.screen import Float32Screen, Neighbours
from ...kernels.tuning import rows_per_slice
from ...runtime import Device, Tensor
from ..host_matrix import Matrix, dense
from ..slices import SlicedRows


def host_slices(X: Matrix, size: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield slices of `size` rows, by default few enough for NumPy's temporary arrays."""
    size = size or max(1, 4 * VALUES_PER_STEP // max(X.shape[1], 8))
    for start in range(0, X.shape[0], size):
        part = slice(start, min(start + size, X.shape[0]))
        yield part, dense(X[part])


def validate(X: Matrix, device: Device) -> None:
    """Refuse NaN, infinity and values that are too large."""
    SlicedRows(X, device, rows_per_slice(device, X.shape[0], 8 * X.shape[1])).extent()


def beside_input(X: Matrix, values: np.ndarray) -> np.ndarray | Tensor:
    return Tensor.from_numpy(values, device=X.device) if isinstance(X, Tensor) else values


class ScreenedRows:
    """Iterating gives each slice of valid rows, and its screen."""

    def __init__(self, rows: SlicedRows) -> None:
        self._rows = rows
        self._kept = [*self._screens()] if rows.is_kept else None

    def _screens(self) -> Iterator[tuple[slice, Float32Screen]]:
        for part, rows in host_slices(self._rows.X, self._rows.capacity):
            yield part, Float32Screen(rows, self._rows.device)

    def __iter__(self) -> Iterator[tuple[slice, Float32Screen]]:
        return self._screens() if self._kept is None else iter(self._kept)


def own_distances(X: Matrix, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's squared distance to the centre that it is labelled with."""
    return np.concatenate(
        [paired_distances(x, centres[labels[part]]) for part, x in host_slices(X)]
    )


def nearest_centres(X: Matrix, centres: np.ndarray, device: Device) -> Neighbours:
    """Return the squared distance from each valid row to its nearest centre, and its label."""
    screen = Float32Screen(centres, device)
    squared, labels = np.empty((X.shape[0], 1)), np.empty((X.shape[0], 1), np.int32)
    for part, x in host_slices(X):
        squared[part], labels[part] = screen.nearest(x, 1)
    return squared[:, 0], labels[:, 0]
