"""KMeans: exact assignments, accurate means, and stock's course of iterations."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn import cluster as stock

from sklearn_gpu import KMeans, MiniBatchKMeans
from tests import hostile
from tests.estimators.common import TUNED_ROWS, allow_few_clusters, answers
from tests.marks import both_dtypes, every_form
from tests.reference import (
    assert_accurate_means,
    assert_exact_clustering,
    assert_same,
    assign,
    squared_distances,
)

pytestmark = pytest.mark.usefixtures("in_turn")

every_data_set = pytest.mark.parametrize("name", hostile.NAMES)


def random_weights(n_rows, decades=1):
    """Positive weights that float32 holds exactly, so that they suit data of either dtype."""
    exponents = np.random.default_rng(1).uniform(-decades, decades, n_rows)
    return np.float32(10**exponents).astype(np.float64)


def separate_rows(X, limit):
    """Up to ``limit`` rows that are apart from each other: as centres, none starts empty."""
    rows = X[:limit]
    return rows[assign(rows, rows)[0] == np.arange(limit)]


def assert_accurate_updates(X, init, weights, n_steps):
    """Check Lloyd's steps one by one, until the run converges or a cluster empties."""
    labels, _ = assign(X, init)
    for step in range(1, n_steps + 1):
        model = KMeans(len(init), init=init, max_iter=step, tol=0).fit(X, sample_weight=weights)
        if model.n_iter_ < step:
            break
        assert_accurate_means(model.cluster_centers_, X, labels, weights)
        labels = model.labels_
        if len(np.unique(labels)) < len(init):
            break


def assert_same_run_as_stock(X, sample_weight=None, **params):
    ours = KMeans(**params).fit(X, sample_weight=sample_weight)
    theirs = stock.KMeans(**params).fit(X, sample_weight=sample_weight)
    assert_same(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-10)
    np.testing.assert_allclose(
        ours.cluster_centers_, theirs.cluster_centers_, rtol=0, atol=1e-10, strict=True
    )


@every_form
@allow_few_clusters
@both_dtypes
@every_data_set
def test_hostile_data(name, dtype):
    X, Q = hostile.make_with_queries(name, TUNED_ROWS, 50, 19, dtype)
    model = KMeans(9, max_iter=4, random_state=0).fit(X)
    assert model.cluster_centers_.dtype == dtype
    assert_exact_clustering(model, X)
    labels, squared = assign(Q, model.cluster_centers_)
    assert_same(model.predict(Q), labels)
    assert model.score(Q) == pytest.approx(-squared.sum(), rel=1e-12, abs=0)
    with np.errstate(over="ignore"):  # Distances between huge float32 rows round to infinity.
        distances = np.sqrt(squared_distances(Q, model.cluster_centers_)).astype(dtype)
        assert_same(model.transform(Q), distances)


@every_form
@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_clusters"),
    [(1, 1, 1), (7, 3, 7), (257, 1, 2), (500, 8, 1), (500, 64, 33), (300, 515, 5), (3001, 3, 700)],
)
def test_any_shape(n_rows, n_features, n_clusters):
    X = hostile.make("gaussian", n_rows, n_features, "float32")
    model = KMeans(n_clusters, init=X[:n_clusters], max_iter=3).fit(X)
    assert_exact_clustering(model, X)


@every_form
@both_dtypes
def test_equidistant_rows_go_to_the_lower_centre(dtype):
    corners = np.array([[2, 2], [0, 0], [2, 0], [0, 2]], dtype)
    model = KMeans(4, init=corners).fit(corners)
    assert model.predict(np.array([[1, 1], [1, 0], [0, 1], [2, 1]], dtype)).tolist() == [0, 1, 1, 0]


@every_form
@both_dtypes
@pytest.mark.parametrize("fitted", ["gaussian", "huge", "tiny"])
def test_predict_on_another_scale_than_the_fit(fitted, dtype):
    X = hostile.make(fitted, 100, 19, dtype)
    Q = hostile.make("mixed_rows", 300, 19, dtype)
    model = KMeans(9, init=X[:9], max_iter=1).fit(X)
    assert_same(model.predict(Q), assign(Q, model.cluster_centers_)[0])


@every_form
@allow_few_clusters
@both_dtypes
@every_data_set
@pytest.mark.parametrize("decades", [0, 6], ids=["unweighted", "weighted"])
def test_updates_are_accurate_means(name, dtype, decades):
    X = hostile.make(name, 300, 3, dtype)
    assert_accurate_updates(X, separate_rows(X, 6), random_weights(len(X), decades), n_steps=3)


@every_form
@both_dtypes
@pytest.mark.parametrize("outlier_weight", [1, 2.0**100], ids=["light", "heavy"])
def test_an_outlier_does_not_blur_other_clusters(dtype, outlier_weight):
    X = hostile.make("gaussian", 2000, 3, dtype) * np.array([1, 1e-10, 1e-20], dtype)
    X[0] = 1e30
    weights = np.r_[outlier_weight, np.ones(len(X) - 1)]
    assert_accurate_updates(X, X[:4], weights, n_steps=3)


@every_form
@both_dtypes
def test_a_large_row_leaves_no_trace_in_the_cluster_it_left(dtype):
    X = hostile.make("gaussian", 500, 1, dtype) * 1e-12
    X[:2, 0] = 0.9e20, 1.1e20
    init = np.array([[0], [2e20]], dtype)  # Row 0 starts with the small rows, then joins row 1.
    model = KMeans(2, init=init, tol=0).fit(X)
    assert np.flatnonzero(model.labels_).tolist() == [0, 1]
    assert_accurate_means(model.cluster_centers_, X, model.labels_, np.ones(len(X)))


def sampled_rows(X, n_clusters, random_state):
    return X[random_state.permutation(50)[:n_clusters]]


@every_form
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"n_init": 3},
        {"init": "random"},
        {"init": "random", "n_init": 1},
        {"init": sampled_rows, "n_init": 2},
        {"init": np.eye(7, 3) * np.arange(7)[:, None] + np.linspace(-1, 1, 7)[:, None]},
        {"tol": 0},
        {"tol": 0.02},
        {"max_iter": 1},
        {"max_iter": 4},
        {"algorithm": "elkan"},
        {"copy_x": False},
    ],
    ids=lambda params: "-".join(params) or "defaults",
)
def test_float64_run_matches_stock(params, weighted):
    X = hostile.make("gaussian", 600, 3) * [1, 3, 0.5] + [2, 0, -1]
    weights = random_weights(len(X)) if weighted else None
    assert_same_run_as_stock(X, weights, n_clusters=7, random_state=3, **params)


def test_rows_of_zero_weight_are_labelled_but_move_no_centre():
    X = hostile.make("gaussian", 600, 3)
    weights = np.arange(len(X)) % 3.0
    assert_same_run_as_stock(X, weights, n_clusters=7, random_state=0)


@pytest.mark.parametrize("weight", [2.5, np.full(200, 2.5)], ids=["scalar", "array"])
def test_uniform_weight_scales_the_inertia(weight):
    X = hostile.make("gaussian", 200, 3)
    model = KMeans(4, random_state=0).fit(X, sample_weight=weight)
    assert_exact_clustering(model, X, 2.5)
    assert model.score(X, sample_weight=weight) == pytest.approx(-model.inertia_, rel=1e-12)


@every_form
@pytest.mark.parametrize("max_iter", [1, 300])
@pytest.mark.parametrize("weighted", [False, True])
def test_one_empty_cluster_is_refilled_as_stock_does(max_iter, weighted):
    X = hostile.make("gaussian", 600, 3)
    init = np.vstack([X[:2], [[50, 50, 50]], X[2:4]])
    weights = random_weights(len(X)) if weighted else None
    assert_same_run_as_stock(X, weights, n_clusters=5, init=init, max_iter=max_iter)


@every_form
@both_dtypes
def test_empty_clusters_take_the_farthest_rows_in_order(dtype):
    X = hostile.make("gaussian", 600, 3, dtype)
    init = np.array([[50] * 3, [0] * 3, [60] * 3, [70] * 3], dtype)
    centers = KMeans(4, init=init, max_iter=1).fit(X).cluster_centers_
    by_distance = np.argsort(-assign(X, init)[1])
    assert_same(centers[[0, 2, 3]], X[by_distance[:3]])
    rest = X[by_distance[3:]]
    assert_accurate_means(centers[[1]], rest, np.zeros(len(rest)), np.ones(len(rest)))


@every_form
@both_dtypes
def test_row_order_changes_no_bit(dtype):
    X, weights = hostile.make("outliers", 3000, 3, dtype), random_weights(3000)
    order = np.random.default_rng(0).permutation(len(X))
    first = KMeans(6, init=X[:6], max_iter=5, tol=0).fit(X, sample_weight=weights)
    second = KMeans(6, init=X[:6], max_iter=5, tol=0).fit(X[order], sample_weight=weights[order])
    assert_same(second.cluster_centers_, first.cluster_centers_)
    assert_same(second.labels_, first.labels_[order])


@every_form
def test_a_seed_gives_the_same_bits_in_every_run_and_thread():
    X = hostile.make("gaussian", 3000, 3, "float32")

    def run(seed):
        return answers(KMeans(9, max_iter=10, random_state=seed).fit(X), X[:50])

    seeds = [0, 1, 0, 1]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(run, seeds)), tuple(map(run, seeds)))


def test_fit_predict_and_fit_transform_use_the_weights():
    X, weights = hostile.make("gaussian", 300, 3), random_weights(300)
    fitted = KMeans(5, random_state=0).fit(X, sample_weight=weights)
    model = KMeans(5, random_state=0)
    assert_same(model.fit_predict(X, sample_weight=weights), fitted.labels_)
    assert_same(model.fit_transform(X, sample_weight=weights), fitted.transform(X))


def test_predict_follows_centres_that_the_user_sets():
    X = hostile.make("gaussian", 300, 3)
    model = KMeans(5, random_state=0).fit(X)
    model.predict(X)
    model.cluster_centers_ = X[:5].copy()
    assert_same(model.predict(X), assign(X, X[:5])[0])
    model.cluster_centers_[:] = X[5:10]
    assert_same(model.predict(X), assign(X, X[5:10])[0])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_clusters": 11}, "should be >= n_clusters"),
        ({"n_clusters": 3, "init": np.eye(2, 3)}, "number of clusters"),
        ({"n_clusters": 3, "init": np.eye(3, 2)}, "number of features"),
        ({"n_clusters": 3, "init": lambda X, k, random_state: X[:2]}, "number of clusters"),
        ({"n_clusters": 3, "init": np.full((3, 3), np.nan)}, "NaN"),
        ({"n_clusters": 3, "init": np.eye(3) * 1e200}, r"1e\+?150"),
        ({"tol": -1}, "tol"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**params).fit(hostile.make("gaussian", 10, 3))


@pytest.mark.parametrize(
    ("name", "good", "bad"), [("max_iter", 1, 1.0), ("copy_x", True, 1), ("n_clusters", 2, 2.0)]
)
def test_a_bad_parameter_is_refused_after_an_equal_good_one(name, good, bad):
    X = hostile.make("gaussian", 10, 3)
    model = KMeans(**{name: good}, random_state=0).fit(X)
    for _ in range(2):
        with pytest.raises(ValueError, match=f"'{name}' parameter of KMeans"):
            model.set_params(**{name: bad}).fit(X)


def test_a_subclass_keeps_its_own_constraints():
    class Stricter(KMeans):
        _parameter_constraints = {**KMeans._parameter_constraints, "n_init": [str]}  # noqa: RUF012

    X = hostile.make("gaussian", 10, 3)
    KMeans(2, n_init=2).fit(X)
    with pytest.raises(ValueError, match="'n_init' parameter of Stricter"):
        Stricter(2, n_init=2).fit(X)


def test_a_subclass_that_lists_its_own_parameters_has_them_checked():
    class Forwarding(KMeans):
        def __init__(self, **params):
            super().__init__(**params)

        def get_params(self, deep=True):
            return {name: getattr(self, name) for name in KMeans().get_params()}

    with pytest.raises(ValueError, match="'max_iter' parameter of Forwarding"):
        Forwarding(n_clusters=2, max_iter=0).fit(np.eye(3))


def test_explicit_centres_with_several_runs_warns():
    with pytest.warns(RuntimeWarning, match="performing only one init"):
        KMeans(3, init=np.eye(3), n_init=5).fit(np.eye(3))


def test_verbose_reports_each_iteration(capsys):
    model = KMeans(4, random_state=0, verbose=1).fit(hostile.make("gaussian", 200, 3))
    output = capsys.readouterr().out
    assert output.count("Iteration ") == model.n_iter_
    assert "Converged at iteration" in output


@pytest.mark.parametrize("init", ["random", "k-means++"])
@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_weights_whose_sum_overflows_draw_as_smaller_ones(estimator, init):
    X, weights = hostile.make("gaussian", 300, 3) / 1000, np.arange(300.0) % 15
    small, huge = (
        estimator(4, init=init, random_state=0).fit(X, sample_weight=weights * scale)
        for scale in (1, 2.0**1020)
    )
    assert_same(huge.cluster_centers_, small.cluster_centers_)


def test_weights_too_far_apart_for_an_exact_mean_are_refused():
    X = np.array([[0.0], [1], [10], [12]]) * 1e140
    model = KMeans(2, init=X[[0, 2]]).fit(X, sample_weight=[1e190, 1e190, 1e-190, 1e-190])
    np.testing.assert_allclose(model.cluster_centers_, [[5e139], [1.1e141]], rtol=1e-15)
    with pytest.raises(ValueError, match="1e400"):
        model.fit(X, sample_weight=[1e250, 1e250, 1e-250, 1e-250])
