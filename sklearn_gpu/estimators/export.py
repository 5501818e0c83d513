"""Turning fitted models into scikit-learn's own."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from sklearn import cluster, impute, neighbors
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from . import private
from .base import VersionedPickleMixin
from .spherical import SphericalKMeans

# What scikit-learn's fit derives from the rows alone.
_SEARCH_STATE = "_fit_X", "_fit_method", "_tree", "effective_metric_", "effective_metric_params_"


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | set):
        return value
    if isinstance(value, np.ndarray):
        return np.asarray(value).flat if value.dtype == object else ()
    is_code = isinstance(value, type | ModuleType | FunctionType)
    return () if is_code else getattr(value, "__dict__", {}).values()


def _everything_in(model: object) -> Iterator[tuple[Any, Any]]:
    """Yield each object in a model, such as a pipeline's steps. Ours come with their states."""
    waiting, seen = [model], dict[int, object]()
    while waiting:
        if id(value := waiting.pop()) not in seen:
            seen[id(value)] = value  # Alive, so that no other value gets its id.
            state = value._stock_state() if isinstance(value, VersionedPickleMixin) else None
            yield value, state
            waiting += _parts(state or value)


def _stock_class(model: object) -> type[BaseEstimator]:
    ours = type(model)
    if isinstance(model, SphericalKMeans):
        raise TypeError(
            "scikit-learn has no SphericalKMeans. For the same labels, fit "
            "NearestNeighbors(n_neighbors=1, metric='cosine') to its cluster_centers_."
        )
    if getattr(model, "effective_metric_", None) == "inner_product":
        raise ValueError("scikit-learn has no metric 'inner_product'.")
    if not ours.__module__.startswith("sklearn_gpu."):
        raise TypeError(f"{ours.__name__} is a subclass, whose own code scikit-learn's would lack.")
    homes = (home for home in (cluster, impute) if hasattr(home, ours.__name__))
    return getattr(next(homes, neighbors), ours.__name__)


def _fill(stock: BaseEstimator, ours: dict[str, Any]) -> None:
    state = vars(stock)
    state |= ours
    if "_fit_method" in state:
        search = neighbors.NearestNeighbors()
        search.set_params(**{name: state[name] for name in search.get_params()})
        search.fit(state["_fit_X"])
        state |= {name: getattr(search, name) for name in _SEARCH_STATE}
    if "cluster_centers_" in state:
        state["_n_threads"] = private.n_threads()
    if "_counts" in state:
        state["_counts"] = state["_counts"].astype(stock.cluster_centers_.dtype)
    if isinstance(state.get("init"), str) and stock.init == "k-means||":
        stock.init = "k-means++"


def to_sklearn(model: BaseEstimator) -> BaseEstimator:
    """Return a fitted model as scikit-learn's own class, for ONNX or a machine without sklearn_gpu.

    The result is a copy on the host. It has the same fitted values, and from then on computes as
    scikit-learn does, with its rounding and its order of ties.

    Parameters
    ----------
    model : estimator
        One of this package's, or a pipeline, search or ensemble that holds some.

    Returns
    -------
    estimator

    Raises
    ------
    TypeError
        For a model that scikit-learn has no class for: ``SphericalKMeans``, or a subclass of yours.
    ValueError
        For the metric "inner_product", and for sparse rows under a metric that scikit-learn has
        only for dense ones.

    Examples
    --------
    >>> from sklearn_gpu import KMeans, to_sklearn
    >>> stock = to_sklearn(KMeans(2, random_state=0).fit([[0], [1], [10], [12]]))
    >>> type(stock).__module__
    'sklearn.cluster._kmeans'
    >>> stock.predict([[2.0]])
    array([1], dtype=int32)
    """
    check_is_fitted(model)
    found = [*_everything_in(model)]
    # deepcopy takes what its memo holds as copied already. A model's state may lead back to it.
    twins: dict[int, Any] = {id(ours): _stock_class(ours)() for ours, state in found if state}
    for value, state in found:
        if state:
            _fill(twins[id(value)], deepcopy(state, twins))
        elif isinstance(value, np.ma.MaskedArray):  # As in cv_results_. Its copy ignores the memo.
            twins[id(value)] = value.copy()
            twins[id(value)].data[...] = deepcopy(np.asarray(value), twins)
    return deepcopy(model, twins)
