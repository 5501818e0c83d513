"""Every metric agrees with SciPy's float64 distances, in searches by number and by radius."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn import neighbors as stock

from sklearn_gpu import (
    DBSCAN,
    NearestNeighbors,
    Tensor,
    config_context,
    pairwise_distances_argmin_min,
)
from sklearn_gpu.kernels.basic.metrics import NAMES
from tests import hostile
from tests.estimators.common import TUNED_ROWS
from tests.marks import every_form
from tests.reference import assert_same, squared_distances
from tests.tools import cpu_only, variant

pytestmark = pytest.mark.filterwarnings("ignore:Mind that", "ignore:Parameter p is found")

WEIGHTS = np.arange(19) % 4 / 2
CASES = {
    "sqeuclidean": ("sqeuclidean", {}),
    "seuclidean": ("seuclidean", {"V": WEIGHTS + 0.01}),
    "mahalanobis": ("mahalanobis", {"VI": np.eye(19) + np.outer(WEIGHTS, WEIGHTS)}),
    "jaccard": ("jaccard", {}),
    "cosine": ("cosine", {}),
    "correlation": ("correlation", {}),
    "manhattan": ("cityblock", {}),
    "chebyshev": ("chebyshev", {}),
    "canberra": ("canberra", {}),
    "braycurtis": ("braycurtis", {}),
    "hamming": ("hamming", {}),
    "haversine": ("haversine", {}),
    "p=3": ("minkowski", {"p": 3}),
    "p=0.7": ("minkowski", {"p": 0.7}),
    "weighted": ("minkowski", {"p": 2, "w": WEIGHTS}),
    "weighted p=inf": ("minkowski", {"p": np.inf, "w": WEIGHTS}),
}


def reference(Q, X, name, **parameters):
    Q, X = np.asarray(Q, np.float64), np.asarray(X, np.float64)
    if name in ("haversine", "braycurtis"):
        return metrics.DistanceMetric.get_metric(name).pairwise(Q, X)
    return cdist(*((Q != 0, X != 0) if name == "jaccard" else (Q, X)), name, **parameters)


def assert_nearest(found, expected, atol=1e-14):
    distances, indices = found
    tolerances = {"rtol": 1e-13, "atol": atol, "equal_nan": False}
    np.testing.assert_allclose(distances, np.sort(expected)[:, : indices.shape[1]], **tolerances)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, indices, 1), **tolerances)
    assert np.all((np.diff(distances) > 0) | (np.diff(indices) > 0) | (atol > 0))
    assert np.diff(np.sort(indices)).all()


@every_form
@pytest.mark.parametrize("case", CASES)
def test_both_searches_against_float64(case):
    name, parameters = CASES[case]
    n_features = 2 if name == "haversine" else 19
    X, Q = hostile.make_with_queries("gaussian", TUNED_ROWS, 37, n_features, "float32")
    X, Q = (X.round(), Q.round()) if name in ("hamming", "jaccard") else (X, Q)
    expected = reference(Q, X, name, **parameters)
    model = NearestNeighbors(n_neighbors=9, metric=name, metric_params=parameters).fit(X)
    distances, indices = model.kneighbors(Q)
    assert_nearest((distances, indices), expected)
    assert not distances[-10:, 0].any()  # These queries are copies of rows.

    everything, order = model.kneighbors(Q, len(X))
    within = model.radius_neighbors(Q, distances[:, -1], sort_results=True)
    for query, found in enumerate(zip(*within, strict=True)):
        inside = everything[query] <= distances[query, -1]
        assert_same(found, (everything[query, inside], order[query, inside]))


@every_form
@pytest.mark.parametrize("n_features", [1, 8, 17, 300])
@pytest.mark.parametrize("name", ["cityblock", "chebyshev", "hamming", "braycurtis"])
def test_ties_go_to_the_lower_index_at_any_width(name, n_features):
    X, Q = hostile.make_with_queries("grid", 203, 35, n_features, "float32")
    expected = reference(Q, X, name)
    order = np.argsort(expected, kind="stable")[:, :20]
    found = NearestNeighbors(n_neighbors=20, metric=name).fit(X).kneighbors(Q)
    assert_same(found, (np.take_along_axis(expected, order, 1), order))


@every_form
@pytest.mark.parametrize("data", hostile.NAMES)
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_manhattan_on_hostile_data(data, dtype):
    X, Q = hostile.make_with_queries(data, 2100, 70, 19, dtype)
    model = NearestNeighbors(p=1).fit(X)
    distances, indices = model.kneighbors(Q, 300)  # So many are never screened.
    assert_nearest((distances, indices), reference(Q, X, "cityblock"), atol=0)
    for k in (1, 30):
        assert_same(model.kneighbors(Q, k), (distances[:, :k], indices[:, :k]))


@pytest.mark.parametrize("n_features", [1, 7, 8, 300])
def test_manhattan_queries_outside_the_rows_range(n_features):
    X, Q = hostile.make_with_queries("gaussian", 3001, 301, n_features, "float32")
    Q = Q * np.geomspace(1e-3, 1e30, len(Q))[:, None]
    model = NearestNeighbors(p=1).fit(X)
    assert_same(model.kneighbors(Q, 7), tuple(part[:, :7] for part in model.kneighbors(Q, 300)))


@every_form
@pytest.mark.parametrize("name", ["cosine", "correlation"])
def test_angles_ignore_each_rows_scale(name):
    X, Q = hostile.make_with_queries("gaussian", TUNED_ROWS, 20, 19)
    scales = 2.0 ** np.random.default_rng(0).integers(-900, 490, (len(X), 1))
    expected = NearestNeighbors(metric=name).fit(X).kneighbors(Q)
    found = NearestNeighbors(metric=name).fit(X * scales).kneighbors(Q * scales[:20])
    assert_same(found, expected)


@cpu_only
@pytest.mark.parametrize("name", ["correlation", "manhattan", "canberra", "braycurtis"])
def test_both_forms_give_the_same_bits(name):
    X, Q = hostile.make_with_queries("gaussian", TUNED_ROWS, 20, 275)
    expected = NearestNeighbors(metric=name).fit(X).kneighbors(Q)
    with config_context(device=variant(kind="gpu")):
        assert_same(NearestNeighbors(metric=name).fit(X).kneighbors(Q), expected)


def test_correlation_far_from_the_origin():
    X = np.random.default_rng(0).integers(0, 100, (200, 19)).astype(float)
    found = NearestNeighbors(metric="correlation").fit(X + 2.0**50).kneighbors(X[:9] - 2.0**45)
    assert_nearest(found, reference(X[:9], X, "correlation"))


@every_form
@pytest.mark.parametrize("n_rows", [30, TUNED_ROWS])
def test_rows_without_a_direction(n_rows):
    X = hostile.make("gaussian", n_rows, 5)
    X[[3, 7]] = 0
    model = NearestNeighbors(metric="cosine").fit(X)
    assert_nearest(model.kneighbors(X[:9], n_rows), metrics.pairwise.cosine_distances(X[:9], X))
    assert_same(model.kneighbors(X[3:4], 4), (np.ones((1, 4)), np.arange(4)[None]))
    assert [len(model.radius_neighbors(X[3:4], r)[1][0]) for r in (0.99, 1)] == [0, n_rows]

    X[[3, 7]] = 0.1
    model = NearestNeighbors(metric="correlation").fit(X)
    distances, indices = model.kneighbors(X[2:4], n_rows)
    assert indices[0, -2:].tolist() == [3, 7]
    assert np.isnan(distances).sum(axis=1).tolist() == [2, n_rows]
    assert [len(rows) for rows in model.radius_neighbors(X[2:4], 2)[1]] == [n_rows - 2, 0]


@every_form
@pytest.mark.parametrize("scale", [2.0**-120, 2.0**120])
def test_high_powers_neither_overflow_nor_vanish(scale):
    X, Q = hostile.make_with_queries("gaussian", 99, 9, 19, "float32")
    X, Q = ((part * np.float32(scale)).astype(float) for part in (X, Q))
    found = NearestNeighbors(p=30).fit(X).kneighbors(Q)
    assert_nearest(found, reference(Q / scale, X / scale, "minkowski", p=30) * scale, atol=0)


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"precomputed", "hamming", "inner_product"}))
def test_every_name_means_what_it_does_in_stock(name):
    X = np.abs(hostile.make("gaussian", 40, 2 if name == "haversine" else 5))
    X = X.round() if name == "jaccard" else X
    variances = {"seuclidean": [1.0, 2, 3, 4, 5], "mahalanobis": np.cov(X.T)}
    parameters = {"V": variances[name]} if name in variances else None
    ours, theirs = (
        cls(metric=name, p=3, metric_params=parameters).fit(X)
        for cls in (NearestNeighbors, stock.NearestNeighbors)
    )
    assert ours.effective_metric_ == theirs.effective_metric_
    np.testing.assert_equal(ours.effective_metric_params_, theirs.effective_metric_params_)
    np.testing.assert_allclose(ours.kneighbors()[0], theirs.kneighbors()[0], atol=1e-12)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("seuclidean", {"V": [1, 100]}), ("mahalanobis", {"VI": np.diag([1, 0.01])})],
)
def test_variances_decide_which_row_is_nearest(name, parameters):
    model = NearestNeighbors(n_neighbors=1, metric=name, metric_params=parameters)
    assert_same(
        model.fit([[2, 0], [0, 10]]).kneighbors([[0, 0]]), (np.ones((1, 1)), np.array([[1]]))
    )


@pytest.mark.parametrize("n_features", [1, 32, 33, 300])
def test_jaccard_of_booleans_is_scipys_and_empty_rows_are_at_zero(n_features):
    X = np.random.default_rng(0).random((1203, n_features)) < 0.2
    X[[2, 5]] = False
    model = NearestNeighbors(metric="jaccard").fit(X)
    expected = cdist(X[:21], X, "jaccard")
    assert expected[2, 5] == 0
    assert_nearest(model.kneighbors(X[:21], 30), expected, atol=0)
    assert model._fit_X.nbytes == X.nbytes
    frame = pd.DataFrame(X).add_prefix("has_")
    model.fit(frame)
    assert_nearest(model.kneighbors(frame[:21], 30), expected, atol=0)
    assert model._fit_X.nbytes == X.nbytes and model.feature_names_in_[0] == "has_0"


def test_a_tree_that_cannot_be_had_is_warned_of():
    X = hostile.make("gaussian", 30_000, 2)
    with pytest.warns(UserWarning, match="'ball_tree' will compare all pairs.*this metric"):
        NearestNeighbors(algorithm="ball_tree", metric="canberra").fit(X)
    with pytest.warns(UserWarning, match="all pairs.*too many features"):
        NearestNeighbors(algorithm="kd_tree").fit(np.tile(X[:1000], 40))
    with config_context(memory_limit=2**20), pytest.warns(UserWarning, match="all pairs.*tree"):
        NearestNeighbors(algorithm="ball_tree", metric="haversine").fit(X)
    with pytest.warns(UserWarning, match="all pairs.*this metric"):
        DBSCAN(algorithm="ball_tree", metric="canberra").fit(X[:1000])


@pytest.mark.parametrize("variances", [None, 1, [1, 0], [1, -1], [1, np.inf], [[1, 1]], [1, 1, 1]])
def test_bad_variances_are_refused(variances):
    with pytest.raises(ValueError, match=r"needs V|size of V"):
        NearestNeighbors(metric="seuclidean", metric_params={"V": variances}).fit([[2, 0], [0, 1]])


@pytest.mark.parametrize("name", ["cosine", "manhattan", "euclidean"])
def test_sparse_rows_in_many_slices_give_the_same_bits(name, set_slice_bytes):
    X, Q = hostile.make_with_queries("gaussian", 5500, 9, 6)
    X[X < 0] = 0

    def answers(rows):
        model = NearestNeighbors(metric=name).fit(rows)
        distances, indices = model.kneighbors(Q)
        return distances, indices, *map(np.hstack, model.radius_neighbors(Q, distances[:, -1]))

    expected = answers(X)
    set_slice_bytes(2**16)
    assert_same(answers(sparse.csr_array(X)), expected)


@every_form
@pytest.mark.parametrize("name", ["gaussian", "grid", "offset", "outliers"])
def test_radii_that_hold_few_rows_many_and_all(name):
    X, Q = hostile.make_with_queries(name, 6007, 12, 9, "float32")
    distances = np.sqrt(squared_distances(Q, X))
    radii = np.sort(distances)[np.arange(12), [0, 5, 1023, 1024, 2500, 6006] * 2]
    found = NearestNeighbors().fit(X).radius_neighbors(Q, radii)
    for row, radius, *neighbours in zip(distances, radii, *found, strict=True):
        assert_same(tuple(neighbours), (row[row <= radius], np.flatnonzero(row <= radius)))


@every_form
@pytest.mark.parametrize("first_rank", [3, 1200, 3000])
def test_many_queries_whose_first_radii_mislead(first_rank):
    X, Q = hostile.make_with_queries("gaussian", 4999, 260, 3, "float32")
    distances = np.sqrt(squared_distances(Q, X))
    radii = np.sort(distances)[np.arange(260), [first_rank] * 20 + [0, 1100, 2200, 4000] * 60]
    found = NearestNeighbors().fit(X).radius_neighbors(Q, radii)
    inside = distances <= radii[:, None]
    assert_same(tuple(map(np.hstack, found)), (distances[inside], inside.nonzero()[1]))


@every_form
@pytest.mark.parametrize("convert", [np.asarray, Tensor.from_numpy])
def test_precomputed_distances(convert):
    X = hostile.make("grid", 70, 3)
    distances = cdist(X, X, "cityblock").astype(np.float32)
    model = NearestNeighbors(metric="precomputed", radius=2).fit(convert(distances))
    expected = NearestNeighbors(p=1, radius=2).fit(X)
    for given, Q in [(None, None), (convert(distances[:9]), X[:9])]:
        assert_same(tuple(map(np.asarray, model.kneighbors(given))), expected.kneighbors(Q))
        found, wanted = model.radius_neighbors(given), expected.radius_neighbors(Q)
        assert_same(tuple(map(np.hstack, found)), tuple(map(np.hstack, wanted)))
    with pytest.raises(ValueError, match="Negative values"):
        model.kneighbors(convert(-distances))
    with pytest.raises(ValueError, match="must be square"):
        model.fit(convert(distances[:9]))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"metric": lambda a, b: 0}, "It runs braycurtis, canberra, .*manhattan"),
        ({"metric": "dice"}, "can't run the metric 'dice'"),
        ({"metric": "mahalanobis"}, "either V or VI"),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.eye(2)}}, "each of the 3 features"),
        ({"metric": "mahalanobis", "metric_params": {"VI": [1, 2, 3]}}, "square matrix"),
        ({"metric": "mahalanobis", "metric_params": {"V": np.eye(3) * np.nan}}, "finite"),
        ({"metric": "mahalanobis", "metric_params": {"V": np.ones((3, 3))}}, "V is singular"),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.diag([1, -1, 1])}}, "semi-definite"),
        ({"metric": "cosine", "metric_params": {"w": [1, 2, 3]}}, "no parameter 'w'"),
        ({"metric": "haversine"}, "only valid in 2 dimensions"),
        ({"metric_params": {"w": [1, 2]}}, "size of w"),
        ({"metric_params": {"w": [1, 2, -3]}}, "negative"),
        ({"metric_params": {"p": 0}}, "p must be greater than 0"),
        ({"p": 0.5, "algorithm": "kd_tree"}, "does not support 0 < p < 1"),
    ],
)
def test_what_cannot_run_is_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(**parameters).fit(np.eye(3))


@pytest.mark.parametrize("queries", [None, np.eye(3)])
@pytest.mark.parametrize(
    ("radius", "error", "message"),
    [
        (-1, ValueError, ">= 0"),
        (np.nan, ValueError, ">= 0"),
        ("3", TypeError, "must be a number"),
        ([1, 2], ValueError, r"each of the 3 queries. Got shape \(2,\)"),
        ([[1], [2], [3]], ValueError, r"each of the 3 queries. Got shape \(3, 1\)"),
    ],
)
def test_a_bad_radius_is_named(queries, radius, error, message):
    with pytest.raises(error, match=f"radius .*{message}"):
        NearestNeighbors().fit(np.eye(3)).radius_neighbors(queries, radius)


@pytest.mark.parametrize("name", ["cosine", "manhattan"])
def test_nan_is_refused(name):
    bad = np.diag([1, np.nan, 1])
    with pytest.raises(ValueError, match="NaN"):
        NearestNeighbors(metric=name).fit(bad)
    with pytest.raises(ValueError, match="NaN"):
        NearestNeighbors(n_neighbors=1, metric=name).fit(np.eye(3)).kneighbors(bad)


@pytest.mark.parametrize("convert", [np.asarray, Tensor.from_numpy])
@pytest.mark.parametrize(
    "options",
    [{}, {"axis": 0}, {"metric": "cosine"}, {"metric_kwargs": {"squared": True}}],
    ids=str,
)
def test_argmin_min_matches_stock(options, convert):
    X, Y = hostile.make("gaussian", 50, 4), hostile.make("gaussian", 30, 4, seed=1)
    indices, distances = pairwise_distances_argmin_min(convert(X), convert(Y), **options)
    expected = metrics.pairwise_distances_argmin_min(X, Y, **options)
    assert type(indices) is type(convert(X))
    assert_same(np.asarray(indices), expected[0])
    np.testing.assert_allclose(np.asarray(distances), expected[1], atol=1e-13)
