"""Fixtures that choose the device, and the form of the kernels that runs on it."""

import dataclasses
import gc
import os

import numpy as np
import pytest

import sklearn_gpu
from sklearn_gpu.estimators.base import PlannedMixin
from sklearn_gpu.kernels import tuning
from sklearn_gpu.runtime import resolve_device
from sklearn_gpu.runtime.memory import pool_of
from tests.plans import IN_TURN
from tests.selection import quick_ones

# Intel's compiler would take longer to vectorise the GPU's work-groups than the tests run them.
os.environ.setdefault("CL_CONFIG_USE_VECTORIZER", "False")


def _forms():
    """The configured device, and the same device posing as others that run other kernels.

    Without a device this raises, so the suite fails and doesn't skip.
    """
    device = resolve_device()
    if device.kind == "cpu":
        return {"vector": device, "tiled": dataclasses.replace(device, kind="gpu")}
    forms = {"tiled": dataclasses.replace(device, compute_capability=0)}
    if device.compute_capability >= 80:
        forms["mma"] = dataclasses.replace(device, compute_capability=80)
    if device.compute_capability == 90:
        forms["wgmma"] = device
    return forms


FORMS = _forms()
# The forms share a pool, which goes by the first that asks for it. That must be the real device.
pool_of(resolve_device())


def _allclose(actual, desired, *tolerances, strict=False, close=np.testing.assert_allclose, **more):
    """NumPy 2's ``assert_allclose``, for `make test-lowest`."""
    if strict:
        one, other = np.asarray(actual), np.asarray(desired)
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
    close(actual, desired, *tolerances, **more)


if np.lib.NumpyVersion(np.__version__) < "2.0.0":
    np.testing.assert_allclose = _allclose


def pytest_addoption(parser):
    parser.addoption("--part", choices=["quick", "rest"], help="see tests/selection.py")


@pytest.hookimpl(trylast=True)  # After -k and -m have chosen.
def pytest_collection_modifyitems(config, items):
    # It takes minutes, so at the end one worker would run it alone.
    items.sort(key=lambda item: item.path.name != "test_nvrtc.py")
    if part := config.getoption("--part"):
        quick = quick_ones(items)
        chosen = quick if part == "quick" else set(items) - quick
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = [item for item in items if item in chosen]


def pytest_report_header():
    return f"device: {resolve_device()}"


def pytest_collection_finish():
    """Many tests collect garbage, which would otherwise go through every import and test."""
    gc.collect()
    gc.freeze()


@pytest.fixture(params=FORMS)
def every_form(request):
    with sklearn_gpu.config_context(device=FORMS[request.param]):
        yield FORMS[request.param]


@pytest.fixture
def in_turn(monkeypatch):
    """Gives even small fits of k-means the tuned kernels, which a batch would replace."""
    monkeypatch.setattr(PlannedMixin, "_planner", IN_TURN)


@pytest.fixture
def set_slice_bytes(monkeypatch):
    """Gives a function that shrinks the slices, so that small data takes many."""

    def set_to(n_bytes):
        for kind, sizes in tuning.TUNINGS.items():
            smaller = dataclasses.replace(sizes, slice_bytes=n_bytes)
            monkeypatch.setitem(tuning.TUNINGS, kind, smaller)
        sklearn_gpu.clear_caches()

    yield set_to
    sklearn_gpu.clear_caches()
