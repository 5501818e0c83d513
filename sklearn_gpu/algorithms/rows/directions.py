"""The rows that a metric compares: for cosine and correlation, their directions."""

import numpy as np

from ...kernels.basic.extent import Extent
from ...kernels.basic.metrics import ANGULAR, Metric
from ...kernels.basic.unit_rows import ADDED_FEATURES, GREATEST_VALUE, make_unit_rows_kernel
from ...kernels.budget import Budget
from ...kernels.codecs import Segment
from ...kernels.workspace import Workspace
from ...runtime import Tensor
from .matrix import Matrix
from .placement import Placement
from .rows import Rows

_EXTENT = Extent(greatest=GREATEST_VALUE)


class _Directions(Rows):
    """Rows that don't stay, each scaled to length 1 as it passes."""

    def __init__(
        self,
        X: Matrix,
        placement: Placement,
        budget: Budget,
        extent: Extent | None,
        metric: Metric,
        are_queries: bool,
    ) -> None:
        super().__init__(X, placement, budget, extent)
        self._scale = make_unit_rows_kernel(X.dtype, metric, are_queries, device=self.device)
        self.shape, self.dtype = (X.shape[0], X.shape[1] + ADDED_FEATURES), np.dtype("float64")
        self._work = Workspace(budget, room=(self.slice_shape, self.dtype))

    def _encoded(self, y: Segment) -> Segment:
        return super()._encoded(Segment(y.start, self._scale(y.rows, self._work.get().room)))

    def extent(self) -> Extent:
        super().extent()
        return _EXTENT

    def host_rows(self, row_numbers: np.ndarray) -> np.ndarray:
        rows = Tensor.from_numpy(super().host_rows(row_numbers), device=self.device)
        return self._scale(rows, self.budget.empty((len(rows), self.shape[1]), "f8")).numpy()


def compared_rows(
    X: Matrix,
    metric: Metric,
    placement: Placement,
    budget: Budget,
    are_queries: bool = False,
    extent: Extent | None = None,
) -> Rows:
    """Return the rows or the queries of a search. With an `extent`, they are known to be valid."""
    if metric.name not in ANGULAR:
        return Rows(X, placement, budget, extent)
    if not placement.stays:
        return _Directions(X, placement, budget, extent, metric, are_queries)
    # Only the directions stay. A copy of X on the device is freed before they are encoded.
    ((_, rows, _),) = Rows(X, placement._replace(slice_rows=X.shape[0]), budget, extent).kept
    room = budget.empty((len(rows), X.shape[1] + ADDED_FEATURES), "float64")
    scale = make_unit_rows_kernel(X.dtype, metric, are_queries, device=budget.device)
    directions = Rows(scale(rows, room), placement, budget, _EXTENT)
    directions.is_on_device = isinstance(X, Tensor)
    return directions
