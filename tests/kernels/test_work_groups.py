"""Every work-group kernel, at sizes that a simulator can run. `make test-oclgrind` runs these.

Oclgrind exits with 0 whatever it finds, so each test reads what it wrote to stderr.
"""

import os
import re

import numpy as np
import pytest
from sklearn import cluster

from sklearn_gpu import (
    KMeans,
    NearestNeighbors,
    SphericalKMeans,
    Tensor,
    config_context,
    kernels,
    pairwise_distances,
    silhouette_samples,
)
from sklearn_gpu.algorithms.search import Index, find_neighbours
from sklearn_gpu.kernels.basic.metrics import Metric
from sklearn_gpu.kernels.codecs import FLOAT64, ISLANDS, PRODUCTS
from sklearn_gpu.kernels.screen.screens import screen_for
from sklearn_gpu.runtime import build_program, resolve_device
from tests import reference
from tests.algorithms.test_sparse_search import assert_exact, texts
from tests.estimators import test_sparse_kmeans as sparse_kmeans
from tests.kernels.test_islands import Model as InBlocks
from tests.plans import (
    BATCHED,
    IN_TURN,
    PRUNED,
    forcing,
    on_blocks,
    planned,
    seeds,
)
from tests.tools import assert_equal, random, strided, variant

UNDER_OCLGRIND = bool(os.environ.get("SKLEARN_GPU_TEST_OCLGRIND"))


@pytest.fixture(autouse=True)
def nothing_is_reported(capfd):
    # Pooled blocks have room to spare, which would hide an access just out of bounds.
    with config_context(device=variant(kind="gpu"), fast_alloc=False):
        yield
        resolve_device().queue.wait()
    report = re.sub(r"\d+ warnings? generated.\n", "", capfd.readouterr().err)
    assert not (UNDER_OCLGRIND and report), report[:3000]


@pytest.mark.skipif(not UNDER_OCLGRIND, reason="these kernels are safe only in a simulator")
@pytest.mark.parametrize(
    ("statement", "complaint"),
    [("y[0] = get_local_id(0)", "data race"), ("y[get_local_id(0)] = 1", "Invalid write")],
)
def test_the_checks_are_on(capfd, statement, complaint):
    device = resolve_device()
    assert "Oclgrind" in device.name
    program = build_program(device, f"kernel void wrong(global int* y) {{ {statement}; }}", 2)
    program.launch("wrong", 1, Tensor.empty(1, "i4"))
    device.queue.wait()
    assert complaint in capfd.readouterr().err


@pytest.mark.parametrize(("shape", "k"), [((2, 2100), 3), ((1, 1100), 1100)])
def test_topk(shape, k):
    values = random(shape, "int32")
    _, indices = kernels.make_topk_kernel(shape, "i4", k)(Tensor.from_numpy(values))
    assert_equal(indices, values.argsort(kind="stable")[:, :k])


@pytest.mark.parametrize("operation", ["sum", "argmax"])
@pytest.mark.parametrize(("shape", "axis"), [((2, 300), 1), ((130, 3), 0), ((16400,), 0)])
def test_reductions(operation, shape, axis):
    values = random(shape, "int32")
    reduce = getattr(kernels, f"make_{operation}_kernel")(shape, "i4", axis)
    assert_equal(reduce(Tensor.from_numpy(values)), getattr(np, operation)(values, axis))


@pytest.mark.parametrize("place", [Tensor.from_numpy, strided])
def test_elementwise(place):
    x = random((11, 101))
    add = kernels.make_binary_kernel(x.shape, x.shape, "f4", "add")
    assert_equal(add(place(x), place(x)), x + x)


def test_pairwise_distances():
    x, y = random((33, 19), "f8"), random((5, 19), "f8", seed=1)
    pairwise = kernels.make_pairwise_distance_kernel(x.shape, y.shape, "f8", "sqeuclidean")
    assert_equal(pairwise(*map(Tensor.from_numpy, (x, y))), reference.squared_distances(x, y))


@pytest.mark.parametrize("n_copies", [0, 2100])
def test_search(n_copies):
    X = random((1030, 9))
    X = np.vstack([X, np.repeat(X[:1], n_copies, axis=0)])
    found = NearestNeighbors(n_neighbors=3).fit(X).kneighbors(X[:3])
    assert_equal(found, reference.nearest(X[:3], X, 3))


def test_search_in_blocks():
    X = (random((800, 3)) + 1000 * random((800, 1), seed=1).round().clip(0, 1))[
        np.arange(1030) % 800
    ]
    model = InBlocks(n_neighbors=3, radius=1e-9, algorithm="brute").fit(X)
    assert_equal(model.kneighbors(X[:3]), reference.nearest(X[:3], X, 3))
    assert [rows.tolist() for rows in model.radius_neighbors(X[:2])[1]] == [[0, 800], [1, 801]]


def test_search_of_wide_rows():
    X = random((256, 130))
    found = NearestNeighbors(n_neighbors=3).fit(X).kneighbors(X[:3])
    assert_equal(found, reference.nearest(X[:3], X, 3))


def test_search_of_all_rows():
    X = random((260, 3))
    codecs = PRODUCTS[screen_for(resolve_device()).format], FLOAT64
    planner = forcing("nearest", route="mutual", codecs=codecs)
    model = planned(NearestNeighbors, planner)(n_neighbors=5).fit(X)
    assert_equal(model.kneighbors(), reference.nearest_others(X, 5))


@pytest.mark.parametrize("planner", [IN_TURN, BATCHED], ids=["tuned", "batched"])
def test_seeding_and_lloyd(planner):
    X = random((270, 9)).round()
    model = planned(KMeans, planner)(3, max_iter=2, random_state=0)
    reference.assert_exact_clustering(model.fit(X), X)


def test_lloyd_on_islands():
    X = random((600, 2)).round(1)
    X[::2] += 1000
    model = planned(KMeans, on_blocks(ISLANDS))(5, init=X[:5], max_iter=1, tol=0)
    reference.assert_exact_clustering(model.fit(X), X)


def test_a_batch_with_empty_clusters():
    X = random((270, 3))
    model = planned(KMeans, BATCHED)(3, init=[[0] * 3, [50] * 3, [90] * 3], max_iter=2, tol=0)
    reference.assert_exact_clustering(model.fit(X), X)


def test_seeding_that_skips():
    X = np.sort(random((300, 1)), axis=0).repeat(9, axis=1)
    assert_equal(seeds(X, 5, PRUNED), cluster.kmeans_plusplus(X.astype("f8"), 5, random_state=0)[1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_radius_search(metric):
    X = random((1030, 3))
    found = NearestNeighbors(radius=1e-9, metric=metric).fit(X).radius_neighbors(X[:2])[1]
    assert [rows.tolist() for rows in found] == [[0], [1]]


def test_tree():
    X = random((2100, 2))
    model = NearestNeighbors(radius=1e-9, algorithm="kd_tree").fit(X)
    for k in (3, 40):
        assert_equal(model.kneighbors(X[:3], k), reference.nearest(X[:3], X, k))
    found = model.radius_neighbors(X[:2], np.array([1e-9, 99]))[1]
    assert [rows.tolist() for rows in found] == [[0], list(range(len(X)))]


@pytest.mark.parametrize(("n_rows", "algorithm"), [(40, "brute"), (1030, "brute"), (99, "kd_tree")])
def test_directions(n_rows, algorithm):
    X = random((n_rows, 9), "float64")
    X[2::3] = 0
    index = Index(X, resolve_device(), Metric("correlation"), algorithm)
    assert find_neighbours(index, X[:3], 1)[1].tolist() == [[0], [1], [0]]


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_inverted_index(metric):
    assert_exact(texts(600, 203, 3), texts(3, 203, 2, seed=1), metric, 3)


def test_all_pairs_of_sparse_rows():
    X, labels = texts(12, 503, 2), np.arange(12) % 2
    distances = pairwise_distances(X)
    expected = silhouette_samples(distances, labels, metric="precomputed")
    np.testing.assert_allclose(silhouette_samples(X, labels), expected, 0, 1e-12)


def test_search_without_float64():
    X = random((50, 3))
    with config_context(device=variant(kind="gpu", has_float64=False)):
        found = NearestNeighbors(n_neighbors=3).fit(X).kneighbors(X[:9])
    assert_equal(found, reference.nearest(X[:9], X, 3))


@pytest.mark.parametrize("cls", [KMeans, SphericalKMeans])
def test_sparse_kmeans(cls):
    rows = sparse_kmeans.texts(46, 163)[6:]
    model = planned(cls, sparse_kmeans.SPARSE)(2, max_iter=1, random_state=0).fit(rows)
    assert_equal(model.labels_, model.transform(rows).argmin(axis=1).astype(np.int32))
