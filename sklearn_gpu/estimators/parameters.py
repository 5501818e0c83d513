"""scikit-learn's checks of a function's parameters."""

import numbers
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from . import private

P = ParamSpec("P")
Result = TypeVar("Result")


def positive_integers() -> object:
    return private.interval(numbers.Integral, 1, None, closed="left")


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
