"""What the estimators share: their planner, how a fit fails, and how they are pickled."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..algorithms.plan import PLANNER
from .arrays import on_host

FORMAT_VERSION = 1
_FORMAT_KEY = "_sklearn_gpu_format"


@contextmanager
def all_or_nothing(estimator: object) -> Iterator[None]:
    """Leave the estimator as it was if a fit fails, so that an earlier fit still works."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


class PlannedMixin:
    """Gives an estimator's calls their plans. A test forces a route through a subclass."""

    _planner = PLANNER


class VersionedPickleMixin:
    """Makes pickles hold host data only, and a format version."""

    def __getstate__(self) -> dict[str, Any]:
        state = {name: on_host(value) for name, value in vars(self).items()}
        return state | {_FORMAT_KEY: FORMAT_VERSION}

    def _stock_state(self) -> dict[str, Any]:
        """Return the attributes on the host, in the form that scikit-learn's class gives them."""
        return {name: value for name, value in self.__getstate__().items() if name != _FORMAT_KEY}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_FORMAT_KEY, FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {version}, and this version of "
                f"sklearn_gpu reads formats up to {FORMAT_VERSION}. Upgrade sklearn_gpu."
            )
        vars(self).update(state)
