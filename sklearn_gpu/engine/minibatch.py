"""The replacements for ``MiniBatchKMeans.fit`` and ``partial_fit``, which borrow our class's."""

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..algorithms.plan import Planner
from ..estimators import private
from ..estimators.arrays import read_on_host
from ..estimators.minibatch import MiniBatchKMeans, aims_of
from ..kernels.basic.metrics import EUCLIDEAN
from ..kernels.basic.pairwise import MAX_FEATURES
from ..runtime import Device
from . import costs, verification
from .kmeans_engine import KMeansEngine, Weights
from .routing import Call, Settings, UnsupportedError
from .supported import TOO_WIDE, refuse_own_steps


def _serve(
    model: Any, method: str, X: Any, weights: Weights, planner: Planner, verify: bool
) -> Any:
    """The model changes only once all has gone well, so that a fallback starts afresh."""
    if not KMeansEngine(model).accepts(X, None, weights):
        raise UnsupportedError("a sample weight is negative")
    refuse_own_steps(model, private.minibatch_steps)
    ours = MiniBatchKMeans()
    ours.__dict__.update(vars(model), _planner=planner)
    if hasattr(model, "_counts"):
        ours._counts = model._counts.astype(np.float64)
    getattr(ours, method)(X, sample_weight=weights)
    if verify and ours.compute_labels:
        rows, labels = read_on_host(X), ours.labels_[:, None]
        verification.check_nearest(rows, ours.cluster_centers_, EUCLIDEAN, labels)
    del ours._planner
    # scikit-learn's own code may take the next step.
    ours._counts, ours._n_threads = (
        ours._counts.astype(ours.cluster_centers_.dtype),
        private.n_threads(),
    )
    vars(model).clear()
    vars(model).update(vars(ours))
    return model


def _route(
    method: str, settings: Settings, stock: Callable, model: Any, X: Any, y: Any, weights: Any
) -> Any:
    run_stock, size = partial(stock, model, X, y, weights), costs.size_of(X)
    sizes = model.n_clusters, model.max_iter, model.batch_size
    if not (size.n_rows and all(isinstance(n, numbers.Integral) and int(n) > 0 for n in sizes)):
        return run_stock()  # It raises the error.
    batch_size = min(int(model.batch_size), size.n_rows) if method == "fit" else 0
    aims = aims_of(model, size.n_rows, batch_size)
    shape = f"{size.n_rows} x {size.n_features}, k={aims[0]}"
    call = Call(settings, f"{type(model).__name__}.{method}", shape, run_stock)
    if size.n_features > MAX_FEATURES:
        return call.fall_back(TOO_WIDE)

    def serve(device: Device, planner: Planner) -> Any:
        validating = private.fit_context(prefer_skip_nested_validation=True)
        return validating(_serve)(model, method, X, weights, planner, settings.verify)

    return call.route(partial(costs.minibatch, size, batch_size, *aims), serve)


def fit(
    settings: Settings, stock: Callable, self: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> Any:
    return _route("fit", settings, stock, self, X, y, sample_weight)


def partial_fit(
    settings: Settings, stock: Callable, self: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> Any:
    return _route("partial_fit", settings, stock, self, X, y, sample_weight)
