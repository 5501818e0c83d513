"""Finding devices, and saying why some are missing."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from operator import attrgetter

from .backends import INSTALL_HINTS, load_backend, refuse_after_fork
from .config import check_device_name, get_config
from .device import Device
from .driver_calls import address_space_advice, driver_call
from .errors import DeviceError

DeviceLike = str | Device | None

_NO_DEVICE = "it found no device"

_refusals: dict[Device, str] = {}  # Of the devices that "auto" tried to open.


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
    """Yield the devices of a kind or back end, loading no more back ends than are consumed.

    Those of a back end may have defects, so that each keeps its number.
    """
    for backend in INSTALL_HINTS:
        if name == backend:
            yield from _probe(backend)[0]
        elif name == "gpu" or (name == "cpu" and backend != "cuda"):
            yield from (
                each for each in _probe(backend)[0] if each.kind == name and not each.defect
            )


def _by_preference() -> Iterator[Device]:
    yield from (gpu for gpu in _matching("gpu") if gpu.has_float64 and not gpu.is_integrated)
    yield from (gpu for gpu in _matching("gpu") if gpu.has_float64 and gpu.is_integrated)
    yield from _matching("cpu")
    slow = (gpu for gpu in _matching("gpu") if not gpu.has_float64)
    yield from sorted(slow, key=lambda gpu: gpu.is_integrated)


def _opens(device: Device) -> bool:
    """A GPU may be full, or reserved for another process."""
    try:
        return device.kind == "cpu" or device.queue is not None
    except DeviceError as error:
        _refusals[device] = str(error)
        return False


@cache
def _find(name: str) -> Device:
    family, _, number = name.partition(":")
    if family == "auto":
        found = next(filter(_opens, _by_preference()), None)
    else:
        found = next(islice(_matching(family), int(number or 0), None), None)
    if found is None:
        raise DeviceError(f"No device matches {name!r}.\n{describe_backends()}")
    if found.defect:
        raise DeviceError(_described(found))
    return found


def devices() -> list[Device]:
    """List the devices that can run kernels, of every back end that is installed."""
    refuse_after_fork()
    return [
        device for backend in INSTALL_HINTS for device in _probe(backend)[0] if not device.defect
    ]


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
    traits = attrgetter("kind", "has_float64", "defect")
    return [other for other in _matching(device.backend) if traits(other) == traits(device)]


def _described(device: Device) -> str:
    if device.defect:
        return f"{device} can't be used: {device.defect}."
    return _refusals.get(device, str(device))


def describe_backends() -> str:
    """Return a report of each back end's devices, or of why it has none and what to do."""
    next(filter(_opens, _by_preference()), None)  # This finds the devices that "auto" skips.
    lines: list[str] = []
    for backend, hint in INSTALL_HINTS.items():
        found, reason = _probe(backend)
        lines += map(_described, found)
        if not found:
            lines += [f"{backend}: missing, because {reason}.", f"  {hint}"]
    if not all(_probe(name)[0] for name in INSTALL_HINTS) and (advice := address_space_advice()):
        lines.append(advice)
    return "\n".join(lines)
