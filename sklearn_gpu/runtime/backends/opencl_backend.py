"""Any OpenCL device, through pyopencl."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from platform import machine
from typing import Any

import numpy as np
import pyopencl as cl

from ..device import Device
from ..dialects import to_opencl
from ..errors import LOCAL_BYTES, WORK_ITEMS, CompileError, check_limit
from . import Pointer


@dataclass
class _Block:
    buffer: Any
    host: np.ndarray | None = None


def _cl_devices() -> list[Any]:
    return [device for platform in cl.get_platforms() for device in platform.get_devices()]


def _is_x86(device: Any) -> bool:
    is_llvm = device.platform.name.startswith(("Portable Computing Language", "Intel"))
    return is_llvm and device.type == cl.device_type.CPU and machine() in ("x86_64", "AMD64")


def list_devices() -> list[Device]:
    return [
        Device(
            backend="opencl",
            index=index,
            kind="gpu" if found.type & cl.device_type.GPU else "cpu",
            name=found.name.strip(),
            compute_units=found.max_compute_units,
            vector_width=found.native_vector_width_int,
            max_group_size=found.max_work_group_size,
            local_memory=found.local_mem_size,
            total_memory=found.global_mem_size,
            has_float64=bool(found.double_fp_config),
            is_x86=_is_x86(found),
        )
        for index, found in enumerate(_cl_devices())
    ]


class OpenCLQueue:
    def __init__(self, device: Device) -> None:
        self._cl_device = _cl_devices()[device.index]
        self._context = cl.Context([self._cl_device])
        self._queue = cl.CommandQueue(self._context)
        # An OpenCL kernel holds its arguments between being given them and being submitted.
        self._launch_lock = threading.Lock()
        self._shares_memory = device.kind == "cpu"

    def allocate(self, n_bytes: int, host_visible: bool) -> _Block:
        if n_bytes > self._cl_device.max_mem_alloc_size:
            raise MemoryError
        flags = cl.mem_flags.READ_WRITE | (cl.mem_flags.ALLOC_HOST_PTR if host_visible else 0)
        try:
            block = _Block(cl.Buffer(self._context, flags, n_bytes))
            if host_visible:
                access = cl.map_flags.READ | cl.map_flags.WRITE
                block.host, _ = cl.enqueue_map_buffer(
                    self._queue, block.buffer, access, 0, (n_bytes,), np.uint8
                )
            else:  # Drivers allocate at first use, and this is where a failure belongs.
                self.zero(Pointer(block, 0, 1), 1)
        except cl.Error as error:
            raise MemoryError from error
        return block

    def free(self, block: _Block) -> None:
        self.wait()  # The buffer frees itself with its last reference.

    def borrow(self, array: np.ndarray) -> _Block | None:
        if not self._shares_memory or array.nbytes > self._cl_device.max_mem_alloc_size:
            return None
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
        return _Block(cl.Buffer(self._context, flags, hostbuf=array), array.view(np.uint8))

    def host_view(self, block: _Block) -> np.ndarray:
        assert block.host is not None
        return block.host

    def write(self, target: Pointer, array: np.ndarray) -> None:
        cl.enqueue_copy(self._queue, target.block.buffer, array, dst_offset=target.byte_offset)

    def read(self, source: Pointer, array: np.ndarray) -> None:
        cl.enqueue_copy(self._queue, array, source.block.buffer, src_offset=source.byte_offset)

    def read_later(self, source: Pointer, array: np.ndarray) -> Callable[[], None]:
        self.read(source, array)
        return lambda: None

    def copy(self, source: Pointer, target: Pointer, n_bytes: int) -> None:
        cl.enqueue_copy(
            self._queue,
            target.block.buffer,
            source.block.buffer,
            byte_count=n_bytes,
            src_offset=source.byte_offset,
            dst_offset=target.byte_offset,
        )

    def zero(self, target: Pointer, n_bytes: int) -> None:
        buffer = target.block.buffer
        cl.enqueue_fill_buffer(self._queue, buffer, np.uint8(0), target.byte_offset, n_bytes)

    def compile(self, source: str, group_size: int) -> dict[str, Any]:
        program = cl.Program(self._context, to_opencl(source, group_size))
        try:
            program.build(["-w"])
        except cl.RuntimeError as error:
            raise CompileError(str(error)) from None
        kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
        device, query = self._cl_device, cl.kernel_work_group_info
        for name, kernel in kernels.items():
            most_items = kernel.get_work_group_info(query.WORK_GROUP_SIZE, device)
            local_bytes = kernel.get_work_group_info(query.LOCAL_MEM_SIZE, device)
            check_limit(device.name, name, WORK_ITEMS, group_size, most_items)
            check_limit(device.name, name, LOCAL_BYTES, local_bytes, device.local_mem_size)
        return kernels

    def launch(self, kernel: Any, n_groups: int, group_size: int, arguments: Sequence[Any]) -> None:
        values = []
        for argument in arguments:
            if isinstance(argument, Pointer):
                values += [argument.block.buffer, np.int64(argument.offset)]
            else:
                values.append(bytes(argument))
        with self._launch_lock:
            for position, value in enumerate(values):
                kernel.set_arg(position, value)
            cl.enqueue_nd_range_kernel(self._queue, kernel, (n_groups * group_size,), (group_size,))

    def wait(self) -> None:
        self._queue.finish()

    wait_for_device = wait


open_queue = OpenCLQueue
