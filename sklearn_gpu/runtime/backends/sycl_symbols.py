"""Functions of SYCL's library that dpctl leaves out. They are C++, so their names are mangled."""

import ctypes
import sys
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_bool, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import dpctl
import psutil
from dpctl.program import _program

# Each function's name on Linux, and on Windows.
_NAMES = {
    "context": ("_ZNK4sycl3_V17context9getNativeEv", "?getNative@context@_V1@sycl@@AEBA_KXZ"),
    "device": ("_ZNK4sycl3_V16device9getNativeEv", "?getNative@device@_V1@sycl@@AEBA_KXZ"),
    "kernel": ("_ZNK4sycl3_V16kernel9getNativeEv", "?getNative@kernel@_V1@sycl@@AEBA_KXZ"),
    "make_bundle": (
        "_ZN4sycl3_V16detail18make_kernel_bundleEmRKNS0_7contextEbNS0_12bundle_stateENS0_7backendE",
        "?make_kernel_bundle@detail@_V1@sycl@@YA?AV?$shared_ptr@Vkernel_bundle_impl@detail@_V1@sycl"
        "@@@std@@_KAEBVcontext@23@_NW4bundle_state@23@W4backend@23@@Z",
    ),
    "new": ("_Znwm", "malloc"),  # Microsoft's operator new is not exported, and calls that.
    "delete_bundle": ("DPCTLKernelBundle_Delete", "DPCTLKernelBundle_Delete"),
}
_PROTOTYPES = {
    # On x86-64, the place for the result is a hidden first argument.
    "make_bundle": CFUNCTYPE(None, c_void_p, c_void_p, c_void_p, c_bool, c_int, c_int),
    "new": CFUNCTYPE(c_void_p, c_size_t),
    "delete_bundle": CFUNCTYPE(None, c_void_p),
}
_GET_NATIVE = CFUNCTYPE(c_void_p, c_void_p)


def _windows_libraries() -> list[str]:
    """Windows finds a symbol only in its own DLL, and SYCL's has its version in its name."""
    loaded = [mapping.path for mapping in psutil.Process().memory_maps()]
    sycl = [path for path in loaded if Path(path).match("sycl[0-9]*.dll")]
    return [*sycl, str(Path(dpctl.__file__).with_name("DPCTLSyclInterface.dll")), "ucrtbase"]


@cache
def sycl_function(purpose: str) -> Callable[..., Any]:
    """Return one of the functions, or raise ``AttributeError`` or ``OSError``."""
    on_windows = sys.platform == "win32"
    name = _NAMES[purpose][on_windows]
    # Linux finds a symbol in what a library links to as well.
    for library in map(ctypes.CDLL, _windows_libraries() if on_windows else [_program.__file__]):
        if hasattr(library, name):
            address = ctypes.cast(getattr(library, name), c_void_p).value
            return _PROTOTYPES.get(purpose, _GET_NATIVE)(address or 0)
    raise AttributeError(f"SYCL's library has no {name}")


def opencl_handle(kind: str, sycl_object: Any) -> c_void_p:
    """Return a new reference to the OpenCL context, device or kernel behind dpctl's."""
    return c_void_p(sycl_function(kind)(sycl_object.addressof_ref()))
