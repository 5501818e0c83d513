"""Fits that run side by side have the bits of fits that take the tuned kernels in turn."""

import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from sklearn_gpu import KMeans, Tensor, batched_kmeans, clear_caches, config_context
from sklearn_gpu.algorithms.kmeans.batch import fit_together
from sklearn_gpu.algorithms.kmeans.means import limbs_for
from sklearn_gpu.algorithms.kmeans.weights import GivenWeights, unequal_extent
from sklearn_gpu.estimators import batched
from sklearn_gpu.kernels import pacing
from sklearn_gpu.kernels.basic.extent import extents_of
from sklearn_gpu.kernels.batch import stages
from sklearn_gpu.kernels.batch.problems import STATE
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.runtime import Program, resolve_device
from tests import hostile, reference
from tests.plans import BATCHED, IN_TURN, planned, recording
from tests.reference import nearest
from tests.tools import (
    assert_equal,
    cpu_only,
    launches,
    outcome_of,
    random,
    read_only,
    stat,
    variant,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
Tuned, Batched = planned(KMeans, IN_TURN), planned(KMeans, BATCHED)


def one_by_one(X, k, init="k-means++", sample_weight=None, random_state=0, **more):
    def own(values, i, n_axes):
        return values[i] if np.ndim(values) == n_axes else values

    outcomes = []
    for i, rows in enumerate(X):
        seed = own(random_state, i, 1)
        model = Tuned(k, init=own(init, i, 3), n_init=1, random_state=seed, **more)
        outcomes.append(outcome_of(model.fit(rows, sample_weight=own(sample_weight, i, 2))))
    return tuple(map(np.array, zip(*outcomes, strict=True)))


def together(X, k, random_state=0, **more):
    with pytest.MonkeyPatch.context() as patch, launches() as seen:
        patch.setattr(batched, "PLANNER", BATCHED)
        found = batched_kmeans(X, k, random_state=random_state, **more)
    assert "iterate" in {name for name, _, _ in seen}
    return found


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_every_kind_of_hostile_rows_in_one_batch(every_form, dtype, is_weighted):
    X = np.array([hostile.make(name, 300, 9, dtype) for name in hostile.NAMES])
    weights = (
        np.random.default_rng(0).choice([0, 1e-9, 1, 2.5], X.shape[:2]) if is_weighted else None
    )
    found = together(X, 7, sample_weight=weights, max_iter=12)
    assert_equal(found, one_by_one(X, 7, sample_weight=weights, max_iter=12))
    for rows, centres, labels in zip(X, *found[:2], strict=True):
        np.testing.assert_array_equal(labels, reference.nearest(rows, centres, 1)[1][:, 0])


@pytest.mark.parametrize("seed", range(10))
def test_any_shape(every_form, seed):
    rng = np.random.default_rng(seed)
    n_rows, n_features = int(rng.integers(1, 1500)), int(rng.choice([1, 3, 8, 17, 70]))
    k = int(rng.integers(1, min(n_rows, 70) + 1))
    X = random((int(rng.integers(1, 4)), n_rows, n_features), "f4", seed)
    X = X.round() if seed % 3 == 0 else X  # Ties, and empty clusters.
    init = ["k-means++", "random", 3 * random((len(X), k, n_features), "f4")][seed // 2 % 3]
    given = {"init": init, "tol": [0, 1e-4, 0.1][seed % 3], "max_iter": int(rng.integers(1, 15))}
    given["random_state"] = rng.integers(100, size=len(X))
    assert_equal(together(X, k, **given), one_by_one(X, k, **given))


def test_sums_of_several_chunks_and_more_trials_than_one_visit_takes(every_form):
    X = random((1, 34_000, 2), "f4")
    assert_equal(together(X, 3, max_iter=2), one_by_one(X, 3, max_iter=2))
    X = random((1, 1200, 2), "f4")
    assert_equal(together(X, 1100, max_iter=1), one_by_one(X, 1100, max_iter=1))


def test_centres_that_are_far_or_equal_leave_clusters_empty(every_form):
    X = random((3, 400, 4), "f4")
    X[1], X[2, 5:] = X[1, :1], X[2, :5].repeat(79, axis=0)
    init = np.float32([[0] * 4, [0] * 4, [1e30] * 4, [-1e6] * 4, [1] * 4, [1] * 4, [2] * 4])
    assert_equal(together(X, 7, init=init), one_by_one(X, 7, init=init))


@pytest.mark.parametrize(
    "init",
    [
        "k-means++",
        "random",
        "k-means||",
        lambda X, k, random_state: X[random_state.permutation(len(X))[:k]],
    ],
)
def test_several_runs_on_the_same_rows(every_form, init):
    X, weights = random((500, 3), "f4"), np.arange(500) % 3
    planner, plans = recording(BATCHED.revised(lambda plan: plan._replace(n_at_once=2)))
    models = [
        cls(6, init=init, n_init=5, random_state=1).fit(X, sample_weight=weights)
        for cls in (planned(KMeans, planner), Tuned)
    ]
    assert plans[0].route == "batched"
    assert_equal(*map(outcome_of, models))
    assert models[0]._tol == models[1]._tol


def test_launches_are_shared_and_small_fits_take_them_unasked(every_form):
    def count(n_problems):
        with launches() as seen:
            batched_kmeans(np.repeat(random((1, 200, 5)), n_problems, axis=0), 4, random_state=0)
        return len(seen)

    assert count(30) == count(1)
    with launches() as seen:
        KMeans(4, n_init=3).fit(random((200, 5)))
    assert {name for name, _, _ in seen} >= {"seed", "iterate"}


def test_long_work_is_cut_into_launches(monkeypatch):
    X = random((3, 500, 4))
    expected = together(X, 9, tol=0)
    monkeypatch.setattr(pacing, "LAUNCH_NANOSECONDS", 1)
    with launches() as seen:
        assert_equal(together(X, 9, tol=0), expected)
    assert [name for name, _, _ in seen].count("iterate") >= expected[3].max()


@pytest.mark.parametrize("limit", [2**18, 2**21])
@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
def test_a_memory_limit_changes_nothing(limit, init):
    X = random((6, 3000, 6), "f4")
    expected = one_by_one(X, 5, init, max_iter=4)
    with config_context(memory_limit=limit):
        clear_caches()
        assert_equal(batched_kmeans(X, 5, init=init, max_iter=4, random_state=0), expected)
        assert stat("peak") <= limit


def test_a_device_without_float64():
    X = random((2, 200, 3), "f4")
    with config_context(device=variant(has_float64=False)):
        found = batched_kmeans(X, 4, random_state=0)
    assert_equal(found, one_by_one(X, 4))


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        list,
        Tensor.from_numpy,
        lambda X: X.astype("u1"),
        lambda X: X.transpose(1, 0, 2).copy().transpose(1, 0, 2),
    ],
)
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_input_as_users_have_it(convert, init):
    X = np.random.default_rng(0).integers(200, size=(3, 100, 4)).astype("f8")
    found = batched_kmeans(
        convert(X), 4, init=init, sample_weight=[1, 2] * 50, random_state=[3, 4, 5]
    )
    assert_equal(found, one_by_one(X, 4, init, np.array([1, 2] * 50), [3, 4, 5]))
    assert all(isinstance(each, Tensor) == (convert is Tensor.from_numpy) for each in found)


def test_a_number_weighs_every_row():
    X = random((2, 50, 3))
    assert_equal(
        together(X, 3, sample_weight=2.5), one_by_one(X, 3, sample_weight=np.full(50, 2.5))
    )


def test_one_generator_serves_the_problems_in_turn():
    X = random((3, 100, 2))
    found = batched_kmeans(X, 4, random_state=np.random.RandomState(0))
    assert_equal(found, one_by_one(X, 4, random_state=np.random.RandomState(0)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.ones((9, 2))}, "3D array"),
        ({"X": np.ones((0, 9, 2))}, "not empty"),
        ({"X": np.ones((3, 9, 2), complex)}, "Complex"),
        ({"X": np.r_[np.ones((2, 9, 2)), np.full((1, 9, 2), np.nan)]}, "NaN"),
        ({"n_clusters": 10}, "n_samples=9 should be >= n_clusters=10"),
        ({"n_clusters": 0}, "'n_clusters' parameter"),
        ({"init": "best"}, "'init' parameter"),
        ({"init": np.ones((2, 2, 2))}, r"init must have shape \(3, 2, 2\) or \(2, 2\)"),
        ({"init": np.full((2, 2), np.inf)}, "init contains infinity"),
        ({"sample_weight": np.ones(3)}, "sample_weight must have shape"),
        ({"sample_weight": -np.ones(9)}, "[Nn]egative"),
        ({"sample_weight": np.ones((3, 9)) * [[1], [0], [1]]}, "problem 1: .* non-zero"),
        ({"random_state": [1, 2]}, "random_state must have shape"),
        ({"random_state": [1.5] * 3}, "cannot be used to seed"),
        ({"tol": -1}, "'tol' parameter"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        batched_kmeans(**{"X": random((3, 9, 2)), "n_clusters": 2} | change)


def test_too_few_distinct_rows_get_one_warning():
    X = random((4, 20, 2))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        batched_kmeans(X, 3)
    X[[1, 3]] = 0
    with pytest.warns(ConvergenceWarning, match="in 2 of the problems, first in number 1") as seen:
        batched_kmeans(X, 3)
    assert [each.filename for each in seen] == [__file__]


@pytest.mark.parametrize("cls", [Tuned, Batched], ids=["tuned", "batched"])
@pytest.mark.parametrize("n_copies", [1, 500])
def test_rows_of_no_weight_do_not_decide_the_best_run(cls, n_copies):
    X, weights = np.tile([2, 2, 8, 8, 900, 901], n_copies)[:, None], [1, 1, 1, 1, 0, 0] * n_copies
    for seed in range(6):
        model = cls(2, init="random", n_init=8 if seed != 2 else 5, random_state=seed)
        model.fit(X, sample_weight=weights)
        assert (sorted(model.cluster_centers_[:, 0]), model.inertia_) == ([2, 8], 0)


@pytest.mark.skipif(resolve_device().compute_capability < 80, reason="It needs tensor cores.")
@pytest.mark.parametrize("n_features", [8, 128])
def test_tensor_cores_leave_few_rows_open(n_features, monkeypatch):
    """A fault in the bound's terms could leave every label right, and all of them measured."""
    shares, launch, X = [], Program.launch, random((2, 4000, n_features))

    def watched(program, name, n_groups, *arguments):
        launch(program, name, n_groups, *arguments)
        if name == "label":
            shares.append(arguments[4].numpy().view(STATE)["n_open"].max() / 4000)

    monkeypatch.setattr(Program, "launch", watched)
    batched_kmeans(X, 64, init=X[:, :64], max_iter=2)
    assert 0 < max(shares) < 0.2


@pytest.mark.skipif(resolve_device().compute_capability < 80, reason="It needs tensor cores.")
@pytest.mark.parametrize(("n_features", "k"), [(17, 7), (48, 100), (128, 352), (250, 160)])
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_wide_rows_with_their_centres_in_shared_memory(monkeypatch, dtype, n_features, k):
    X = np.array([hostile.make(name, 777, n_features, dtype) for name in hostile.NAMES])
    with launches() as usual:
        expected = together(X, k, init="random", max_iter=4)
    monkeypatch.setattr(stages, "_LEAST_WIDE_PAIRS", 0)
    with launches() as seen:
        assert_equal(together(X, k, init="random", max_iter=4), expected)
    programs = [{of for name, _, of in each if name == "label"} for each in (usual, seen)]
    assert programs[0].isdisjoint(programs[1])


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_device_finds_the_formats_of_the_sums(every_form, dtype, is_weighted):
    X = np.array([hostile.make(name, 600, 5, dtype) for name in hostile.NAMES])
    X = np.concatenate([X, 0 * X[:1], np.full_like(X[:1], np.finfo(dtype).smallest_subnormal)])
    weights = 10 ** np.random.default_rng(0).uniform(-30, 30, X.shape[:2]) if is_weighted else None
    rows, given = Tensor.from_numpy(X), GivenWeights(weights) if is_weighted else None
    states = fit_together(rows, given, list(X[:, :3]), 1, 0, Budget.of(every_form)).states
    for i, extent in enumerate(extents_of(rows, "X")):
        of_weights = unequal_extent(weights[i]) if is_weighted else None
        assert tuple(states["weighted"][i]) == limbs_for(extent, X.dtype, of_weights)
        assert tuple(states["plain"][i]) == limbs_for(extent, X.dtype, None)


@pytest.mark.parametrize("init", ["k-means++", "random", "given"])
@pytest.mark.parametrize(("value", "named"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "1e150")])
def test_one_bad_problem_stops_the_batch_at_once(every_form, init, value, named):
    X = random((3, 2000, 9)).astype(np.float64)
    X[1, 1999, 8] = value
    with launches() as seen, pytest.raises(ValueError, match=f"Input X .*{named}"):
        together(X, 50, init=X[:, :50] if init == "given" else init, tol=1e-9)
    assert len(seen) < 50


def test_the_parallel_seeds_of_all_problems_need_not_fit_the_limit(every_form):
    X, options = random((30, 60, 256)), {"init": "k-means||", "max_iter": 1, "random_state": 0}
    with config_context(memory_limit=2**20 + stat("in_use")):
        found = batched_kmeans(X, 48, **options)
    assert_equal(tuple(each[-1:] for each in found), batched_kmeans(X[-1:], 48, **options))


def test_bad_rows_are_named_before_a_bad_start(every_form):
    X, generator = np.full((9, 2), np.nan), np.random.RandomState(0)
    for init in "random", np.full((3, 2), "a"):
        with pytest.raises(ValueError, match="X contains NaN"):
            Batched(3, init=init, random_state=generator).fit(X, sample_weight=np.eye(9)[0])


def test_dead_features_take_no_second_attempt(every_form):
    X = random((2, 300, 8))
    X[1, :, 3] = np.finfo(X.dtype).smallest_subnormal
    with launches() as seen:
        together(X, 5, max_iter=2)
    assert "find_extent" not in {name for name, _, _ in seen}


@cpu_only
@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("n_features", [1, 3, 70])
def test_many_centres_on_a_cpu_are_ranked_by_products_first(dtype, n_features):
    X = [hostile.make(name, 500, n_features, dtype) for name in hostile.NAMES]
    # Among these, only some squares overflow float32.
    X += [random((500, n_features), dtype) * 2.0 ** (top / 4) for top in range(240, 264)]
    # Products lose these groups' near-ties a few at a time, and then all.
    sides = np.where(np.arange(500) % 2, 1, -1)[:, None]
    X += [
        (random((500, n_features), "f8") + sides * 2.0**far).astype(dtype)
        for far in range(3, 30, 2)
    ]
    for problem, centres, labels, *_ in zip(
        X, *together(X, 35, init="random", max_iter=4), strict=True
    ):
        assert_equal(labels, nearest(problem, centres, 1)[1][:, 0].astype("i4"))


def test_a_cpu_that_reports_no_vectors_keeps_its_problems_apart():
    """As PoCL does on Arm. The kernels use four lanes all the same."""
    X = random((3, 300, 20))
    expected = batched_kmeans(X, 8, init=X[:, :8])
    with config_context(device=variant(vector_width=1)):
        assert_equal(batched_kmeans(X, 8, init=X[:, :8]), expected)


@pytest.mark.parametrize("planner", [BATCHED, IN_TURN], ids=["together", "in turn"])
def test_centres_on_the_device_stay_there(every_form, planner, monkeypatch):
    monkeypatch.setattr(batched, "PLANNER", planner)
    X = random((3, 500, 40))
    init = X[:, :100] * np.array([1, 1e6, 1])[:, None, None].astype(X.dtype)
    rows, centres = Tensor.from_numpy(X), Tensor.from_numpy(init)
    before = stat("bytes_downloaded")
    found = batched_kmeans(rows, 100, init=centres, max_iter=1)
    assert planner is IN_TURN or stat("bytes_downloaded") - before < init.nbytes / 10
    assert_equal(found, batched_kmeans(X, 100, init=init, max_iter=1))
    assert_equal(centres.numpy(), init)
    init[1, 2, 3] = np.nan
    with pytest.raises(ValueError, match="init contains NaN"):
        batched_kmeans(rows, 100, init=Tensor.from_numpy(init))


@pytest.mark.parametrize("n_features", [3, 16, 17, 128, 130])
@pytest.mark.parametrize("k", [5, 70, 300])
def test_exact_ties_among_any_places(every_form, n_features, k, monkeypatch):
    """On a lattice, centres of unlike lengths tie, within a thread's grid and between threads."""
    monkeypatch.setattr(batched, "PLANNER", BATCHED)
    X = np.random.default_rng(k).integers(-2, 3, (2, 700, n_features)).astype("f4")
    centres, labels, *_ = batched_kmeans(X, k, init=X[:, :k], max_iter=1)
    for i, rows in enumerate(X):
        alone = Tuned(k, init=rows[:k], max_iter=1).fit(rows)
        assert_equal((centres[i], labels[i]), (alone.cluster_centers_, alone.labels_))
