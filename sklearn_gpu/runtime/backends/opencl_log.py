"""The compiler's log, which dpctl discards, fetched by compiling again through OpenCL itself."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint64, c_void_p

_DEVICE_TYPE_ALL = 0xFFFFFFFF
_DEVICE_NAME = 0x102B
_PROGRAM_BUILD_LOG = 0x1183
_MOST_HANDLES = 64


def _find_device(opencl: ctypes.CDLL, name: str) -> c_void_p | None:
    platforms, n_platforms = (c_void_p * _MOST_HANDLES)(), c_uint()
    opencl.clGetPlatformIDs(_MOST_HANDLES, platforms, byref(n_platforms))
    for platform in platforms[: n_platforms.value]:
        found, n_found = (c_void_p * _MOST_HANDLES)(), c_uint()
        opencl.clGetDeviceIDs(
            c_void_p(platform), c_uint64(_DEVICE_TYPE_ALL), _MOST_HANDLES, found, byref(n_found)
        )
        for device in map(c_void_p, found[: n_found.value]):
            text = ctypes.create_string_buffer(1024)
            opencl.clGetDeviceInfo(device, _DEVICE_NAME, c_size_t(len(text)), text, None)
            if text.value.decode().strip() == name.strip():
                return device
    return None


def build_log(device_name: str, source: str) -> str:
    opencl = ctypes.CDLL("OpenCL.dll" if sys.platform == "win32" else "libOpenCL.so.1")
    device = _find_device(opencl, device_name)
    if device is None:
        return "The kernel did not compile, and the driver gave no log."
    opencl.clCreateContext.restype = opencl.clCreateProgramWithSource.restype = c_void_p
    context = c_void_p(opencl.clCreateContext(None, 1, byref(device), None, None, None))
    text = c_char_p(source.encode())
    program = c_void_p(opencl.clCreateProgramWithSource(context, 1, byref(text), None, None))
    opencl.clBuildProgram(program, 1, byref(device), b"-w", None, None)
    size = c_size_t()
    opencl.clGetProgramBuildInfo(program, device, _PROGRAM_BUILD_LOG, c_size_t(), None, byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    opencl.clGetProgramBuildInfo(program, device, _PROGRAM_BUILD_LOG, size, log, None)
    opencl.clReleaseProgram(program)
    opencl.clReleaseContext(context)
    return log.value.decode(errors="replace")
