"""Replacing scikit-learn's methods in place, and putting them back."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, wraps
from typing import Any, NamedTuple

from ..estimators import private
from ..estimators.private import Private
from . import argmin, density, distances, imputer, kmeans, minibatch, models, neighbors, silhouette
from .routing import settings_in_force
from .supported import authors_of


class Hook(NamedTuple):
    """A method of a class or a module, and what replaces it.

    The replacement takes the settings, the stock method, and then the method's own parameters.
    One that `calls_stock` does so even for the calls that it serves. One that `may_fall_back` does
    so under ``strict=True`` too, since scripts that pass under it may make such calls.
    """

    owner: Private
    method: str
    replacement: Callable
    needs: tuple[Private, ...] = ()
    runs_in_fallbacks: bool = False
    calls_stock: bool = False
    may_fall_back: bool = False


_KNN_CLASSIFIER = Private("sklearn.neighbors:KNeighborsClassifier")
_RADIUS_CLASSIFIER = Private("sklearn.neighbors:RadiusNeighborsClassifier")
_PAIRWISE = Private("sklearn.metrics:pairwise")
_FOR_SEARCHES = (private.check_precomputed,)
_FOR_NEAREST = *_FOR_SEARCHES, *private.nearest_steps
_FOR_RADII = *_FOR_SEARCHES, *private.radius_steps
_FOR_FITS = private.fit_context, private.n_threads, private.check_sample_weight, *private.fit_steps
_MINIBATCH = Private("sklearn.cluster:MiniBatchKMeans")
_FOR_MINIBATCHES = *_FOR_FITS, *private.minibatch_steps
_FOR_SCORES = *private.query_steps, private.check_sample_weight
_FOR_ARGMIN = private.argmin_reduce, private.argmin_min_reduce
_IMPUTER = Private("sklearn.impute:KNNImputer")
_FOR_IMPUTING = private.get_mask, private.in_container, *private.imputer_steps
_FOR_DBSCAN = private.fit_context, private.check_sample_weight
_FOR_HDBSCAN = private.fit_context, private.single_linkage, *private.centre_steps
HOOKS = (
    Hook(private.neighbors_base, "_fit", neighbors.fit, runs_in_fallbacks=True, calls_stock=True),
    Hook(private.kneighbors_mixin, "kneighbors", neighbors.kneighbors, _FOR_NEAREST),
    Hook(private.radius_mixin, "radius_neighbors", neighbors.radius_neighbors, _FOR_RADII),
    *(
        Hook(classifier, "predict_proba", neighbors.predict_proba, _FOR_SEARCHES, calls_stock=True)
        for classifier in (_KNN_CLASSIFIER, _RADIUS_CLASSIFIER)
    ),
    Hook(private.argkmin, "compute", argmin.argkmin),
    Hook(_PAIRWISE, "pairwise_distances_chunked", argmin.chunked_argmin, _FOR_ARGMIN),
    Hook(_PAIRWISE, "_parallel_pairwise", distances.parallel_pairwise, may_fall_back=True),
    Hook(Private("sklearn.cluster:KMeans"), "fit", kmeans.fit, _FOR_FITS),
    Hook(_MINIBATCH, "fit", minibatch.fit, _FOR_MINIBATCHES),
    Hook(_MINIBATCH, "partial_fit", minibatch.partial_fit, _FOR_MINIBATCHES),
    Hook(private.base_kmeans, "predict", kmeans.predict, private.query_steps),
    Hook(private.base_kmeans, "score", kmeans.score, _FOR_SCORES),
    Hook(private.base_kmeans, "transform", kmeans.shorten_indices, calls_stock=True),
    Hook(private.base_kmeans, "_transform", kmeans.transform),
    Hook(
        private.modules["silhouette"],
        "pairwise_distances_chunked",
        silhouette.chunked_silhouette,
        (private.silhouette_reduce,),
        may_fall_back=True,
    ),
    Hook(_IMPUTER, "transform", imputer.transform, _FOR_IMPUTING, may_fall_back=True),
    Hook(Private("sklearn.cluster:DBSCAN"), "fit", density.dbscan_fit, _FOR_DBSCAN),
    Hook(Private("sklearn.cluster:HDBSCAN"), "fit", density.hdbscan_fit, _FOR_HDBSCAN),
)

_WRAPPED = "another tool wrapped this method before the plugin was switched on"

_installed: list[tuple[type, str, object, object]] = []


def _parameters(function: Callable) -> list[tuple[str, int, object]]:
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@lru_cache(maxsize=4 * len(HOOKS), typed=True)  # A proxy may equal what it wraps.
def _wrapper(hook: Hook, attribute: Callable | classmethod) -> Callable | classmethod:
    stock = attribute.__func__ if isinstance(attribute, classmethod) else attribute
    if _parameters(stock) != _parameters(hook.replacement)[2:]:
        raise TypeError(f"its parameters are now {inspect.signature(stock)}")
    would_skip_a_wrapper = not hook.calls_stock and authors_of(attribute) != {"sklearn"}

    @wraps(stock)  # Metadata routing reads the signature.
    def wrapper(*args: Any, **kwargs: object) -> object:
        settings = settings_in_force()
        if settings is None and not hook.runs_in_fallbacks:
            return stock(*args, **kwargs)
        if settings and would_skip_a_wrapper:
            settings = replace(settings, objection=_WRAPPED)
        if settings and settings.strict and hook.may_fall_back:
            settings = replace(settings, strict=False)
        return hook.replacement(settings, stock, *args, **kwargs)

    return classmethod(wrapper) if isinstance(attribute, classmethod) else wrapper


def install(hooks: Iterable[Hook]) -> None:
    """Replace the methods. One that is not as expected is left alone, with a warning."""
    for hook in hooks:
        try:
            owner = hook.owner.find()
            attribute = vars(owner)[hook.method]
            if "sklearn_gpu" in authors_of(attribute):  # Left under another tool's wrapper.
                continue
            wrapper = _wrapper(hook, attribute)
            for function in hook.needs:
                function.find()
        except (LookupError, TypeError) as error:
            module, name = hook.owner.path.split(":")
            why = f"it is not in {module}" if isinstance(error, KeyError) else error
            message = f"sklearn_gpu leaves {name}.{hook.method} as it is: {why}."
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
