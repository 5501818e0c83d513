"""Switching the plugin on and off, for the whole process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ..estimators.private import Private
from ..runtime.locks import lasting_lock
from . import hooks, workers
from .reporting import sampler
from .routing import Settings, layers

_lock = lasting_lock()


def _add(settings: Settings) -> None:
    with _lock:
        if not layers:
            try:
                hooks.install(ALL_HOOKS)
            except BaseException:  # A filter may turn its warning into an error.
                hooks.uninstall()
                raise
        layers.append(settings)
        if settings.profile:
            sampler.start()


def _remove(settings: Settings) -> None:
    with _lock:
        if settings in layers:
            layers.remove(settings)
        if not any(layer.profile for layer in layers):
            sampler.stop()
        if not layers:
            hooks.uninstall()


def enable(
    *, force: bool = False, strict: bool = False, verify: bool = False, profile: bool = False
) -> None:
    """Switch the plugin on, in every thread, until the matching :func:`disable`.

    Parameters
    ----------
    force : bool
        Serve every supported call, even where scikit-learn's code is faster.
    strict : bool
        Raise :class:`FallbackError` where a call would fall back to scikit-learn's code.
    verify : bool
        Check a sample of each answer in float64 on the host, and raise
        :class:`VerificationError` if it differs.
    profile : bool
        Watch where the calling thread's time goes, for the :func:`report`.
    """
    _add(Settings(force, strict, verify, profile))


def disable() -> None:
    """Undo the last :func:`enable`, if any. Undoing the first restores scikit-learn's methods."""
    with _lock:
        if layers:
            _remove(layers[-1])


@contextmanager
def enabled(
    *, force: bool = False, strict: bool = False, verify: bool = False, profile: bool = False
) -> Iterator[None]:
    """Switch the plugin on within a ``with`` block. The parameters are those of :func:`enable`."""
    settings = Settings(force, strict, verify, profile)
    _add(settings)
    try:
        yield
    finally:
        _remove(settings)


def is_enabled() -> bool:
    """Tell whether the plugin is on."""
    return bool(layers)


# joblib's tasks carry the switch with them, to use it in their workers.
ALL_HOOKS = (
    *hooks.HOOKS,
    hooks.Hook(
        Private("joblib:Parallel"), "__call__", partial(workers.parallel, enabled), calls_stock=True
    ),
)
