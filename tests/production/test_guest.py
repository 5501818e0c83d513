"""In another program's process: its signal handlers, its float mode and its limits."""

import ctypes
import faulthandler
import platform
import signal
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn import cluster

import sklearn_gpu
from sklearn_gpu import engine
from sklearn_gpu.runtime.signals import signal_handlers_kept
from tests.tools import assert_equal, cpu_only, outcome_of, random, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these use Linux's C library")

SIGNALLED = """
import random, signal, time
from sklearn_gpu.runtime import Tensor, build_program, resolve_device

def compile_and_run():
    source = "kernel void f(global int* x) { *x = %d; }" % random.randrange(2**30)
    x = Tensor.empty(1, "int32")
    build_program(resolve_device(), source).launch("f", 1, x)
    x.numpy()

def handle(*names):
    for name in names:
        signal.signal(signal.Signals[name], lambda number, frame: print(number))

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
handle("SIGUSR1", "SIGUSR2", "SIGQUIT")
compile_and_run()
handle("SIGTERM")
for number in signal.SIGUSR1, signal.SIGUSR2, signal.SIGQUIT, signal.SIGINT, signal.SIGTERM:
    try:
        signal.raise_signal(number)
        time.sleep(0.01)
    except KeyboardInterrupt:
        print("Ctrl-C")
    compile_and_run()
"""


def test_the_programs_handlers_run():
    done = run_python("-c", SIGNALLED)
    expected = signal.SIGUSR1, signal.SIGUSR2, signal.SIGQUIT, "Ctrl-C", signal.SIGTERM
    assert (done.stdout.split(), done.stderr) == ([*map(str, expected)], "")


def test_handlers_that_python_sets_meanwhile_stay_and_a_librarys_goes(tmp_path):
    calls, numbers, libc = [], (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP), ctypes.CDLL(None)
    before = [signal.signal(number, signal.SIG_IGN) for number in numbers]
    signal.signal(signal.SIGUSR2, lambda *_: calls.append("earlier"))
    with open(tmp_path / "stack", "w") as stack:
        try:
            with signal_handlers_kept():
                libc.signal(signal.SIGUSR2, libc.getpid)
                with signal_handlers_kept():  # As another thread would, finding the driver's.
                    signal.signal(signal.SIGUSR1, lambda *_: calls.append("meanwhile"))
                    faulthandler.register(signal.SIGHUP, stack, all_threads=False)
            for number in numbers:
                signal.raise_signal(number)
        finally:
            faulthandler.unregister(signal.SIGHUP)
            for number, handler in zip(numbers, before, strict=True):
                signal.signal(number, handler)
    assert calls == ["meanwhile", "earlier"]
    assert "most recent call" in (tmp_path / "stack").read_text()


# Bits of MXCSR, which is the last word of x86's fenv_t.
MODES = {"flush to zero": 0x8000, "subnormals are zero": 0x40, "round towards zero": 0x6000}
CONTROL_BITS = ~0x3F


def float_environment():
    words = (ctypes.c_uint32 * 8)()
    ctypes.CDLL(None).fegetenv(words)
    return words


@contextmanager
def float_mode(bits):
    before, changed = float_environment(), float_environment()
    changed[7] |= bits
    ctypes.CDLL(None).fesetenv(changed)
    try:
        yield
        assert float_environment()[7] & CONTROL_BITS == changed[7] & CONTROL_BITS
    finally:
        ctypes.CDLL(None).fesetenv(before)


def clustered(cls):
    def job(X):
        model = cls(5, max_iter=3, n_init=1, random_state=0).fit(X)
        return *outcome_of(model), model.predict(X[:3]), model.transform(X), model.score(X)

    return job


def under_the_plugin(X):
    with engine.enabled(force=True, strict=True):
        return clustered(cluster.KMeans)(X)


def searched(X):
    model = sklearn_gpu.NearestNeighbors(radius=4e-40).fit(X)
    return *model.kneighbors(X[:50]), *map(np.concatenate, model.radius_neighbors(X[:50]))


SUBNORMAL_TARGETS = np.array([1e-310, 2e-310, 4e-310])


def voted(X):
    y = np.arange(len(X)) % 3
    means = sklearn_gpu.KNeighborsRegressor(3).fit(X, SUBNORMAL_TARGETS[y]).predict(X[:50])
    classifier = sklearn_gpu.KNeighborsClassifier(weights="distance").fit(X[50:], y[50:])
    outliers = sklearn_gpu.LocalOutlierFactor(novelty=True).fit(X[50:])
    return means, classifier.predict_proba(X[:50]), outliers.score_samples(X[:50])


def imputed(X):
    gaps = np.arange(X.size).reshape(X.shape) % 23 == 0
    return sklearn_gpu.KNNImputer(weights="distance").fit_transform(np.where(gaps, np.nan, X))


SUBNORMAL_JOBS = {
    "KMeans": clustered(sklearn_gpu.KMeans),
    "MiniBatchKMeans": clustered(sklearn_gpu.MiniBatchKMeans),
    "SphericalKMeans": clustered(sklearn_gpu.SphericalKMeans),
    "plugin": under_the_plugin,
    "batched": lambda X: sklearn_gpu.batched_kmeans(X.reshape(2, -1, 19), 3, random_state=0),
    "seeding": lambda X: sklearn_gpu.kmeans_plusplus(X, 5, random_state=0),
    "search": searched,
    "votes": voted,
    "argmin": lambda X: sklearn_gpu.pairwise_distances_argmin_min(X[:50], X[50:]),
    "DBSCAN": lambda X: sklearn_gpu.DBSCAN(4e-40).fit_predict(X),
    "silhouettes": lambda X: sklearn_gpu.silhouette_samples(X, np.arange(len(X)) % 3),
    "imputation": imputed,
}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the modes are set in x86's way")
@pytest.mark.parametrize("job", SUBNORMAL_JOBS.values(), ids=SUBNORMAL_JOBS)
@pytest.mark.parametrize("n_rows", [100, 2500])
def test_the_threads_float_mode_changes_no_bit_and_stays(job, n_rows):
    X = (random((n_rows, 19), "float64") * 1e-40).astype(np.float32)
    expected = job(X)
    for bits in MODES.values():
        with float_mode(bits):
            found = job(X)
        assert_equal(found, expected)


CRAMPED = """
import psutil, resource, sys, sklearn_gpu
from sklearn_gpu.runtime import resolve_device

kind, stage = sys.argv[1:]
device = resolve_device()
if stage == "Compiling":
    device.queue
used = psutil.Process().memory_info()
limits = {"-v": (resource.RLIMIT_AS, used.vms), "-d": (resource.RLIMIT_DATA, used.data)}
limit, n_bytes = limits[kind]
resource.setrlimit(limit, (n_bytes + 8 * 2**20, resource.getrlimit(limit)[1]))
try:
    sklearn_gpu.NearestNeighbors().fit([[0], [1]]).kneighbors([[0]], 1)
except sklearn_gpu.DeviceError as error:
    print(error)
"""


@cpu_only
@pytest.mark.parametrize("flag", ["-v", "-d"])
@pytest.mark.parametrize("stage", ["Opening", "Compiling"])
def test_too_low_a_limit_on_the_process_is_an_error_that_names_it(flag, stage, tmp_path):
    done = run_python("-c", CRAMPED, flag, stage, XDG_CACHE_HOME=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert stage in done.stdout
    assert f"ulimit {flag}" in done.stdout


NO_ROOM_TO_LOAD = """
import psutil, resource, sklearn_gpu
from sklearn_gpu.runtime import describe_backends

used, most = psutil.Process().memory_info().vms, resource.getrlimit(resource.RLIMIT_AS)[1]
resource.setrlimit(resource.RLIMIT_AS, (used + 8 * 2**20, most))
print(describe_backends())
"""


def test_too_low_a_limit_to_load_a_driver_is_named_too():
    done = run_python("-c", NO_ROOM_TO_LOAD)
    assert "dpctl: missing" in done.stdout, done.stderr
    assert "ulimit -v is" in done.stdout
