"""Turning fitted models into scikit-learn's own."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from sklearn import cluster, neighbors
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from . import private
from .base import VersionedPickleMixin
from .spherical import SphericalKMeans

# What scikit-learn's fit derives from the rows alone.
_SEARCH_STATE = "_fit_X", "_fit_method", "_tree", "effective_metric_", "effective_metric_params_"


def _ours_within(value: object, seen: set[int]) -> Iterator[Any]:
    """Yield our models in a value: itself, or a pipeline's steps, a search's best, and so on."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, VersionedPickleMixin):
        yield value
    elif isinstance(value, BaseEstimator):
        yield from _ours_within(vars(value), seen)
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _ours_within(part, seen)


def _stock_class(model: object) -> type[BaseEstimator]:
    ours = type(model)
    if isinstance(model, SphericalKMeans):
        raise TypeError(
            "scikit-learn has no SphericalKMeans. For the same labels, fit "
            "NearestNeighbors(n_neighbors=1, metric='cosine') to its cluster_centers_."
        )
    if not ours.__module__.startswith("sklearn_gpu."):
        raise TypeError(f"{ours.__name__} is a subclass, whose own code scikit-learn's would lack.")
    return getattr(cluster, ours.__name__, None) or getattr(neighbors, ours.__name__)


def _stock_twin(model: Any) -> BaseEstimator:
    stock = _stock_class(model)()
    state = vars(stock)
    state |= deepcopy(model._stock_state())
    if "_fit_X" in state:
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
    return stock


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
    # deepcopy takes what its memo holds as copied already.
    return deepcopy(model, {id(ours): _stock_twin(ours) for ours in _ours_within(model, set())})
