"""What stays on the workers, and what travels."""

import gc
import os
import time

import numpy as np
import pytest

pytest.importorskip("distributed")

import dask.array as da
from dask.sizeof import sizeof
from distributed import Client

import sklearn_gpu
from sklearn_gpu.algorithms.kmeans.means import ClusterMeans
from sklearn_gpu.distributed import (
    KMeans,
    NearestNeighbors,
    scheduling,
    shards,
)
from sklearn_gpu.distributed.shard_clustering import Centres, tally
from sklearn_gpu.kernels.basic.extent import Extent
from sklearn_gpu.runtime.threads import thread_limit
from tests import hostile, reference
from tests.distributed.common import (
    assert_computes_to,
    assert_same_fit,
    bytes_between_workers,
    device_stat,
    eventually,
    n_shards,
    spread,
)
from tests.test_docs import run_examples

pytestmark = pytest.mark.usefixtures("client")

X = hostile.make("gaussian", 8000, 64, "float32")
SIZES = (2000,) * 4
LIMIT_BEFORE_THE_CLUSTER = thread_limit()


def k_means(cls, max_iter=8):
    return cls(3, init=X[:3], max_iter=max_iter, tol=0)


def test_rows_stay_on_their_workers_and_devices(client):
    rows = spread(client, X, SIZES)

    def cost_of(max_iter):
        before = bytes_between_workers(client), device_stat(client, "n_allocations")
        assert k_means(KMeans, max_iter).fit(rows).n_iter_ == max_iter
        return (
            np.array((bytes_between_workers(client), device_stat(client, "n_allocations"))) - before
        )

    cost_of(3)
    (few_bytes, few_allocations), (n_bytes, allocations) = cost_of(3), cost_of(9)
    assert few_bytes < X.nbytes / 10
    assert 0 < (n_bytes - few_bytes) / 6 < 8 * X[:3].size * 8  # A few copies of the sums.
    assert 0 < allocations == few_allocations


def test_an_idle_worker_does_not_steal_rows(client):
    model = NearestNeighbors().fit(da.from_array(X, -1))
    queries = da.from_array(X[:24], (1, -1))
    model.kneighbors(X[:1])[0].compute()
    ((holder,),) = client.who_has(shards.futures_of(model._fit_X)).values()
    before = bytes_between_workers(client)
    busy = client.map(time.sleep, [0.5] * 2, workers=[holder], pure=False)
    assert_computes_to(model.kneighbors(queries), reference.nearest(X[:24], X, 5))
    client.gather(busy)
    assert bytes_between_workers(client) - before < X.nbytes / 4


def test_workers_free_what_no_model_needs(client):
    def in_use():
        client.run(sklearn_gpu.clear_caches)
        return n_shards(client), device_stat(client, "in_use")

    gc.collect()
    eventually(lambda: in_use() == (0, 0))
    rows = spread(client, X, SIZES)
    clustered, index = k_means(KMeans, 1).fit(rows), NearestNeighbors().fit(rows)
    eventually(lambda: n_shards(client) == 2)
    assert in_use()[1] > 0
    del index
    eventually(lambda: in_use() == (0, 0))
    assert_same_fit(clustered, k_means(sklearn_gpu.KMeans, 1).fit(X))


def _stored_bytes(dask_worker):
    return sum(map(sizeof, (v for v in dask_worker.data.values() if isinstance(v, shards.Shard))))


def test_images_stay_bytes(client):
    images = np.random.default_rng(0).integers(256, size=X.shape, dtype=np.uint8)
    gc.collect()
    eventually(lambda: n_shards(client) == 0)
    model = NearestNeighbors().fit(spread(client, images, SIZES))
    assert images.nbytes < sum(client.run(_stored_bytes).values()) < 1.1 * images.nbytes
    assert_computes_to(model._fit_X, images)
    assert_computes_to(model.kneighbors(images[:9]), reference.nearest(images[:9], images, 5))


def test_a_step_that_runs_out_of_memory_is_repeated(monkeypatch):
    def second_tally(before_it):
        shard, extent = shards.Shard([range(len(X))], X, None), Extent(2.0**-40, 8.0)
        steps = [Centres(X[3 * i : 3 * i + 3], "run", i, extent, None) for i in range(2)]
        tally(shard, steps[0], None)
        before_it()
        return tally(shard, steps[1], steps[0])

    def run_out_once(*arguments):
        monkeypatch.undo()
        raise sklearn_gpu.OutOfMemoryError

    expected = second_tally(lambda: None)
    found = second_tally(lambda: monkeypatch.setattr(ClusterMeans, "totals", run_out_once))
    assert ClusterMeans.totals is not run_out_once
    assert found.n_changed == expected.n_changed < len(X)
    np.testing.assert_array_equal(found.sums, expected.sums)


def test_many_shards_combine_in_a_tree(client, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", X[:50].nbytes)
    monkeypatch.setattr(scheduling, "FAN_IN", 2)
    few = X[:500]
    rows = da.from_array(few, (50, -1))
    assert_same_fit(k_means(KMeans, 2).fit(rows), k_means(sklearn_gpu.KMeans, 2).fit(few))
    model = NearestNeighbors(n_neighbors=60).fit(rows)
    assert len(shards.futures_of(model._fit_X)) == 10
    assert_computes_to(model.kneighbors(da.from_array(X[-3:])), reference.nearest(X[-3:], few, 60))


def test_a_closed_client_is_named_as_the_cause(client):
    with Client(client.cluster):
        model = NearestNeighbors().fit(X[:9])
    with pytest.raises(RuntimeError, match="closed"):
        model.kneighbors(X[:1])


def test_rows_that_are_gone_are_named_as_the_cause(client):
    model = NearestNeighbors().fit(X[:9])
    client.cancel(shards.futures_of(model._fit_X))
    with pytest.raises(RuntimeError, match="Rows were lost"):
        model.kneighbors(X[:1])


def test_the_manuals_examples():
    assert run_examples("dask.md")


def test_dasks_bound_on_the_cores_holds_for_its_workers_alone(client):
    given = client.run(lambda: int(os.environ["OMP_NUM_THREADS"]))
    assert client.run(thread_limit) == given
    assert thread_limit() == LIMIT_BEFORE_THE_CLUSTER
