"""Cosine and correlation have the bits of their formula on every route, and copy no rows."""

import numpy as np
import pytest

from sklearn_gpu import NearestNeighbors, Tensor, clear_caches, config_context, kernels
from sklearn_gpu.algorithms.search import Index, find_neighbours, find_within
from sklearn_gpu.kernels.basic.metrics import Metric
from sklearn_gpu.kernels.codecs import DIFFERENCES, FLOAT64
from sklearn_gpu.kernels.spatial.search import TreeSearch
from sklearn_gpu.kernels.spatial.tree import build_tree
from sklearn_gpu.runtime import resolve_device
from tests import hostile
from tests.marks import every_form
from tests.plans import budget, forcing, planned, recording
from tests.tools import assert_equal, launches, on_host, random, stat, variant

either_metric = pytest.mark.parametrize("metric", ["cosine", "correlation"])


def add_up(terms):
    """The documented order of summation, along the last axis."""
    n_grouped = terms.shape[-1] // 8 * 8
    sums = sum((terms[..., j : j + 8] for j in range(0, n_grouped, 8)), np.zeros(8))
    for _ in range(3):
        sums = sums[..., 0::2] + sums[..., 1::2]
    return sum((terms[..., j] for j in range(n_grouped, terms.shape[-1])), sums[..., 0])


def centred(X, metric):
    X = X.astype(np.float64)
    X = np.ldexp(X, np.minimum(1 - np.frexp(add_up(np.abs(X)))[1], 1023)[:, None])
    if metric == "correlation":
        X = X - X[:, :1]
        X = X - add_up(X)[:, None] / X.shape[1]
    return X


@np.errstate(all="ignore")
def distances_of(Q, X, metric):
    Q, X = centred(Q, metric), centred(X, metric)
    lengths = np.sqrt(add_up(Q * Q)[:, None] * add_up(X * X))
    distances = (1 - np.array([add_up(q * X) for q in Q]) / lengths).clip(0, 2)
    return np.where(lengths == 0, 1 if metric == "cosine" else np.nan, distances)


def least(distances, k):
    order = np.argsort(distances, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), order


def with_blanks(X, metric, step):
    X = X.copy()
    X[::step] = 0 if metric == "cosine" else X[::step, :1]
    return X


def assert_within(found, distances, radii):
    for near, rows, own, radius in zip(*found, distances, radii, strict=True):
        assert_equal((near, rows), (own[own <= radius], np.flatnonzero(own <= radius)))


@either_metric
@pytest.mark.parametrize(("dtype", "n_features"), [("float32", 43), ("float64", 11)])
@pytest.mark.parametrize("name", ["gaussian", "offset", "mixed_values", "grid", "duplicates"])
def test_every_route_has_the_formulas_bits(every_form, metric, dtype, n_features, name):
    X, Q = hostile.make_with_queries(name, 2100, 40, n_features, dtype)
    X, Q, k = with_blanks(X, metric, 3), with_blanks(Q, metric, 7), 9
    distances = distances_of(Q, X, metric)
    expected, radii = least(distances, k), np.nan_to_num(least(distances, k)[0][:, -1])
    radii[:4] = 1, 1, 2, 0
    brute, tree = (Index(X, every_form, Metric(metric), a) for a in ("brute", "kd_tree"))
    ladders = [(FLOAT64,), (DIFFERENCES,)][: 2 if every_form.kind == "cpu" else 1]
    for codecs in ladders:
        planner = forcing("nearest", route="pairs", codecs=codecs)
        assert_equal(find_neighbours(brute, Q, k, planner), expected)
    assert_equal(find_neighbours(brute, Q, k, forcing("nearest", route="pairs")), expected)
    for index in (brute, tree):
        assert_equal(find_neighbours(index, Q, k), expected)
        assert_within(find_within(index, Q, radii), distances, radii)
    tensors = Tensor.from_numpy(Q), Tensor.from_numpy(X)
    search = kernels.make_search_kernel(Q.shape, X.shape, dtype, k, metric)
    assert_equal(on_host(search(*tensors)), expected)
    pairwise = kernels.make_pairwise_distance_kernel(
        Q.shape, X.shape, dtype, metric, result_dtype="float64"
    )
    assert_equal(pairwise(*tensors).numpy(), distances)


@either_metric
@pytest.mark.parametrize("name", hostile.NAMES)
def test_a_device_without_float64_has_the_same_bits(metric, name):
    X, Q = hostile.make_with_queries(name, 300, 20, 11, "float64")
    X, Q = with_blanks(X, metric, 3), with_blanks(Q, metric, 7)
    distances, radii = distances_of(Q, X, metric), np.resize([1, 0, 0.4, 2], len(Q))
    with config_context(device=variant(has_float64=False)):
        model = NearestNeighbors(metric=metric).fit(X)
        for k in (1, 150, 250):
            assert_equal(model.kneighbors(Q, k), least(distances, k))
        assert_within(model.radius_neighbors(Q, radii), distances, radii)
        pairwise = kernels.make_pairwise_distance_kernel(Q.shape, X.shape, "float64", metric)
        assert_equal(pairwise(Tensor.from_numpy(Q), Tensor.from_numpy(X)).numpy(), distances)


@either_metric
def test_streamed_and_mapped_rows(every_form, metric, tmp_path):
    X, Q = with_blanks(random((30_000, 43)), metric, 2), with_blanks(random((20, 43)), metric, 3)
    np.save(tmp_path / "rows.npy", X)
    planner, plans = recording()
    model = planned(NearestNeighbors, planner)(metric=metric)
    with config_context(memory_limit=2 * 2**20), launches() as seen:
        found = model.fit(np.load(tmp_path / "rows.npy", mmap_mode="r")).kneighbors(Q)
    assert not plans[-1].rows.stays
    assert "insert" in {name for name, _, _ in seen}
    assert_equal(found, least(distances_of(Q, X, metric), 5))


@either_metric
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_rows_as_queries(every_form, metric, algorithm):
    X = with_blanks(random((1100, 11), "float64"), metric, 2)
    order = least(distances_of(X, X, metric), 7)[1]
    others = np.array([[row for row in rows if row != own][:6] for own, rows in enumerate(order)])
    found = find_neighbours(Index(X, every_form, Metric(metric), algorithm), None, 6)
    assert_equal(found, (np.take_along_axis(distances_of(X, X, metric), others, 1), others))


@every_form
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_equal_rows_are_at_0_and_rows_that_share_no_feature_at_1(dtype):
    X = random((1100, 43), dtype) * np.geomspace(1e-30, 1e30, 1100, dtype=dtype)[:, None]
    for metric in ("cosine", "correlation"):
        found = NearestNeighbors(n_neighbors=1, metric=metric).fit(X).kneighbors(X)
        assert_equal(found, (np.zeros((1100, 1)), np.arange(1100)[:, None]))
    Q = X[::50] * (np.arange(43) % 2).astype(dtype)
    X[:, 1::2] = 0
    found = NearestNeighbors(metric="cosine").fit(X).kneighbors(Q)
    assert_equal(found, (np.ones((22, 5)), np.tile(np.arange(5), (22, 1))))


@either_metric
def test_the_dtype_changes_no_bit_and_wide_rows_keep_their_digits(metric):
    X = random((40, 20_001)) + np.float32(0.5)
    found = NearestNeighbors(n_neighbors=40, metric=metric).fit(X).kneighbors(X)
    for rows, queries in [(X.astype("f8"), X), (X, X.astype("f8") * 2.0**-900)]:
        model = NearestNeighbors(n_neighbors=40, metric=metric).fit(rows)
        assert_equal(model.kneighbors(queries), found)
    X = X.astype(np.longdouble)
    X -= X.mean(axis=1, keepdims=True) * (metric == "correlation")
    X /= np.sqrt(np.square(X).sum(axis=1, keepdims=True))
    assert np.abs(found[0] - np.take_along_axis(1 - X @ X.T, found[1], 1)).max() < 1e-14


@either_metric
def test_blank_rows_and_queries_overflow_no_list(every_form, metric):
    X, Q = with_blanks(random((20_000, 43)), metric, 2), with_blanks(random((300, 43)), metric, 2)
    model = NearestNeighbors(metric=metric).fit(X)
    with launches() as seen:
        model.kneighbors(Q)
        model.radius_neighbors(Q, 0.6)
    assert not {"put_rows", "pairwise", "search_differences"} & {name for name, _, _ in seen}


@either_metric
@pytest.mark.parametrize("heap", [[0.0, 0, 0], [0.3, 0.5, 0.7]])
def test_a_tree_skips_copies_and_blank_rows(every_form, metric, heap):
    X, metric = random((40_000, 3), "f8"), Metric(metric)
    X[np.random.default_rng(1).random(len(X)) < 0.7] = heap
    tree = build_tree(Tensor.from_numpy(X), budget(), metric)
    Q = Tensor.from_numpy([[0.3, 0.5, 0.7], [0.3, 0.5, 0.7001], [0, 0, 0], [1, -2, 3]])
    assert TreeSearch(tree, Q, metric, budget()).try_nearest(10, len(X)).max() < 150  # Of 2,800.


@either_metric
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e151])
def test_replayed_queries_are_refused_if_unusable(metric, value):
    X, (planner, plans) = random((5000, 11), "float64"), recording()
    model = planned(NearestNeighbors, planner)(metric=metric).fit(X)
    assert_equal(model.kneighbors(X[:2] * 1e149)[1], model.kneighbors(X[:2])[1])
    assert plans[-1].route == "replay"
    with pytest.raises(ValueError, match=r"NaN|infinity|1e150"):
        model.kneighbors(np.full((2, 11), value))


@either_metric
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_an_index_holds_no_more_than_a_euclidean_one(metric, algorithm):
    X, held = random((16_000, 43)), []
    for name in ("euclidean", metric):
        clear_caches()
        before = stat("in_use")
        index = Index(X, resolve_device(), Metric(name), algorithm)
        held.append(stat("in_use") - before)
        del index
    assert X.nbytes / 8 < held[1] < 1.02 * held[0]
