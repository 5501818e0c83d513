"""Ctrl-C stops a call soon, and breaks nothing."""

import _thread
import signal
import sys
import threading
import time
from contextvars import ContextVar, copy_context

import numpy as np
import pytest
from sklearn import neighbors

from sklearn_gpu import KMeans, NearestNeighbors, Tensor, clear_caches, engine
from sklearn_gpu.kernels import pacing
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.kernels.spatial import tree
from sklearn_gpu.runtime import resolve_device, threads
from sklearn_gpu.runtime.backends.backlog import Backlog
from tests.production.jobs import JOBS, data
from tests.reference import assert_same
from tests.tools import cpu_only, launches, random, variant

# Far above the second or two that it takes, and far below the minutes that the calls would.
PATIENCE = 8


@pytest.fixture(autouse=True)
def _hears_interrupts():
    """A process that a shell starts in the background ignores them."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def seconds_to_stop(call):
    """Repeat a call, interrupt it once its kernels run, and time it until the device is idle."""
    with launches() as seen:
        pressed, ended = [], threading.Event()

        def press():
            while not seen and not ended.is_set():
                time.sleep(0.01)
            if not ended.wait(0.5):
                pressed.append(time.monotonic())
                _thread.interrupt_main()

        thread = threading.Thread(target=press)
        thread.start()
        try:
            with pytest.raises(KeyboardInterrupt):
                while not pressed or time.monotonic() < pressed[0] + PATIENCE:
                    call()
        finally:
            ended.set()
            thread.join()
    resolve_device().queue.wait()
    return time.monotonic() - pressed[0]


@pytest.fixture(scope="module")
def large():
    return np.random.default_rng(0).random((1_000_000 if is_gpu() else 100_000, 256), np.float32)


def is_gpu():
    return resolve_device().kind == "gpu"


@pytest.mark.parametrize("metric", [{"p": 2}, {"p": 1}, {"p": 2.5}], ids=str)
def test_a_search_stops(large, metric):
    model = NearestNeighbors(**metric).fit(large)
    expected = model.kneighbors(large[:1])
    assert seconds_to_stop(lambda: model.kneighbors(large, 200)) < PATIENCE
    assert_same(model.kneighbors(large[:1]), expected)


def test_a_fit_stops_and_leaves_the_last_one(large):
    X, Q = data()
    model = KMeans(5, random_state=0).fit(X)
    expected = model.predict(Q)
    model.set_params(n_clusters=30_000, init="random", n_init=10_000)
    assert seconds_to_stop(lambda: model.fit(large)) < PATIENCE
    assert_same(model.predict(Q), expected)


@cpu_only
@pytest.mark.parametrize("name", ["euclidean", "manhattan", "radius", "k-means", "pruned k-means"])
def test_short_launches_change_no_bit(name, monkeypatch):
    with launches() as long:
        expected = JOBS[name]()
    monkeypatch.setattr(pacing, "LAUNCH_NANOSECONDS", 1e4 / resolve_device().compute_units)
    clear_caches()
    try:
        with launches() as short:
            assert_same(JOBS[name](), expected)
    finally:
        clear_caches()
    assert len(short) > len(long) + 10
    n_long, n_short = (sum(name == "pack" for name, *_ in seen) for seen in (long, short))
    assert n_short > n_long or name == "manhattan"


@cpu_only
def test_short_launches_order_a_trees_rows_the_same(monkeypatch):
    rows = Tensor.from_numpy(random((50_001, 3)), device=variant(compute_units=2))
    with launches() as long:
        expected = tree.spatial_order(rows, 16, Budget.of(rows.device)).numpy()
    monkeypatch.setattr(pacing, "LAUNCH_NANOSECONDS", 1e4)
    monkeypatch.setattr(tree, "_MOST_ROWS_FINISHED", 512)
    with launches() as short:
        assert_same(tree.spatial_order(rows, 16, Budget.of(rows.device)).numpy(), expected)
    assert len(short) > len(long) + 50


def test_few_launches_are_ever_unfinished(monkeypatch):
    monkeypatch.setattr(threads, "thread_limit", lambda: None)
    backlog, finished = Backlog(), []

    class Event:
        def wait(self):
            finished.append(self)

    events = [Event() for _ in range(10)]
    for event in events:
        backlog.add(event)
    assert finished == events[:6]


def test_an_interrupt_in_a_destructor_is_not_lost(monkeypatch):
    queue, tensor = resolve_device().queue, Tensor.from_numpy(random(3), fast_alloc=False)
    monkeypatch.setattr(queue, "free", lambda block: _thread.interrupt_main())
    with pytest.raises(KeyboardInterrupt):
        del tensor
        for _ in range(100 * PATIENCE):
            time.sleep(0.01)


def interrupt_as_it_sets(variable_name, call):
    """Python raises a pending interrupt when a built-in call returns, such as a variable's set."""

    def interrupt(frame, event, function):
        owner = getattr(function, "__self__", None) if event == "c_return" else None
        if isinstance(owner, ContextVar) and (owner.name, function.__name__) == setter:
            raise KeyboardInterrupt  # This also ends the profiling.

    setter = variable_name, "set"
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(interrupt)
        try:
            call()
        finally:
            sys.setprofile(None)


def test_an_interrupt_as_a_fallback_starts_leaves_the_plugin_on():
    context, model = copy_context(), neighbors.NearestNeighbors(n_neighbors=1).fit([[0], [1]])
    with engine.enabled():
        context.run(interrupt_as_it_sets, "is_falling_back", model.kneighbors)
    with engine.enabled(strict=True), pytest.raises(engine.FallbackError):
        context.run(model.kneighbors)
