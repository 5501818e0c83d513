"""Which codec a plan fits to the rows, when it is made, and what it holds."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from sklearn_gpu import NearestNeighbors, Tensor, clear_caches, config_context
from sklearn_gpu.algorithms.plan import Facts, Job, make_plan
from sklearn_gpu.algorithms.rows import Storage
from sklearn_gpu.kernels.blocks import trial
from sklearn_gpu.kernels.blocks.forms import AVX2, VNNI
from sklearn_gpu.kernels.blocks.look import Structure, look_at
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.kernels.codecs import ISLANDS, Blocks
from sklearn_gpu.runtime import resolve_device
from tests import hostile, reference
from tests.algorithms.test_plan import CPU
from tests.blocks import BYTE_FORMS
from tests.plans import planned, recording, searching_with
from tests.tools import assert_equal, random, stat

needs_bytes = pytest.mark.skipif(not BYTE_FORMS, reason="It needs an x86 CPU with AVX2.")
N_ROWS = 32_000


def flat(n_features=160):
    return random((N_ROWS, 12), "f4") @ random((12, n_features), "f4", 1)


def structure_of(X):
    return look_at(lambda n: X[:n], X.shape, 10**4, 2**20).structure


def fitted(X, **parameters):
    planner, plans = recording()
    return planned(NearestNeighbors, planner)(algorithm="brute", **parameters).fit(X), plans


@pytest.mark.parametrize("n_features", [16, 40, 300])
def test_normal_rows_get_only_a_glance(n_features):
    X, taken = random((N_ROWS, n_features), "f4"), []
    look = look_at(lambda n: taken.append(n) or X[:n], X.shape, 10**4, 2**20)
    assert look.structure == Structure()
    assert sum(taken) < 200


def test_the_look_sees_groups_copies_and_few_axes():
    assert structure_of(hostile.make("far_blobs", N_ROWS, 50))[:2] == (False, True)
    assert structure_of(hostile.make("duplicates", N_ROWS, 50))[:2] == (True, False)
    assert dict(structure_of(flat()).survival)[16] < 0.001
    assert dict(structure_of(hostile.make("far_blobs", N_ROWS, 160)).survival)[16] > 0.1


@pytest.mark.parametrize(
    ("structure", "n_queries", "k", "held", "expected"),
    [
        (Structure(), 5000, 10, None, Blocks(VNNI, 0, 1, False)),
        (Structure(), 5000, 500, None, None),
        (Structure(), 5, 500, True, Blocks(VNNI, 0, 1, False)),
        (Structure(), 5, 10, False, None),
        (Structure(has_copies=True), 5000, 500, None, Blocks(VNNI)),
        (Structure(False, True), 100, 10, None, Blocks(VNNI, 0, 16)),
        (Structure(False, True), 10**5, 0, None, Blocks(VNNI, 0, 130)),
        (
            Structure(False, True, ((16, 0.2), (64, 0.001), (96, 0.0))),
            3200,
            10,
            None,
            Blocks(VNNI, 64, 100),
        ),
        (Structure(False, True, ((16, 0.2), (64, 0.2))), 3200, 10, None, Blocks(VNNI, 0, 100)),
    ],
)
def test_the_plan_follows_the_look(structure, n_queries, k, held, expected):
    job = Job("nearest" if k else "within", Storage(10**5, 700), Storage(n_queries, 700), k)
    facts = Facts(
        2**33, structure=structure, byte_form=VNNI, n_expected=n_queries, holds_blocks=held
    )
    first = make_plan(job, Budget.of(CPU), facts).codecs[0]
    assert first == expected if expected else first.name == "int16"


@pytest.mark.parametrize("name", ["far_blobs", "duplicates", "mixed_features"])
def test_untidy_rows_get_a_codec_of_their_own(every_form, name):
    if every_form.kind == "cpu" and not BYTE_FORMS:
        pytest.skip("It needs an x86 CPU with AVX2.")
    X, Q = hostile.make_with_queries(name, 17_000, 80, 20, "float32")
    model, plans = fitted(X)
    assert_equal(model.kneighbors(Q), reference.nearest(Q, X, 5))
    assert plans[-1].codecs[0] is ISLANDS or isinstance(plans[-1].codecs[0], Blocks)


@needs_bytes
def test_blocks_grow_finer_as_small_searches_add_up():
    X = flat()
    model, plans = fitted(X)
    expected = reference.nearest(X[:16], X, 5)
    for _ in range(130):
        assert_equal(model.kneighbors(X[:16]), expected)
    codecs = list(dict.fromkeys(plan.codecs[0] for plan in plans))
    assert [codec.name for codec in codecs[:2]] == ["float64", "int16"]
    assert [(codec.head, codec.n_blocks) for codec in codecs[2:]] == [(0, 16), (16, 41)]
    assert plans[-1].route == "replay"


@needs_bytes
@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_an_index_holds_two_bytes_for_a_value_whatever_it_has_served(dtype, metric):
    X = flat(300).astype(dtype)
    clear_caches()
    before, (model, plans) = stat("in_use"), fitted(X, metric=metric)
    for n_queries, k in [(1, 5), (3000, 5), (2, N_ROWS // 4), (3, 5)]:
        model.kneighbors(X[:n_queries], k)
        clear_caches()
        assert stat("in_use") - before < 1.1 * (2 * X.size + 32 * N_ROWS)  # The pool rounds up.
    assert plans[-1].codecs[0].head == 16


@pytest.mark.parametrize("name", ["gaussian", "duplicates"])
def test_every_form_holds_two_bytes_for_a_value(every_form, name):
    X = Tensor.from_numpy(hostile.make(name, 8192, 128, "float32"))
    clear_caches()
    before, (model, _) = stat("in_use"), fitted(X)
    model.kneighbors(X[:3])
    clear_caches()
    assert stat("in_use") - before < 1.1 * (2 * X.size + 32 * len(X))


@needs_bytes
def test_threads_share_the_first_searches():
    X = flat(48)
    model, sizes = fitted(X)[0], [1, 70, 3, 300, 1500, 20, 6000, 2]
    expected = reference.nearest(X[:3], X, 5)
    with ThreadPoolExecutor(4) as threads:
        for n, found in zip(
            sizes, threads.map(lambda n: model.kneighbors(X[:n]), sizes), strict=True
        ):
            assert_equal([each[:3] for each in found], [each[:n] for each in expected])


@needs_bytes
def test_the_rows_are_recognised_as_queries():
    X = random((17_000, 16), "f4")
    (model, plans), other = fitted(X), X.copy()
    other[-1, -1] += 1
    with_own, others, changed = (
        model.kneighbors(Q, k) for Q, k in [(X.copy(), 6), (None, 5), (other, 6)]
    )
    assert [plan.route for plan in plans[1:]] == ["mutual", "mutual", "pairs"]
    assert_equal([each[:-1] for each in with_own], [each[:-1] for each in changed])
    assert_equal([each[:, 1:] for each in with_own], others)


@needs_bytes
def test_blocks_keep_to_a_memory_limit():
    X = flat(48)
    clear_caches()
    before = stat("in_use")
    with config_context(memory_limit=8 * 2**20):
        model, plans = fitted(X)
        found = model.kneighbors(X[:2000])
    assert isinstance(plans[-1].codecs[0], Blocks)
    assert stat("peak") - before < 8 * 2**20
    assert_equal([each[:20] for each in found], reference.nearest(X[:20], X, 5))


@needs_bytes
@pytest.mark.parametrize(("fault", "n_children"), [("os.abort()", 1), ("sys.exit(1)", 2)])
def test_a_form_that_fails_its_trial_is_off(fault, n_children, tmp_path, monkeypatch):
    """Only a refusal is remembered: another failure may pass."""
    commands, run = [], trial.subprocess.run

    def failing(command, **options):
        commands.append(command)
        return run([command[0], "-c", f"import os, sys; {fault}"], cwd=tmp_path, **options)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(trial.subprocess, "run", failing)
    form = replace(AVX2, features=("avx2",), flags=("avx2",))
    assert not any(trial.runs.__wrapped__(form, resolve_device()) for _ in range(2))
    assert len(commands) == n_children


@needs_bytes
def test_a_child_finds_that_a_form_runs():
    assert trial._ask_child(AVX2, resolve_device()) is True


@needs_bytes
def test_a_plan_may_want_a_head_that_a_later_look_lacks():
    X = random((N_ROWS, 64), "f4")
    planner = searching_with(Blocks(AVX2, head=16))
    model = planned(NearestNeighbors, planner)(algorithm="brute").fit(X)
    assert_equal(model.kneighbors(X[:70] + 1), reference.nearest(X[:70] + 1, X, 5))
