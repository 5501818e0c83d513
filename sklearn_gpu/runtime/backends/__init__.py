"""One module per vendor library, behind one protocol.

A back end is a module with ``list_devices()`` and ``open_queue(device)``. The rest of the package
treats the blocks and kernels that a queue returns as opaque.
"""

import importlib
import os
from collections.abc import Callable, Sequence
from ctypes import c_double, c_float, c_int32, c_int64, c_uint32, c_uint64
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, Protocol, final

import numpy as np

from ..errors import DeviceError
from .intel_driver import register_cpu_driver
from .thread_limit import limit_drivers

# In order of preference.
INSTALL_HINTS = {
    "cuda": "For NVIDIA GPUs: install a driver for CUDA 13, and run pip install '.[cuda]' in "
    "sklearn_gpu's source folder. With a driver for CUDA 12, the extra is cuda12.",
    "dpctl": "For x86-64 CPUs and Intel GPUs: pip install dpctl intel-opencl-rt, and call "
    "sklearn_gpu.devices() before anything else asks OpenCL for devices.",
    "opencl": "For any other OpenCL device: install its driver, and run "
    "pip install '.[opencl]' in sklearn_gpu's source folder. For an Arm CPU, or a Mac's: "
    "conda install -c conda-forge pocl pyopencl.",
}

Scalar = c_float | c_double | c_int32 | c_uint32 | c_int64 | c_uint64

_is_loaded = _is_forked = False


@final
class Pointer(NamedTuple):
    """A place in a block of memory: `offset` items of `itemsize` bytes from its start."""

    block: Any
    offset: int
    itemsize: int

    @property
    def byte_offset(self) -> int:
        return self.offset * self.itemsize


class ForeignArray(NamedTuple):
    """Another library's device array. Strides count elements, and are None if row-major."""

    block: object
    owner: object
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    read_only: bool
    offset: int = 0


class Queue(Protocol):
    """A device's in-order queue. Host arrays passed to it are flat and contiguous.

    Its blocks and kernels are of classes of its own, and it is given no others.

    It may also have:

    - ``chain(commands)``, which returns a quicker way to submit those again;
    - ``resident_groups(kernel, group_size)``, the work-groups that a compute unit holds at once;
    - ``catch_up()``, which returns when the work from before its last call is done;
    - ``free_memory()``, the bytes that a GPU has free;
    - ``expect_upload()``, which lets the next upload overtake the work queued from now on;
    - ``write_in_pieces(target, array, ends)``, which yields each end, in bytes, once later work
      will see the bytes before it, and goes on copying meanwhile;
    - ``writes_to_borrowed``, which is true if kernels may also write to a borrowed array.
    """

    def allocate(self, n_bytes: int, host_visible: bool) -> object:
        """Return an uninitialised block, or raise ``MemoryError``."""

    def free(self, block: object) -> None:
        """Free a block once the work submitted so far is done."""

    def borrow(self, array: np.ndarray) -> object | None:
        """Return a block that is the array's own memory, or None if kernels can't reach it."""

    def host_view(self, block: object) -> np.ndarray:
        """Return the bytes of a host-visible block."""

    def write(self, target: Pointer, array: np.ndarray) -> None:
        """Copy from the host. The array may change as soon as this returns."""

    def read(self, source: Pointer, array: np.ndarray) -> None:
        """Copy to the host, and wait for it."""

    def read_later(self, source: Pointer, array: np.ndarray) -> Callable[[], None]:
        """Start a copy of at most 4 KiB to the host. Return what waits for that alone."""

    def copy(self, source: Pointer, target: Pointer, n_bytes: int) -> None:
        """Copy between places on the device that don't overlap."""

    def zero(self, target: Pointer, n_bytes: int) -> None:
        """Set bytes to zero."""

    def compile(self, source: str, group_size: int) -> dict[str, object]:
        """Return the kernels of an OpenCL C source by name, or raise ``CompileError``."""

    def launch(
        self, kernel: object, n_groups: int, group_size: int, arguments: Sequence[Pointer | Scalar]
    ) -> None:
        """Submit a kernel."""

    def wait(self) -> None:
        """Return when all submitted work is done."""

    def wait_for_device(self) -> None:
        """Return when other libraries' work on the device is done too, as far as can be known."""


def is_forked() -> bool:
    """Tell whether this process inherited drivers whose threads stayed with its parent."""
    return _is_forked


def _note_fork() -> None:
    global _is_forked
    _is_forked = _is_loaded


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def refuse_after_fork() -> None:
    if _is_forked:
        raise DeviceError(
            "This process was forked after sklearn_gpu had opened a device, and drivers don't "
            "survive a fork. Start workers with spawn: multiprocessing.get_context('spawn'), or "
            "joblib's default."
        )


def load_backend(name: str) -> ModuleType:
    global _is_loaded
    refuse_after_fork()
    _is_loaded = True
    if name != "cuda":
        register_cpu_driver()
        limit_drivers()
    return importlib.import_module(f".{name}_backend", __name__)


@cache
def load_exchange(backend: str) -> ModuleType:
    """Return the module through which a back end shares arrays with other libraries."""
    return importlib.import_module(f".{backend}_exchange", __name__)


def load_dpex_launcher() -> ModuleType:
    return importlib.import_module(".dpex_launcher", __name__)
