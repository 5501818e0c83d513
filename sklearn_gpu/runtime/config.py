"""Settings: process-wide ones, and those of the enclosing ``config_context``."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .device import Device

_DEVICE_NAME = re.compile(r"auto|(cpu|gpu|cuda|dpctl|opencl)(:[0-9]+)?")

_process_settings: dict[str, Any] = {}
_context_settings: ContextVar[dict[str, Any] | None] = ContextVar("settings", default=None)


def check_device_name(device: object, origin: str = "device") -> None:
    """Refuse what cannot name a device, without looking for the device."""
    if isinstance(device, Device) or (isinstance(device, str) and _DEVICE_NAME.fullmatch(device)):
        return
    raise ValueError(
        f"{origin} must be 'auto', 'cpu', 'gpu', 'cuda', 'dpctl' or 'opencl', with an optional "
        f"number as in 'cuda:1', or one of sklearn_gpu.devices(). Got {device!r}."
    )


def _checked(device: str | Device | None, fast_alloc: bool | None) -> dict[str, Any]:
    if device is not None:
        check_device_name(device)
    if fast_alloc not in (None, True, False):
        raise ValueError(f"fast_alloc must be True or False. Got {fast_alloc!r}.")
    given = {"device": device, "fast_alloc": fast_alloc}
    return {name: value for name, value in given.items() if value is not None}


def get_config() -> dict[str, Any]:
    """Return the settings in force. See :func:`set_config` for their meaning."""
    defaults = {"device": os.environ.get("SKLEARN_GPU_DEVICE") or "auto", "fast_alloc": True}
    return defaults | _process_settings | (_context_settings.get() or {})


def set_config(*, device: str | Device | None = None, fast_alloc: bool | None = None) -> None:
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
    """
    changes = _checked(device, fast_alloc)
    context = _context_settings.get()
    if context is None:
        _process_settings.update(changes)
    else:
        _context_settings.set(context | changes)


@contextmanager
def config_context(
    *, device: str | Device | None = None, fast_alloc: bool | None = None
) -> Iterator[None]:
    """Change the settings of :func:`set_config` for this thread, within a ``with`` block.

    Examples
    --------
    >>> import sklearn_gpu
    >>> with sklearn_gpu.config_context(device="cpu"):
    ...     sklearn_gpu.get_config()["device"]
    'cpu'
    """
    token = _context_settings.set((_context_settings.get() or {}) | _checked(device, fast_alloc))
    try:
        yield
    finally:
        _context_settings.reset(token)
