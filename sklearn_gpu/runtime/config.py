"""Settings: process-wide ones, and those of the enclosing ``config_context``."""

import numbers
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .backends import INSTALL_HINTS
from .device import Device

_DEVICE_NAME = re.compile(r"auto|(?:cpu|gpu|(?P<backend>\w+))(?::[0-9]+)?")

_process_settings: dict[str, object] = {
    "fast_alloc": True,
    "memory_limit": "auto",
    "progress": "auto",
    "n_threads": -1,
}
_context_settings: ContextVar[dict[str, object] | None] = ContextVar("settings", default=None)


def check_device_name(device: object, origin: str = "device") -> None:
    """Refuse what cannot name a device, without looking for the device."""
    if isinstance(device, Device):
        return
    name = _DEVICE_NAME.fullmatch(device) if isinstance(device, str) else None
    if name and (name["backend"] is None or name["backend"] in INSTALL_HINTS):
        return
    *others, last = map(repr, INSTALL_HINTS)
    raise ValueError(
        f"{origin} must be 'auto', 'cpu', 'gpu', {', '.join(others)} or {last}, with an optional "
        f"number as in 'cuda:1', or one of sklearn_gpu.devices(). Got {device!r}."
    )


def _checked_limit(limit: object) -> int | str:
    if isinstance(limit, str) and limit == "auto":
        return limit
    if (
        isinstance(limit, numbers.Real)
        and not isinstance(limit, bool)
        and 1 <= float(limit) < 2**64
    ):
        return int(float(limit))
    raise ValueError(f"memory_limit must be a positive number of bytes, or 'auto'. Got {limit!r}.")


def _checked_threads(n_threads: object) -> int:
    if (
        isinstance(n_threads, numbers.Integral)
        and not isinstance(n_threads, bool)
        and (int(n_threads) >= 1 or n_threads == -1)
    ):
        return int(n_threads)
    raise ValueError(f"n_threads must be a positive integer, or -1 for all. Got {n_threads!r}.")


def _checked(**settings: object) -> dict[str, object]:
    given = {name: value for name, value in settings.items() if value is not None}
    if "device" in given:
        check_device_name(given["device"])
    if given.get("fast_alloc") not in (None, True, False):
        raise ValueError(f"fast_alloc must be True or False. Got {given['fast_alloc']!r}.")
    if "memory_limit" in given:
        given["memory_limit"] = _checked_limit(given["memory_limit"])
    if given.get("progress") not in (None, True, False, "auto"):
        raise ValueError(f"progress must be True, False or 'auto'. Got {given['progress']!r}.")
    if "n_threads" in given:
        given["n_threads"] = _checked_threads(given["n_threads"])
    return given


def setting(name: str) -> Any:
    """Return one setting other than the device, more quickly than :func:`get_config`."""
    context = _context_settings.get()
    return context[name] if context and name in context else _process_settings[name]


def get_config() -> dict[str, Any]:
    """Return the settings in force. See :func:`set_config` for their meaning."""
    defaults = {"device": os.environ.get("SKLEARN_GPU_DEVICE") or "auto"}
    return defaults | _process_settings | (_context_settings.get() or {})


def set_config(
    *,
    device: str | Device | None = None,
    fast_alloc: bool | None = None,
    memory_limit: int | str | None = None,
    progress: bool | str | None = None,
    n_threads: int | None = None,
) -> None:
    """Change settings for all threads or, inside a :func:`config_context`, until it ends.

    Parameters
    ----------
    device : str or Device, optional
        ``"auto"`` takes a GPU if there is one, else the CPU. ``"cpu"`` and ``"gpu"`` name a
        kind of device; ``"cuda"``, ``"dpctl"`` and ``"opencl"`` a back end. A number picks among
        several, as in ``"cuda:1"``. The default is ``$SKLEARN_GPU_DEVICE``, else ``"auto"``.
    fast_alloc : bool, optional
        ``True``, the default, takes uninitialised blocks from a pool. ``False`` allocates
        exactly, zeroes the memory and frees it at once, which helps in debugging.
    memory_limit : int or "auto", optional
        Bytes that ``memory_stats()["peak"]`` may reach on a device. Data that doesn't fit streams
        through in slices. ``"auto"``, the default, is 90% of what is free.
    progress : bool or "auto", optional
        ``"auto"``, the default, shows a progress bar on a terminal or in a notebook once work has
        taken two seconds. ``True`` shows one anywhere and at once, and ``False`` never.
    n_threads : int, optional
        The most cores that the built-in kernels use on a CPU. -1, the default, is all of them.
        ``OMP_NUM_THREADS``, as it was when the package was imported, is a bound too.
    """
    changes = _checked(
        device=device,
        fast_alloc=fast_alloc,
        memory_limit=memory_limit,
        progress=progress,
        n_threads=n_threads,
    )
    context = _context_settings.get()
    if context is None:
        _process_settings.update(changes)
    else:
        _context_settings.set(context | changes)


@contextmanager
def config_context(
    *,
    device: str | Device | None = None,
    fast_alloc: bool | None = None,
    memory_limit: int | str | None = None,
    progress: bool | str | None = None,
    n_threads: int | None = None,
) -> Iterator[None]:
    """Change the settings of :func:`set_config` for this thread, within a ``with`` block.

    Examples
    --------
    >>> import sklearn_gpu
    >>> with sklearn_gpu.config_context(device="cpu"):
    ...     sklearn_gpu.get_config()["device"]
    'cpu'
    """
    changes = _checked(
        device=device,
        fast_alloc=fast_alloc,
        memory_limit=memory_limit,
        progress=progress,
        n_threads=n_threads,
    )
    token = _context_settings.set((_context_settings.get() or {}) | changes)
    try:
        yield
    finally:
        _context_settings.reset(token)
