"""What the kernels can take of a model and its arguments. The rest raises ``UnsupportedError``."""

from collections.abc import Iterable
from functools import cache
from types import MethodType
from typing import Any

import numpy as np
from joblib import effective_n_jobs  # type: ignore[import-untyped]

from ..algorithms.rows.matrix import Matrix, float_dtype, is_mapped, is_sparse
from ..estimators.arrays import is_narrow, read_on_host
from ..estimators.pairwise import are_booleans, distance_dtype
from ..estimators.private import Private
from ..kernels.basic.metrics import ANGULAR, NAMES, Metric, Parameters
from ..kernels.basic.pairwise import MAX_FEATURES
from .routing import UnsupportedError

NORM_HINTS = ("X_norm_squared", "Y_norm_squared")
TOO_WIDE = f"there are over {MAX_FEATURES:,} features"

Found = tuple[np.ndarray, np.ndarray] | np.ndarray  # Distances and indices, or indices alone.

_NOT_FROM_SCIPY = ("euclidean", "l2", "cosine", "manhattan", "l1", "cityblock")
_plain_metric = cache(Metric.named)  # On the smallest calls, reading a name again would show.


def is_valid_k(k: object, n_rows: int) -> bool:
    return isinstance(k, int | np.integer) and bool(0 < k <= n_rows)


def authors_of(method: Any) -> set[str]:
    """Return the package of each layer of a method. `wraps` copies a name, but not the globals."""
    layer, authors = method.__func__ if type(method) in (classmethod, MethodType) else method, set()
    while layer is not None:
        is_function = type(layer).__name__ in ("function", "cython_function_or_method")
        module = layer.__globals__.get("__name__", "") if is_function else type(layer).__module__
        authors.add(module.partition(".")[0])
        layer = getattr(layer, "__wrapped__", None)
    return authors


def refuse_own_steps(model: object, steps: Iterable[Private]) -> None:
    """A served call skips these methods of scikit-learn's, so it would skip their overrides."""
    for step in steps:
        name = step.path.rpartition(".")[2]
        if authors_of(getattr(model, name)) != {"sklearn"}:
            raise UnsupportedError(f"a subclass or another tool has its own {name}")


def resolve_metric(name: object, parameters: Parameters | None, n_features: int) -> Metric:
    if not isinstance(name, str):
        raise UnsupportedError(f"the metric is {'a callable' if callable(name) else 'an object'}")
    if name not in NAMES:
        raise UnsupportedError(f"no kernel runs the metric {name!r}")
    if Metric(name).is_signed:
        raise UnsupportedError(f"scikit-learn has no metric {name!r}")
    if n_features > MAX_FEATURES:
        raise UnsupportedError(TOO_WIDE)
    try:
        metric = Metric.named(name, parameters) if parameters else _plain_metric(name)
        metric.check_features(n_features)
    except ValueError as error:
        raise UnsupportedError(str(error)) from None
    return metric


def resolve_keywords(name: object, keywords: Parameters, n_features: int) -> Metric:
    """Like :func:`resolve_metric`, for the keywords that ``pairwise_distances`` passes on."""
    if "p" in keywords and name != "minkowski":
        raise UnsupportedError("only Minkowski's metric takes p")
    if "V" in keywords and "VI" in keywords:
        raise UnsupportedError("SciPy's Mahalanobis distance has no parameter V")
    return resolve_metric(name, keywords, n_features)


def stock_distance_dtype(name: object, n_jobs: int | None, *matrices: Matrix) -> np.dtype:
    """With several jobs, ``pairwise_distances`` keeps float32 under every metric."""
    return distance_dtype(name if effective_n_jobs(n_jobs) == 1 else "euclidean", *matrices)


def as_floats(X: Matrix, copy: bool = False, narrow: bool = False) -> Matrix:
    """Return a valid matrix as the algorithms take it. An index takes `narrow` dtypes too."""
    dtype = X.dtype if narrow and is_narrow(X) else float_dtype(X)
    if is_sparse(X):
        return X.astype(dtype, copy=copy)
    if is_mapped(X):
        return read_on_host(X, narrow=narrow)
    return np.array(X, dtype, order="C") if copy else np.ascontiguousarray(X, dtype)


def refuse_negative_values(*matrices: object) -> None:
    """Bray-Curtis has two denominators, and brute force picks one by dtypes and memory order."""
    for X in matrices:
        try:
            values = X.tocsr().data if is_sparse(X) else np.asarray(X, np.float64)
        except (TypeError, ValueError):
            continue  # Validation has the better message.
        if np.any(values < 0):
            raise UnsupportedError("Bray-Curtis has two definitions for negative values")


def refuse_other_bray_curtis(metric: Metric, *matrices: np.ndarray) -> None:
    """SciPy's has another denominator, and gives NaN for two rows of zeros."""
    if metric.name == "braycurtis":
        refuse_negative_values(*matrices)
        if not any(X.any(axis=1).all() for X in matrices):
            raise UnsupportedError("two rows of zeros have no Bray-Curtis distance")


def refuse_rows_without_direction(X: Any, metric: Metric) -> None:
    """scikit-learn puts such a row at distance 0 from itself, if both sides are one array."""
    if metric.name not in ANGULAR:
        return
    least, greatest = X.min(axis=1), X.max(axis=1)
    if is_sparse(X):
        least, greatest = least.toarray(), greatest.toarray()
    if metric.name == "cosine" and np.any((least == 0) & (greatest == 0)):
        raise UnsupportedError("a row of zeros has no cosine distance")
    if metric.name == "correlation" and np.any(least == greatest):
        raise UnsupportedError("a constant row has no correlation distance")


def refuse_what_scipy_would(name: object, *matrices: object) -> None:
    """scikit-learn's ``pairwise_distances`` raises an error for these, which is left to it."""
    is_any_sparse = any(map(is_sparse, matrices))
    if name in ("p", "infinity") or (is_any_sparse and name not in _NOT_FROM_SCIPY):
        raise UnsupportedError("scikit-learn has no compiled search for this input")
    if name == "jaccard" and not are_booleans(*matrices):
        raise UnsupportedError("scikit-learn first converts the rows to booleans, with a warning")
