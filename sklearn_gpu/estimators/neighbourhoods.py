"""The predictions and outlier scores that kernels make, in place of scikit-learn's NumPy code.

Both give the same bits. The kernels take a call that is large enough, and of a kind that they know.
"""

import numbers
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from ..algorithms.neighbourhoods import Neighbourhoods
from ..algorithms.rows.matrix import float_dtype
from ..algorithms.rows.output import Array
from ..kernels.basic.neighbourhoods import MOST_TERMS
from ..runtime import Device, Tensor, as_tensor
from ..runtime.exchange import device_of, dtype_name
from .arrays import beside, device_for, in_tensor_dtype
from .neighbors_base import DeviceKNeighborsMixin, ForHost, Queries

_FEWEST_ON_HOST = 2**17  # Neighbours in all. NumPy is done with fewer before a kernel is loaded.
_ROWS_PER_NEIGHBOUR = 64  # With more, bringing the fitted rows' targets takes longer than NumPy.
_MAY_BE_NAN = "correlation", "nan_euclidean"
_DUPLICATES_FACTOR = -1e7


def _device_that_pays(queries: Any, fitted: Any, k: object) -> Device | None:
    if not (isinstance(k, numbers.Integral) and 0 < int(k) <= MOST_TERMS):
        return None
    if not (getattr(queries, "shape", ()) and getattr(fitted, "shape", ())):
        return None
    n_neighbours = queries.shape[0] * int(k)
    least = 1 if device_of(queries) else _FEWEST_ON_HOST
    if n_neighbours < max(least, fitted.shape[0] / _ROWS_PER_NEIGHBOUR):
        return None
    device = device_for(queries, fitted)
    return device if device.has_float64 else None


def _searched(found: tuple[Any, Any], device: Device) -> Neighbourhoods:
    distances, indices = (as_tensor(part) if device_of(part) else part for part in found)
    return Neighbourhoods(distances, indices, device)


def neighbours_to_weigh(model: Any, X: Queries) -> Neighbourhoods | None:
    """Search for a classifier or a regressor, unless scikit-learn's code must do the rest."""
    if not hasattr(model, "_fit_X") or model.weights not in ("uniform", None, "distance"):
        return None
    given = X.queries if isinstance(X, ForHost) else X
    is_own_search = getattr(model.kneighbors, "__func__", None) is DeviceKNeighborsMixin.kneighbors
    if not is_own_search or model._is_graph(given):
        return None
    if model.weights == "distance":  # It may have been set since the fit.
        model._metric.check_is_distance("weights='distance'")
    may_lack_weights = model.effective_metric_ in _MAY_BE_NAN or model._metric.p < 1
    if model.weights == "distance" and may_lack_weights:
        return None
    queries = model._fit_X if given is None else given
    device = _device_that_pays(queries, model._fit_X, model.n_neighbors)
    return _searched(model.kneighbors(given), device) if device else None


def placed(model: Any, X: Queries, result: Array) -> Any:
    """Return a prediction where its queries are."""
    example = None if isinstance(X, ForHost) else model._fit_X if X is None else X
    return beside(example, result)


def winners(model: Any, X: Queries, found: Neighbourhoods) -> Array:
    classes = model.classes_ if model.outputs_2d_ else [model.classes_]
    names = np.concatenate(classes).astype(classes[0].dtype, copy=False)
    codes = model._y + np.cumsum([0, *map(len, classes[:-1])]) if model.outputs_2d_ else model._y
    by_distance = model.weights == "distance"
    stays = isinstance(found.indices, Tensor) and not isinstance(X, ForHost)
    if stays and names.dtype.kind in "biuf":
        return found.winners(codes, in_tensor_dtype(names), by_distance)
    return names[beside(None, found.winners(codes, np.arange(len(names)), by_distance))]


def outlier_device(model: Any, queries: Any, fitted: Any, k: Any) -> Device | None:
    """Return the device that should score these queries, if any."""
    is_graph = model.metric == "precomputed" and sparse.issparse(queries)
    if is_graph or model.metric in _MAY_BE_NAN:
        return None
    device = _device_that_pays(queries, fitted, k)
    return device if device and k < fitted.shape[0] else None


def score_fitted_rows(model: Any, device: Device) -> None:
    """Set the attributes of a LocalOutlierFactor that has its rows, and more than k of them."""
    model.n_neighbors_, dtype = model.n_neighbors, float_dtype(model._fit_X)
    found = _searched(DeviceKNeighborsMixin.kneighbors(model), device)
    distances = found.distances_as(dtype)
    densities = found.densities(distances[:, -1], dtype)
    scores = beside(None, found.negative_factors(densities, densities))
    model._distances_fit_X_ = beside(None, distances) if model.novelty else distances
    model._lrd, model.negative_outlier_factor_ = beside(None, densities), scores
    is_auto = model.contamination == "auto"
    model.offset_ = -1.5 if is_auto else np.percentile(scores, 100.0 * model.contamination)
    if scores.min() < _DUPLICATES_FACTOR and not model.novelty:
        warnings.warn(
            "Duplicate values are leading to incorrect results. "
            "Increase the number of neighbors for more accurate results.",
            stacklevel=3,
        )


def score_new_rows(model: Any, X: Any, device: Device) -> np.ndarray:
    found = _searched(DeviceKNeighborsMixin.kneighbors(model, X, model.n_neighbors_), device)
    # As scikit-learn does, once X is on the host.
    dtype = np.dtype(np.float32 if dtype_name(X.dtype) == "float32" else np.float64)
    densities = found.densities(model._distances_fit_X_[:, -1], dtype)
    return beside(None, found.negative_factors(densities, model._lrd))
