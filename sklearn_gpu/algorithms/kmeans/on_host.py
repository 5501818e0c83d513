"""K-means on a device without float64, with the same bits as on any other.

The device screens in float32. NumPy does the rest, in the order of the kernel that it replaces.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ...kernels.basic.extent import checked_greatest
from ...kernels.basic.summation import sum_on_host
from ...kernels.codecs import ON_HOST
from ...kernels.no_float64.distance import VALUES_PER_STEP, paired_distances, unit_rows
from ...kernels.no_float64.draws import best_trial, draw_rows
from ...kernels.no_float64.means import HostSums
from ...kernels.no_float64.screen import Float32Screen, Neighbours
from ...runtime import Tensor
from ..rows import Rows
from ..rows.matrix import dense
from .dataset import Dataset
from .means import format_of, summed_weights
from .sphere import inertia_from


def _slices(rows: Rows) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield few enough rows at a time for NumPy's temporary arrays."""
    size = max(1, 4 * VALUES_PER_STEP // max(rows.shape[1], 8))
    for start in range(0, rows.shape[0], size):
        yield slice(start, start + size), dense(rows.X[start : start + size])


def nearest_centres(rows: Rows, centres: np.ndarray, directions: int) -> Neighbours:
    """Return the squared distance from each row to its nearest centre, and its label."""
    rows.extent()  # Refuses bad values.
    screen = Float32Screen(centres, rows.budget, directions)
    found = [screen.nearest(x, 1) for _, x in _slices(rows)]
    squared, labels = (np.concatenate(parts)[:, 0] for parts in zip(*found, strict=True))
    return squared, labels.astype(np.int32)


def measured_centres(X: np.ndarray, centres: np.ndarray, directions: int) -> Neighbours:
    """The same for a few rows, with no device."""
    checked_greatest(X, "X")
    squared = paired_distances(X[:, None], centres, directions)
    return squared.min(axis=1), squared.argmin(axis=1).astype(np.int32)


def weighted_total(distances: np.ndarray, weights: np.ndarray | float | None) -> float:
    with np.errstate(over="ignore", under="ignore"):
        return float(sum_on_host(distances if weights is None else distances * weights)[0])


class HostRun:
    """One run of Lloyd's algorithm."""

    def __init__(self, data: Dataset, initial: np.ndarray, is_weighted: bool = True) -> None:
        checked_greatest(initial, "init")
        self._data, (n_rows, n_features) = data, data.rows.shape
        limbs, weights = format_of(data, is_weighted), data.weights
        self._weights = summed_weights(weights.on_host, weights.extent) if is_weighted else None
        self._sums = HostSums(np.zeros((limbs.n_limbs, len(initial), n_features + 1), "i8"), limbs)
        self.centres = Tensor.from_numpy(initial, device=data.device)
        self._labels = self._counted = np.full(n_rows, -1, np.int32)

    @property
    def labels(self) -> Tensor:
        labels = self._data.budget.result(len(self._labels), "int32")
        labels.upload(self._labels)
        return labels

    def _count(self, labels: np.ndarray) -> None:
        """Move the rows whose label changed to the sums of their new clusters."""
        for part, rows in _slices(self._data.rows):
            moved = part.start + np.flatnonzero(labels[part] != self._counted[part])
            weights = None if self._weights is None else self._weights[moved]
            points = rows[moved - part.start]
            self._sums.move_rows(
                unit_rows(points) if self._data.directions else points,
                weights,
                self._counted[moved],
                labels[moved],
            )
        self._counted = labels

    def _move_centres(self) -> float:
        means, shift = self._sums.moved(self.centres.numpy(), self._data.directions)
        self.centres.upload(means)
        return shift

    def assign(self, counts_rows: bool) -> None:
        self._distances, labels = nearest_centres(
            self._data.rows, self.centres.numpy(), self._data.directions
        )
        self._n_changed, self._labels = int(np.count_nonzero(labels != self._labels)), labels
        if counts_rows:
            self._count(labels)

    def assign_to(self, centres: np.ndarray) -> int:
        self.centres.upload(centres)
        self.assign(counts_rows=True)
        return self._n_changed

    def own_distances(self) -> np.ndarray:
        return self._distances

    def without_zero_rows(self) -> np.ndarray:
        has_direction = self._data.weights.has_direction
        return self._distances if has_direction is None else self._distances * has_direction

    def totals(self) -> np.ndarray:
        return self._sums.counts.copy()

    def update(self, expects_empty: bool = False) -> Callable[[], tuple[int, int, float]]:
        n_changed, n_empty = self._n_changed, len(self._sums.empty_clusters())
        shift = 0.0 if n_empty else self._move_centres()
        return lambda: (n_changed, n_empty, shift)

    def update_with_empty_clusters(self, n_empty: int) -> Callable[[], float]:
        distances = self.without_zero_rows()
        if distances.max() > self._data.key_of_equals:  # Otherwise too few rows are distinct.
            empty, labels = self._sums.empty_clusters(), self._labels.copy()
            labels[np.argsort(-distances, kind="stable")[:n_empty]] = empty
            self._count(labels)
        shift = self._move_centres()
        return lambda: shift

    def inertia(self) -> float:
        given = self._data.weights.given
        total = weighted_total(self._distances, given and given.checked())
        return inertia_from(total, self._data.directions)

    def inertia_later(self) -> Callable[[], float]:
        inertia = self.inertia()
        return lambda: inertia


def host_mean_variance(data: Dataset) -> float:
    n_rows, n_features = data.rows.shape
    run = HostRun(data, np.eye(1, n_features, dtype=data.rows.dtype), is_weighted=False)
    run.assign(counts_rows=True)
    run.update()
    run.assign(counts_rows=False)
    return weighted_total(run.without_zero_rows(), 1 / (n_rows * n_features))


def _try_trials(screened: Rows, trials: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Return the squared distances to the nearest centre that each trial would leave."""
    left = np.tile(nearest, (len(trials), 1))
    with screened.segments() as segments:
        for y in segments:
            screen, part = y.codes[ON_HOST], slice(y.start, y.stop)
            limits = screen.limits(nearest[part])
            for batch, bounds in screen.lower_bounds(trials):
                which, rows = np.nonzero(bounds.numpy() <= limits)
                distances = screen.keys(trials[batch], which, rows)
                left[batch, part][which, rows] = np.minimum(distances, nearest[part][rows])
    return left


def host_seeds(
    rows: Rows, weights: np.ndarray, first: np.ndarray, uniforms: np.ndarray, directions: int
) -> np.ndarray:
    """Return the seeds' row numbers. `uniforms` has a row of draws for each after the first."""
    screened = rows.encoded(
        {ON_HOST: lambda part: Float32Screen(np.asarray(part), rows.budget, directions)}
    )
    seeds, trial_rows, nearest = [], first, np.full(rows.shape[0], np.inf)
    with np.errstate(under="ignore"):
        for draws in [*uniforms, np.empty(0)]:
            left = _try_trials(screened, rows.host_rows(trial_rows), nearest)
            winner = best_trial(left, weights)
            seeds.append(trial_rows[winner])
            nearest = left[winner]
            trial_rows = draw_rows(weights * nearest, draws)
    return np.array(seeds, np.int64)
