"""Any OpenCL device, through pyopencl.

OpenCL forbids commands on a buffer while it is mapped, and NumPy may view a host-visible block at
any time. So such a block is the memory of a buffer that stays mapped and that no command names.
Copies use it as their host side, and a kernel works on a temporary copy of it. Whatever touches
it is done when it returns, so no command in the queue is ever pending on it.
"""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from platform import machine
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.characterize import has_src_build_cache

from ..device import Device
from ..dialects import kernel_signatures, to_opencl, with_true_lines
from ..driver_calls import check_room_to_compile
from ..errors import LOCAL_BYTES, WORK_ITEMS, CompileError, OutOfMemoryError, check_limit
from . import Pointer, Scalar
from .backlog import Backlog
from .binary_cache import build_cached

_LEAST_MEGAHERTZ = 500  # Some drivers report the idle clock, or none.


@dataclass(eq=False)
class _Block:
    """`buffer` is for commands, and None in a host-visible block. `host` is its bytes, if any."""

    buffer: cl.Buffer | None
    host: np.ndarray | None = None


_Kernel = tuple[cl.Kernel, list[bool]]  # And whether each of its pointers is const.


def _host_bytes(place: Pointer, n_bytes: int) -> np.ndarray:
    return place.block.host[place.byte_offset :][:n_bytes]


def _cl_devices() -> list[cl.Device]:
    return [device for platform in cl.get_platforms() for device in platform.get_devices()]


def _is_x86(device: cl.Device) -> bool:
    is_llvm = device.platform.name.startswith(("Portable Computing Language", "Intel"))
    return is_llvm and device.type == cl.device_type.CPU and machine() in ("x86_64", "AMD64")


def _gpu_traits(device: cl.Device) -> dict[str, Any]:
    """OpenCL tells neither a unit's lanes nor float64's speed, so these are a maker's least."""
    if not device.type & cl.device_type.GPU:
        return {}
    lanes = 64 if device.vendor.startswith(("NVIDIA", "Advanced Micro", "AMD", "Apple")) else 8
    return {
        "unit_speed": lanes * max(device.max_clock_frequency, _LEAST_MEGAHERTZ) / 1000,
        "float64_slowdown": 32,
        "is_integrated": bool(device.host_unified_memory),
    }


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
            driver=f"{found.driver_version} {found.platform.version}",
            **_gpu_traits(found),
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
        # A kernel's copy of a host block must be back before anything else writes to the block.
        self._host_lock = threading.RLock()
        self._shares_memory = device.kind == "cpu"
        self._backlog = Backlog() if device.kind == "cpu" else None

    def allocate(self, n_bytes: int, host_visible: bool) -> _Block:
        if n_bytes > self._cl_device.max_mem_alloc_size:
            raise MemoryError
        flags = cl.mem_flags.READ_WRITE | (cl.mem_flags.ALLOC_HOST_PTR if host_visible else 0)
        try:
            buffer = cl.Buffer(self._context, flags, n_bytes)
            if host_visible:
                access = cl.map_flags.READ | cl.map_flags.WRITE
                host, _ = cl.enqueue_map_buffer(self._queue, buffer, access, 0, (n_bytes,), "u1")
                return _Block(None, host)  # The array keeps the buffer, and unmaps it in the end.
            # Drivers allocate at first use, and this is where a failure belongs.
            cl.enqueue_fill_buffer(self._queue, buffer, np.uint8(0), 0, 1)
        except cl.Error as error:
            raise MemoryError from error
        return _Block(buffer)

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
        if target.block.buffer is None:
            with self._host_lock:
                _host_bytes(target, array.nbytes)[:] = array.view(np.uint8)
        else:
            cl.enqueue_copy(self._queue, target.block.buffer, array, dst_offset=target.byte_offset)

    def read(self, source: Pointer, array: np.ndarray) -> None:
        if source.block.buffer is None:
            array.view(np.uint8)[:] = _host_bytes(source, array.nbytes)
        else:
            cl.enqueue_copy(self._queue, array, source.block.buffer, src_offset=source.byte_offset)

    def read_later(self, source: Pointer, array: np.ndarray) -> Callable[[], None]:
        self.read(source, array)
        return lambda: None

    def copy(self, source: Pointer, target: Pointer, n_bytes: int) -> None:
        if source.block.buffer is None:
            self.write(target, _host_bytes(source, n_bytes))
        elif target.block.buffer is None:
            with self._host_lock:
                self.read(source, _host_bytes(target, n_bytes))
        else:
            event = cl.enqueue_copy(
                self._queue,
                target.block.buffer,
                source.block.buffer,
                byte_count=n_bytes,
                src_offset=source.byte_offset,
                dst_offset=target.byte_offset,
            )
            self._note(event)

    def zero(self, target: Pointer, n_bytes: int) -> None:
        if (buffer := target.block.buffer) is None:
            with self._host_lock:
                _host_bytes(target, n_bytes)[:] = 0
        else:
            start = target.byte_offset
            self._note(cl.enqueue_fill_buffer(self._queue, buffer, np.uint8(0), start, n_bytes))

    def _build(self, code: str | bytes) -> cl._cl._Program:
        # Beneath cl.Program.build, which warns of any log. Some drivers write one despite -w.
        devices, program = [self._cl_device], None
        try:
            program = cl._cl._Program(
                self._context, *((code,) if isinstance(code, str) else (devices, [code]))
            )
            program._build(options=b"-w", devices=devices)
        except cl.Error as error:
            if program is None or not isinstance(code, str):
                raise CompileError(str(error)) from None
            log = program.get_build_info(self._cl_device, cl.program_build_info.LOG)
            raise CompileError(with_true_lines(log.strip() or str(error), code)) from None
        return program

    def _program(self, source: str) -> cl._cl._Program:
        device = self._cl_device
        if has_src_build_cache(device) or os.environ.get("PYOPENCL_NO_CACHE"):
            return self._build(source)
        driver = f"{device.name} {device.driver_version} {device.platform.version}"
        return build_cached(
            driver, source, self._build, lambda built: built.get_info(cl.program_info.BINARIES)[0]
        )

    def compile(self, source: str, group_size: int) -> dict[str, _Kernel]:
        check_room_to_compile()
        program = self._program(to_opencl(source, group_size))
        kernels = {kernel.function_name: kernel for kernel in cl.Program(program).all_kernels()}
        device, query = self._cl_device, cl.kernel_work_group_info
        for name, kernel in kernels.items():
            most_items = kernel.get_work_group_info(query.WORK_GROUP_SIZE, device)
            local_bytes = kernel.get_work_group_info(query.LOCAL_MEM_SIZE, device)
            check_limit(device.name, name, WORK_ITEMS, group_size, most_items)
            check_limit(device.name, name, LOCAL_BYTES, local_bytes, device.local_mem_size)
        return {
            name: (kernels[name], [p.is_const for p in parameters if p.is_pointer])
            for name, parameters in kernel_signatures(source).items()
            if name in kernels
        }

    def launch(
        self, kernel: _Kernel, n_groups: int, group_size: int, arguments: Sequence[Pointer | Scalar]
    ) -> None:
        cl_kernel, are_const = kernel
        blocks = [argument.block for argument in arguments if isinstance(argument, Pointer)]
        on_host = [block for block in blocks if block.buffer is None]
        if not on_host:
            self._enqueue(cl_kernel, n_groups, group_size, arguments, {})
            return
        written = {block for block, is_const in zip(blocks, are_const, strict=True) if not is_const}
        with self._host_lock:
            copies = {block: self._copy_to_device(block) for block in set(on_host)}
            self._enqueue(cl_kernel, n_groups, group_size, arguments, copies)
            for block in written & copies.keys():
                self.read(Pointer(copies[block], 0, 1), block.host)

    def _copy_to_device(self, block: _Block) -> _Block:
        host = self.host_view(block)
        try:
            copy = self.allocate(host.nbytes, host_visible=False)
        except MemoryError:
            raise OutOfMemoryError(
                f"Could not allocate {host.nbytes:,} bytes on {self._cl_device.name.strip()}, "
                "for a kernel's copy of a tensor in host memory."
            ) from None
        self.write(Pointer(copy, 0, 1), host)
        return copy

    def _enqueue(
        self,
        kernel: cl.Kernel,
        n_groups: int,
        group_size: int,
        arguments: Sequence[Pointer | Scalar],
        copies: dict[_Block, _Block],
    ) -> None:
        values = []
        for argument in arguments:
            if isinstance(argument, Pointer):
                block = copies.get(argument.block, argument.block)
                values += [block.buffer, np.int64(argument.offset)]
            else:
                values.append(bytes(argument))
        with self._launch_lock:
            for position, value in enumerate(values):
                kernel.set_arg(position, value)
            ranges = (n_groups * group_size,), (group_size,)
            event = cl.enqueue_nd_range_kernel(self._queue, kernel, *ranges)
        self._note(event)

    def _note(self, event: cl.Event) -> None:
        if self._backlog:
            self._backlog.add(event)

    def wait(self) -> None:
        self._queue.finish()

    wait_for_device = wait


open_queue = OpenCLQueue
