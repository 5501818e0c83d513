"""Which device a worker uses, and the thread that drives it."""

import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from distributed import Client, Scheduler, get_worker

from ..runtime import Device, config_context, get_config, resolve_device
from ..runtime.discovery import devices_like
from ..runtime.float_mode import standard_float_mode

T = TypeVar("T")

# Each vendor's way of hiding or reordering devices. Workers that differ here number them apart.
_DEVICE_FILTERS = (
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ONEAPI_DEVICE_SELECTOR",
    "ZE_AFFINITY_MASK",
)
_UNSET = ("auto", -1)

# In a scheduler's process: each worker's group, and its number there.
_seating: WeakKeyDictionary[Scheduler, dict[str, tuple[object, int]]] = WeakKeyDictionary()
_seats: dict[str, int] = {}
_threads: dict[Device, ThreadPoolExecutor] = {}
_lock = threading.Lock()


def take_seat(address: str, view: tuple[str | None, ...], dask_scheduler: Scheduler) -> int:
    """Give a worker the least number that is free among those that see the same devices.

    The scheduler runs this, so no two get one number, and a dead worker's is free again.
    """
    workers = dask_scheduler.workers
    group = workers[address].host, tuple(view)
    earlier = _seating.get(dask_scheduler, {})
    seats = _seating[dask_scheduler] = {name: earlier[name] for name in earlier if name in workers}
    free = next(number for number in itertools.count() if (group, number) not in seats.values())
    return seats.setdefault(address, (group, free))[1]


def _seat() -> int:
    try:
        worker = get_worker()
    except ValueError:  # One of Dask's local schedulers runs this task.
        return 0
    if worker.address not in _seats:
        view = tuple(map(os.environ.get, _DEVICE_FILTERS))
        # get_client would leave a client behind, as the default of the worker's process.
        options = {"security": worker.security, "set_as_default": False}
        with Client(worker.scheduler.address, **options) as client:
            _seats[worker.address] = client.run_on_scheduler(take_seat, worker.address, view)
    return _seats[worker.address]


def own_device(asked: str | Device) -> Device:
    """Return this worker's device. Unless the client asks for one, its own setting counts."""
    name = get_config()["device"] if asked == "auto" else asked
    device = resolve_device(name)
    if isinstance(name, Device) or ":" in name or device.kind != "gpu":
        return device
    gpus = devices_like(device)
    return gpus[_seat() % len(gpus)] if len(gpus) > 1 else device


def _run(config: dict[str, Any], function: Callable[..., T], *arguments: object) -> T:
    device = own_device(config.get("device", "auto"))
    settings: dict[str, Any] = config | {"device": device, "progress": False}

    def job() -> T:
        with config_context(**settings), standard_float_mode():
            return function(*arguments)

    # Recorded launches use their thread's work buffers, so only that thread may replay them.
    with _lock:
        if device not in _threads:
            _threads[device] = ThreadPoolExecutor(1, "sklearn_gpu")
    return _threads[device].submit(job).result()


def on_worker_device(function: Callable[..., T]) -> Callable[..., T]:
    """Make a task that runs on its worker's device. Settings made here override the worker's."""
    chosen = {name: value for name, value in get_config().items() if value not in _UNSET}
    return partial(_run, chosen, function)
