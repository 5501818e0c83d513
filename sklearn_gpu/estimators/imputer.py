"""Filling gaps from the nearest rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import get_config, impute
from sklearn.utils import get_tags
from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data

from ..algorithms.plan import Planner
from ..algorithms.sweep.donors import values_from_donors
from ..runtime import Device
from ..runtime.float_mode import standard_float_mode
from . import private
from .arrays import MatrixLike, beside, device_for, on_host
from .base import PlannedMixin, VersionedPickleMixin, all_or_nothing

# Is shown the queries, their gaps, the fitted rows and the gaps' values, before any is written.
Check = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]


def _weights(distances: np.ndarray, rule: str | Callable | None) -> np.ndarray:
    """The distances are sorted, and each row has a first. Infinite weights share all the weight."""
    weights = None
    if callable(rule):
        weights = rule(distances.copy())
    elif rule == "distance":  # Relative to the nearest's, so that none overflows.
        weights = np.where(distances == 0, 1, distances[:, :1] / np.where(distances, distances, 1))
    weights = np.ones_like(distances) if weights is None else weights
    weights = np.where(np.isnan(distances) | np.isnan(weights), 0, weights)
    is_infinite = np.isinf(weights)
    return np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)


def _averages(
    rows: np.ndarray,
    n_donors: np.ndarray,
    rule: str | Callable | None,
    column: int,
    distances: np.ndarray,
    donors: np.ndarray,
) -> np.ndarray:
    values, is_lonely = rows[:, column], np.isnan(distances[:, 0])
    averages = np.empty(len(donors))
    if is_lonely.any():
        averages[is_lonely] = np.nanmean(values, dtype=np.float64)
    if not is_lonely.all():
        found = ~is_lonely, slice(n_donors[column])
        weights = _weights(distances[found], rule)
        terms = np.where(weights, weights * values[donors[found]], 0)
        totals = weights.sum(axis=1)
        averages[~is_lonely] = terms.sum(axis=1) / np.where(totals, totals, 1)
    return averages


def _with_nan(X: np.ndarray, missing: np.ndarray) -> np.ndarray:
    dtype = np.promote_types(X.dtype, np.float32)  # The kernels read no float16.
    return np.ascontiguousarray(np.where(missing, dtype.type(np.nan), X), dtype)


def imputed(
    model: impute.KNNImputer,
    X: object,
    device: Device,
    planner: Planner,
    check: Check | None = None,
) -> np.ndarray:
    """Do the work of a fitted imputer's ``transform``, whether it is ours or scikit-learn's."""
    values = validate_data(
        model,
        X,
        dtype=FLOAT_DTYPES,
        force_writeable=True,
        ensure_all_finite="allow-nan" if get_tags(model).input_tags.allow_nan else True,
        copy=model.copy,
        reset=False,
    )
    missing, has_donors = private.get_mask(values, model.missing_values), model._valid_mask
    indicator, gaps = model._transform_indicator(missing), missing & has_donors
    if (receives := gaps.any(axis=1)).any():
        queries = _with_nan(values[receives], missing[receives])
        rows = _with_nan(model._fit_X, model._mask_fit_X)
        n_donors = len(rows) - np.count_nonzero(model._mask_fit_X, axis=0)
        search = queries, gaps[receives], rows
        average = partial(_averages, rows, n_donors, model.weights)
        with np.errstate(under="ignore"):
            found = values_from_donors(*search, model.n_neighbors, average, device, planner)
            if check:
                check(*search, found)
            values[gaps] = found
    if model.keep_empty_features:
        values[:, ~has_donors] = 0
    kept = values if model.keep_empty_features else values[:, has_donors]
    return model._concatenate_indicator(kept, indicator)


class KNNImputer(PlannedMixin, VersionedPickleMixin, impute.KNNImputer):
    """Fills each gap from the exact nearest rows that have a value there, found on the device.

    It has the parameters, attributes and methods of :class:`sklearn.impute.KNNImputer`, but
    `metric` can't be a callable. Of donors that tie, the earlier fitted rows are taken.

    Examples
    --------
    >>> from sklearn_gpu import KNNImputer
    >>> nan = float("nan")
    >>> KNNImputer(n_neighbors=2).fit([[0, 10], [1, 20], [9, 90]]).transform([[2, nan]])
    array([[ 2., 15.]])
    """

    def _check_metric(self) -> None:
        if callable(self.metric):
            raise ValueError("sklearn_gpu can't run a callable metric. Use 'nan_euclidean'.")

    def fit(self, X: MatrixLike, y: object = None) -> "KNNImputer":
        """Keep the rows of X, on the host. y is ignored."""
        self._check_metric()
        with all_or_nothing(self):
            return super().fit(on_host(X), y)

    @standard_float_mode()
    def transform(self, X: MatrixLike) -> Any:
        """Return X with its gaps filled: where X is, or in the frame that `set_output` chose."""
        check_is_fitted(self)
        self._validate_params()
        self._check_metric()
        filled = imputed(self, on_host(X), device_for(X), self._planner)
        chosen = getattr(self, "_sklearn_output_config", {})
        is_framed = chosen.get("transform", get_config()["transform_output"]) != "default"
        return filled if is_framed else beside(X, filled)
