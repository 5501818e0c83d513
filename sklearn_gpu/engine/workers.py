"""Carrying the plugin and the configuration to joblib's workers, and their calls back."""

import os
import uuid
from collections.abc import Callable, Iterable, Sized
from contextlib import AbstractContextManager
from typing import Any

from ..runtime import config_context, get_config
from .reporting import Report, merge, report
from .routing import Settings

Switch = Callable[..., AbstractContextManager[None]]

_INTERPRETER = uuid.uuid4()  # Process numbers repeat between machines, and a fork keeps this.


def _this_process() -> tuple[uuid.UUID, int]:
    return _INTERPRETER, os.getpid()


def _deliver(result: object, calls: Report) -> object:
    merge(calls)
    return result


class _Parcel:
    """A worker's result. Unpickling it gives the bare result, and reports the worker's calls."""

    def __init__(self, result: object, calls: Report) -> None:
        self._contents = result, calls

    def __reduce__(self) -> tuple[Callable, tuple[object, Report]]:
        return _deliver, self._contents


class _Task:
    """A function that runs under the settings and configuration of the thread that sent it."""

    def __init__(
        self, function: Callable, enabled: Switch, settings: Settings, config: dict[str, Any]
    ) -> None:
        self._function, self._settings, self._config = function, settings, config
        self._enabled, self._home = enabled, _this_process()

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        with config_context(**self._config):
            if self._home == _this_process():
                return self._function(*args, **kwargs)
            sent = self._settings
            with self._enabled(force=sent.force, strict=sent.strict, verify=sent.verify):
                result = self._function(*args, **kwargs)
            return _Parcel(result, report(clear=True))


def parallel(
    enabled: Switch, settings: Settings, stock: Callable, self: object, iterable: Iterable
) -> Iterable:
    config = get_config()
    tasks = (
        (_Task(task, enabled, settings, config), args, kwargs) for task, args, kwargs in iterable
    )
    # joblib's progress messages use the length, if there is one.
    return stock(self, list(tasks) if isinstance(iterable, Sized) else tasks)
