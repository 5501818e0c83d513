"""Pickles hold host data and a format version, and load on a machine with no device."""

import copy
import io
import pickle
import subprocess
import sys

import joblib
import pytest
from scipy import sparse

from tests import hostile
from tests.estimators.common import CLASSES, TUNED_ROWS, answers, build, every_class, fit, targets
from tests.reference import assert_same

X, Q = hostile.make_with_queries("offset", TUNED_ROWS, 30, 7, "float32")


def used(cls, rows=X):
    """A fitted model that has answered queries, and so holds whatever it caches."""
    model = fit(cls, rows)
    answers(model, Q)
    return model


@every_class
@pytest.mark.parametrize("rows", [X, sparse.csr_array(X)], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "duplicate",
    [lambda model: pickle.loads(pickle.dumps(model)), copy.deepcopy, copy.copy],
    ids=["pickle", "deepcopy", "copy"],
)
def test_a_duplicate_gives_the_same_bits_after_the_original_is_refitted(duplicate, rows, cls):
    model = used(cls, rows)
    twin = duplicate(model)
    expected = answers(model, Q)
    answers(model.fit(-X, targets(X)), Q)
    assert type(twin) is cls
    assert_same(answers(twin, Q), expected)


@every_class
def test_an_unfitted_estimator_survives(cls):
    model = pickle.loads(pickle.dumps(build(cls)))
    assert_same(answers(model.fit(X, targets(X)), Q), answers(fit(cls, X), Q))


@every_class
def test_joblib_may_map_the_arrays_read_only(cls, tmp_path):
    model = used(cls)
    joblib.dump(model, tmp_path / "model")
    assert_same(answers(joblib.load(tmp_path / "model", mmap_mode="r"), Q), answers(model, Q))


@every_class
def test_a_pickle_names_only_the_estimator_and_host_types(cls):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(used(cls)))).load()
    host = {"builtins", "copyreg", "numpy", "scipy", "sklearn"}
    assert {name for module, name in named if module.split(".")[0] not in host} == {cls.__name__}


@every_class
def test_a_newer_format_is_refused(cls):
    state = used(cls).__getstate__()
    assert state["_sklearn_gpu_format"] == 1
    with pytest.raises(ValueError, match="format"):
        cls().__setstate__({**state, "_sklearn_gpu_format": 2})


LOAD_SCRIPT = """
import pickle, sys

models, Q = pickle.load(sys.stdin.buffer)
loaded = {"dpctl", "pyopencl", "cuda.core"} & set(sys.modules)
assert not loaded, f"unpickling imported {loaded}"

import sklearn_gpu
has_cpu = any(device.kind == "cpu" for device in sklearn_gpu.devices())
with sklearn_gpu.config_context(device="cpu" if has_cpu else None):
    results = [(getattr(model, "predict", None) or model.kneighbors)(Q) for model in models]
with open(sys.argv[1], "wb") as file:
    pickle.dump(results, file)
"""


def test_another_process_loads_without_a_device_and_predicts_the_same(tmp_path):
    models = [used(cls) for cls in CLASSES]
    command = [sys.executable, "-c", LOAD_SCRIPT, tmp_path / "results"]
    run = subprocess.run(command, input=pickle.dumps((models, Q)), capture_output=True, timeout=180)
    assert run.returncode == 0, run.stderr.decode()
    expected = tuple((getattr(model, "predict", None) or model.kneighbors)(Q) for model in models)
    assert_same(pickle.loads((tmp_path / "results").read_bytes()), expected)
