"""Replacing scikit-learn's methods in place, and putting them back."""

import inspect
import warnings
from collections.abc import Callable
from functools import lru_cache, wraps
from importlib import import_module
from typing import Any, NamedTuple

from . import argmin, kmeans, models, neighbors, private, workers
from .routing import settings_in_force


class Hook(NamedTuple):
    """A method, and what replaces it.

    The replacement takes the settings, the stock method, and then the method's own parameters.
    """

    module: str
    owner: str
    method: str
    replacement: Callable
    needs: tuple[private.Private, ...] = ()
    runs_in_fallbacks: bool = False


_NEIGHBORS, _KMEANS = "sklearn.neighbors._base", "sklearn.cluster._kmeans"
_REDUCTIONS = "sklearn.metrics._pairwise_distances_reduction"
HOOKS = (
    Hook(_NEIGHBORS, "NeighborsBase", "_fit", neighbors.fit, runs_in_fallbacks=True),
    Hook(_NEIGHBORS, "KNeighborsMixin", "kneighbors", neighbors.kneighbors, private.FOR_SEARCHES),
    Hook(
        _NEIGHBORS,
        "RadiusNeighborsMixin",
        "radius_neighbors",
        neighbors.radius_neighbors,
        private.FOR_SEARCHES,
    ),
    Hook(
        "sklearn.neighbors",
        "KNeighborsClassifier",
        "predict_proba",
        neighbors.predict_proba,
        private.FOR_SEARCHES,
    ),
    Hook(
        "sklearn.neighbors",
        "RadiusNeighborsClassifier",
        "predict_proba",
        neighbors.predict_proba,
        private.FOR_SEARCHES,
    ),
    Hook(_REDUCTIONS, "ArgKmin", "compute", argmin.argkmin),
    Hook(
        "sklearn.metrics",
        "pairwise",
        "pairwise_distances_chunked",
        argmin.chunked_argmin,
        private.FOR_ARGMIN,
    ),
    Hook(_KMEANS, "KMeans", "fit", kmeans.fit, private.FOR_KMEANS),
    Hook(_KMEANS, "_BaseKMeans", "predict", kmeans.predict),
    Hook(_KMEANS, "_BaseKMeans", "score", kmeans.score),
    Hook(_KMEANS, "_BaseKMeans", "_transform", kmeans.transform),
    Hook("joblib", "Parallel", "__call__", workers.parallel),
)

_installed: list[tuple[type, str, Any, Any]] = []


def _parameters(function: Callable) -> list[tuple[str, Any, Any]]:
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@lru_cache(maxsize=4 * len(HOOKS))
def _wrapper(hook: Hook, attribute: Any) -> Any:
    stock = attribute.__func__ if isinstance(attribute, classmethod) else attribute
    if _parameters(stock) != _parameters(hook.replacement)[2:]:
        raise TypeError(f"its parameters are now {inspect.signature(stock)}")

    @wraps(stock)  # Metadata routing reads the signature.
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        settings = settings_in_force()
        if settings is None and not hook.runs_in_fallbacks:
            return stock(*args, **kwargs)
        return hook.replacement(settings, stock, *args, **kwargs)

    return classmethod(wrapper) if isinstance(attribute, classmethod) else wrapper


def install() -> None:
    """Replace the methods. One that is not as expected is left alone, with a warning."""
    for hook in HOOKS:
        try:
            owner = getattr(import_module(hook.module), hook.owner)
            attribute = vars(owner)[hook.method]
            wrapper = _wrapper(hook, attribute)
            for function in hook.needs:
                function.find()
        except (ImportError, AttributeError, LookupError, TypeError) as error:
            is_absent = isinstance(error, ImportError | AttributeError | KeyError)
            why = f"it is not in {hook.module}" if is_absent else error
            message = f"sklearn_gpu leaves {hook.owner}.{hook.method} as it is: {why}."
            warnings.warn(message, RuntimeWarning, stacklevel=4)
            if hook.replacement is neighbors.fit:
                models.keep_no_indexes()
        else:
            setattr(owner, hook.method, wrapper)
            _installed.append((owner, hook.method, attribute, wrapper))


def uninstall() -> None:
    """Put the methods back. A wrapper that other code has wrapped in turn stays, and is idle."""
    while _installed:
        owner, method, attribute, wrapper = _installed.pop()
        if vars(owner).get(method) is wrapper:
            setattr(owner, method, attribute)
    models.forget_all()
