"""A device whose float64 is switched off gives the same bits as with it."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpu import (
    DeviceError,
    KMeans,
    NearestNeighbors,
    Tensor,
    config_context,
    kernels,
    kmeans_plusplus,
)
from sklearn_gpu.kernels.no_float64 import screen
from sklearn_gpu.runtime import build_program, discovery
from tests import hostile, reference
from tests.algorithms.test_slices import SMALL_SLICE, X, every_job
from tests.estimators.common import allow_few_clusters
from tests.tools import assert_equal, host_peak, on_host, random, strided, variant

pytestmark = [
    allow_few_clusters,
    pytest.mark.usefixtures("in_turn"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


def without_float64():
    return config_context(device=variant(has_float64=False))


def assert_same_bits(job):
    expected = job()
    with without_float64():
        assert_equal(job(), expected)


def test_the_switch_leaves_no_float64_to_kernels():
    with without_float64(), pytest.raises(DeviceError, match="computes in float64"):
        kernels.make_topk_kernel(5, "f8", 1)
    with pytest.raises(DeviceError, match="computes in float64"):
        build_program(variant(has_float64=False), "kernel void f(int n) { double x = n; }")


@every_job
def test_estimators_in_slices(every_form, set_slice_bytes, job):
    assert_same_bits(lambda: job(X))
    set_slice_bytes(SMALL_SLICE)
    assert_same_bits(lambda: job(sparse.csr_array(X)))


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("name", hostile.NAMES)
def test_hostile_data(name, dtype):
    rows, queries = hostile.make_with_queries(name, 600, 20, 11, dtype)
    queries[0], queries[1] = hostile.largest(dtype), 0
    with without_float64():
        search = NearestNeighbors(n_neighbors=4).fit(rows)
        assert_equal(search.kneighbors(queries), reference.nearest(queries, rows, 4))
        assert_equal(search.kneighbors(), reference.nearest_others(rows, 4))

    def cluster(weights):
        model = KMeans(5, max_iter=4, random_state=0).fit(rows, sample_weight=weights)
        fitted = model.cluster_centers_, model.labels_, model.inertia_, model.n_iter_, model._tol
        return *fitted, model.predict(queries), model.score(rows)

    weights = np.random.default_rng(0).choice([0, 1e-30, 0.1, 3.7], len(rows))
    assert_same_bits(lambda: cluster(None) + cluster(weights))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_radius_search_at_the_boundary(set_slice_bytes, metric):
    set_slice_bytes(4096)
    rows = sparse.csr_array(hostile.make("grid", 150, 17) // 2)

    def job():
        model = NearestNeighbors(radius=2.0, metric=metric).fit(rows)
        graphs = [model.radius_neighbors_graph(Q, mode="distance") for Q in (None, rows[:9] * 2)]
        assert 2.0 in graphs[0].data
        return tuple(part for graph in graphs for part in (graph.data, graph.indices, graph.indptr))

    assert_same_bits(job)


def test_seeding_over_many_blocks_and_trials():
    rows = random((70000, 2))
    assert_same_bits(lambda: kmeans_plusplus(rows, 4, n_local_trials=11, random_state=0))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_tensors_stay_on_the_device(dtype):
    def job():
        rows = strided(random((200, 3), dtype))
        model = KMeans(3, random_state=0).fit(rows)
        found = NearestNeighbors().fit(rows).kneighbors(rows)
        return on_host((*found, model.cluster_centers_, model.predict(rows), model.transform(rows)))

    assert_same_bits(job)


def test_the_host_rescores_only_what_the_screen_leaves(monkeypatch):
    counts, measure = [], screen.listed_distances

    def counted(x, x_rows, *rest):
        counts.append(len(x_rows))
        return measure(x, x_rows, *rest)

    monkeypatch.setattr(screen, "listed_distances", counted)
    rows = 1e6 + random((3000, 20), "f8")
    rows[0] = 1e12
    with without_float64():
        NearestNeighbors(n_neighbors=10).fit(rows).kneighbors(rows[1:101])
    assert 1000 <= sum(counts) < 1200


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3, 100), 1), ((2, 777), 1), ((40000,), None), ((17000, 2), 0), ((3, 0), 1), ((0, 3), 1)],
)
def test_sums(shape, axis):
    values = random(shape, "f8")
    assert_same_bits(lambda: kernels.make_sum_kernel(shape, "f8", axis)(strided(values)).numpy())


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_distance_closures(metric):
    x, y = random((9, 21)), random((300, 21), seed=1)

    def job():
        pairwise = kernels.make_pairwise_distance_kernel(x.shape, y.shape, "f4", metric)
        search = kernels.make_search_kernel(x.shape, y.shape, "f4", 3, metric)
        tensors = strided(x), Tensor.from_numpy(y)
        return on_host((pairwise(*tensors), *search(*tensors)))

    assert_same_bits(job)


def test_bad_input_and_other_metrics_are_refused():
    with without_float64():
        for ask in (NearestNeighbors().fit(X).kneighbors, KMeans(2, max_iter=1).fit(X).predict):
            with pytest.raises(ValueError, match="contains NaN"):
                ask(X[:2] * np.nan)
        for metric in ("chebyshev", "manhattan"):
            with pytest.raises(DeviceError, match="float64"):
                NearestNeighbors(metric=metric).fit(X).kneighbors(X[:2])


def test_auto_takes_such_a_gpu_only_if_there_is_nothing_else(monkeypatch):
    gpu, cpu = variant(kind="gpu", has_float64=False), variant(kind="cpu")
    for present, chosen in [((gpu, cpu), cpu), ((gpu,), gpu)]:
        monkeypatch.setattr(discovery, "_probe", lambda backend, found=present: (found, ""))
        assert discovery._find.__wrapped__("auto") == chosen


def test_a_model_keeps_one_copy_of_its_rows_on_the_host():
    rows = random((100_000, 32))
    with without_float64():
        NearestNeighbors().fit(rows[:99])
        with host_peak():
            model = NearestNeighbors().fit(rows)
            held, _ = tracemalloc.get_traced_memory()
    assert held < 1.5 * model._fit_X.nbytes
