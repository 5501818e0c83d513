"""The codec of blocks, in every form that the CPU runs, on rows that mislead it."""

import numpy as np
import pytest

from sklearn_gpu import NearestNeighbors, config_context
from sklearn_gpu.kernels.blocks import search
from sklearn_gpu.kernels.blocks.trial import multiplies_rightly, searches_rightly
from sklearn_gpu.kernels.codecs import FLOAT64
from sklearn_gpu.runtime import resolve_device
from tests import hostile, reference
from tests.blocks import BYTE_FORMS, AnyBlocks
from tests.plans import forcing, planned, searching_with
from tests.tools import assert_equal, launches, poison, random

pytestmark = pytest.mark.skipif(not BYTE_FORMS, reason="It needs an x86 CPU with AVX2.")
every_byte_form = pytest.mark.parametrize("form", BYTE_FORMS.values(), ids=BYTE_FORMS)
FASTEST = next(iter(BYTE_FORMS.values()), None)
LAYOUTS = [(0, 1), (0, 9), (16, 1), (32, 20)]  # A head's width, and the blocks.
Measured = planned(NearestNeighbors, forcing("nearest", "within", route="pairs", codecs=(FLOAT64,)))


def model_of(X, k, form=FASTEST, head=0, n_blocks=1, mutual=False, metric="euclidean", **more):
    planner = searching_with(AnyBlocks(form, head, n_blocks, **more), mutual)
    return planned(NearestNeighbors, planner)(n_neighbors=k, algorithm="brute", metric=metric).fit(
        X
    )


def searched(model, Q):
    """Search twice, the second time in buffers that are full of rubbish."""
    with launches() as seen:
        found = model.kneighbors(Q)
    poison(0x7B)
    np.testing.assert_equal(model.kneighbors(Q), found)
    assert "visit_blocks" in [name for name, _, _ in seen]
    return found


@every_byte_form
@pytest.mark.parametrize("width", [1, 4, 27, 64, 65, 130, 300])
def test_products_are_exact(form, width):
    assert multiplies_rightly(form, resolve_device(), width)


@every_byte_form
def test_the_trial_of_a_form_passes(form):
    assert searches_rightly(form, resolve_device())


@every_byte_form
@pytest.mark.parametrize("name", hostile.NAMES + hostile.MISLEADING)
def test_misleading_rows(form, name):
    for dtype in hostile.DTYPES if form is FASTEST else ["float32"]:
        X, Q = hostile.make_with_queries(name, 900, 50, 70, dtype)
        Q[::5] = hostile.make("outliers", 10, 70, dtype)  # From elsewhere.
        expected = reference.nearest(Q, X, 6)
        for layout in LAYOUTS:
            assert_equal(searched(model_of(X, 6, form, *layout), Q), expected)


@every_byte_form
@pytest.mark.parametrize("name", ["gaussian", "outliers", "far_blobs", *hostile.MISLEADING])
def test_long_rows_are_judged_by_their_whole_codes_after_their_heads(form, name):
    X, Q = hostile.make_with_queries(name, 900, 50, 270, "float32")
    expected = reference.nearest(Q, X, 6)
    for careless in (False, True):
        assert_equal(searched(model_of(X, 6, form, 16, 5, careless=careless), Q), expected)


@pytest.mark.parametrize(
    "name", ["gaussian", "duplicates", "grid", "outliers", *hostile.MISLEADING]
)
def test_all_rows_at_once(name):
    X = hostile.make(name, 800, 40, "float32")
    expected = reference.nearest_others(X, 5)
    for layout in LAYOUTS:
        assert_equal(searched(model_of(X, 5, FASTEST, *layout, mutual=True), None), expected)


@every_byte_form
@pytest.mark.parametrize("n_rows", [2, 31, 256, 257, 513, 1000, 1290])
def test_each_pair_of_batches_meets_once(form, n_rows):
    """All the other rows are wanted, so a pair that was missed or met twice would show."""
    X = random((n_rows, 20), "f4")
    model = model_of(X, n_rows - 1, form, n_blocks=5 if n_rows > 600 else 1, mutual=True)
    assert_equal(searched(model, None), reference.nearest_others(X, n_rows - 1))


@pytest.mark.parametrize("seed", range(12))
def test_any_shape(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_queries, n_features = (int(rng.integers(1, most)) for most in (3000, 700, 150))
    X, Q = (
        random((n_rows, n_features), "f4", seed),
        random((n_queries, n_features), "f4", seed + 99),
    )
    X[rng.random(n_rows) < 0.3] = X[0]
    k, head = int(rng.integers(1, min(n_rows, 90) + 1)), 16 * (n_features > 16) * (seed % 2)
    layout = head, int(rng.choice([1, 4, 256]))
    model = model_of(X, k, FASTEST, *layout, careless=True, links_copies=seed % 3 > 0)
    assert_equal(searched(model, Q), reference.nearest(Q, X, k))


@pytest.mark.parametrize("name", ["gaussian", "duplicates", "far_blobs", *hostile.MISLEADING])
@pytest.mark.parametrize("layout", [LAYOUTS[0], LAYOUTS[-1]], ids=str)
def test_a_radius_that_ends_on_a_row(name, layout):
    X, Q = hostile.make_with_queries(name, 4000, 40, 50, "float32")
    radii = reference.nearest(Q, X, 9)[0][:, -1]
    with launches() as seen:
        found = model_of(X, 1, FASTEST, *layout).radius_neighbors(Q, radii)
    assert "visit_blocks" in [name for name, _, _ in seen]
    np.testing.assert_equal(
        [*map(list, found)], [*map(list, Measured().fit(X).radius_neighbors(Q, radii))]
    )


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize(
    "name", ["gaussian", "offset", "mixed_rows", "near_duplicates", "tail_only"]
)
def test_directions(metric, name):
    X = hostile.make(name, 600, 260, "float32")
    X[::7], X[3::50] = 0, 2.5  # These have no direction, or no centred one.
    Q, measured = X[:60] * np.float32(1.01), Measured(n_neighbors=8, metric=metric).fit(X)
    for layout in (LAYOUTS[0], LAYOUTS[-1]):
        model = model_of(X, 8, FASTEST, *layout, mutual=True, metric=metric)
        for queries in (Q, None):
            np.testing.assert_equal(searched(model, queries), measured.kneighbors(queries))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_a_recorded_search_refuses_bad_queries_and_goes_on(bad):
    X, Q = random((3000, 40), "f8"), random((3, 40), "f8", 1)
    model, spoiled = model_of(X, 4, FASTEST, 16, 8), Q.copy()
    spoiled[1, 7] = bad
    for _ in range(3):
        assert_equal(model.kneighbors(Q), reference.nearest(Q, X, 4))
        with pytest.raises(ValueError, match=r"NaN|infinity|too large|1e\+?150"):
            model.kneighbors(spoiled)


@pytest.mark.parametrize("n_queries", [100, 600])
def test_a_long_pass_is_cut_into_launches(n_queries, monkeypatch):
    monkeypatch.setattr(search, "LAUNCH_NANOSECONDS", 2e3)
    X, Q = hostile.make_with_queries("grid", 4000, n_queries, 30, "float32")
    with launches() as seen, config_context(n_threads=1):
        found = model_of(X, 5).kneighbors(Q)
    assert [name for name, _, _ in seen].count("visit_blocks") > 3
    assert_equal(found, reference.nearest(Q, X, 5))


@pytest.mark.parametrize("n_blocks", [1, 9])
@pytest.mark.parametrize("n_queries", [100, 500])
def test_a_recording_meets_ties_without_a_long_launch(n_queries, n_blocks, monkeypatch):
    """All rows are about as far from zero, so every pair has to be measured."""
    monkeypatch.setattr(search, "LAUNCH_NANOSECONDS", 2e5)
    X = random((4000, 40), "f4")
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    easy, blank = X[:n_queries].copy(), np.zeros((n_queries, 40), "f4")
    planner = searching_with(AnyBlocks(FASTEST, 0, n_blocks)).revised(
        lambda plan: plan._replace(route="replay") if plan.job.task == "nearest" else plan
    )
    with config_context(n_threads=1):
        model = planned(NearestNeighbors, planner)(algorithm="brute").fit(X)
        assert_equal(model.kneighbors(easy), reference.nearest(easy, X, 5))
        with launches() as seen:
            assert_equal(model.kneighbors(blank), reference.nearest(blank, X, 5))
    names = [name for name, _, _ in seen]
    assert "visit_blocks" not in names  # It was replayed,
    assert "pairwise" in names  # and stopped at its quota.


@pytest.mark.parametrize("name", ["subnormal", "mixed_rows", "mixed_values"])
def test_a_look_is_quiet_whatever_numpy_is_told(name):
    X, Q = hostile.make_with_queries(name, 900, 20, 30, "float64")
    with np.errstate(all="raise"):
        found = model_of(X, 3, n_blocks=4).kneighbors(Q)
    assert_equal(found, reference.nearest(Q, X, 3))
