"""``device="auto"`` takes the best device that works, and ``--info`` says why it skips others."""

import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
from cuda.pathfinder import DynamicLibNotFoundError

import sklearn_gpu
from sklearn_gpu import DeviceError
from sklearn_gpu.runtime import backends, describe_backends, discovery, resolve_device
from sklearn_gpu.runtime import device as device_module
from sklearn_gpu.runtime.backends import cuda_compiler
from sklearn_gpu.runtime.free_memory import available
from tests.algorithms.test_plan import CPU, GIB, GPU

DISCRETE, INTEGRATED = (
    replace(GPU, name="discrete"),
    replace(GPU, name="built in", is_integrated=True),
)
TOO_OLD, FULL = replace(GPU, name="old", defect="it is too old"), replace(GPU, name="full")
NO_FLOAT64 = replace(GPU, name="no float64", has_float64=False)


def open_queue(device):
    if device.name == "full":
        raise MemoryError
    return object()


@pytest.fixture
def install(monkeypatch):
    """Gives a function that replaces the back ends by some that list the given devices."""

    def forget():
        discovery._probe.cache_clear()
        discovery._find.cache_clear()

    def replace_backends(**listed):
        for name in backends.INSTALL_HINTS:
            own = [replace(d, backend=name, index=i) for i, d in enumerate(listed.get(name, ()))]
            module = SimpleNamespace(list_devices=own.copy, open_queue=open_queue)
            monkeypatch.setitem(sys.modules, f"{backends.__name__}.{name}_backend", module)
        monkeypatch.setattr(device_module, "_queues", {})
        monkeypatch.setattr(discovery, "_refusals", {})
        forget()

    yield replace_backends
    forget()


@pytest.mark.parametrize(
    ("listed", "chosen"),
    [
        ({"cuda": [TOO_OLD, DISCRETE], "dpctl": [CPU]}, ("cuda", 1)),
        ({"cuda": [TOO_OLD], "dpctl": [CPU], "opencl": [DISCRETE]}, ("opencl", 0)),
        ({"cuda": [TOO_OLD, FULL], "dpctl": [CPU]}, ("dpctl", 0)),
        ({"dpctl": [CPU, INTEGRATED], "opencl": [DISCRETE]}, ("opencl", 0)),
        ({"dpctl": [CPU, INTEGRATED], "opencl": [NO_FLOAT64]}, ("dpctl", 1)),
        ({"opencl": [replace(NO_FLOAT64, is_integrated=True), NO_FLOAT64]}, ("opencl", 1)),
    ],
)
def test_auto_takes_the_best_device_that_works(install, listed, chosen):
    install(**listed)
    found = resolve_device("auto")
    assert (found.backend, found.index) == chosen


def test_the_report_says_why_a_device_is_skipped(install):
    install(cuda=[TOO_OLD, FULL], dpctl=[CPU])
    old, full, *_ = describe_backends().splitlines()
    assert old.startswith("cuda:0 old") and old.endswith("can't be used: it is too old.")
    assert full.startswith("cuda:1 full") and full.endswith("doesn't open: MemoryError")


def test_a_defective_device_keeps_its_number_and_is_refused_by_it(install):
    install(cuda=[TOO_OLD, DISCRETE])
    assert sklearn_gpu.devices() == [resolve_device("cuda:1")] == [resolve_device("gpu")]
    with pytest.raises(DeviceError, match="it is too old"):
        resolve_device("cuda")


@pytest.mark.parametrize(
    ("capability", "driver", "defect"),
    [
        (61, 99_000, "sm_61, and the kernels need sm_75"),
        (86, 11_080, "for CUDA 11"),
        (86, 12_040, r"too old for NVRTC 13.*\[cuda12\]"),
        (999, 99_000, "doesn't know sm_999"),
    ],
)
def test_defects_of_nvidia_cards(monkeypatch, capability, driver, defect):
    monkeypatch.setattr(cuda_compiler.nvrtc, "nvrtcVersion", lambda: (0, 13, 0))
    assert re.search(defect, cuda_compiler.defect_of(capability, driver))
    assert cuda_compiler.defect_of(86, 13_000) == ""


def test_a_missing_compiler_is_a_defect(monkeypatch):
    def fail():
        raise DynamicLibNotFoundError

    monkeypatch.setattr(cuda_compiler.nvrtc, "nvrtcVersion", fail)
    assert "NVRTC doesn't load. Run pip install '.[cuda]'" in cuda_compiler.defect_of(86, 13_000)


def test_an_integrated_gpu_has_the_memory_that_the_host_has_free(install):
    install(opencl=[replace(each, total_memory=2**20 * GIB) for each in (DISCRETE, INTEGRATED)])
    discrete, integrated = (available(device, held=0) for device in sklearn_gpu.devices())
    assert integrated <= psutil.virtual_memory().total < discrete
