"""NearestNeighbors returns the float64 brute force's bits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn import neighbors as stock

from sklearn_gpu import NearestNeighbors
from tests import hostile
from tests.estimators.common import TUNED_ROWS
from tests.marks import both_dtypes, every_form
from tests.reference import assert_same, nearest, nearest_others, squared_distances

both_paths = pytest.mark.parametrize("n_rows", [150, TUNED_ROWS], ids=["direct", "screened"])


def assert_exact_search(X, Q, k):
    assert_same(
        NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X).kneighbors(Q), nearest(Q, X, k)
    )


@every_form
@both_paths
@both_dtypes
@pytest.mark.parametrize("name", hostile.NAMES)
def test_hostile_data(name, dtype, n_rows):
    X, Q = hostile.make_with_queries(name, n_rows, 70, 19, dtype)
    model = NearestNeighbors(algorithm="brute").fit(X)
    distances, indices = nearest(Q, X, 130)
    for k in (1, 10, 130):
        assert_same(model.kneighbors(Q, k), (distances[:, :k], indices[:, :k]))


@every_form
@both_dtypes
@pytest.mark.parametrize("fitted", ["gaussian", "huge", "tiny", "zeros"])
@pytest.mark.parametrize("queried", ["gaussian", "offset", "mixed_rows"])
def test_queries_on_another_scale_than_the_rows(fitted, queried, dtype):
    X = hostile.make(fitted, TUNED_ROWS, 19, dtype)
    assert_exact_search(X, hostile.make(queried, 40, 19, dtype, seed=1), 10)


@every_form
@both_paths
@pytest.mark.parametrize("n_features", [1, 2, 7, 8, 9, 16, 31, 64, 65, 257, 2050])
def test_any_number_of_features(n_features, n_rows):
    assert_exact_search(*hostile.make_with_queries("gaussian", n_rows, 14, n_features), 10)


@every_form
@pytest.mark.parametrize("n_queries", [1, 2, 13, 65])
@pytest.mark.parametrize("name", ["gaussian", "grid", "duplicates", "sorted_rows", "far_blobs"])
def test_few_queries_against_many_rows(name, n_queries):
    assert_exact_search(*hostile.make_with_queries(name, 20_011, n_queries, 3, "float32"), 10)


@every_form
def test_easy_and_heavily_tied_queries_in_one_batch():
    X = hostile.make("gaussian", 4000, 19, "float32")
    X[::2] = hostile.make("near_duplicates", 2000, 19, "float32") + 10
    assert_exact_search(X, X[-301:], 10)


@every_form
@pytest.mark.parametrize("n_rows", [1, 2, 33])
def test_k_equal_to_the_row_count(n_rows):
    assert_exact_search(*hostile.make_with_queries("grid", n_rows, 4, 3), n_rows)


@every_form
@both_paths
@pytest.mark.parametrize("name", ["offset", "duplicates", "grid", "constant"])
def test_no_query_leaves_out_only_the_row_itself(name, n_rows):
    X = hostile.make(name, n_rows, 3, "float32")
    assert_same(
        NearestNeighbors(n_neighbors=10, algorithm="brute").fit(X).kneighbors(),
        nearest_others(X, 10),
    )


def test_no_query_with_the_largest_k():
    X = hostile.make("grid", 40, 3)
    assert_same(NearestNeighbors(n_neighbors=39).fit(X).kneighbors(), nearest_others(X, 39))


@pytest.mark.parametrize(
    "params",
    [
        {"algorithm": "brute"},
        {"algorithm": "kd_tree", "leaf_size": 2},
        {"algorithm": "ball_tree"},
        {"metric": "euclidean"},
        {"metric": "l2"},
        {"p": 2.0},
        {"n_jobs": 2},
    ],
    ids=str,
)
def test_parameters_that_change_no_answer(params):
    X, Q = hostile.make_with_queries("grid", TUNED_ROWS, 20, 3)
    model = NearestNeighbors(**params).fit(X)
    assert_same(model.kneighbors(Q, return_distance=False), nearest(Q, X, 5)[1])


def test_results_are_not_overwritten_by_later_calls():
    X, Q = hostile.make_with_queries("gaussian", TUNED_ROWS, 20, 3)
    first, second = NearestNeighbors().fit(X), NearestNeighbors().fit(-X)
    results = [first.kneighbors(Q), second.kneighbors(Q), first.kneighbors(-Q)]
    assert_same(results, (nearest(Q, X, 5), nearest(Q, -X, 5), nearest(-Q, X, 5)))


def test_threads_can_share_a_model():
    X = hostile.make("far_blobs", TUNED_ROWS, 3, "float32")
    model = NearestNeighbors().fit(X)
    batches = np.split(X[:1024], 16)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.kneighbors, batches))
    assert_same(results, tuple(nearest(Q, X, 5) for Q in batches))


@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("with_query", [True, False])
def test_graphs_match_stock(method, mode, with_query):
    X = hostile.make("gaussian", TUNED_ROWS, 3)
    Q = hostile.make("gaussian", 20, 3, seed=1) if with_query else None
    graph, expected = (
        getattr(cls(radius=0.4).fit(X), method)(Q, mode=mode)
        for cls in (NearestNeighbors, stock.NearestNeighbors)
    )
    assert (type(graph), graph.dtype, graph.nnz) == (type(expected), expected.dtype, expected.nnz)
    np.testing.assert_allclose(graph.toarray(), expected.toarray(), rtol=1e-12)


def test_graph_keeps_ties_in_order_and_stores_zero_distances():
    X = hostile.make("grid", 60, 3)
    graph = NearestNeighbors().fit(X).kneighbors_graph(mode="distance")
    distances, indices = nearest_others(X, 5)
    assert_same(graph.data, distances.ravel())
    assert graph.indices.tolist() == indices.ravel().tolist()


@every_form
@both_dtypes
@pytest.mark.parametrize("sort_results", [False, True])
@pytest.mark.parametrize("name", ["offset", "grid", "duplicates", "huge", "tiny"])
def test_radius_neighbors_include_the_boundary(name, sort_results, dtype):
    X, Q = hostile.make_with_queries(name, TUNED_ROWS, 20, 3, dtype)
    squared = squared_distances(Q, X)
    radius = float(np.sqrt(np.sort(squared[0])[300]))
    found = NearestNeighbors().fit(X).radius_neighbors(Q, radius, sort_results=sort_results)
    for row, distances, indices in zip(squared, *found, strict=True):
        inside = np.flatnonzero(np.sqrt(row) <= radius)
        if sort_results:
            inside = inside[np.argsort(row[inside], kind="stable")]
        assert_same((distances, indices), (np.sqrt(row[inside]), inside))


def test_radius_neighbors_with_no_query():
    model = NearestNeighbors(radius=1).fit([[0], [0], [1], [5]])
    indices = model.radius_neighbors(return_distance=False)
    assert indices.dtype == object
    assert [row.tolist() for row in indices] == [[1, 2], [0, 2], [0, 1], []]


@pytest.mark.parametrize(("k", "error"), [(0, ValueError), (-1, ValueError), (2.5, TypeError)])
def test_bad_k_at_query_time(k, error):
    model = NearestNeighbors().fit(np.eye(6))
    with pytest.raises(error, match="n_neighbors"):
        model.kneighbors(np.eye(6), k)


def test_a_stock_model_can_be_fitted_to_one_of_ours():
    from sklearn import neighbors

    stock = neighbors.NearestNeighbors(n_neighbors=1).fit(NearestNeighbors().fit([[0.0], [3.0]]))
    assert stock.kneighbors([[2.0]], return_distance=False).tolist() == [[1]]
