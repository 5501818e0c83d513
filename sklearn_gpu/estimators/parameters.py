"""scikit-learn's checks of parameters."""

import numbers
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

from sklearn.base import BaseEstimator

from . import private

P = ParamSpec("P")
Result = TypeVar("Result")

_PLAIN = int, float, str, bool, type(None)


def positive_integers() -> object:
    return private.interval(numbers.Integral, 1, None, closed="left")


def _check_parameter(model_class: Any, name: str, value: object) -> None:
    """Have scikit-learn check a blank model that shows only this parameter."""
    blank = object.__new__(model_class)
    blank.get_params = lambda deep=True: {name: value}
    BaseEstimator._validate_params(blank)


_check_plain_parameter = lru_cache(maxsize=1024, typed=True)(_check_parameter)
_parameter_names = lru_cache(maxsize=64)(lambda model_class: model_class._get_param_names())


def check_parameters(model: object) -> None:
    """Do the work of ``_validate_params``, but remember the plain values that have passed."""
    model_class: Any = type(model)
    if not model_class.__module__.startswith("sklearn_gpu."):
        BaseEstimator._validate_params(model)  # A subclass may hold its parameters in any way.
        return
    for name in _parameter_names(model_class):
        value = getattr(model, name)
        check = _check_plain_parameter if type(value) in _PLAIN else _check_parameter
        check(model_class, name, value)


def with_checks(
    constraints: Callable[[], dict[str, list]],
) -> Callable[[Callable[P, Result]], Callable[P, Result]]:
    """The constraints need private names, so they are made at the first call."""

    def decorate(function: Callable[P, Result]) -> Callable[P, Result]:
        @cache
        def checked() -> Callable[P, Result]:
            validating = private.validate_params(constraints(), prefer_skip_nested_validation=True)
            return validating(function)

        return wraps(function)(lambda *args, **kwargs: checked()(*args, **kwargs))

    return decorate
