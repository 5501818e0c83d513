"""Trees and screens of stand-ins give the bits of measuring every pair, and drop most pairs."""

import gc
import pickle

import numpy as np
import pytest

from sklearn_gpu import (
    DBSCAN,
    HDBSCAN,
    NearestNeighbors,
    Tensor,
    clear_caches,
    config_context,
    pairwise_distances,
)
from sklearn_gpu.kernels import pacing
from sklearn_gpu.kernels.basic.metrics import Metric
from sklearn_gpu.kernels.codecs import FLOAT64
from sklearn_gpu.kernels.spatial.search import TreeSearch
from sklearn_gpu.kernels.spatial.tree import build_tree
from sklearn_gpu.runtime import resolve_device
from tests import hostile
from tests.marks import every_form
from tests.narrow import rounded, untidy
from tests.plans import budget, planned, recording
from tests.tools import cpu_only, launches, stat, variant

WIDTH = 11
RNG = np.random.default_rng(0)
MIXING = RNG.standard_normal((WIDTH, WIDTH))
WEIGHTS = np.arange(WIDTH) % 4 * 2.5
CASES = {
    "seuclidean": ("seuclidean", {"V": np.geomspace(1e-3, 1e3, WIDTH)}),
    "definite": ("mahalanobis", {"VI": MIXING @ MIXING.T}),
    "singular": ("mahalanobis", {"VI": MIXING[:, :3] @ MIXING[:, :3].T}),
    "ill-conditioned": ("mahalanobis", {"V": MIXING * np.geomspace(1, 1e-8, WIDTH) @ MIXING.T}),
    "p=3": ("minkowski", {"p": 3}),
    "p=30.5": ("minkowski", {"p": 30.5, "w": WEIGHTS}),
    "p=inf": ("minkowski", {"p": np.inf, "w": WEIGHTS}),
    "weighted": ("minkowski", {"p": 2, "w": WEIGHTS}),
    "inner_product": ("inner_product", {}),
    "nan_euclidean": ("nan_euclidean", {}),
    "jaccard": ("jaccard", {}),
}
WALKED = list(CASES)[:7]
SCREENED = list(CASES)[:4] + list(CASES)[7:]

pytestmark = pytest.mark.filterwarnings("ignore:Parameter p is found", "ignore:Data was converted")


def assert_same(found, expected):
    """Rows that share no feature are at NaN."""
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def rows_for(name, data, n_rows, dtype):
    X, Q = hostile.make_with_queries(data, n_rows, 30, WIDTH, dtype)
    for rows in (X, Q) if name in ("nan_euclidean", "jaccard") else ():
        shares = np.random.default_rng(1).random((len(rows), 1)) ** 3
        is_lost = np.random.default_rng(2).random(rows.shape) < shares
        rows[is_lost] = np.nan if name == "nan_euclidean" else 0
    return X, Q


def assert_as_all_pairs(model, X, Q, counts=(1, 9)):
    parameters = model.metric_params or {}
    matrix = pairwise_distances(Q.astype(float), X.astype(float), model.metric, **parameters)
    order = np.argsort(matrix, kind="stable")
    ordered = np.take_along_axis(matrix, order, 1)
    for k in counts:
        assert_same(model.kneighbors(Q, k), (ordered[:, :k], order[:, :k]))
    radii = np.where(np.isnan(ordered[:, 9]), 1, ordered[:, 9])
    inside = matrix <= radii[:, None]
    found = tuple(map(np.hstack, model.radius_neighbors(Q, radii)))
    assert_same(found, (matrix[inside], inside.nonzero()[1]))


def model_for(case, algorithm):
    name, parameters = CASES.get(case, (case, {}))
    planner, plans = recording()
    cls = planned(NearestNeighbors, planner)
    return cls(metric=name, metric_params=parameters, algorithm=algorithm), plans


@every_form
@pytest.mark.parametrize("case", WALKED)
def test_trees_on_hostile_data(case):
    model, plans = model_for(case, "ball_tree")
    for data in hostile.NAMES:
        X, Q = rows_for(case, data, 700, "float64")
        assert_as_all_pairs(model.fit(X), X, Q, (1, 9, 140))
    assert {plan.route for plan in plans} == {"tree"}


@every_form
@pytest.mark.parametrize("case", SCREENED)
def test_screens_on_hostile_data(case):
    model, plans = model_for(case, "brute")
    for dtype in hostile.DTYPES:
        for data in hostile.NAMES:
            X, Q = rows_for(case, data, 1100, dtype)
            assert_as_all_pairs(model.fit(X), X, Q)
    assert {plan.codecs[0].name for plan in plans} == {"bits" if case == "jaccard" else "stand-ins"}


@pytest.mark.parametrize("case", SCREENED)
def test_screens_leave_no_ordinary_query_to_float64(case, monkeypatch):
    X, Q = hostile.make_with_queries("gaussian", 5000, 100, WIDTH, "float32")
    name, parameters = CASES[case]
    if case == "ill-conditioned":  # Rows that have this covariance.
        X, Q = (rows * np.geomspace(1, 1e-4, WIDTH) @ MIXING.T for rows in (X, Q))
    model = NearestNeighbors(metric=name, metric_params=parameters, algorithm="brute").fit(X)
    monkeypatch.setattr("sklearn_gpu.kernels.codecs.float64.make_direct_search_kernel", None)
    monkeypatch.setattr(type(FLOAT64), "within", None)
    distances, _ = model.kneighbors(Q, 10)
    assert min(map(len, model.radius_neighbors(Q, distances[:, -1])[1])) >= 10


@pytest.mark.parametrize("case", ["seuclidean", "singular", *SCREENED[-3:]])
def test_limits_additions_masks_and_pickles_change_no_bit(case):
    name, parameters = CASES[case]
    X, Q = rows_for(name, "gaussian", 20_000, "float32")
    model = NearestNeighbors(metric=name, metric_params=parameters)
    expected = model.fit(X).kneighbors(Q)
    with config_context(memory_limit=2**20):
        assert_as_all_pairs(model.fit(X), X, Q)
    model.fit(X[:15_000]).partial_fit(X[15_000:])
    assert_same(model.kneighbors(Q), expected)
    assert_same(pickle.loads(pickle.dumps(model)).kneighbors(Q), expected)
    kept = np.arange(len(X)) % 3 > 0
    found = model.kneighbors(Q, where=kept)
    distances, places = model.fit(X[kept]).kneighbors(Q)
    assert_same(found, (distances, np.flatnonzero(kept)[places]))
    matrix = pairwise_distances(X[:1200].astype(float), metric=name, **parameters)
    order = np.argsort(matrix, kind="stable")
    others = order[order != np.arange(1200)[:, None]].reshape(1200, -1)
    np.testing.assert_array_equal(model.fit(X[:1200]).kneighbors()[1], others[:, :5])


NARROW = [("inner_product", "int8"), ("seuclidean", "float16"), ("singular", "float16")]


@every_form
@pytest.mark.parametrize(("case", "dtype"), NARROW)
def test_narrow_rows_whose_stand_ins_are_made_again(case, dtype):
    """The lists of copies overflow, and a radius around them holds too many rows for a screen."""
    X, Q = (20 * rows for rows in hostile.make_with_queries("gaussian", 6000, 30, WIDTH, "float32"))
    model, plans = model_for(case, "brute")
    X[:9], X[9:99], X[99], Q[0] = 0, X[100], -128 if dtype == "int8" else 65504, 0
    for n_copies in (0, 4000):
        X[1000 : 1000 + n_copies] = Q[1] = Q[2] = 100
        rows = X.astype(dtype)
        assert_as_all_pairs(model.fit(rows), rows, np.vstack([Q, X[100]]), (1, 9, 300))
    assert {plan.codecs[0].name for plan in plans} == {"stand-ins"}


@every_form
@pytest.mark.parametrize(("case", "dtype"), NARROW)
def test_narrow_rows_keep_no_stand_ins_and_usual_queries_need_none(case, dtype, monkeypatch):
    X, Q = (20 * rows for rows in hostile.make_with_queries("gaussian", 3000, 40, 255, "float32"))
    X, name = X.astype(dtype), CASES[case][0]
    variances = {"seuclidean": np.arange(1, 256), "mahalanobis": np.eye(255) + 1}
    options = {"metric": name, "metric_params": {"V": variances.get(name)}, "algorithm": "brute"}
    clear_caches()
    gc.collect()
    before = stat("in_use")
    model = NearestNeighbors(**options).fit(X)
    monkeypatch.setattr("sklearn_gpu.kernels.codecs.stand_ins._ReadingPoints._ladder", None)
    monkeypatch.setattr("sklearn_gpu.kernels.codecs.float64.make_direct_search_kernel", None)
    monkeypatch.setattr(type(FLOAT64), "within", None)
    distances, _ = model.kneighbors(Q, 10)
    assert {len(found) for found in model.radius_neighbors(Q, distances[:, -1])[1]} <= {10, 11}
    clear_caches()
    gc.collect()
    matrices = 16 * 257**2 * (name == "mahalanobis")
    assert 2 * X.size < stat("in_use") - before <= X.nbytes + 2 * X.size + 96 * len(X) + matrices


@every_form
@pytest.mark.parametrize(
    ("case", "dtype"),
    [("seuclidean", "bfloat16"), ("singular", "float16"), ("p=30.5", "int8"), ("p=inf", "uint8")],
)
def test_trees_of_narrow_rows_hold_only_cells(case, dtype):
    X, values = untidy(1100 + 7, WIDTH, dtype)
    Q = np.vstack([values[:9], values[-1], values[20:40] + 0.01])
    model, plans = model_for(case, "ball_tree")
    with launches() as seen:
        model.fit(X)
    assert_as_all_pairs(model, values, Q, (1, 9, 200))
    assert "find_cells" in [name for name, *_ in seen]
    assert {plan.route for plan in plans} == {"tree"}


@every_form
@pytest.mark.parametrize("n_rows", [10, 11, 12, 13, 500])
def test_cells_that_blur_the_order_of_the_nearest(n_rows):
    """An outlier widens its leaf's cells. With few rows, the list of candidates isn't full."""
    values = np.random.default_rng(0).standard_normal((n_rows + 30, WIDTH))
    values[:n_rows:9] *= 20
    X, values = rounded(values, "float16")
    model, plans = model_for("seuclidean", "ball_tree")
    assert_as_all_pairs(model.fit(X[:n_rows]), values[:n_rows], values[n_rows:], (1, 9, 10))
    assert {plan.route for plan in plans} == {"tree"}


@every_form
@pytest.mark.parametrize(
    ("dtype", "size"),
    [("float16", 1), ("bfloat16", 1), ("bfloat16", 2.0**-128), ("bfloat16", 2.0**120), ("int8", 1)],
)
def test_narrow_rows_with_gaps(dtype, size):
    rng = np.random.default_rng(0)
    values = size * rng.standard_normal((1507, 70))
    is_lost = rng.random(values.shape) < rng.random((len(values), 1)) ** 2
    X, values = rounded(np.where(is_lost & (dtype != "int8"), np.nan, values), dtype)
    Q = np.where(is_lost[-30:], np.nan, values[:30] * 1.001)
    model, _ = model_for("nan_euclidean", "brute")
    with launches() as seen:
        assert_as_all_pairs(model.fit(X), values, Q)
    assert "transpose" in [name for name, *_ in seen]
    with launches() as seen:
        model.kneighbors(values[np.isnan(values).mean(axis=1) < 0.1][:30], 3)
    assert "pairwise" not in [name for name, *_ in seen]  # The screen has decided them.


def places(kind, n_rows):
    rng = np.random.default_rng(0)
    unit = rng.uniform(-1, 1, (n_rows, 2))
    signs = np.sign(unit[::-1])
    return {
        "globe": unit * [np.pi / 2, np.pi],
        "poles": np.column_stack(
            [signs[:, 0] * (np.pi / 2 - unit[:, 0] ** 40), np.pi * unit[:, 1]]
        ),
        "date line": unit * 1e-9 + signs * [0, np.pi],
        "over the poles": unit * 1e-8 + np.where(signs[:, :1] > 0, [1, 2], [np.pi - 1, 2 - np.pi]),
        "degrees": unit * [90, 180],
        "huge": unit * 10.0 ** rng.integers(0, 30, (n_rows, 1)),
        "lattice": np.radians((unit * [9, 18]).round() * 10),
        "tiny": unit * 1e-170,
        "copies": unit[rng.integers(min(5, n_rows), size=n_rows)],
    }[kind]


PLACES = (
    "globe",
    "poles",
    "date line",
    "over the poles",
    "degrees",
    "huge",
    "lattice",
    "tiny",
    "copies",
)


@every_form
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_globe(dtype):
    model, plans = model_for("haversine", "ball_tree")
    screened, screens = model_for("haversine", "brute")
    for kind in PLACES:
        X = places(kind, 1500).astype(dtype)
        antipodes = (X[:20] * [-1, 1] + [0, np.pi]).astype(dtype)
        for each in (model, screened):
            assert_as_all_pairs(each.fit(X[60:]), X[60:], np.vstack([X[:90], antipodes]), (9, 140))
        assert_same(model.kneighbors(), screened.kneighbors())
    assert {plan.route for plan in plans} == {"tree"}
    assert "stand-ins" in {plan.codecs[0].name for plan in screens}


@pytest.mark.parametrize("n_rows", [1, 2, 16, 17])
def test_trees_of_as_many_rows_as_neighbours(n_rows):
    X = places("globe", n_rows)
    found, expected = (
        NearestNeighbors(metric="haversine", algorithm=algorithm).fit(X).kneighbors(X, n_rows)
        for algorithm in ("ball_tree", "brute")
    )
    assert_same(found, expected)


def test_distances_that_overflow_keep_their_order():
    X = hostile.make("gaussian", 300, WIDTH) * 1e149
    model = NearestNeighbors(metric="seuclidean", metric_params={"V": np.full(WIDTH, 1e-29)})
    for algorithm in ("ball_tree", "brute"):
        assert_as_all_pairs(model.set_params(algorithm=algorithm).fit(X), X, X[:9], (3, 140))


@pytest.mark.parametrize("case", ["seuclidean", "inner_product", "nan_euclidean"])
@pytest.mark.parametrize("scales", [(1e-200, 1e149), (1e149, 1e-200), (0, 1), (1, 0)])
def test_queries_of_another_scale(case, scales):
    X, Q = rows_for(case, "gaussian", 1100, "float64")
    X, Q = X * scales[0], Q * scales[1]
    assert_as_all_pairs(model_for(case, "brute")[0].fit(X), X, Q)


@cpu_only
@pytest.mark.parametrize("case", ["haversine", "jaccard", "nan_euclidean"])
def test_narrower_vectors(case):
    X, Q = rows_for(case, "gaussian", 1100, "float64")
    X, Q = (X[:, :2], Q[:, :2]) if case == "haversine" else (X, Q)
    with config_context(device=variant(vector_width=8)):
        assert_as_all_pairs(model_for(case, "auto")[0].fit(X), X, Q)


@pytest.mark.parametrize("kind", ["globe", "copies", "date line", "degrees"])
def test_a_walk_on_the_globe_skips_most_rows(kind):
    X, metric = Tensor.from_numpy(places(kind, 40_000)), Metric("haversine")
    search = TreeSearch(build_tree(X, budget(), metric), X[:200], metric, budget())
    assert search.try_nearest(10, len(X)).mean() < 40  # Of 2,800.


@cpu_only
@pytest.mark.parametrize("case", ["haversine", "definite", "p=3"])
def test_launches_shrink_when_balls_hold_every_row(case, monkeypatch):
    monkeypatch.setattr("sklearn_gpu.algorithms.plan.tree._STALL_TIME", 1e6)
    X = hostile.make("gaussian", 6000, 2 if case == "haversine" else WIDTH)
    model, plans = model_for(case, "ball_tree")
    with config_context(device=variant(compute_units=2)):
        model.fit(X)
        sizes = [len(model.radius_neighbors(X[:40], radius)[1][0]) for radius in (0, np.inf)]
    assert sizes == [1, len(X)]
    assert plans[-2].launch_queries > 20 * plans[-1].launch_queries


def test_a_trial_counts_the_rows_that_an_outlier_makes_it_score():
    X, metric, steps = hostile.make("gaussian", 2000, WIDTH), Metric.named(*CASES["singular"]), []
    for X[0] in (0, 1e12):
        rows = Tensor.from_numpy(X)
        search = TreeSearch(build_tree(rows, budget(), metric), rows[1:33], metric, budget())
        steps.append(search.try_nearest(5, 10**6).mean())
    assert 20 * steps[0] < len(X) <= steps[1]


@every_form
@pytest.mark.parametrize("case", ["definite", "p=30.5"])
def test_one_query_of_many_slow_pairs_takes_several_launches(case, monkeypatch):
    (name, parameters), (X, Q) = CASES[case], rows_for(case, "gaussian", 501, "float64")
    expected = pairwise_distances(Q[:3], X, name, **parameters)
    monkeypatch.setattr(
        pacing, "LAUNCH_NANOSECONDS", 1e3 / pacing.cores_worth(resolve_device(), "float64")
    )
    clear_caches()
    with launches() as seen:
        found = pairwise_distances(Q[:3], X, name, **parameters)
    clear_caches()
    np.testing.assert_array_equal(found, expected)
    assert [name for name, *_ in seen].count("pairwise") > 30


def test_auto_walks_the_globe():
    model, plans = model_for("haversine", "auto")
    model.fit(places("globe", 20_000)).kneighbors()
    assert plans[-1].route == "tree"


@every_form
@pytest.mark.parametrize("case", ["haversine", "singular"])
def test_clusters_are_those_of_all_pairs(case):
    name, parameters = CASES.get(case, (case, {}))
    sets = [places(kind, 600) for kind in ("globe", "poles", "lattice", "copies")]
    for X in sets if case == "haversine" else [hostile.make("far_blobs", 600, WIDTH)]:
        options = {"metric": name, "metric_params": parameters}
        eps = max(np.median(NearestNeighbors(**options).fit(X).kneighbors()[0]), 1e-9)
        planner, plans = recording()
        for cls, more in [(DBSCAN, {"eps": eps}), (HDBSCAN, {"copy": True})]:
            walked = planned(cls, planner)(algorithm="ball_tree", **options, **more).fit(X)
            np.testing.assert_array_equal(
                walked.labels_, cls(algorithm="brute", **options, **more).fit(X).labels_
            )
        assert {plan.route for plan in plans} == {"tree"}
