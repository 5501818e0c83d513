"""What the plugin serves, what it leaves to scikit-learn, and what it says about both."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import cluster, manifold, metrics, neighbors
from sklearn.pipeline import make_pipeline

import sklearn_gpu
from sklearn_gpu import engine
from sklearn_gpu.engine import argmin, costs, kmeans_engine, reporting
from sklearn_gpu.engine import kmeans as hooked_kmeans
from sklearn_gpu.engine import neighbors as hooked
from sklearn_gpu.kernels.basic.metrics import EUCLIDEAN, Metric
from sklearn_gpu.runtime import resolve_device
from tests import hostile
from tests.reference import assert_exact_clustering, assert_same, nearest
from tests.tools import launches

X = hostile.make("gaussian", 1100, 20)
Q, y = hostile.make("gaussian", 30, 20, seed=1), np.arange(len(X)) % 3


def kmeans(**parameters):
    return cluster.KMeans(5, random_state=0, **parameters)


SCRIPTS = {
    "DBSCAN": lambda: cluster.DBSCAN(eps=3.8).fit_predict(X),
    "radius graph": lambda: neighbors.radius_neighbors_graph(X, 3.8).toarray(),
    "LOF": lambda: neighbors.LocalOutlierFactor().fit(X).negative_outlier_factor_,
    "tree": lambda: neighbors.NearestNeighbors().fit(X[:, :3]).kneighbors()[1],
    "Manhattan vote": lambda: neighbors.KNeighborsClassifier(p=1).fit(X, y).predict(Q),
    "radius vote": lambda: neighbors.RadiusNeighborsClassifier(25, p=1).fit(X, y).predict_proba(Q),
    "float32 cosine": lambda: (
        neighbors.NearestNeighbors(metric="cosine").fit(X.astype("f4")).kneighbors()[0]
    ),
    "sparse": lambda: neighbors.KNeighborsRegressor().fit(sparse.csr_array(X), y).predict(Q),
    "frame": lambda: (
        neighbors.NearestNeighbors().fit(pd.DataFrame(X)).kneighbors(pd.DataFrame(Q))[0]
    ),
    "Isomap": lambda: manifold.Isomap().fit(X[:99]).dist_matrix_,
    "argmin": lambda: metrics.pairwise_distances_argmin_min(Q, X)[1],
    "argmin, Fortran": lambda: metrics.pairwise_distances_argmin(np.asfortranarray(Q), X),
    "float32 argmin, cosine": lambda: metrics.pairwise_distances_argmin_min(
        Q.astype("f4"), X.astype("f4"), metric="cosine"
    )[1],
    "unhashable": lambda: (
        type("Own", (neighbors.NearestNeighbors,), {"__hash__": None})().fit(X).kneighbors(Q)[1]
    ),
    "KMeans": lambda: kmeans(n_init=3).fit(X, sample_weight=y).cluster_centers_,
    "callable init": lambda: kmeans(init=lambda *_, **__: Q[:5]).fit(X + 1).labels_,
    "predict": lambda: kmeans().fit(X).predict(Q),
    "transform": lambda: kmeans().fit_transform(X.tolist()),
    "score": lambda: kmeans().fit(X).score(X, sample_weight=y),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_served_calls_answer_as_stock_does(name):
    expected = SCRIPTS[name]()
    with engine.enabled(force=True, strict=True, verify=True):
        found = SCRIPTS[name]()
    tolerance = 1e-5 if name.startswith("float32") else 1e-9
    np.testing.assert_allclose(found, expected, rtol=tolerance, strict=True)
    assert engine.report().n_served > 0


def test_served_calls_are_exact():
    rows, queries = hostile.make_with_queries("offset", 1100, 30, 20, "float32")
    with engine.enabled(force=True):
        found = neighbors.NearestNeighbors().fit(rows).kneighbors(queries)
        assert_exact_clustering(kmeans().fit(rows), rows)
    assert_same(found, nearest(queries, rows, 5))


def test_fitted_state_is_stocks():
    def state():
        search = neighbors.NearestNeighbors().fit(X)
        search.kneighbors(Q)
        return [{k: type(v) for k, v in vars(m).items()} for m in (search, kmeans(tol=0).fit(X))]

    expected = state()
    with engine.enabled(force=True):
        assert state() == expected


def test_an_index_ignores_edits_until_a_refit():
    rows = X.copy()
    with engine.enabled(force=True):
        model = neighbors.NearestNeighbors().fit(rows)
        model.kneighbors(Q)
        rows *= -1
        assert_same(model.kneighbors(Q), nearest(Q, X, 5))
        assert_same(model.fit(rows).kneighbors(Q), nearest(Q, -X, 5))


def test_weights_are_still_routed():
    with sklearn.config_context(enable_metadata_routing=True), engine.enabled(force=True):
        pipeline = make_pipeline(kmeans().set_fit_request(sample_weight=True))
        assert_exact_clustering(pipeline.fit(X, sample_weight=y)[-1], X, y)


def search(rows, **parameters):
    return neighbors.NearestNeighbors(**parameters).fit(rows).kneighbors(rows[:3])[1]


FALLBACKS = {
    "callable": lambda: search(X[:30], metric=lambda a, b: abs(a - b).sum()),
    "'dice'": lambda: search(X > 0, metric="dice", algorithm="ball_tree"),
    "zeros": lambda: cluster.DBSCAN(0.1, min_samples=1, metric="cosine").fit_predict(
        [[0, 0], [1, 1], [1, 1.1]]
    ),
    "constant": lambda: metrics.pairwise_distances_argmin(Q, X * y[:, None], metric="correlation"),
    "Bray-Curtis": lambda: search((9 * X).astype(int), metric="braycurtis", algorithm="brute"),
    "is a callable": lambda: metrics.pairwise_distances_argmin(Q, Q, metric=np.dot),
    "'squared'": lambda: search(X, metric="euclidean", metric_params={"squared": True}),
    "a tree": lambda: (
        neighbors.NearestNeighbors().fit(neighbors.KDTree(X, metric="l1")).kneighbors(Q)[1]
    ),
    "another model": lambda: (
        neighbors.NearestNeighbors()
        .fit(X)
        .fit(neighbors.NearestNeighbors(p=1, algorithm="kd_tree").fit(X))
        .kneighbors(Q)[1]
    ),
    "1e150": lambda: search(X * 1e151),
    "negative": lambda: kmeans(init=X[:5]).fit(X, sample_weight=y - 0.1).labels_,
}


@pytest.mark.filterwarnings("ignore:Some metric_kwargs")
@pytest.mark.parametrize("reason", FALLBACKS)
def test_unsupported_calls_fall_back_and_say_why(reason):
    expected = FALLBACKS[reason]()
    with engine.enabled(force=True):
        assert_same(FALLBACKS[reason](), expected)
    report = engine.report()
    assert (report.n_served, report.n_fallbacks) == (0, 1)
    assert reason in report.calls[0].reason
    assert reason in str(report)
    with engine.enabled(force=True, strict=True), pytest.raises(engine.FallbackError, match=reason):
        FALLBACKS[reason]()
    assert engine.report().n_fallbacks == 2


def test_a_missing_device_is_a_warning_and_a_fallback():
    warns = pytest.warns(RuntimeWarning, match="No device matches .*sklearn_gpu --info")
    with sklearn_gpu.config_context(device="cuda:99"), engine.enabled(force=True), warns:
        assert search(X)[:, 0].tolist() == [0, 1, 2]
    assert engine.report().n_fallbacks == 1


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: neighbors.NearestNeighbors().kneighbors(Q),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(Q, 0),
        lambda: neighbors.NearestNeighbors().fit(X).kneighbors(Q[:, :3]),
        lambda: neighbors.NearestNeighbors().fit(X).radius_neighbors(Q * np.nan),
        lambda: neighbors.NearestNeighbors().fit(X).radius_neighbors(Q, -1),
        lambda: kmeans().fit(X * np.nan),
        lambda: kmeans().fit(X[:2]),
        lambda: kmeans().fit(X[0]),
        lambda: kmeans(tol=-1).fit(X),
        lambda: kmeans().predict(X),
    ],
)
def test_mistakes_raise_stocks_errors(mistake):
    with pytest.raises(ValueError) as expected:
        mistake()
    with engine.enabled(force=True), pytest.raises(expected.type) as found:
        mistake()
    assert str(found.value) == str(expected.value)


def test_small_calls_are_left_and_large_ones_served():
    large = hostile.make("gaussian", 6000, 48, "float32")
    with engine.enabled():
        for _ in range(3):
            neighbors.KNeighborsClassifier(p=1).fit(X[:50], y[:50]).predict(Q)
        neighbors.NearestNeighbors().fit(large).kneighbors()
    small, served = engine.report().calls
    assert (small.device, small.n_calls) == ("scikit-learn", 3)
    assert small.reason == "scikit-learn is faster at this size"
    assert (served.shape, served.reason) == ("6000 in 6000 x 48, k=5", None)
    assert served.seconds > 0


def test_very_sparse_rows_are_served_unless_they_are_made_dense():
    words = sparse.random(20_000, 50_000, 1e-4, "csr", random_state=np.random.default_rng(0))
    assert "cpu" in costs.search(costs.size_of(words), 20_000, 5, EUCLIDEAN, has_tree=False).kinds
    estimate = costs.search(costs.size_of(words), 20_000, 5, Metric("chebyshev"), has_tree=False)
    assert "cpu" not in estimate.kinds and "sparse" in estimate.objection


@pytest.mark.parametrize(
    ("n_features", "n_queries", "metric", "pays"),
    [
        (3, 200_000, "euclidean", True),
        (2, 200_000, "manhattan", True),
        (8, 50_000, "euclidean", True),
        (15, 50_000, "euclidean", True),
        (3, 1000, "euclidean", False),
        (2, 200_000, "haversine", True),
        (2, 200_000, "canberra", False),
    ],
)
def test_stocks_tree_is_replaced_if_ours_is_faster(n_features, n_queries, metric, pays):
    rows = costs.Size(200_000, n_features)
    estimate = costs.search(rows, n_queries, 5, Metric(metric), has_tree=True)
    assert ("cpu" in estimate.kinds) == pays


def test_dbscan_on_coordinates_is_served_by_our_tree():
    points = hostile.make("gaussian", 20_000, 2)
    expected = cluster.DBSCAN(eps=0.03).fit_predict(points)
    with engine.enabled(), launches() as seen:
        labels = cluster.DBSCAN(eps=0.03).fit_predict(points)
    assert np.array_equal(labels, expected)
    assert [call.reason for call in engine.report().calls] == [None]
    if resolve_device().kind == "cpu":
        assert "visit_tree" in {name for name, _, _ in seen}


def test_the_report_is_bounded():
    for size in range(1500):
        reporting.record("search", str(size), "cpu", None, 1.0)
    report = engine.report(clear=True)
    assert (len(report.calls), report.n_served) == (1000, 1500)
    assert "500 earlier calls not listed" in str(report)
    assert dataclasses.astuple(engine.report()) == ((), 0, 0)


def drop_first(found):
    return tuple(np.array([row[1:] for row in part], object) for part in found)


@pytest.mark.parametrize(
    ("script", "module", "function", "damage"),
    [
        ("tree", hooked, "find_neighbours", lambda found: (found[0], found[1] // 2)),
        ("argmin", argmin, "find_neighbours", lambda found: (found[0] * (1 + 1e-9), found[1])),
        ("radius graph", hooked, "find_within", drop_first),
        (
            "KMeans",
            hooked_kmeans,
            "finish_fit",
            lambda run: run._replace(centres=run.centres[::-1]),
        ),
        ("predict", kmeans_engine, "label_rows", lambda labels: labels // 2),
        ("transform", kmeans_engine, "all_distances", lambda distances: distances * np.nan),
        ("score", kmeans_engine, "labels_and_inertia", lambda found: (found[0], found[1] + 1)),
    ],
)
def test_verify_catches_wrong_answers(script, module, function, damage, monkeypatch):
    right = getattr(module, function)
    monkeypatch.setattr(module, function, lambda *arguments: damage(right(*arguments)))
    with engine.enabled(force=True, verify=True), pytest.raises(engine.VerificationError):
        SCRIPTS[script]()


@pytest.mark.parametrize(
    "parameters",
    [
        *({"metric": name} for name in ("correlation", "braycurtis", "haversine", "hamming")),
        {"p": 3, "metric_params": {"w": [0, 2]}},
        {"p": np.inf},
        {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 100])}},
    ],
    ids=str,
)
def test_verify_accepts_right_answers(parameters):
    with engine.enabled(force=True, strict=True, verify=True):
        model = neighbors.NearestNeighbors(**parameters).fit(X[:99, :2].round(1))
        # Some rows are constant, and correlation among the fitted rows would fall back.
        queries = X[:99, :2].round(1) if parameters.get("metric") == "correlation" else None
        model.kneighbors(queries), model.radius_neighbors(queries)
    assert engine.report().n_served == 2


def test_the_jobs_that_skipping_wins_are_routed_to_a_cpu():
    patches, pixels = costs.Size(265_860, 192), costs.Size(273_280, 3)
    for rows, n_clusters in [(patches, 256), (pixels, 64)]:
        assert "cpu" in costs.kmeans_fit(rows, n_clusters, n_passes=10, seeds=True).kinds
    for rows in (pixels, costs.Size(10**6, 3)):
        assert "cpu" in costs.search(rows, rows.n_rows, 10, EUCLIDEAN, has_tree=True).kinds


def test_single_queries_are_replayed_once_a_model_has_its_index():
    rows = hostile.make("gaussian", 200_000, 70, "float32")
    with engine.enabled():
        model = neighbors.NearestNeighbors().fit(rows)
        for queries in (rows[:1], rows[:2500], rows[:2]):
            found = model.kneighbors(queries)
    assert [(call.plan or "stock").split()[0] for call in engine.report().calls] == [
        "stock",
        "pairs",
        "replay",
    ]
    assert_same(found, nearest(rows[:2], rows, 5))


@pytest.mark.parametrize("n_rows, is_served", [(50_000, True), (500, False)])
def test_a_loop_of_single_queries_earns_an_index_for_each_fit(n_rows, is_served):
    rows, model = hostile.make("gaussian", n_rows, 70, "float32"), neighbors.NearestNeighbors()
    for _ in range(2):
        served = []
        with engine.enabled():
            model.fit(rows)
            for query in rows[:40]:
                found = model.kneighbors(query[None])
                served.append(bool(engine.report(clear=True).n_served))
        assert served == sorted(served)
        assert (served[0], served[-1]) == (False, is_served)
    assert np.array_equal(found[1], nearest(query[None], rows, 5)[1])


@pytest.mark.parametrize("k, n_copies", [(1, 1), (5, 5)])
@pytest.mark.parametrize("n_dimensions, is_served", [(15, True), (1, False)])
def test_a_tree_of_scikit_learns_is_replaced_only_where_it_is_slow(
    k, n_copies, n_dimensions, is_served
):
    rows = hostile.make("gaussian", 100_000 // n_copies + 500, 15)
    rows[:, n_dimensions:] = 0
    model = neighbors.NearestNeighbors(n_neighbors=k).fit(rows[500:].repeat(n_copies, axis=0))
    with engine.enabled():
        model.kneighbors(rows[:500])
        with pytest.raises(ValueError, match="NearestNeighbors does not accept missing values"):
            model.kneighbors(rows[:500] * np.nan)
    assert engine.report().n_served == is_served


def test_many_runs_of_k_means_are_served():
    rows = hostile.make("gaussian", 20_000, 27)
    with engine.enabled():
        cluster.KMeans(n_init=10, max_iter=10).fit(rows)
    assert engine.report().n_served == 1


@pytest.mark.parametrize("integer", [np.int8, np.uint8, np.int64])
@pytest.mark.parametrize("force", [False, True])
def test_counts_may_be_numpys_integers(integer, force):
    def answers(kind):
        search = neighbors.NearestNeighbors(n_neighbors=kind(100)).fit(X[:, :4])
        means = cluster.KMeans(kind(5), init=X[:5], max_iter=kind(3)).fit(X)
        return search.kneighbors(X[:, :4])[1], means.labels_

    costs.search.cache_clear()
    with engine.enabled(force=force):
        assert_same(answers(integer), answers(int))


def test_the_engine_class_reads_the_parameters_at_each_run():
    model = kmeans(tol=0)
    steps = engine.KMeansEngine(model)
    rows, _, weights = steps.prepare_fit(X)
    model.max_iter = 2
    assert steps.kmeans_single(rows, weights, X[:5])[3] == 2


@pytest.mark.parametrize("seeds", [False, True])
def test_kmeans_on_many_texts_is_served_on_a_cpu(seeds):
    words = costs.Size(100_000, 50_000, is_sparse=True, density=2e-4)
    assert "cpu" in costs.kmeans_fit(words, 40, 10, seeds).kinds
    assert "cpu" not in costs.kmeans_transform(words, 40).kinds
