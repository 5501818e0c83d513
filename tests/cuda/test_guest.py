"""Beside other CUDA libraries: their graph captures, and arrays that have only an interface."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

import sklearn_gpu
from sklearn_gpu import (
    KMeans,
    KNeighborsClassifier,
    NearestNeighbors,
    batched_kmeans,
    config_context,
)
from sklearn_gpu.kernels.screen.screens import screen_for
from sklearn_gpu.kernels.search.mutual import band_screening
from sklearn_gpu.runtime import resolve_device
from tests.reference import assert_same, nearest
from tests.tools import random, stat, variant

torch = pytest.importorskip("torch")

X, Q = random((5000, 20)), random((70, 20), seed=1)


@pytest.mark.parametrize("fast_alloc", [True, False])
@pytest.mark.parametrize("dropped", ["results", "model", "view"])
def test_dropping_our_objects_leaves_a_capture_whole(dropped, fast_alloc):
    rows, queries = torch.from_numpy(X).cuda(), torch.from_numpy(Q).cuda()
    with config_context(fast_alloc=fast_alloc):
        held = {"model": NearestNeighbors().fit(rows), "view": sklearn_gpu.as_tensor(queries)}
        held["results"] = [held["model"].kneighbors(queries) for _ in range(6)]
    total, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total += 1
        del held[dropped]
        gc.collect()
        total += 2
    graph.replay()
    assert total.item() == 3


def test_a_dropped_result_lasts_until_the_users_work_has_read_it():
    model, queries = NearestNeighbors().fit(X), torch.from_numpy(Q).cuda()
    for _ in range(6):
        distances, indices = model.kneighbors(queries)
        torch.cuda._sleep(10**8)
        copy = indices.clone()
        del distances, indices
        model.kneighbors(sklearn_gpu.Tensor.from_numpy(-Q))
        assert_same(copy.cpu().numpy(), nearest(Q, X, 5)[1])


def with_interface(array, **changes):
    """Like Numba's arrays, but without even a shape. PyTorch's interface names no stream."""
    tensor = array if torch.is_tensor(array) else torch.from_numpy(array).cuda()
    interface = tensor.__cuda_array_interface__ | changes
    return SimpleNamespace(__cuda_array_interface__=interface, tensor=tensor)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "f2", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_an_interface_is_read_in_place(dtype, order):
    rows, queries = (np.asarray(20 * abs(each), dtype, order) for each in (X, Q))
    uploaded = stat("bytes_uploaded")
    model = NearestNeighbors().fit(with_interface(rows))
    for _ in range(2):
        assert_same(model.kneighbors(with_interface(queries)), nearest(queries, rows, 5))
    assert stat("bytes_uploaded") - uploaded < rows.size / 10


def test_k_means_takes_an_interface():
    weights, expected = np.arange(len(X)) % 3.0, KMeans(4, random_state=0)
    model = KMeans(4, random_state=0).fit(with_interface(X), sample_weight=with_interface(weights))
    assert_same(model.labels_, expected.fit(X, sample_weight=weights).labels_)
    assert_same(model.predict(with_interface(Q)), expected.predict(Q))
    stack = with_interface(X[None])
    stack.shape = 1, *X.shape  # Without it, scikit-learn's check of parameters sees no array.
    found = batched_kmeans(stack, 4, sample_weight=weights[None], random_state=0)
    assert_same(found[1][0], expected.labels_)


@pytest.mark.parametrize("names_stream", [False, True])
def test_an_interface_is_read_after_the_work_that_writes_it(names_stream):
    model, stream = NearestNeighbors().fit(X), torch.cuda.Stream()
    queries, late = torch.from_numpy(Q).cuda(), torch.zeros(Q.shape, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)
        late += queries
    fields = {"version": 3, "stream": stream.cuda_stream} if names_stream else {"version": 2}
    assert_same(model.kneighbors(with_interface(late, **fields)), nearest(Q, X, 5))


def test_a_mask_is_refused():
    with pytest.raises(ValueError, match="mask"):
        NearestNeighbors().fit(with_interface(X, mask=with_interface(X > 0)))


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_numbas_arrays_get_numpys(dtype):
    to_device = pytest.importorskip("numba.cuda").to_device
    rows, queries, y = (20 * X).astype(dtype), (20 * Q).astype(dtype), np.arange(len(X)) % 3
    model, expected = (KNeighborsClassifier().fit(each, y) for each in (to_device(rows), rows))
    for method in ("kneighbors", "predict", "predict_proba"):
        found = getattr(model, method)(to_device(queries))
        assert type(found[0] if method == "kneighbors" else found) is np.ndarray
        assert_same(found, getattr(expected, method)(queries))


def test_the_driver_tells_how_many_groups_are_resident():
    if resolve_device().compute_capability != 90:
        pytest.skip("these counts are Hopper's")
    device = variant()
    narrow, wide = (band_screening(device, screen_for(device), n).program for n in (8, 384))
    assert narrow.n_resident("screen_band") == 2 * device.compute_units
    assert wide.n_resident("screen_band") == device.compute_units
