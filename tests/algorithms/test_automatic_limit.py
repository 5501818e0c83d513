"""The default limit is a cap too: most of what is free. Here a test decides how much that is."""

import gc
import re
from types import SimpleNamespace

import numpy as np
import pytest

from sklearn_gpu import (
    KMeans,
    NearestNeighbors,
    OutOfMemoryError,
    Tensor,
    clear_caches,
    config_context,
)
from sklearn_gpu.algorithms.rows.placement import leaves_room_to_work
from sklearn_gpu.kernels import make_arange_kernel, make_search_kernel
from sklearn_gpu.kernels.budget import within_memory
from sklearn_gpu.runtime import free_memory, memory, resolve_device
from tests.algorithms.test_memory_limit import MIB, Q, X, every_job
from tests.plans import (
    budget,
    index_plan,
)
from tests.tools import assert_equal, cpu_only, stat, variant


@pytest.fixture
def system(monkeypatch):
    """Stands in for the system. `leave` sets how much it has for this test, and starts afresh."""

    def available(device, held):
        fake.n_questions += 1
        return fake.available

    def leave(n_bytes):
        gc.collect()
        with config_context(memory_limit=1):
            clear_caches()
        monkeypatch.setattr(
            memory.pool_of(resolve_device()), "automatic", free_memory.AutomaticLimit()
        )
        fake.before = stat("in_use")  # Other tests' tensors.
        fake.available = n_bytes + int(fake.before / 0.9)
        monkeypatch.setattr(free_memory, "available", available)
        monkeypatch.setattr(free_memory, "available_swap", lambda held: fake.swap)

    fake = SimpleNamespace(leave=leave, n_questions=0, swap=0)
    return fake


def mebibytes(n):
    """Allocate as a job does, which the cap may refuse."""
    return budget().empty(int(n * MIB) // 4, "float32")


def asking():
    """A budget that takes no memory for granted."""
    return budget()._replace(likely_free=0)


def number_after(words, error):
    return int(re.sub("[,_]", "", re.search(words + r"([\d,_]+)", str(error.value))[1]))


@every_job
def test_jobs_keep_to_most_of_what_is_free_with_the_same_bits(job, system):
    system.leave(1024 * MIB)
    expected = job(X)
    assert stat("peak") - system.before > MIB
    system.leave(MIB)
    assert_equal(job(X), expected)
    assert stat("peak") <= 0.9 * system.available


def test_rows_that_will_not_fit_stream_from_the_start(system, set_slice_bytes):
    set_slice_bytes(MIB // 8)
    assert index_plan(X, asking()).rows.stays
    system.leave(MIB)
    assert not index_plan(X, asking()).rows.stays


def test_small_things_stay_where_full_buffers_would_not_fit(system):
    system.leave(32 * MIB)
    assert leaves_room_to_work(16 * MIB, asking(), asking().room(2**40))
    assert not leaves_room_to_work(24 * MIB + system.before, asking(), asking().room(2**40))


@every_job
def test_too_little_for_one_slice_says_what_will_do(job, system):
    system.leave(1000)
    with pytest.raises(OutOfMemoryError, match=r"Too little memory is free.*'auto'") as error:
        job(X)
    needed = number_after("needs up to ", error)
    del error
    system.available = int(needed / 0.9) + 1
    job(X)


def test_a_users_tensor_that_does_not_fit_lives_outside(system):
    system.leave(64 * MIB)
    small, large = (Tensor.empty(n * MIB // 4, "float32") for n in (1, 60))
    assert stat("peak") - system.before == small.nbytes
    large[-1:].upload([7])
    assert large[-1].numpy() == 7
    del large
    assert stat("in_use") - system.before == small.nbytes
    with config_context(memory_limit=system.before + 32 * MIB), pytest.raises(OutOfMemoryError):
        Tensor.empty(60 * MIB // 4, "float32")


def test_a_refusal_names_the_way_out(system):
    system.leave(64 * MIB)
    with pytest.raises(OutOfMemoryError, match="memory_limit='auto' allows") as error:
        mebibytes(60)
    assert stat("peak") == system.before
    with config_context(memory_limit=number_after(r"set_config\(memory_limit=", error)):
        mebibytes(60)
    with pytest.raises(OutOfMemoryError):  # Though the pool now has that block.
        mebibytes(60)


def test_memory_that_others_free_or_take_is_noticed(system):
    system.leave(8 * MIB)
    with pytest.raises(OutOfMemoryError):
        mebibytes(32)
    system.available += 100 * MIB
    held = mebibytes(32)
    system.available -= 74 * MIB
    with pytest.raises(OutOfMemoryError):
        mebibytes(32)
    # Over 90% is held by now. That is no reason to refuse a little of the rest.
    mebibytes(0.5)
    assert stat("in_use") - system.before == held.nbytes


def test_a_moment_with_nothing_free_is_forgotten(system):
    system.leave(128 * MIB)
    held = mebibytes(64)
    system.available = stat("in_use")
    with pytest.raises(OutOfMemoryError):
        mebibytes(8)
    system.available += 4 * MIB
    mebibytes(1.5)
    with pytest.raises(OutOfMemoryError):
        mebibytes(8 + system.before / MIB)
    assert stat("in_use") - system.before == held.nbytes


@cpu_only
def test_swap_spares_a_refusal_but_no_plan_counts_on_it(system):
    system.leave(MIB // 2)
    system.swap = 64 * MIB
    assert asking().room(2**40) < MIB + system.before
    mebibytes(32)
    with pytest.raises(OutOfMemoryError):
        mebibytes(64)


def test_unwritten_blocks_do_not_raise_a_jobs_limit(system, monkeypatch):
    system.leave(16 * MIB)
    free = system.available - system.before
    monkeypatch.setattr(free_memory, "available", lambda device, held: free + held)

    def job(given):
        return [mebibytes(1) for _ in range(24 >> given.halvings)]

    assert len(within_memory(job, resolve_device(), 1, 0)) == 12
    assert stat("peak") - system.before <= 16 * MIB


def test_results_that_do_not_fit_live_outside(system):
    model = KMeans(50, init=X[:: len(X) // 50].copy(), max_iter=1).fit(X)
    expected = model.transform(X)
    system.leave(3 * MIB)
    found = model.transform(Tensor.from_numpy(X))
    assert stat("peak") - system.before < 3 * MIB < found.nbytes
    assert_equal(found.numpy(), expected)


def test_repeated_calls_ask_nothing_and_keep_their_caches(system):
    system.leave(2**32)
    model, arange = NearestNeighbors().fit(X), make_arange_kernel(MIB, "int32")

    def calls():
        model.kneighbors(Q[:1])
        model.kneighbors(np.tile(Q, (20, 1)))
        arange()

    calls()
    calls()
    system.available //= 2
    memory.pool_of(resolve_device()).measure_limit()
    system.n_questions, uploaded = 0, stat("bytes_uploaded")
    for _ in range(10):
        calls()
    assert system.n_questions == 0
    assert stat("bytes_uploaded") - uploaded < X.nbytes
    assert make_arange_kernel(MIB, "int32") is arange


def test_what_a_device_could_give(monkeypatch):
    gpu, cpu = variant(kind="gpu"), variant(kind="cpu")
    monkeypatch.setattr(gpu.queue, "free_memory", lambda: 5 * MIB, raising=False)
    monkeypatch.setattr(free_memory, "available_ram", lambda held: 3 * MIB + held)
    assert free_memory.available(gpu, MIB) == 6 * MIB
    assert free_memory.available(cpu, MIB) == 4 * MIB
    monkeypatch.setattr(free_memory, "available_ram", lambda held: None)
    assert free_memory.available(cpu, MIB) == cpu.total_memory


def test_a_users_search_closure_is_not_refused(system):
    x, y = (Tensor.from_numpy(rows) for rows in (X[:4000], X))
    expected = NearestNeighbors().fit(X).kneighbors(X[:4000])
    system.leave(4 * MIB)
    assert_equal(make_search_kernel(x.shape, y.shape, "f4", 5)(x, y), expected)
