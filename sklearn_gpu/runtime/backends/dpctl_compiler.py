"""Programs for a SYCL queue, from the binaries on disk where that is possible.

dpctl builds only from source or SPIR-V. But SYCL can adopt any OpenCL program, through functions
that its library exports and that dpctl itself calls.
Where those are missing, dpctl compiles the source.
"""

import ctypes
import warnings
from collections.abc import Callable
from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object
from functools import partial
from platform import machine

import dpctl.program
from dpctl.program import _program

from ..driver_calls import check_room_to_compile
from ..errors import CompileError
from . import opencl_compiler
from .binary_cache import build_cached
from .sycl_symbols import opencl_handle, sycl_function

_EXECUTABLE, _OPENCL = 2, 1  # In sycl::bundle_state and sycl::backend.
_BUNDLE_BYTES = 16  # A kernel_bundle is a shared_ptr.


def _from_c_api(name: str) -> int:
    """Return the address of a function that dpctl offers to extension modules."""
    capsule = _program.__pyx_capi__[name]
    get_name = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    get = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    return get(capsule, get_name(capsule))


class _Adopter:
    """Builds with OpenCL in a queue's own context, and hands the program to SYCL."""

    def __init__(self, queue: dpctl.SyclQueue) -> None:
        self._context, device = queue.sycl_context, queue.sycl_device
        self._make_bundle = sycl_function("make_bundle")
        self._new, self._delete = sycl_function("new"), sycl_function("delete_bundle")
        self._wrap = PYFUNCTYPE(py_object, c_void_p)(_from_c_api("SyclProgram_Make"))
        self._build = partial(
            opencl_compiler.build,
            opencl_handle("context", self._context),
            opencl_handle("device", device),
        )
        siblings = self._context.get_devices()
        self._binary_of = partial(
            opencl_compiler.binary_of, position=siblings.index(device), n_devices=len(siblings)
        )
        self._driver = f"{device.name} {device.driver_version}"

    def __call__(self, source: str) -> dpctl.program.SyclProgram:
        native = build_cached(self._driver, source, self._build, self._binary_of)
        bundle = self._new(_BUNDLE_BYTES)
        context = self._context.addressof_ref()
        self._make_bundle(bundle, native, context, False, _EXECUTABLE, _OPENCL)
        program = self._wrap(bundle)
        self._delete(bundle)  # Each of the two has been copied or retained.
        opencl_compiler.release(native)
        return program


def _from_source(queue: dpctl.SyclQueue, source: str) -> dpctl.program.SyclProgram:
    check_room_to_compile()
    try:
        return dpctl.program.create_program_from_source(queue, source, "-w")
    except dpctl.program.SyclProgramCompilationError:
        raise CompileError(opencl_compiler.build_log(queue.sycl_device.name, source)) from None


def compiler_for(queue: dpctl.SyclQueue) -> Callable[[str], dpctl.program.SyclProgram]:
    """Return a function that compiles OpenCL C. A GPU's driver has its own cache."""
    if queue.sycl_device.is_cpu and machine() in ("x86_64", "AMD64"):
        try:
            return _Adopter(queue)
        except (AttributeError, KeyError, OSError) as error:
            warnings.warn(
                f"sklearn_gpu can't keep compiled kernels with dpctl {dpctl.__version__}, so each "
                f"process compiles them again: {error!r}",
                RuntimeWarning,
                stacklevel=1,
            )
    return partial(_from_source, queue)
