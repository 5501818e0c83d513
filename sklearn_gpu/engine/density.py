"""The replacements for ``DBSCAN.fit`` and ``HDBSCAN.fit``."""

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import check_array

from ..algorithms.plan import Planner
from ..algorithms.plan.values import Task
from ..estimators import private
from ..estimators.base import all_or_nothing
from ..estimators.dbscan import fit_dbscan
from ..estimators.hdbscan import fit_hdbscan
from ..kernels.basic.metrics import ANGULAR, Metric
from ..runtime import Device
from ..runtime.exchange import device_of
from . import costs, density_checks
from .routing import Call, Settings, UnsupportedError
from .supported import (
    refuse_negative_values,
    refuse_own_steps,
    refuse_rows_without_direction,
    refuse_what_scipy_would,
    resolve_metric,
)

_MOST_TREE_FEATURES = 15  # Of scikit-learn's search, for "auto".


def _has_tree(task: Task, model: Any, size: costs.Size) -> bool:
    if size.is_sparse or model.metric not in (*KDTree.valid_metrics, *BallTree.valid_metrics):
        return False
    if model.algorithm == "auto":
        return task == "hdbscan" or size.n_features <= _MOST_TREE_FEATURES
    return bool(model.algorithm != "brute")


def _refuse_other_meanings(X: Any, name: str, metric: Metric, has_tree: bool) -> None:
    """Leave to scikit-learn what it computes in another way, or refuses."""
    if device_of(X):
        raise UnsupportedError("the rows are a device array")
    if not has_tree:
        refuse_what_scipy_would(name, X)
    if metric.p < 1:
        raise UnsupportedError("a Minkowski metric with p below 1 is no distance")
    if metric.name == "braycurtis" and not has_tree:
        refuse_negative_values(X)
    if metric.name in ANGULAR:
        rows = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        refuse_rows_without_direction(rows, metric)


def _route(
    task: Task,
    settings: Settings,
    model: Any,
    X: Any,
    min_samples: object,
    run_stock: Callable[[], Any],
    fit: Callable[[Any, Planner], None],
) -> Any:
    size, parameters = costs.size_of(X), model.metric_params or {}
    is_valid = size.n_rows and isinstance(parameters, dict)
    if not (is_valid and isinstance(min_samples, numbers.Integral) and int(min_samples) > 0):
        return run_stock()  # It raises the error.
    if task == "dbscan" and model.metric == "precomputed":
        return run_stock()  # Its search has a hook of its own.
    if task == "dbscan" and model.metric == "minkowski":
        parameters = {"p": model.p} | parameters

    def metric() -> Metric:
        if model.metric == "precomputed":
            raise UnsupportedError("the distances are given")
        if parameters.get("squared"):
            raise UnsupportedError("only some of scikit-learn's searches read 'squared'")
        if not isinstance(parameters.get("p", 2), numbers.Real):
            raise UnsupportedError("p is not a number")
        return resolve_metric(model.metric, parameters, size.n_features)

    def estimate() -> costs.Estimate:
        return costs.density(task, size, int(min_samples), metric(), _has_tree(task, model, size))

    def serve(device: Device, planner: Planner) -> Any:
        _refuse_other_meanings(X, model.metric, metric(), _has_tree(task, model, size))
        with all_or_nothing(model):
            private.fit_context(prefer_skip_nested_validation=False)(fit)(model, planner)
        return model

    shape = f"{size.n_rows} x {size.n_features}"
    call = Call(settings, f"{type(model).__name__}.fit", shape, run_stock, has_searches=True)
    return call.route(estimate, serve)


def dbscan_fit(
    settings: Settings, stock: Callable, self: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> Any:
    def fit(model: Any, planner: Planner) -> None:
        clustered = fit_dbscan(model, X, sample_weight, "auto", planner)
        if settings.verify:
            density_checks.check_dbscan(model, *clustered)

    run_stock = partial(stock, self, X, y, sample_weight)
    return _route("dbscan", settings, self, X, self.min_samples, run_stock, fit)


def hdbscan_fit(settings: Settings, stock: Callable, self: Any, X: Any, y: Any = None) -> Any:
    def fit(model: Any, planner: Planner) -> None:
        refuse_own_steps(model, private.centre_steps)
        spanned = fit_hdbscan(model, X, "auto", planner, ties_as_stock=True)
        if settings.verify:
            density_checks.check_spanning_tree(spanned, model._min_samples)
        # Scripts and subclasses that place new rows read this.
        formats = ["csr", "lil"]
        model._raw_data = check_array(X, formats, dtype=np.float64, ensure_all_finite=False)

    min_samples = self.min_cluster_size if self.min_samples is None else self.min_samples
    return _route("hdbscan", settings, self, X, min_samples, partial(stock, self, X, y), fit)
