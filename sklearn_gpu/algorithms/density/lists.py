"""Each row's nearest others, which decide most rows without a scan."""

import numpy as np

from ...kernels.basic.metrics import Metric
from ...kernels.budget import Budget
from ...kernels.density.goals import Goal
from ...kernels.density.visits import visit_lists
from ...runtime import Device, Tensor
from ..plan import Planner
from ..rows import Matrix
from ..rows.matrix import dense, is_sparse, reordered
from ..search import Index, find_neighbours

_MOST_VALUES_COMPARED = 2**20


def rows_on_host(X: Matrix, numbers: np.ndarray) -> np.ndarray:
    """Return some rows of any matrix, dense and in the dtype in which they are read."""
    return np.ascontiguousarray(dense(reordered(X, numbers)))


def _are_equal(X: Matrix, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    if is_sparse(X):
        return np.diff((X[rows] != X[others]).indptr) == 0
    return (rows_on_host(X, rows) == rows_on_host(X, others)).all(axis=1)


def _on_device(values: np.ndarray | Tensor, device: Device) -> Tensor:
    if isinstance(values, Tensor):
        return values
    if (borrowed := Tensor._borrow(values, device)) is not None:
        return borrowed
    tensor = Budget.of(device).per_row(values.shape, values.dtype)
    tensor.upload(values)
    return tensor


class NearestLists:
    """The k nearest by `metric`, in an index whose distances are that metric's keys.

    Attributes
    ----------
    top : (Tensor, Tensor)
        Their keys and indices.
    metric : Metric
    """

    def __init__(self, index: Index, metric: Metric, k: int, planner: Planner) -> None:
        keys, indices = find_neighbours(index, None, k, planner)
        self.top = _on_device(keys, index.device), _on_device(indices, index.device)
        self.metric, self._X, self._width = metric, index.X, index.width

    def keys_at(self, rank: int) -> np.ndarray:
        return np.array(self.top[0][:, rank])

    def indices_at(self, rank: int) -> np.ndarray:
        return np.array(self.top[1][:, rank])

    def visit(self, goal: Goal) -> None:
        visit_lists(goal, self.top, self._X.dtype, self.metric)

    def are_copies(self) -> np.ndarray:
        """Mark the rows that equal their nearest, if that is a lower row. It searches for them."""
        X, is_copy = self._X, self.keys_at(0) == 0
        if not is_copy.any():
            return is_copy
        nearest = self.indices_at(0)
        is_copy &= nearest < np.arange(len(nearest))
        rows, step = np.flatnonzero(is_copy), max(1, _MOST_VALUES_COMPARED // self._width)
        for own in (rows[first : first + step] for first in range(0, len(rows), step)):
            is_copy[own] = _are_equal(X, own, nearest[own])
        return is_copy
