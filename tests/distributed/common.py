"""Dask arrays with awkward chunks, and a view of what the workers hold."""

import time

import dask
import dask.array as da
import numpy as np

import sklearn_gpu
from sklearn_gpu.distributed.shards import Shard
from tests.reference import assert_same


def uneven(n_rows, n_chunks=4, seed=0):
    """Sizes of chunks, among them a single row, and none at either end and in the middle."""
    cuts = np.random.default_rng(seed).integers(1, n_rows, n_chunks - 2)
    return tuple(np.diff(np.sort([0, 0, 1, *cuts, cuts[0], n_rows, n_rows])).tolist())


def chunked(array, sizes=None):
    return da.from_array(array, (sizes or uneven(len(array)), *array.shape[1:]))


def spread(client, X, sizes=None):
    """Persist the chunks on the workers in turn, so that every shard has gaps."""
    workers, chunks = sorted(client.nthreads()), []
    for i, chunk in enumerate(np.split(X, np.cumsum(sizes or uneven(len(X)))[:-1])):
        place = {"workers": [workers[i % len(workers)]], "allow_other_workers": True}
        future = client.submit(np.copy, chunk, pure=False, **place)
        future.result()
        chunks.append(da.from_delayed(future, chunk.shape, X.dtype))
    return da.concatenate(chunks).persist()


def assert_computes_to(actual, expected):
    """Dask arrays that declare what they hold, and hold these bits."""
    if not isinstance(expected, tuple | list):
        actual, expected = [actual], [expected]
    for lazy, values, other in zip(actual, dask.compute(*actual), expected, strict=True):
        assert isinstance(lazy, da.Array)
        assert (lazy.shape, lazy.dtype) == (other.shape, other.dtype)
        np.testing.assert_array_equal(values, other, strict=True)


def assert_same_fit(model, local):
    assert_same(model.cluster_centers_, local.cluster_centers_)
    assert (model.inertia_, model.n_iter_) == (local.inertia_, local.n_iter_)
    assert model._tol == local._tol
    assert_computes_to(model.labels_, local.labels_)


def _count_shards(dask_worker):
    return sum(isinstance(value, Shard) for value in dask_worker.data.values())


def n_shards(client):
    return sum(client.run(_count_shards).values())


def _sent(dask_worker):
    return dask_worker.transfer_outgoing_bytes_total


def bytes_between_workers(client):
    return sum(client.run(_sent).values())


def device_stat(client, name):
    return sum(stats[name] for stats in client.run(sklearn_gpu.memory_stats).values())


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
