"""OpenCL's compiler through ctypes, for what dpctl leaves out: the log, and binaries."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache

from ..driver_calls import check_room_to_compile
from ..errors import CompileError

_DEVICE_TYPE_ALL = 0xFFFFFFFF
_DEVICE_NAME = 0x102B
_PROGRAM_BINARY_SIZES, _PROGRAM_BINARIES, _PROGRAM_BUILD_LOG = 0x1165, 0x1166, 0x1183
_MOST_HANDLES = 64
_RETURN_POINTERS = (
    "clCloneKernel",
    "clCreateCommandQueue",
    "clCreateContext",
    "clCreateProgramWithBinary",
    "clCreateProgramWithSource",
    "clGetExtensionFunctionAddressForPlatform",
)
_NO_LOG = "The kernel did not compile, and the driver gave no log."


@cache
def opencl_library() -> ctypes.CDLL:
    opencl = ctypes.CDLL("OpenCL.dll" if sys.platform == "win32" else "libOpenCL.so.1")
    for name in _RETURN_POINTERS:
        getattr(opencl, name).restype = c_void_p
    return opencl


def _log_of(program: c_void_p, device: c_void_p) -> str:
    query, size = opencl_library().clGetProgramBuildInfo, c_size_t()
    query(program, device, _PROGRAM_BUILD_LOG, c_size_t(), None, byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    query(program, device, _PROGRAM_BUILD_LOG, size, log, None)
    return log.value.decode(errors="replace") or _NO_LOG


def build(context: c_void_p, device: c_void_p, code: str | bytes) -> c_void_p:
    """Build source, or a binary, and return a program for the caller to release."""
    opencl = opencl_library()
    if isinstance(code, str):
        check_room_to_compile()
        text = c_char_p(code.encode())
        handle = opencl.clCreateProgramWithSource(context, 1, byref(text), None, None)
    else:
        binary = byref(c_size_t(len(code))), byref(c_char_p(code))
        handle = opencl.clCreateProgramWithBinary(context, 1, byref(device), *binary, None, None)
    if not handle:
        raise CompileError(_NO_LOG)
    program = c_void_p(handle)
    if opencl.clBuildProgram(program, 1, byref(device), b"-w", None, None):
        log = _log_of(program, device)
        release(program)
        raise CompileError(log)
    return program


def release(program: c_void_p) -> None:
    opencl_library().clReleaseProgram(program)


def binary_of(program: c_void_p, position: int, n_devices: int) -> bytes:
    """Return the binary for the device at `position` among those of the program's context."""
    query = opencl_library().clGetProgramInfo
    sizes, places = (c_size_t * n_devices)(), (c_void_p * n_devices)()
    query(program, _PROGRAM_BINARY_SIZES, c_size_t(ctypes.sizeof(sizes)), sizes, None)
    binary = ctypes.create_string_buffer(sizes[position])
    places[position] = ctypes.addressof(binary)
    failed = query(program, _PROGRAM_BINARIES, c_size_t(ctypes.sizeof(places)), places, None)
    return b"" if failed else binary.raw


def _find_device(name: str) -> c_void_p | None:
    opencl = opencl_library()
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
    """Compile source that dpctl refused, to learn why."""
    device = _find_device(device_name)
    if device is None:
        return _NO_LOG
    context = c_void_p(opencl_library().clCreateContext(None, 1, byref(device), None, None, None))
    try:
        release(build(context, device, source))
    except CompileError as error:
        return str(error)
    finally:
        opencl_library().clReleaseContext(context)
    return _NO_LOG
