"""What the dpctl back end does differently on Windows, which is made up here."""

import ctypes
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

from sklearn_gpu import DeviceError
from sklearn_gpu.runtime.backends import intel_driver, load_backend

try:
    backend = load_backend("dpctl")
except ImportError:
    pytest.skip("needs dpctl", allow_module_level=True)

from sklearn_gpu.runtime.backends import sycl_symbols

DRIVER = r"C:\My venv\Library\bin\intelocl64.dll"


@pytest.mark.parametrize("is_elevated", [False, True])
def test_an_elevated_process_is_told_how_to_get_the_driver(monkeypatch, is_elevated):
    shell = SimpleNamespace(IsUserAnAdmin=lambda: is_elevated)
    monkeypatch.setattr(intel_driver, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(ctypes, "WinDLL", {"shell32": shell}.get, raising=False)
    monkeypatch.setattr(intel_driver, "_installed_drivers", lambda: [DRIVER])
    monkeypatch.setattr(backend, "sycl_devices", list)
    if not is_elevated:
        assert backend.list_devices() == []
        return
    with pytest.raises(DeviceError, match="not elevated") as error:
        backend.list_devices()
    assert rf'reg add HKLM\SOFTWARE\Khronos\OpenCL\Vendors /v "{DRIVER}"' in str(error.value)


@pytest.mark.skipif(sys.platform != "linux", reason="borrows a function of Linux's C library")
def test_each_function_is_looked_for_in_its_own_dll(monkeypatch):
    identity = ctypes.CDLL(None).labs
    exports = {
        "sycl9.dll": {"?getNative@context@_V1@sycl@@AEBA_KXZ": identity},
        "DPCTLSyclInterface.dll": {"DPCTLKernelBundle_Delete": identity},
        "ucrtbase": {"malloc": identity},
    }
    loaded = [SimpleNamespace(path=f"/bin/{name}") for name in ("sycl-jit.dll", "sycl9.dll")]
    monkeypatch.setattr(sycl_symbols, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(psutil, "Process", lambda: Mock(memory_maps=lambda: loaded))
    monkeypatch.setattr(
        ctypes, "CDLL", lambda path: SimpleNamespace(**exports[path.rpartition("/")[2]])
    )
    find = sycl_symbols.sycl_function.__wrapped__
    assert [find(purpose)(16) for purpose in ("context", "new", "delete_bundle")] == [16, 16, None]
    with pytest.raises(AttributeError, match=r"no \?make_kernel_bundle"):
        find("make_bundle")
