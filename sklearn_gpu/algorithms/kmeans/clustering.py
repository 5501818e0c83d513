"""The outcome of a run on one device, and how two are compared."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...kernels.kmeans.distinct import count_distinct_labels, labels_disagree
from ...runtime import Tensor
from ...runtime.transfer import download_later
from .fit import better
from .weights import Weights


class Clustering(NamedTuple):
    """If it `is_queued`, a GPU may still be finishing it, and the two callables then wait."""

    labels: Tensor
    centres: Tensor
    n_iter: int
    read_inertia: Callable[[], float]
    read_n_found: Callable[[], np.ndarray]
    weights: Weights
    is_queued: bool = False

    @classmethod
    def queued(
        cls,
        labels: Tensor,
        centres: Tensor,
        n_iter: int,
        inertia: Callable[[], float],
        weights: Weights,
    ) -> "Clustering":
        n_found = download_later(count_distinct_labels(labels, len(centres)))
        return cls(labels, centres, n_iter, inertia, n_found, weights, labels.device.kind == "gpu")

    @property
    def inertia(self) -> float:
        return self.read_inertia()

    def n_clusters_found(self) -> int:
        return int(self.read_n_found())

    def against(self, best: "Clustering") -> Callable[[], "Clustering"]:
        """Rows without weight don't count."""
        if not self.is_queued:
            winner = better(best, self, partial(self._is_relabelling_of, best))
            return lambda: winner
        flag = labels_disagree(self.labels, best.labels, len(self.centres), self.weights.for_sums())
        disagree = download_later(flag)
        return partial(better, best, self, lambda: not disagree())

    def _is_relabelling_of(self, other: "Clustering") -> bool:
        counted = slice(None) if (weights := self.weights.on_host) is None else weights > 0
        own, others = self.labels.numpy()[counted], other.labels.numpy()[counted]
        return is_same_clustering(own, others, len(self.centres))


def is_same_clustering(labels: np.ndarray, other_labels: np.ndarray, n_clusters: int) -> bool:
    """Tell whether both divide the rows alike, whatever numbers they give the clusters."""

    def determines(first: np.ndarray, second: np.ndarray) -> bool:
        renamed = np.zeros(n_clusters, second.dtype)
        renamed[first] = second
        return np.array_equal(renamed[first], second)

    return determines(labels, other_labels) and determines(other_labels, labels)
