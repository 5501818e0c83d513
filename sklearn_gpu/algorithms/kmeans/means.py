"""The clusters' exact weighted sums, kept up to date as rows move."""

import numpy as np

from ...kernels.basic.extent import Extent
from ...kernels.basic.rows import fill
from ...kernels.kmeans.update import WEIGHT_EXPONENT, Limbs, make_update_kernels
from ...runtime import Tensor
from ..rows import Rows
from .dataset import Dataset
from .weights import rescaled, uniform_weights


def limbs_for(values: Extent, dtype: np.dtype, weights: Extent | None) -> Limbs:
    """Return the format of the sums. `weights` is None if they are all equal."""
    if weights is not None:
        weights = Extent(*rescaled(np.array(weights), WEIGHT_EXPONENT))
    return Limbs.spanning(values, dtype, weights)


def summed_weights(weights: np.ndarray | None, extent: Extent | None) -> np.ndarray | None:
    """Return the weights to sum with: None if they are all equal."""
    if weights is None or extent is None:
        return None
    return rescaled(weights, WEIGHT_EXPONENT, extent.greatest)


def format_of(data: Dataset, is_weighted: bool = True) -> Limbs:
    """Return the format of a dataset's sums."""
    extent = data.weights.extent if is_weighted else None
    return limbs_for(data.point_extent, data.point_dtype, extent)


def weights_to_sum(data: Dataset, is_weighted: bool = True) -> Tensor:
    if is_weighted:
        return data.weights.for_sums()
    return uniform_weights(1.0, data.X.shape[0], data.device)


class ClusterMeans:
    """Sums of the rows of a dataset by cluster. They start empty."""

    def __init__(self, data: Dataset, n_clusters: int, is_weighted: bool = True) -> None:
        (n_rows, n_features), budget = data.rows.shape, data.budget
        self._limbs, self._scalings = format_of(data, is_weighted), data.scalings
        self._row_weights = weights_to_sum(data, is_weighted)
        self._kernels = make_update_kernels(
            (n_clusters, n_features), data.rows.dtype, data.directions, budget=budget
        )
        self._sums = self._kernels.allocate_sums(self._limbs)
        self._sums._zero()
        self._counted = fill(budget.per_row(n_rows, "int32"), -1)
        self._cluster_weights = budget.empty((2, n_clusters), "float64")

    def count(self, start: int, rows: Tensor, labels: Tensor) -> None:
        """Count these rows, which begin at row `start`, in the clusters of their labels."""
        weights, counted = self._row_weights[start:], self._counted[start:]
        scalings = None if self._scalings is None else self._scalings[start:]
        self._kernels.move_rows(rows, weights, labels, counted, self._sums, self._limbs, scalings)

    def count_all(self, rows: Rows, labels: Tensor) -> None:
        with rows.segments() as segments:
            for start, part, _ in segments:
                self.count(start, part, labels[start:])

    def totals(self) -> np.ndarray:
        """Return the sums as ``[limb][cluster][feature]``, with the weight as the last feature."""
        return self._sums.numpy().sum(axis=0).swapaxes(0, 1)

    def weigh(self, n_empty: Tensor) -> None:
        """Total each cluster's weight, and add to `n_empty` the number that have none."""
        self._kernels.weigh(self._sums, self._limbs, self._cluster_weights, n_empty)

    @property
    def cluster_weights(self) -> Tensor:
        """As they were last weighed."""
        return self._cluster_weights[0]

    def move_centres(
        self, centres: Tensor, unless: Tensor, shift: Tensor, moves_empty: bool = False
    ) -> None:
        """Replace the centres by the means as last weighed, if ``unless[0]`` is 0.

        Their total squared shift goes to `shift`. Without `moves_empty`, `unless` must count the
        empty clusters.
        """
        weights = self._cluster_weights
        self._kernels.move_centres(
            self._sums, self._limbs, weights, centres, unless, shift, moves_empty
        )
