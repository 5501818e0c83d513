"""Finding devices, and saying why some are missing."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

from .backends import INSTALL_HINTS, load_backend, refuse_after_fork
from .config import check_device_name, get_config
from .device import Device
from .driver_calls import driver_call
from .errors import DeviceError

DeviceLike = str | Device | None

_NO_DEVICE = "it found no device"


@cache
def _probe(backend: str) -> tuple[tuple[Device, ...], str]:
    """Return a back end's devices, and the reason to give if there are none."""
    try:
        with driver_call():
            return tuple(load_backend(backend).list_devices()), _NO_DEVICE
    except ImportError as error:
        return (), f"its library does not import ({error})"
    except Exception as error:  # A broken driver must not hide the other back ends.
        return (), f"its driver does not start ({' '.join(str(error).split())})"


def _matching(name: str) -> Iterator[Device]:
    """Yield the devices of a kind or back end, loading no more back ends than are consumed."""
    for backend in INSTALL_HINTS:
        if name in (backend, "gpu") or (name == "cpu" and backend != "cuda"):
            yield from (found for found in _probe(backend)[0] if name in (backend, found.kind))


@cache
def _find(name: str) -> Device:
    family, _, number = name.partition(":")
    if family == "auto":
        found = next((gpu for gpu in _matching("gpu") if gpu.has_float64), None)
        found = found or next(_matching("cpu"), None) or next(_matching("gpu"), None)
    else:
        found = next(islice(_matching(family), int(number or 0), None), None)
    if found is None:
        raise DeviceError(f"No device matches {name!r}.\n{describe_backends()}")
    return found


def devices() -> list[Device]:
    """List the devices of every back end that is installed."""
    refuse_after_fork()
    return [device for backend in INSTALL_HINTS for device in _probe(backend)[0]]


def resolve_device(device: DeviceLike = None) -> Device:
    """Return the device of that name, by default the configured one."""
    origin = "device"
    if device is None:
        # set_config has checked its own values, so a bad one came from the environment.
        device, origin = get_config()["device"], "SKLEARN_GPU_DEVICE"
    if isinstance(device, Device):
        return device
    check_device_name(device, origin)
    refuse_after_fork()
    return _find(device)


def devices_like(device: Device) -> list[Device]:
    """List the devices of its back end that can do its work, itself included."""
    traits = device.kind, device.has_float64
    return [
        other for other in _matching(device.backend) if (other.kind, other.has_float64) == traits
    ]


def describe_backends() -> str:
    """Return a report of each back end's devices, or of why it has none and what to do."""
    lines = []
    for backend, hint in INSTALL_HINTS.items():
        found, reason = _probe(backend)
        lines += [str(device) for device in found]
        if not found:
            lines += [f"{backend}: missing, because {reason}.", f"  {hint}"]
    return "\n".join(lines)
