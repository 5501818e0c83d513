"""Each allocation, compilation and launch of a fit fails in turn."""

import gc
from contextlib import contextmanager
from itertools import count

import pytest
from sklearn import cluster

from sklearn_gpu import (
    CompileError,
    KMeans,
    LocalOutlierFactor,
    MiniBatchKMeans,
    NearestNeighbors,
    OutOfMemoryError,
    RadiusNeighborsClassifier,
    Tensor,
    clear_caches,
    config_context,
    engine,
)
from sklearn_gpu.runtime import memory, program, resolve_device
from tests.estimators.common import TUNED_ROWS
from tests.production.jobs import data
from tests.reference import assert_same
from tests.tools import stat

MODELS = {
    "k-means": (lambda: KMeans(3, max_iter=2, random_state=0), 19),
    "mini-batch": (
        lambda: MiniBatchKMeans(3, max_iter=1, batch_size=2048, random_state=0),
        19,
    ),
    "euclidean": (NearestNeighbors, 19),
    "cosine": (lambda: NearestNeighbors(metric="cosine"), 19),
    "manhattan": (lambda: NearestNeighbors(metric="manhattan"), 19),
    "tree": (lambda: NearestNeighbors(algorithm="kd_tree"), 2),
}


def answers(model, Q):
    if isinstance(model, NearestNeighbors):
        return model.kneighbors(Q)
    return model.cluster_centers_, model.labels_, model.predict(Q)


@contextmanager
def failing(owner, method, error, positions):
    """Raise the error from the calls at those positions. Gives a list of them."""
    working, calls, failed = getattr(owner, method), count(), []

    def call(*arguments):
        if (position := next(calls)) in positions:
            failed.append(position)
            raise error()
        return working(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, method, call)
        yield failed


def idle_bytes():
    clear_caches()
    return stat("in_use")


def fail_each_in_turn(name, fault, expected_error, message):
    """Return how many faults ended in an error, and how many were overcome."""
    make, n_features = MODELS[name]
    X, Q = data(n_features=n_features)
    old, new, Q = X[:TUNED_ROWS], X[-TUNED_ROWS:], Q[:9]
    before, after = (answers(make().fit(rows), Q) for rows in (old, new))
    gc.collect()
    # What other tests' models hold would go at the first fault.
    memory.pool_of(resolve_device()).release_caches()
    baseline, n_errors = idle_bytes(), 0
    for position in count():
        model = make().fit(old)  # From the second round on, this is the call after a fault.
        clear_caches()
        is_refitted = False
        try:
            with fault(position) as failed:
                is_refitted = model.fit(new) is model
                assert_same(answers(model, Q), after)
        except expected_error as error:
            assert message in str(error)
            n_errors += 1
            assert_same(answers(model, Q), after if is_refitted else before)
        del model
        assert idle_bytes() == baseline
        if not failed:
            break
    return n_errors, position - n_errors


def allocations_fail(n_times):
    def fault(first):
        queue = resolve_device().queue
        return failing(queue, "allocate", MemoryError, range(first, first + n_times))

    return fault


@pytest.mark.parametrize("name", [name for name in MODELS if name != "mini-batch"])
def test_memory_runs_out_for_good(name):
    with config_context(fast_alloc=False):  # Then every request reaches the driver.
        n_errors, _ = fail_each_in_turn(name, allocations_fail(10**9), OutOfMemoryError, "bytes")
    assert n_errors > 5


@pytest.mark.parametrize("name", ["k-means", "euclidean"])
def test_memory_runs_out_for_a_moment(name):
    # The pool tries twice, so the job itself has to back off.
    _, n_overcome = fail_each_in_turn(name, allocations_fail(2), OutOfMemoryError, "bytes")
    assert n_overcome > 5


@pytest.mark.parametrize("name", MODELS)
def test_a_compilation_fails(name):
    def fault(position):
        return failing(program, "_cached_program", lambda: CompileError("the log"), [position])

    n_errors, n_overcome = fail_each_in_turn(name, fault, CompileError, "the log")
    assert n_errors >= 1
    assert n_overcome == 0


@pytest.mark.parametrize("name", ["euclidean", "tree"])
def test_ctrl_c_comes_at_a_launch(name):
    def fault(position):
        return failing(resolve_device().queue, "launch", KeyboardInterrupt, [position])

    n_errors, n_overcome = fail_each_in_turn(name, fault, KeyboardInterrupt, "")
    assert n_errors > 5
    assert n_overcome == 0


def interrupt_each_launch(refit):
    """Yield after each refit that was interrupted, until one has too few launches for it."""
    for position in count():
        try:
            with failing(resolve_device().queue, "launch", KeyboardInterrupt, [position]):
                refit()
        except KeyboardInterrupt:
            yield
        else:
            assert position >= 5
            return


def test_outlier_scores_survive_an_interrupted_refit_to_the_same_device_array():
    X, Q = data()
    rows = Tensor.from_numpy(X[:TUNED_ROWS])
    model = LocalOutlierFactor(novelty=True).fit(rows)
    expected = model.score_samples(Q[:9])
    for _ in interrupt_each_launch(lambda: model.set_params(metric="cosine").fit(rows)):
        assert_same(model.score_samples(Q[:9]), expected)


def test_a_refused_outlier_label_leaves_the_last_fit():
    model = RadiusNeighborsClassifier(outlier_label=1).fit([[0], [5]], [0, 1])
    with pytest.raises(TypeError, match="outlier_label"):
        model.fit([[5], [9]], ["a", "b"])
    assert model.predict([[0], [5], [9]]).tolist() == [0, 1, 1]


def test_k_means_under_the_plugin_survives_an_interrupted_refit():
    X, Q = data()
    with engine.enabled(force=True, strict=True):
        model = cluster.KMeans(2, max_iter=1, random_state=0).fit(X[:50])
        expected = answers(model, Q)
        for _ in interrupt_each_launch(lambda: model.fit(X[:50, :3])):
            assert_same(answers(model, Q), expected)
