"""What bounds the cores that a CPU's kernels use."""

import os
import threading
import time
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from sklearn_gpu import (
    DBSCAN,
    HDBSCAN,
    KNNImputer,
    NearestNeighbors,
    Tensor,
    config_context,
    set_config,
    silhouette_samples,
)
from sklearn_gpu.runtime import build_program, resolve_device, threads
from sklearn_gpu.runtime.backends import thread_limit as openmp
from sklearn_gpu.runtime.backends.backlog import Backlog
from sklearn_gpu.runtime.threads import thread_limit
from tests.production.jobs import JOBS, data
from tests.reference import assert_same
from tests.tools import cpu_only, launches, variant

SPIN = """
kernel void spin(global int* running, global int* most, global float* sink) {
    atomic_max(most, atomic_inc(running) + 1);
    float x = get_global_id(0);
    for (int i = 0; i < 1000000; i++) x = x * 0.999f + 1;
    sink[get_global_id(0)] = x;
    atomic_dec(running);
}
"""


def most_groups_at_once():
    counts = Tensor.from_numpy(np.zeros(2, np.int32))
    program = build_program(resolve_device(), SPIN)
    program.launch("spin", 64, counts, counts[1:], Tensor.empty(64, "float32"))
    return counts.numpy()[1]


@cpu_only
def test_joblibs_limit_holds_for_any_kernel():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        tasks = [joblib.delayed(task)() for task in (most_groups_at_once, thread_limit)]
        assert joblib.Parallel(2)(tasks) == [1, 1]


def cores_wanted_by_other_threads(job):
    """Time in the run queue counts too, so a busy machine hides no thread that spins."""

    def seconds():
        others = set(os.listdir("/proc/self/task")) - {str(threading.get_native_id())}
        records = (Path("/proc/self/task", name, "schedstat").read_text() for name in others)
        return sum(int(part) for record in records for part in record.split()[:2]) / 1e9

    job()
    time.sleep(0.2)  # What spins after earlier work goes to sleep.
    before, start = seconds(), time.perf_counter()
    while time.perf_counter() < start + 0.2:
        job()
    return (seconds() - before) / (time.perf_counter() - start)


on_intels_driver = pytest.mark.skipif(
    (resolve_device().backend, resolve_device().kind) != ("dpctl", "cpu")
    or os.cpu_count() == 1
    or not Path("/proc/self/schedstat").exists(),
    reason="needs Intel's CPU driver, several cores and Linux's statistics of threads",
)


@on_intels_driver
@pytest.mark.parametrize("name", ["k-means", "mini-batch", "euclidean", "tensors"])
def test_under_a_limit_of_one_no_other_thread_runs(name):
    with threadpool_limits(1):
        assert cores_wanted_by_other_threads(JOBS[name]) < 0.05


@on_intels_driver
def test_nor_does_one_in_joblibs_workers():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        task = joblib.delayed(cores_wanted_by_other_threads)(JOBS["k-means"])
        assert joblib.Parallel(2)([task])[0] < 0.05


@cpu_only
def test_work_under_a_limit_of_one_follows_what_was_queued():
    counts, sink = Tensor.from_numpy(np.zeros(2, np.int32)), Tensor.from_numpy(np.zeros(8, "f4"))
    build_program(resolve_device(), SPIN).launch("spin", 8, counts, counts[1:], sink)
    with config_context(n_threads=1):
        assert sink.numpy().all()


@pytest.mark.parametrize(("n_threads", "waits"), [(1, True), (3, True), (4, False), (-1, False)])
def test_under_a_limit_the_caller_rests_while_a_kernel_runs(n_threads, waits, monkeypatch):
    monkeypatch.setattr(threads, "_N_OWN_CORES", 4)
    monkeypatch.setattr(threads, "_threadpoolctl_limit", lambda: None)
    monkeypatch.setattr(openmp, "_AT_IMPORT", None)
    event = mock.Mock()
    with config_context(n_threads=n_threads):
        Backlog().add(event)
    assert event.wait.called == waits


def test_a_variable_that_is_set_after_the_import_is_no_bound(monkeypatch):
    before = thread_limit()
    monkeypatch.setenv("OMP_NUM_THREADS", str((before or 0) + 1))
    assert thread_limit() == before


def on_rows(job, n_features=19):
    return lambda: (job(data(n_features=n_features)[0]),)


ALL_JOBS = JOBS | {
    "DBSCAN": on_rows(DBSCAN(4).fit_predict),
    "HDBSCAN": on_rows(HDBSCAN(copy=True).fit_predict, n_features=2),
    "silhouettes": on_rows(lambda X: silhouette_samples(X, np.arange(len(X)) % 3)),
    "imputation": on_rows(lambda X: KNNImputer().fit_transform(np.where(X > 2, np.nan, X))),
}


@cpu_only
@pytest.mark.parametrize("job", ALL_JOBS.values(), ids=ALL_JOBS)
def test_n_threads_bounds_every_launch_and_changes_no_bit(job, monkeypatch):
    monkeypatch.setattr(openmp, "_AT_IMPORT", None)
    with config_context(device=variant(compute_units=16)):
        with launches() as unbounded:
            expected = job()
        with config_context(n_threads=2), launches() as bounded:
            assert_same(job(), expected)
    assert max(n_groups for _, n_groups, _ in unbounded) > 2
    assert {name for name, n_groups, _ in bounded if n_groups > 2} == set()


@cpu_only
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
@pytest.mark.skipif(os.cpu_count() == 1, reason="a limit of one core is then no limit")
def test_so_does_threadpoolctl(job):
    expected = job()
    with threadpool_limits(1), launches() as bounded:
        assert_same(job(), expected)
    assert {n_groups for _, n_groups, _ in bounded if n_groups} == {1}


def test_a_limit_on_blas_alone_is_no_bound():
    before = thread_limit()
    with threadpool_limits(1, "blas"):
        assert thread_limit() == before


@cpu_only
@pytest.mark.parametrize("algorithm", ["auto", "brute"])
def test_n_threads_bounds_a_search_that_was_recorded_without_it(algorithm, monkeypatch):
    monkeypatch.setattr(openmp, "_AT_IMPORT", None)
    (X, Q), queue = data(), resolve_device().queue

    def most_groups(n_threads):
        spy = mock.patch.object(queue, "launch", wraps=queue.launch)  # It sees replays too.
        with config_context(n_threads=n_threads), spy as launch:
            model.kneighbors(Q[:100])
        return max(call.args[1] for call in launch.call_args_list)

    with config_context(device=variant(compute_units=16)):
        model = NearestNeighbors(algorithm=algorithm).fit(X)
        assert [most_groups(n) > 2 for n in (-1, 2, 2, -1)] == [True, False, False, True]


@pytest.mark.parametrize(
    ("n_threads", "variable", "limit"),
    [(-1, "", None), (3, "", 3), (-1, "4,2", 4), (3, "2", 2), (2, " 3", 2), (-1, "0", None)]
    + [(-1, nonsense, None) for nonsense in ("many", "-2", "1.5")],
)
def test_the_least_bound_holds(monkeypatch, n_threads, variable, limit):
    monkeypatch.setattr(openmp, "_AT_IMPORT", openmp._parsed(variable))
    with config_context(n_threads=n_threads), threadpool_limits(os.cpu_count(), "openmp"):
        assert thread_limit() == limit


@pytest.mark.parametrize("n_threads", [0, -2, 1.5, "2", True])
def test_bad_limit(n_threads):
    with pytest.raises(ValueError, match="n_threads must be a positive integer"):
        set_config(n_threads=n_threads)
