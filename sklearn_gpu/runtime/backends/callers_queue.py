"""Running kernels on the calling thread alone, by Intel's ``cl_intel_exec_by_local_thread``.

An ordinary launch wakes the driver's threads, which spin for a millisecond even if it has no work
for them. So a run of short launches keeps other cores busy, however few its work-groups.
"""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from ctypes import CFUNCTYPE, byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

import dpctl
import dpctl.memory
import dpctl.program

from ..errors import DeviceError
from . import Scalar
from .opencl_compiler import opencl_library
from .sycl_symbols import opencl_handle, sycl_function

_THREAD_LOCAL_EXECUTION = 1 << 31
_DEVICE_PLATFORM = 0x1031
_SetPointer = CFUNCTYPE(c_int, c_void_p, c_uint, c_void_p)


def _check(status: int) -> None:
    if status:
        raise DeviceError(f"Could not launch a kernel on the calling thread: error {status}.")


class CallersQueue:
    """An OpenCL queue in a SYCL queue's context. dpctl would hold the GIL during each kernel."""

    def __init__(self, queue: dpctl.SyclQueue) -> None:
        opencl, platform = opencl_library(), c_void_p()
        context = opencl_handle("context", queue.sycl_context)
        device = opencl_handle("device", queue.sycl_device)
        sycl_function("kernel")  # If it is missing, fail now and not at a launch.
        size = c_size_t(ctypes.sizeof(platform))
        opencl.clGetDeviceInfo(device, _DEVICE_PLATFORM, size, byref(platform), None)
        set_pointer = opencl.clGetExtensionFunctionAddressForPlatform(
            platform, b"clSetKernelArgMemPointerINTEL"
        )
        properties = c_uint64(_THREAD_LOCAL_EXECUTION)
        self._handle = c_void_p(opencl.clCreateCommandQueue(context, device, properties, None))
        if not (set_pointer and self._handle):
            raise OSError("The driver can't run kernels on the calling thread.")
        self._set_pointer = _SetPointer(set_pointer)

    def run(
        self,
        kernel: dpctl.program.SyclKernel,
        values: Sequence[dpctl.memory.MemoryUSMDevice | Scalar],
        n_items: int,
        group_size: int,
    ) -> None:
        """Return when the kernel is done."""
        opencl, shared, status = opencl_library(), opencl_handle("kernel", kernel), c_int()
        own = c_void_p(opencl.clCloneKernel(shared, byref(status)))  # A kernel holds its arguments.
        try:
            _check(status.value)
            for position, value in enumerate(values):
                if isinstance(value, Scalar):
                    size = c_size_t(ctypes.sizeof(value))
                    _check(opencl.clSetKernelArg(own, position, size, byref(value)))
                else:
                    _check(self._set_pointer(own, position, value._pointer))
            sizes = byref(c_size_t(n_items)), byref(c_size_t(group_size))
            _check(opencl.clEnqueueNDRangeKernel(self._handle, own, 1, None, *sizes, 0, None, None))
        finally:
            opencl.clReleaseKernel(own)
            opencl.clReleaseKernel(shared)


def callers_queue(queue: dpctl.SyclQueue) -> CallersQueue | None:
    """Return None if the device or its driver has no such queue."""
    with suppress(AttributeError, OSError):
        if queue.sycl_device.is_cpu:
            return CallersQueue(queue)
    return None
