"""Workers, forks and exit."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import joblib
import pytest

from sklearn_gpu import KMeans, NearestNeighbors
from tests.production.jobs import data
from tests.reference import assert_same
from tests.tools import run_python

X, Q = data()


def question_and_refit(search, clusters):
    return *search.kneighbors(Q), clusters.predict(Q), clusters.fit(X[::-1]).cluster_centers_


def in_loky(*models):
    return joblib.Parallel(2, "loky")([joblib.delayed(question_and_refit)(*models)])[0]


def in_spawn(*models):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(question_and_refit, *models).result(timeout=120)


@pytest.mark.parametrize("in_worker", [in_loky, in_spawn])
def test_a_worker_gives_the_same_bits(in_worker):
    models = NearestNeighbors().fit(X), KMeans(40, max_iter=4, random_state=0).fit(X)
    assert_same(in_worker(*models), question_and_refit(*models))


BUSY_PARENT = """
import gc, os, signal, threading, warnings
import sklearn_gpu
from tests.production.jobs import JOBS, data

warnings.simplefilter("ignore", DeprecationWarning)
X, Q = data()
calls = [JOBS["k-means"], JOBS["euclidean"]]

def in_child(*calls):
    if os.fork() == 0:
        signal.alarm(60)
        outcomes = set()
        for call in calls:
            try:
                call()
                outcomes.add("worked")
            except RuntimeError as error:
                outcomes.add("use spawn" if "spawn" in str(error) else repr(error))
        sklearn_gpu.clear_caches(), gc.collect()
        print(*outcomes, flush=True)
        os._exit(0)
    assert os.wait()[1] == 0

in_child(calls[1])
model = sklearn_gpu.NearestNeighbors().fit(X)
calls += [lambda: model.kneighbors(Q[:1]), lambda: model.kneighbors(Q)]
for call in calls:
    call()

def work():
    while True:
        for call in calls:
            call()

for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
for _ in range(6):
    in_child(*calls)
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_works_before_a_device_is_open_and_never_hangs_after():
    done = run_python("-c", BUSY_PARENT)
    assert (done.returncode, done.stdout) == (0, "worked\n" + "use spawn\n" * 6), done.stderr


LEFTOVERS = """
import numpy as np
import sklearn_gpu
from sklearn_gpu.kernels import make_search_kernel
from tests.production.jobs import data

X, Q = data()
model = sklearn_gpu.NearestNeighbors().fit(X)
model.cycle, found = model, model.kneighbors(Q[:1])
staging = sklearn_gpu.Tensor.empty(5, "f4", memory="host").numpy()
x, y = (sklearn_gpu.Tensor.from_numpy(np.tile(rows, (5, 1))) for rows in (Q, X))
still_running = make_search_kernel(x.shape, y.shape, "f4", 5, "chebyshev")(x, y)
"""


def test_exit_is_clean_with_models_alive_and_kernels_running():
    done = run_python("-X", "faulthandler", "-c", LEFTOVERS)
    assert (done.returncode, done.stderr) == (0, "")


LATE_THREAD = """
import threading
import numpy as np
from sklearn_gpu import NearestNeighbors, config_context
from tests.conftest import FORMS

def serve():
    threading.main_thread().join()
    X = np.random.default_rng(0).random((2**16, 128), np.float32)  # Threads share its copies.
    model = NearestNeighbors(metric="chebyshev", algorithm="brute")
    print(model.fit(X).kneighbors(X[7:8])[1][0, 0])
    with config_context(device=FORMS["tiled"], memory_limit=2**21):  # A thread brings the slices.
        print(model.fit(X[:4000].astype("f2")).n_samples_fit_)

threading.Thread(target=serve).start()
"""


def test_a_thread_may_outlive_the_main_one():
    done = run_python("-c", LATE_THREAD)
    assert (done.returncode, done.stdout, done.stderr) == (0, "7\n4000\n", "")
