"""The replacements for the neighbours estimators' methods."""

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator

from ..algorithms.plan import Planner
from ..algorithms.search import find_neighbours, find_within
from ..estimators import private
from ..runtime import Device
from . import verification
from .models import ModelSearch, is_fitted_by_stock, note_fit
from .routing import Call, Settings, UnsupportedError
from .supported import Found, is_valid_k, refuse_own_steps


def fit(settings: Settings | None, stock: Callable, self: Any, X: object, y: object = None) -> Any:
    note_fit(self, X)
    return stock(self, X, y)


def kneighbors(
    settings: Settings,
    stock: Callable,
    self: BaseEstimator,
    X: object = None,
    n_neighbors: int | None = None,
    return_distance: bool = True,
) -> Found:
    run_stock = partial(stock, self, X, n_neighbors, return_distance)
    k: Any = getattr(self, "n_neighbors", None) if n_neighbors is None else n_neighbors
    if not is_fitted_by_stock(self) or not is_valid_k(k, self.n_samples_fit_ - (X is None)):
        return run_stock()  # It raises the error.
    search = ModelSearch(self, X, k)

    def serve(device: Device, planner: Planner) -> Found:
        refuse_own_steps(self, private.nearest_steps)
        queries, index = search.queries(), search.index(device)
        distances, indices = find_neighbours(index, queries, int(k), planner)
        if settings.verify:
            verification.check_nearest(queries, index.X, index.metric, indices, distances)
        if not return_distance:
            return indices
        return distances.astype(search.stock_dtype(queries), copy=False), indices

    call = Call(settings, f"{type(self).__name__}.kneighbors", search.shape, run_stock)
    return call.route(search.estimate, serve)


def radius_neighbors(
    settings: Settings,
    stock: Callable,
    self: BaseEstimator,
    X: object = None,
    radius: ArrayLike | None = None,
    return_distance: bool = True,
    sort_results: bool = False,
) -> Found:
    run_stock = partial(stock, self, X, radius, return_distance, sort_results)
    if not is_fitted_by_stock(self) or (sort_results and not return_distance):
        return run_stock()  # It raises the error.
    search, radii = ModelSearch(self, X, None), self.radius if radius is None else radius

    def serve(device: Device, planner: Planner) -> Found:
        refuse_own_steps(self, private.radius_steps)
        one_each = self._fit_method != "brute" and np.shape(radii) == (search.n_queries,)
        if not (isinstance(radii, numbers.Real) or one_each) or not np.all(np.less_equal(0, radii)):
            raise UnsupportedError("the radius is not a number from 0 up")
        queries, index = search.queries(), search.index(device)
        distances, indices = find_within(index, queries, radii, sort_results, planner)
        if settings.verify:
            verification.check_within(queries, index.X, index.metric, radii, indices, distances)
        if not return_distance:
            return indices
        if search.stock_dtype(queries) == np.float32:
            for query, near in enumerate(distances):
                distances[query] = near.astype(np.float32)
        return distances, indices

    call = Call(settings, f"{type(self).__name__}.radius_neighbors", search.shape, run_stock)
    return call.route(search.estimate, serve)


def predict_proba(settings: Settings, stock: Callable, self: BaseEstimator, X: object) -> object:
    """The classifiers have a short cut that would bypass the searches, and so the report."""
    run_stock = partial(stock, self, X)
    k = getattr(self, "n_neighbors", None)
    if not is_fitted_by_stock(self) or not (
        k is None or is_valid_k(k, self.n_samples_fit_ - (X is None))
    ):
        return run_stock()
    search = ModelSearch(self, X, k)
    call = Call(settings, f"{type(self).__name__}.predict_proba", search.shape, run_stock)
    device = call.choose_device(search.estimate)
    if isinstance(device, str):
        return call.fall_back(device)
    with config_context(enable_cython_pairwise_dist=False):
        return run_stock()
