"""x86-64 CPUs and Intel GPUs, through dpctl."""

import ctypes
import mmap
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, TypeAlias

import dpctl
import dpctl.memory
import dpctl.program
import numpy as np

from ..device import Device
from ..dialects import kernel_signatures, to_opencl
from ..errors import WORK_ITEMS, DeviceError, check_limit
from ..threads import thread_limit
from . import Pointer, Scalar
from .backlog import Backlog
from .callers_queue import CallersQueue, callers_queue
from .dpctl_compiler import compiler_for
from .intel_driver import elevation_advice

Usm: TypeAlias = (
    dpctl.memory.MemoryUSMDevice | dpctl.memory.MemoryUSMHost | dpctl.memory.MemoryUSMShared
)
_Block: TypeAlias = Usm | np.ndarray
_Kernel = tuple[dpctl.program.SyclKernel, dpctl.program.SyclProgram]

_LARGE_BLOCK = 4 * 2**20
_ZEROS = np.zeros(256, np.uint8)


def _ask_for_huge_pages(address: int, n_bytes: int) -> None:
    """As NumPy does. Faulting in small pages takes longer than most kernels that fill them."""
    skipped = -address % mmap.PAGESIZE
    start, size = ctypes.c_void_p(address + skipped), ctypes.c_size_t(n_bytes - skipped)
    ctypes.CDLL(None).madvise(start, size, mmap.MADV_HUGEPAGE)


def _address(place: Pointer) -> int:
    block = place.block
    start = block.ctypes.data if isinstance(block, np.ndarray) else block._pointer
    return start + place.byte_offset


@cache
def sycl_devices() -> list[dpctl.SyclDevice]:
    # Only SYCL's OpenCL back end compiles source. It lists PoCL too, which lacks USM.
    found = dpctl.get_devices(backend="opencl")
    return [d for d in found if d.has_aspect_usm_device_allocations and (d.is_cpu or d.is_gpu)]


def _vector_width(device: dpctl.SyclDevice) -> int:
    """Intel's CPU driver of 2024, which numba-dpex needs, doesn't know AMD's later CPUs.

    It reports their AVX-512, but compiles for SSE, and aborts the process at any wider kernel.
    """
    width = device.native_vector_width_int
    is_unknown = width == 16 and "AMD" in device.name and device.driver_version < "2025"
    return 4 if is_unknown else width


def _gpu_traits(device: dpctl.SyclDevice) -> dict[str, Any]:
    """dpctl tells neither a unit's lanes nor float64's speed, so these are Intel's least."""
    if device.is_cpu:
        return {}
    # Nor does it tell whose memory a GPU has. Intel's cards are named by a model or a series.
    is_card = re.search(r"\b[AB]\d{2,3}[EM]?\b|Data Center|Xe MAX", device.name)
    return {
        "unit_speed": 8 * max(device.max_clock_frequency, 300) / 1000,
        "float64_slowdown": 32,
        "is_integrated": not is_card,
    }


def list_devices() -> list[Device]:
    if not sycl_devices() and (advice := elevation_advice()):
        raise DeviceError(advice)
    return [
        Device(
            backend="dpctl",
            index=index,
            kind="cpu" if found.is_cpu else "gpu",
            name=found.name.strip(),
            compute_units=found.max_compute_units,
            vector_width=_vector_width(found),
            max_group_size=found.max_work_group_size,
            local_memory=found.local_mem_size,
            total_memory=found.global_mem_size,
            has_float64=found.has_aspect_fp64,
            is_x86=found.is_cpu,
            driver=found.driver_version,
            **_gpu_traits(found),
        )
        for index, found in enumerate(sycl_devices())
    ]


class DpctlQueue:
    """Its blocks are USM allocations or, borrowed on a CPU, NumPy arrays."""

    def __init__(self, device: Device) -> None:
        self._sycl_device = sycl_devices()[device.index]
        self.sycl_queue = dpctl.SyclQueue(self._sycl_device, property="in_order")
        self._build = compiler_for(self.sycl_queue)
        self.writes_to_borrowed = self._sycl_device.is_cpu
        self._backlog = Backlog() if self._sycl_device.is_cpu else None
        # Kernels accept only USM pointers, so a borrowed array is an offset from this one.
        self._anchor = dpctl.memory.MemoryUSMDevice(64, alignment=64, queue=self.sycl_queue)

    @cached_property
    def _callers_queue(self) -> CallersQueue | None:
        return callers_queue(self.sycl_queue)

    def _alone(self) -> CallersQueue | None:
        """Under a limit of one core, finish the queued work and return this thread's way to go on.

        Copies then avoid the driver too, since they would wake its threads.
        """
        if not (self._sycl_device.is_cpu and thread_limit() == 1 and self._callers_queue):
            return None
        self.sycl_queue.wait()
        return self._callers_queue

    def allocate(self, n_bytes: int, host_visible: bool) -> Usm:
        kind = dpctl.memory.MemoryUSMHost if host_visible else dpctl.memory.MemoryUSMDevice
        try:
            block = kind(n_bytes, alignment=64, queue=self.sycl_queue)
        except (dpctl.memory.USMAllocationError, OverflowError) as error:
            raise MemoryError from error
        if self._sycl_device.is_cpu and n_bytes >= _LARGE_BLOCK and sys.platform == "linux":
            _ask_for_huge_pages(block._pointer, n_bytes)
        return block

    def free(self, block: _Block) -> None:
        self.wait()  # The block frees itself with its last reference.

    def borrow(self, array: np.ndarray) -> np.ndarray | None:
        return array.view(np.uint8) if self._sycl_device.is_cpu else None

    def host_view(self, block: _Block) -> np.ndarray:
        return block if isinstance(block, np.ndarray) else np.frombuffer(block, np.uint8)

    def _span(self, place: Pointer, n_bytes: int) -> Any:
        block, start = place.block, place.byte_offset
        if isinstance(block, np.ndarray):
            return block[start : start + n_bytes]
        interface = block.__sycl_usm_array_interface__ | {"offset": start, "shape": (n_bytes,)}
        return dpctl.memory.as_usm_memory(SimpleNamespace(__sycl_usm_array_interface__=interface))

    def _from(self, place: Pointer, n_bytes: int) -> _Block:
        """For calls that take a size. A span costs more to make than a small copy takes."""
        return self._span(place, n_bytes) if place.offset else place.block

    def write(self, target: Pointer, array: np.ndarray) -> None:
        if self._alone():
            ctypes.memmove(_address(target), array.ctypes.data, array.nbytes)
            return
        array = array.view(np.uint8)  # The dpctl that numba-dpex needs copies nothing else.
        self.sycl_queue.memcpy(self._from(target, array.nbytes), array, array.nbytes)

    def read(self, source: Pointer, array: np.ndarray) -> None:
        if self._alone():
            ctypes.memmove(array.ctypes.data, _address(source), array.nbytes)
            return
        self.sycl_queue.memcpy(array.view(np.uint8), self._from(source, array.nbytes), array.nbytes)

    def read_later(self, source: Pointer, array: np.ndarray) -> Callable[[], None]:
        self.read(source, array)
        return lambda: None

    def copy(self, source: Pointer, target: Pointer, n_bytes: int) -> None:
        if self._alone():
            ctypes.memmove(_address(target), _address(source), n_bytes)
            return
        self.sycl_queue.memcpy(self._from(target, n_bytes), self._from(source, n_bytes), n_bytes)

    def zero(self, target: Pointer, n_bytes: int) -> None:
        if self._alone():
            ctypes.memset(_address(target), 0, n_bytes)
        elif n_bytes <= len(_ZEROS):
            self.write(target, _ZEROS[:n_bytes])
        else:
            self._span(target, n_bytes).memset()

    def compile(self, source: str, group_size: int) -> dict[str, _Kernel]:
        program = self._build(to_opencl(source, group_size))
        names = filter(program.has_sycl_kernel, kernel_signatures(source))
        kernels = {name: (program.get_sycl_kernel(name), program) for name in names}
        for name, (kernel, _) in kernels.items():
            check_limit(
                self._sycl_device.name, name, WORK_ITEMS, group_size, kernel.work_group_size
            )
        return kernels

    def launch(
        self, kernel: _Kernel, n_groups: int, group_size: int, arguments: Sequence[Pointer | Scalar]
    ) -> None:
        values: list[Usm | Scalar] = []
        for argument in arguments:
            if not isinstance(argument, Pointer):
                values.append(argument)
                continue
            block, offset, itemsize = argument
            if isinstance(block, np.ndarray):
                offset += (block.ctypes.data - self._anchor._pointer) // itemsize
                block = self._anchor
            values += [block, ctypes.c_int64(offset)]
        if alone := self._alone():
            alone.run(kernel[0], values, n_groups * group_size, group_size)
            return
        ranges = [n_groups * group_size], [group_size]
        event = self.sycl_queue.submit_async(kernel[0], values, *ranges)
        if self._backlog:
            self._backlog.add(event)

    def wait(self) -> None:
        self.sycl_queue.wait()

    wait_for_device = wait


open_queue = DpctlQueue
