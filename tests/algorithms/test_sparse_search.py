"""Searches whose rows stay sparse give the bits of the same rows made dense."""

import logging
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors

import sklearn_gpu
from sklearn_gpu import NearestNeighbors, Tensor, engine
from sklearn_gpu.algorithms.plan import PLANNER
from sklearn_gpu.algorithms.plan.sparse import plan_sparse
from sklearn_gpu.algorithms.rows import Placement
from sklearn_gpu.algorithms.search import Index, find_neighbours, find_within
from sklearn_gpu.kernels.basic.metrics import Metric
from sklearn_gpu.kernels.inverted import search as launches
from sklearn_gpu.kernels.inverted.search import SliceSearch
from sklearn_gpu.runtime import resolve_device
from tests import hostile
from tests.plans import planned, recording

METRICS = ["euclidean", "cosine", "manhattan", "inner_product"]
SPARSE = PLANNER._replace(decide=plan_sparse)
IN_SEGMENTS = SPARSE.revised(
    lambda plan: plan._replace(rows=Placement(False, 130), queries=Placement(False, 17))
)


def texts(n_rows, n_features=1003, n_words=6, seed=0, dtype="float64"):
    """Rows of length 1, with a few frequent features and many rare ones. Some rows are empty."""
    rng = np.random.default_rng(seed)
    rows = np.repeat(np.arange(n_rows), rng.integers(0, 2 * n_words, n_rows))
    ranks = (n_features ** rng.random(len(rows))).astype(int)
    weights, features = 1 + np.log(ranks) * rng.uniform(1, 2, len(rows)), n_features - ranks
    X = sparse.csr_array((weights, (rows, features)), (n_rows, n_features))
    X.data /= np.repeat(np.sqrt(X.multiply(X).sum(axis=1)), np.diff(X.indptr))
    return X.astype(dtype)


def added_in_order(terms):
    """Sum the last axis as distance.cl does."""
    whole = terms.shape[-1] // 8 * 8
    s = np.zeros((8, *terms.shape[:-1]))
    for first in range(0, whole, 8):
        s += np.moveaxis(terms[..., first : first + 8], -1, 0)
    total = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))
    for j in range(whole, terms.shape[-1]):
        total += terms[..., j]
    return total


def keys_between(Q, X, metric):
    """The keys that define every answer, from dense rows."""
    Q, X = (each.toarray().astype(np.float64) for each in (Q, X))
    if metric == "cosine":
        Q, X = (np.ldexp(A, -np.frexp(np.abs(A).sum(axis=1, keepdims=True))[1]) for A in (Q, X))
    term = {"euclidean": lambda q: (q - X) ** 2, "manhattan": lambda q: np.abs(q - X)}
    totals = np.array([added_in_order(term.get(metric, lambda q: q * X)(q)) for q in Q])
    if metric != "cosine":
        return 0.0 - totals if metric == "inner_product" else totals
    lengths = np.sqrt(np.outer(added_in_order(Q * Q), added_in_order(X * X)))
    return (2 - 2 * (totals / np.where(lengths, lengths, 1))).clip(0, 4)


def assert_exact(X, Q, metric, k, planner=SPARSE):
    """Check the k nearest, and a radius that ends exactly at each query's k-th."""
    index = Index(X, resolve_device(), Metric(metric), planner=planner)
    keys = keys_between(X if Q is None else Q, X, metric)
    if Q is None:
        np.fill_diagonal(keys, np.nan)
    order = np.argsort(keys, axis=1, kind="stable")[:, :k]
    expected = index.metric.distances_of(keys)
    distances, indices = find_neighbours(index, Q, k, planner)
    assert_array_equal(indices, order)
    assert distances.tobytes() == np.take_along_axis(expected, order, 1).tobytes()
    balls = find_within(index, Q, distances[:, -1], planner=planner)
    for near, rows, of_all, radius in zip(*balls, expected, distances[:, -1], strict=True):
        assert_array_equal(rows, np.flatnonzero(of_all <= radius))
        assert_array_equal(near, of_all[rows])


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        for one, other in zip(np.asarray(ours), theirs, strict=True):
            assert_array_equal(one, other)


@pytest.mark.parametrize("metric", METRICS)
def test_texts_over_many_tiles(every_form, metric):
    assert_exact(texts(9000, 203), texts(12, 203, seed=1), metric, 7)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", hostile.NAMES)
def test_hostile_values(every_form, metric, name):
    rng = np.random.default_rng(0)
    for dtype in hostile.DTYPES:
        X, Q = hostile.make_with_queries(name, 600, 10, 43, dtype)
        shares = np.geomspace(0.9, 0.003, 43)  # Both dense columns and lists.
        X, Q = (sparse.csr_array(A * (rng.random(A.shape) < shares)) for A in (X, Q))
        assert_exact(X, Q, metric, 5)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_ties_among_rows_that_share_nothing(every_form, metric, dtype):
    X, Q = (sparse.random(n, 301, 0.01, "csr", random_state=n, data_rvs=np.ones) for n in (700, 20))
    assert_exact(X.astype(dtype), Q, metric, 40)
    X = X[np.diff(X.indptr) > 0]
    X.data = np.random.default_rng(0).standard_normal(X.nnz)
    sizes = abs(X).sum(axis=1) if metric == "manhattan" else np.sqrt(X.multiply(X).sum(axis=1))
    X.data /= np.repeat(np.asarray(sizes).ravel(), np.diff(X.indptr))
    assert_exact(X.astype(dtype), Q / 3, metric, 40)


@pytest.mark.parametrize("metric", METRICS)
def test_segments_slices_and_short_launches(every_form, metric, monkeypatch):
    monkeypatch.setattr(launches, "LAUNCH_NANOSECONDS", 1)
    X = texts(150, 61)
    X = sparse.vstack([X, X[:9], -X[:9]], "csr")
    assert_exact(X, None, metric, 3, IN_SEGMENTS)
    assert_exact(X, X[:4], metric, X.shape[0], IN_SEGMENTS)


@pytest.mark.parametrize("metric", METRICS)
def test_queries_of_another_size_than_the_rows(every_form, metric):
    X, Q = texts(500, 61), texts(7, 61, seed=1)
    Q.data *= np.repeat(10.0 ** np.array([-310, -150, -9, 0, 9, 30, 149]), np.diff(Q.indptr))
    for size in (1e-300, 1, 1e140):
        assert_exact(X * size, Q, metric, 4)


@pytest.mark.parametrize("metric", METRICS)
def test_matrices_with_no_values(every_form, metric):
    nothing = sparse.csr_array((5, 61))
    assert_exact(nothing, texts(3, 61), metric, 2)
    assert_exact(texts(30, 61), nothing, metric, 2)
    assert_exact(nothing, None, metric, 4)


@pytest.mark.parametrize("metric", [*METRICS, "sqeuclidean"])
def test_the_dense_kernels_agree_whichever_side_is_sparse(metric):
    X, Q = texts(300, dtype="float32"), texts(20, seed=1)
    planner, plans = recording()
    ours = planned(NearestNeighbors, planner)(metric=metric).fit(X)
    dense = NearestNeighbors(metric=metric).fit(X.toarray())
    expected = dense.kneighbors(Q.toarray())
    assert_same(dense.kneighbors(Q), expected)
    for queries in (Q, Q.toarray(), Q.toarray().tolist(), Tensor.from_numpy(Q.toarray())):
        assert_same(ours.kneighbors(queries), expected)
    assert isinstance(ours.kneighbors(queries)[1], Tensor)
    assert_same(
        pickle.loads(pickle.dumps(NearestNeighbors(metric=metric).fit(X))).kneighbors(Q), expected
    )
    assert {plan.route for plan in plans} == {"sparse"}


@pytest.mark.parametrize("dtype", ["float16", "uint8", "int64", "bool"])
def test_dense_queries_of_any_dtype(dtype):
    model, Q = NearestNeighbors().fit(texts(300)), (9 * texts(5, seed=1)).toarray().astype(dtype)
    expected = model.kneighbors(sparse.csr_array(Q.astype(np.float64)))
    for queries in (Q, np.asfortranarray(Q), Tensor.from_numpy(Q)):
        assert_same(model.kneighbors(queries), expected)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_any_format_with_repeated_entries_and_stored_zeros(format):
    rng = np.random.default_rng(0)
    places = rng.integers(0, 60, 300), 40 * rng.integers(0, 25, 300)
    X = sparse.coo_array((rng.integers(-2, 3, 300), places), (60, 1000)).asformat(format)
    if format == "csr":
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    distances, _ = NearestNeighbors().fit(X).kneighbors(X)
    assert_array_equal(distances, np.sort(cdist(X.toarray(), X.toarray()))[:, :5])


def test_memory_follows_the_stored_values(every_form):
    narrow = texts(2000, 1000)
    wide = sparse.csr_array(
        (narrow.data, narrow.indices * 2**11 + narrow.indices % 8, narrow.indptr), (2000, 2**21)
    )
    model = NearestNeighbors(metric="cosine")
    expected = model.fit(narrow).kneighbors(narrow[:30])
    sklearn_gpu.clear_caches()
    tracemalloc.start()
    found = model.fit(wide).kneighbors(wide[:30])
    on_host = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(found, expected)
    assert max(on_host, sklearn_gpu.memory_stats()["peak"]) < 2**22


def test_rows_stream_under_a_memory_limit(every_form):
    X, (planner, plans) = texts(8000), recording()
    model = planned(NearestNeighbors, planner)(metric="cosine", radius=1.0)
    expected = *model.fit(X).kneighbors(X[:9]), *model.radius_neighbors(X[:2])
    with sklearn_gpu.config_context(memory_limit=2**19):
        sklearn_gpu.clear_caches()
        found = *model.fit(X).kneighbors(X[:9]), *model.radius_neighbors(X[:2])
        assert sklearn_gpu.memory_stats()["peak"] <= 2**19
    assert_same(found, expected)
    assert plans[0].rows.stays and not plans[-1].rows.stays and plans[-1].route == "sparse"


@pytest.mark.parametrize("metric", METRICS)
def test_the_screen_leaves_few_rows_to_measure(metric, monkeypatch):
    """With a quota of work that measuring a tenth of the rows would pass, one launch is enough."""
    X, counts, launch = texts(40_000, 20_000, 12), [], SliceSearch._launches

    def counted(*arguments):
        counts.append(len(list(launch(*arguments))))
        return []

    monkeypatch.setattr(SliceSearch, "_launches", counted)
    monkeypatch.setattr(launches, "LAUNCH_NANOSECONDS", 4000 * 120)
    model = NearestNeighbors(metric=metric).fit(X)
    for row in range(10):
        model.kneighbors(X[[row]])
    assert np.median(counts) == 1
    model.kneighbors(X[[0]], 40_000)
    assert counts[-1] > 3


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("share", [0.02, 0.9])
def test_added_rows_and_masks(metric, share):
    X, Q = texts(1000), texts(40, seed=1)
    mask = np.random.default_rng(0).random(1000) < share
    kept = np.flatnonzero(mask)
    model = NearestNeighbors(metric=metric).fit(X[:950]).partial_fit(X[950:])
    alone = NearestNeighbors(metric=metric).fit(X[kept])
    distances, places = alone.kneighbors(Q)
    assert_same(model.kneighbors(Q, where=mask), (distances, kept[places]))
    near, places = alone.radius_neighbors(Q, 0.9)
    assert_same(model.radius_neighbors(Q, 0.9, where=mask), (near, [kept[p] for p in places]))
    grown = NearestNeighbors(metric=metric).fit(X[:950]).partial_fit(X[950:])
    assert_same(grown.kneighbors(), NearestNeighbors(metric=metric).fit(X).kneighbors())


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "Beyond 1e150")]
)
def test_bad_values_are_refused(value, message):
    X, bad = texts(50), texts(50)
    bad.data[-1] = value
    with pytest.raises(ValueError, match=message):
        NearestNeighbors().fit(bad)
    for queries in (bad, bad.toarray()):
        with pytest.raises(ValueError, match=message):
            NearestNeighbors().fit(X).kneighbors(queries)


def test_the_plan_says_whether_rows_stay_sparse(caplog):
    def plan_of(X, metric="euclidean"):
        with caplog.at_level(logging.DEBUG, "sklearn_gpu"):
            NearestNeighbors(metric=metric).fit(X)
        return caplog.messages[-1]

    assert "sparse (inverted index > float64): a row stores" in plan_of(texts(50))
    assert "made dense" in plan_of(texts(50, 40))
    assert "made dense" in plan_of(sparse.random(50, 1000, 0.5, random_state=0))
    assert "made dense" in plan_of(texts(50), "chebyshev")


def test_what_builds_on_a_search_takes_sparse_rows():
    X = texts(300)
    assert_same(
        [sklearn_gpu.pairwise_distances_argmin_min(X[:20], X[20:])],
        [sklearn_gpu.pairwise_distances_argmin_min(X[:20].toarray(), X[20:].toarray())],
    )
    labels = sklearn_gpu.DBSCAN(0.9).fit_predict(X)
    assert_array_equal(labels, sklearn_gpu.DBSCAN(0.9).fit_predict(X.toarray()))
    assert len(set(labels)) > 1


class OnDevice:
    """What is read of CuPy's matrices. tests/cuda has the real ones."""

    __module__ = "cupyx.scipy.sparse._csr"

    def __init__(self, X):
        self.get, self.shape, self.data = X.copy, X.shape, Tensor.from_numpy(X.data)


@pytest.mark.parametrize("n_features", [20, 1000])
def test_a_sparse_matrix_on_a_device_gets_its_results_there(n_features):
    X, Q, y = texts(200, n_features), texts(9, n_features, seed=1), np.arange(200) % 3
    model = sklearn_gpu.KNeighborsClassifier().fit(OnDevice(X), y)
    expected = NearestNeighbors().fit(X).kneighbors(Q)
    found = model.kneighbors(OnDevice(Q))
    assert all(isinstance(each, Tensor) for each in found)
    assert_same(found, expected)
    assert_array_equal(model.predict(OnDevice(Q)), model.predict(Q))
    assert_array_equal(model.predict_proba(OnDevice(Q)), model.predict_proba(Q))
    assert (model.kneighbors_graph(OnDevice(Q)) != model.kneighbors_graph(Q)).nnz == 0
    grown = NearestNeighbors().fit(OnDevice(X[:190])).partial_fit(OnDevice(X[190:]))
    assert_same(grown.kneighbors(OnDevice(Q)), expected)
    assert_same(grown.radius_neighbors(OnDevice(Q)), grown.radius_neighbors(Q))


def test_the_plugin_serves_texts():
    X = texts(6000, 2**20)
    model = neighbors.NearestNeighbors(metric="cosine").fit(X)
    expected = model.kneighbors(X[:400])[0]
    with engine.enabled(verify=True):
        distances, indices = model.kneighbors(X[:400])
    np.testing.assert_allclose(distances, expected, rtol=0, atol=1e-14)
    assert (distances != expected).any()  # scikit-learn rounds otherwise.
    assert_same((distances, indices), NearestNeighbors(metric="cosine").fit(X).kneighbors(X[:400]))
