"""The replacement for ``KNNImputer.transform``."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..algorithms.plan import Planner
from ..estimators import private
from ..estimators.imputer import imputed
from ..runtime import Device
from . import costs, verification
from .routing import Call, Settings, UnsupportedError
from .supported import is_valid_k, refuse_own_steps, resolve_metric


def _n_receivers(model: Any, X: object, n_rows: int) -> int:
    """Count the rows with gaps, before X is validated. If that fails, all may have some."""
    try:
        missing = private.get_mask(np.asarray(X), model.missing_values)
        return int(np.count_nonzero(missing.any(axis=1)))
    except (TypeError, ValueError, AttributeError):
        return n_rows


def transform(settings: Settings, stock: Callable, self: Any, X: object) -> object:
    run_stock = partial(stock, self, X)
    if not hasattr(self, "_fit_X"):
        return run_stock()  # It raises the error.
    rows, n_queries = costs.size_of(self._fit_X), costs.size_of(X).n_rows

    def estimate() -> costs.Estimate:
        if not resolve_metric(self.metric, None, rows.n_features).allows_gaps:
            raise UnsupportedError("the metric is not nan_euclidean")
        if not is_valid_k(self.n_neighbors, sys.maxsize):
            raise UnsupportedError("n_neighbors is not a positive integer")
        return costs.imputation(rows, _n_receivers(self, X, n_queries), int(self.n_neighbors))

    def serve(device: Device, planner: Planner) -> object:
        refuse_own_steps(self, private.imputer_steps)
        if not np.array_equal(private.get_mask(self._fit_X, self.missing_values), self._mask_fit_X):
            raise UnsupportedError("the fitted rows' gaps have changed since the fit")
        check = partial(verification.check_imputed, self.n_neighbors, self.weights)
        filled = imputed(self, X, device, planner, check if settings.verify else None)
        return private.in_container("transform", filled, X, self)

    shape = rows.describe_search(n_queries, self.n_neighbors)
    return Call(settings, f"{type(self).__name__}.transform", shape, run_stock).route(
        estimate, serve
    )
