import os
import threading

import pytest

import sklearn_gpu
from sklearn_gpu import DeviceError, config_context, get_config, set_config
from sklearn_gpu.runtime import config, resolve_device
from tests.tools import run_python


def in_thread(job):
    results = []
    thread = threading.Thread(target=lambda: results.append(job()))
    thread.start()
    thread.join()
    return results[0]


def test_contexts_nest_and_end_on_an_error():
    before = get_config()
    with config_context(device="cuda:7"):
        with pytest.raises(KeyError), config_context(fast_alloc=False):
            set_config(device="gpu")
            assert get_config() == before | {"device": "gpu", "fast_alloc": False}
            raise KeyError
        assert get_config() == before | {"device": "cuda:7", "fast_alloc": True}
    assert get_config() == before


def test_only_set_config_reaches_other_threads(monkeypatch):
    monkeypatch.setattr(config, "_process_settings", {})
    monkeypatch.setenv("SKLEARN_GPU_DEVICE", "opencl:3")
    with config_context(device="cuda:7"):
        assert in_thread(get_config)["device"] == "opencl:3"
    set_config(device="cuda:7")
    assert in_thread(get_config)["device"] == "cuda:7"


@pytest.mark.parametrize("name", ["tpu", "cuda:", "cuda:-1", "auto:0", "CPU", "", 0])
def test_bad_device_name(name):
    with pytest.raises(ValueError, match="device must be 'auto'"):
        set_config(device=name)


def test_bad_settings(monkeypatch):
    with pytest.raises(ValueError, match="fast_alloc must be"):
        set_config(fast_alloc="no")
    monkeypatch.setenv("SKLEARN_GPU_DEVICE", "tpu")
    with pytest.raises(ValueError, match="SKLEARN_GPU_DEVICE must be"):
        resolve_device()


def test_every_device_has_a_name_that_selects_it():
    found = sklearn_gpu.devices()
    assert resolve_device() in found
    for device in found:
        assert resolve_device(f"{device.backend}:{device.index}") == device
        assert resolve_device(device.kind).kind == device.kind


def test_missing_device_is_an_error_that_lists_the_others():
    with pytest.raises(DeviceError, match="No device matches 'cuda:99'") as error:
        resolve_device("cuda:99")
    assert str(resolve_device()) in str(error.value)


def test_info_names_the_device():
    done = run_python("-m", "sklearn_gpu", "--info")
    assert done.returncode == 0, done.stderr
    assert f"selects {resolve_device()}" in done.stdout


def test_info_says_why_back_ends_are_missing():
    script = """
import runpy, sys
sys.modules.update(dpctl=None, cuda=None, pyopencl=None)
runpy.run_module("sklearn_gpu", run_name="__main__")
"""
    done = run_python("-c", script, "--info")
    assert done.returncode == 1
    assert "No device matches" in done.stderr
    assert done.stdout.count("missing, because its library does not import") == 3
    assert done.stdout.count("pip install") == 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_import_touches_no_device_and_a_later_fork_is_refused():
    script = """
import os, sys, sklearn_gpu
sklearn_gpu.set_config(fast_alloc=True), sklearn_gpu.KMeans(), sklearn_gpu.clear_caches()
assert not {"dpctl", "cuda.core", "pyopencl", "numba"} & set(sys.modules)
tensor = sklearn_gpu.Tensor.empty(1, "f4")
if os.fork() == 0:
    try:
        tensor.numpy()
    except sklearn_gpu.DeviceError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    done = run_python("-c", script)
    assert done.returncode == 0, done.stderr
    assert "spawn" in done.stdout


def test_a_new_back_end_is_a_module_and_a_hint():
    """This one passes on the calls of the `Queue` protocol, and no others, to the real queue."""
    script = """
import dataclasses, sys, types, sklearn_gpu
from sklearn_gpu.runtime import backends, resolve_device
real = resolve_device()
calls = {name: getattr(real.queue, name) for name in vars(backends.Queue) if name[0] != "_"}
sys.modules[f"{backends.__name__}.relay_backend"] = types.SimpleNamespace(
    list_devices=lambda: [dataclasses.replace(real, backend="relay", index=0)],
    open_queue=lambda device: types.SimpleNamespace(**calls),
)
backends.INSTALL_HINTS["relay"] = "It needs nothing."
sklearn_gpu.set_config(device="relay:0")
model = sklearn_gpu.NearestNeighbors(n_neighbors=2).fit([[0], [1], [3]])
print(resolve_device().backend, model.kneighbors([[4]], return_distance=False))
"""
    done = run_python("-c", script)
    assert done.stdout == "relay [[2 1]]\n", done.stderr
