"""NVIDIA GPUs, through cuda-core."""

import ctypes
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from cuda import core
from cuda.bindings import driver

from ..device import Device
from ..dialects import kernel_signatures
from ..replay import Command
from . import Pointer, Scalar
from .cuda_compiler import cached_cubin, defect_of
from .cuda_driver import (
    Kernel,
    ParameterTable,
    PrimaryContext,
    Returned,
    address_of,
    beside_captures,
    checked,
    new_event,
    new_stream,
)
from .cuda_graph import Graph
from .cuda_staging import CHUNK_BYTES, Stager
from .cuda_timeline import Timeline, Use

# A source that needs more than 48 KiB of shared memory says so with this macro.
_DYNAMIC_SHARED = re.compile(r"^#define DYNAMIC_SHARED_BYTES (\d+)$", re.MULTILINE)
_LANES = {75: 64, 80: 64}  # Of float32 in a multiprocessor, by compute capability. Others have 128.


class Block(NamedTuple):
    address: int
    n_bytes: int
    use: Use
    host_visible: bool = False


def list_devices() -> list[Device]:
    checked(driver.cuInit(0))
    driver_version = checked(driver.cuDriverGetVersion())
    return [
        Device(
            backend="cuda",
            index=found.device_id,
            kind="gpu",
            name=found.name,
            compute_units=found.properties.multiprocessor_count,
            vector_width=1,
            max_group_size=found.properties.max_threads_per_block,
            local_memory=found.properties.max_shared_memory_per_block_optin,
            total_memory=checked(driver.cuDeviceTotalMem(found.device_id)),
            compute_capability=int(found.arch),
            unit_speed=_LANES.get(int(found.arch), 128) * found.properties.clock_rate / 1e6,
            float64_slowdown=found.properties.single_to_double_precision_perf_ratio,
            is_integrated=bool(found.properties.integrated),
            defect=defect_of(int(found.arch), driver_version),
        )
        for found in core.Device.get_all_devices()
    ]


class CudaQueue:
    def __init__(self, device: Device) -> None:
        self._device = list_devices()[device.index]  # As it is, whatever a copy of it claims.
        self.context = PrimaryContext(device.index)
        with self.context:
            self.stream = new_stream()
            self.timeline = Timeline(self.stream)
            self._stager = Stager(self.context, self.stream)
            self._marks = [new_event(), new_event()]

    def _call(self, function: Callable[..., Returned], *arguments: object) -> Any:
        return checked(self.context.call(function, *arguments))

    def allocate(self, n_bytes: int, host_visible: bool) -> Block:
        if host_visible:
            return Block(self._call(driver.cuMemHostAlloc, n_bytes, 0), n_bytes, Use(), True)
        if n_bytes > self._device.total_memory:
            raise MemoryError
        return Block(int(self._call(driver.cuMemAlloc, n_bytes)), n_bytes, Use())

    def free(self, block: Block) -> None:
        self.wait()
        free = driver.cuMemFreeHost if block.host_visible else driver.cuMemFree
        self._call(beside_captures, free, block.address)

    def free_memory(self) -> int:
        return int(self._call(driver.cuMemGetInfo))

    def expect_upload(self) -> None:
        """Let an upload that another thread is about to start overtake the work queued from now."""
        with self.context:
            self.timeline.end_epoch()

    def borrow(self, array: np.ndarray) -> None:
        return None

    def host_view(self, block: Block) -> np.ndarray:
        return np.ctypeslib.as_array((ctypes.c_uint8 * block.n_bytes).from_address(block.address))

    def write(self, target: Pointer, array: np.ndarray) -> None:
        if array.nbytes > CHUNK_BYTES and not target.block.host_visible:
            list(self.write_in_pieces(target, array, [array.nbytes]))
        else:
            # The driver reads pageable memory before it returns, but the caller's may be pinned.
            pageable = array.copy()
            self._move(pageable.ctypes.data, address_of(target), array.nbytes)
            self._note_use([target])

    def write_in_pieces(
        self, target: Pointer, array: np.ndarray, ends: Sequence[int]
    ) -> Iterator[int]:
        with self.context:
            self.timeline.hold_back(self._stager.upload_stream, target.block.use)
        yield from self._stager.upload(array.ctypes.data, address_of(target), ends)

    def read(self, source: Pointer, array: np.ndarray) -> None:
        if array.nbytes > CHUNK_BYTES and not source.block.host_visible:
            self._stager.download(address_of(source), array.ctypes.data, array.nbytes)
            return
        self._move(address_of(source), array.ctypes.data, array.nbytes)
        self.wait()

    def read_later(self, source: Pointer, array: np.ndarray) -> Callable[[], None]:
        finish = self._stager.download_later(address_of(source), array)
        self._note_use([source])
        return finish

    def _note_use(self, arguments: Sequence[Pointer | Scalar]) -> None:
        for argument in arguments:
            if type(argument) is Pointer:
                argument.block.use.epoch = self.timeline.epoch

    def _move(self, source: int, target: int, n_bytes: int) -> None:
        self._call(driver.cuMemcpyAsync, target, source, n_bytes, self.stream)

    def copy(self, source: Pointer, target: Pointer, n_bytes: int) -> None:
        self._move(address_of(source), address_of(target), n_bytes)
        self._note_use([source, target])

    def zero(self, target: Pointer, n_bytes: int) -> None:
        self._call(driver.cuMemsetD8Async, address_of(target), 0, n_bytes, self.stream)
        self._note_use([target])

    def compile(self, source: str, group_size: int) -> dict[str, Kernel]:
        cubin = cached_cubin(source, group_size, self._device.compute_capability)
        dynamic = _DYNAMIC_SHARED.search(source)
        shared_bytes = int(dynamic[1]) if dynamic else 0
        most_shared = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        kernels = {}
        with self.context:
            code = core.ObjectCode.from_cubin(cubin)
            for name in kernel_signatures(source):
                status, handle = driver.cuLibraryGetKernel(code.handle, name.encode())
                if status == driver.CUresult.CUDA_ERROR_NOT_FOUND:  # The preprocessor removed it.
                    continue
                function = checked(driver.cuKernelGetFunction(checked((status, handle))))
                if shared_bytes:
                    checked(driver.cuFuncSetAttribute(function, most_shared, shared_bytes))
                kernels[name] = (function, shared_bytes, code)
        return kernels

    def resident_groups(self, kernel: Kernel, group_size: int) -> int:
        function, shared_bytes, _ = kernel
        occupancy = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor
        return int(self._call(occupancy, function, group_size, shared_bytes))

    def launch(
        self, kernel: Kernel, n_groups: int, group_size: int, arguments: Sequence[Pointer | Scalar]
    ) -> None:
        function, shared_bytes, _ = kernel
        geometry, table = (
            (n_groups, 1, 1, group_size, 1, 1, shared_bytes),
            ParameterTable(arguments),
        )
        self._call(driver.cuLaunchKernel, function, *geometry, self.stream, table.address, 0)
        self._note_use(arguments)

    def chain(self, commands: Sequence[Command]) -> Callable[[], None]:
        """Return what submits these commands in one call."""
        graph = Graph(commands, self.context)

        def submit() -> None:
            self._call(driver.cuGraphLaunch, graph.executable, self.stream)
            self.timeline.of_any_block.epoch = self.timeline.epoch

        return submit

    def wait(self) -> None:
        self._call(beside_captures, driver.cuStreamSynchronize, self.stream)

    def catch_up(self) -> None:
        """Wait for the work from before the last call. What came since keeps the GPU busy."""
        with self.context:
            earlier, latest = self._marks = self._marks[::-1]
            checked(driver.cuEventRecord(latest, self.stream))
            checked(beside_captures(driver.cuEventSynchronize, earlier))

    def wait_for_device(self) -> None:
        self._call(driver.cuCtxSynchronize)


open_queue = CudaQueue
