"""The steps of Lloyd's algorithm, and the inertia."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...kernels.basic.extent import checked_greatest
from ...kernels.basic.summation import sum_on_host
from ...runtime import Device, Tensor
from ...runtime.budget import for_results
from ..dataset import Dataset
from ..host_matrix import Matrix
from .means import HostMeans
from .rows import beside_input, nearest_centres, own_distances, validate


def weighted_total(distances: np.ndarray, weights: np.ndarray | float | None) -> float:
    with np.errstate(over="ignore", under="ignore"):
        return float(sum_on_host(distances if weights is None else distances * weights)[0])


def host_labels(X: Matrix, centres: np.ndarray, device: Device, distances: Tensor | None) -> Any:
    validate(centres, device)
    validate(X, device)
    squared, labels = nearest_centres(X, centres, device)
    if distances is not None:
        distances[: len(squared)].upload(squared)
    return beside_input(X, labels)


def host_mean_variance(data: Dataset) -> float:
    n_rows, n_features = data.rows.shape
    labels, means = np.zeros(n_rows, np.int32), HostMeans(data, 1, weights=None)
    means.count(labels)
    mean = Tensor.from_numpy(np.zeros((1, n_features), data.rows.dtype), device=data.device)
    means.move_centres(mean)
    distances = own_distances(data.rows.X, mean.numpy(), labels)
    return weighted_total(distances, 1 / (n_rows * n_features))


class HostRun:
    """One run, with the methods that ``lloyd`` calls."""

    def __init__(self, data: Dataset, initial: np.ndarray) -> None:
        checked_greatest(initial, "init")
        self._data = data
        self.means = HostMeans(data, len(initial), data.weights)
        self.centres = Tensor.from_numpy(initial, device=data.device)
        self._labels = np.full(data.rows.shape[0], -1, np.int32)

    @property
    def labels(self) -> Tensor:
        labels = for_results(len(self._labels), "int32", self._data.device)
        labels.upload(self._labels)
        return labels

    def assign(self, counts_rows: bool) -> None:
        X, before = self._data.rows.X, self._labels
        self._distances, self._labels = nearest_centres(X, self.centres.numpy(), self._data.device)
        self._n_changed = int(np.count_nonzero(self._labels != before))
        if counts_rows:
            self.means.count(self._labels)

    def assign_to(self, centres: np.ndarray) -> int:
        self.centres.upload(centres)
        self.assign(counts_rows=True)
        return self._n_changed

    def own_distances(self) -> np.ndarray:
        return self._distances

    def update(self) -> Callable[[], tuple[int, int, float]]:
        n_changed, n_empty = self._n_changed, len(self.means.empty_clusters())
        shift = 0.0 if n_empty else self.means.move_centres(self.centres)
        return lambda: (n_changed, n_empty, shift)

    def update_with_empty_clusters(self) -> float:
        if self._distances.max() > 0:  # Otherwise there are fewer distinct rows than clusters.
            empty, labels = self.means.empty_clusters(), self._labels.copy()
            labels[np.argsort(-self._distances, kind="stable")[: len(empty)]] = empty
            self.means.count(labels)
        return self.means.move_centres(self.centres)

    def inertia(self) -> float:
        return weighted_total(self._distances, self._data.weights)
