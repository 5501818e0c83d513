"""Metrics with stand-ins or bits: under the plugin, in the other callers, and on narrow rows."""

import numpy as np
import pytest
from sklearn import cluster, metrics
from sklearn import neighbors as stock
from sklearn.exceptions import DataConversionWarning

import sklearn_gpu
from sklearn_gpu import NearestNeighbors, Tensor, engine, kernels, pairwise_distances
from sklearn_gpu.algorithms.search import Index
from sklearn_gpu.kernels.codecs import FLOAT64
from tests import hostile
from tests.plans import forcing, planned
from tests.reference import assert_same
from tests.tools import allocations_in

X, Q = hostile.make_with_queries("gaussian", 1300, 30, 5, "float32")
PARAMETERS = {"mahalanobis": {"VI": np.eye(5) + 0.3}, "seuclidean": {"V": np.arange(1.0, 6)}}


def rows_for(name):
    if name == "jaccard":
        return np.tile(X, 9) > np.linspace(-1, 2, 45), np.tile(Q, 9) > np.linspace(-1, 2, 45)
    return (X[:, :2], Q[:, :2]) if name == "haversine" else (X, Q)


@pytest.mark.parametrize("algorithm", ["brute", "ball_tree"])
@pytest.mark.parametrize("name", ["mahalanobis", "jaccard", "haversine"])
def test_the_plugin_serves_them(name, algorithm, monkeypatch):
    rows, queries = rows_for(name)
    options = {"metric": name, "metric_params": PARAMETERS.get(name), "algorithm": algorithm}
    model, indexed, build = stock.NearestNeighbors(**options).fit(rows), [], Index.__init__
    expected = model.kneighbors(queries)[0]
    monkeypatch.setattr(Index, "__init__", lambda *a, **k: indexed.append(build(*a, **k)))
    with engine.enabled(force=True, verify=True):
        found = model.kneighbors(queries)[0]
    assert indexed
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_numbers_under_jaccard_get_stocks_warning():
    model = stock.NearestNeighbors(metric="jaccard", algorithm="brute").fit(X.round())
    with engine.enabled(force=True), pytest.warns(DataConversionWarning, match="to boolean"):
        model.kneighbors(Q.round())
    with pytest.warns(DataConversionWarning, match="to boolean"):
        pairwise_distances(Q.round(), metric="jaccard")


@pytest.mark.parametrize("name", ["mahalanobis", "jaccard"])
def test_silhouettes_and_clusters_are_stocks(name):
    rows, labels = rows_for(name)[0][:400], np.arange(400) % 3
    rows = rows if name == "jaccard" else rows.astype(float)
    found, expected = (
        each.silhouette_samples(rows, labels, metric=name) for each in (sklearn_gpu, metrics)
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)
    options = {"eps": 1.0 if name == "mahalanobis" else 0.2, "metric": name}
    options["metric_params"] = PARAMETERS.get(name)
    found = sklearn_gpu.DBSCAN(**options).fit_predict(rows)
    assert found.min() == -1 < found.max()
    assert_same(found, cluster.DBSCAN(**options).fit_predict(rows))


@pytest.mark.parametrize("name", ["mahalanobis", "inner_product", "jaccard"])
def test_the_toolkits_search_allocates_nothing(name):
    rows, queries = (each.astype(np.float32) for each in rows_for(name))
    options = {"metric": name, "metric_params": PARAMETERS.get(name)}
    search = kernels.make_search_kernel(
        queries.shape, rows.shape, "f4", 5, reuse_result_buffer=True, **options
    )
    x, y = Tensor.from_numpy(queries), Tensor.from_numpy(rows)
    found = tuple(part.numpy() for part in search(x, y))
    assert_same(found, NearestNeighbors(**options).fit(rows).kneighbors(queries))
    assert allocations_in(lambda: search(x, y)) == 0


@pytest.mark.parametrize("dtype", ["float16", "int8"])
@pytest.mark.parametrize(
    ("name", "algorithm"), [("inner_product", "brute"), ("mahalanobis", "ball_tree")]
)
def test_narrow_rows_give_the_bits_of_float64(name, algorithm, dtype):
    rows, queries = ((20 * each).astype(dtype) for each in (X, Q))
    options = {"metric": name, "metric_params": PARAMETERS.get(name)}
    plain = planned(NearestNeighbors, forcing("index", "nearest", codecs=(FLOAT64,)))
    expected = plain(algorithm="brute", **options).fit(rows.astype(float))
    found = NearestNeighbors(algorithm=algorithm, **options).fit(rows).kneighbors(queries)
    assert_same(found, expected.kneighbors(queries.astype(float)))
