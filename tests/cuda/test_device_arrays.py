"""CuPy arrays and PyTorch tensors go in without a copy, and results come back as they do."""

import gc
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import sklearn_gpu
from sklearn_gpu import KMeans, KNeighborsClassifier, NearestNeighbors, Tensor, kmeans_plusplus
from tests.estimators.common import CLASSES, answers, build, targets
from tests.reference import assert_same, nearest, nearest_others

RNG = np.random.default_rng(0)
X, Q = (RNG.standard_normal((n, 20), dtype=np.float32) for n in (5000, 70))


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    module = pytest.importorskip(request.param)
    if request.param == "cupy":
        return SimpleNamespace(
            module=module,
            put=module.asarray,
            get=module.asnumpy,
            array=module.ndarray,
            side_stream=lambda: module.cuda.Stream(non_blocking=True),
        )
    return SimpleNamespace(
        module=module,
        put=lambda array: module.from_numpy(np.array(array)).cuda(),
        get=lambda tensor: tensor.cpu().numpy(),
        array=module.Tensor,
        side_stream=lambda: module.cuda.stream(module.cuda.Stream()),
    )


@pytest.mark.parametrize("cls", CLASSES)
def test_results_come_back_in_the_library_with_the_same_bits(library, cls):
    on_host = build(cls).fit(X, targets(X))
    model = build(cls).fit(library.put(X), library.put(targets(X)))
    for method in ("predict", "predict_proba", "transform", "kneighbors"):
        if not hasattr(model, method):
            continue
        found, expected = getattr(model, method)(library.put(Q)), getattr(on_host, method)(Q)
        pairs = zip(found, expected, strict=True) if method == "kneighbors" else [(found, expected)]
        for result, values in pairs:
            assert isinstance(result, library.array)
            np.testing.assert_array_equal(library.get(result), values, strict=True)
    unpickled = pickle.loads(pickle.dumps(model))
    assert not any(isinstance(value, library.array) for value in vars(unpickled).values())
    np.testing.assert_equal(answers(unpickled, Q), answers(on_host, Q))


def test_fitted_arrays_and_init(library):
    model = KMeans(7, init=library.put(X[:7])).fit(library.put(X))
    expected = KMeans(7, init=X[:7]).fit(X)
    for name in ("cluster_centers_", "labels_"):
        assert isinstance(getattr(model, name), library.array)
        np.testing.assert_array_equal(library.get(getattr(model, name)), getattr(expected, name))
    assert isinstance(model.predict(Q), np.ndarray)
    seeds = kmeans_plusplus(library.put(X), 7, random_state=0)
    np.testing.assert_equal(tuple(map(library.get, seeds)), kmeans_plusplus(X, 7, random_state=0))


def test_host_only_results(library):
    y, rows, queries = targets(X), library.put(X), library.put(Q)
    model, expected = KNeighborsClassifier().fit(rows, y), KNeighborsClassifier().fit(X, y)
    assert (model.kneighbors_graph(queries) != expected.kneighbors_graph(Q)).nnz == 0
    assert model.score(queries, library.put(y[:70])) == expected.score(Q, y[:70])
    np.testing.assert_array_equal(library.get(model.kneighbors()[1]), expected.kneighbors()[1])
    assert model.fit(rows, y.astype(str)).predict(queries).dtype.kind == "U"


def test_rows_are_read_in_place(library):
    rows = library.put(np.random.default_rng(0).standard_normal((20 * len(X), X.shape[1]), X.dtype))
    before = sklearn_gpu.memory_stats()
    NearestNeighbors().fit(rows).kneighbors(rows[:1000])
    KMeans(5, max_iter=3).fit(rows)
    after = sklearn_gpu.memory_stats()
    for direction in ("bytes_uploaded", "bytes_downloaded"):
        assert after[direction] - before[direction] < X.nbytes / 4


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32", "uint8"])
def test_any_dtype_and_strides(library, dtype):
    values = (np.abs(X) * 20).astype(dtype)
    strided = library.put(np.ascontiguousarray(values.T)).T[::2]
    found = NearestNeighbors().fit(strided).kneighbors(strided[:50])
    expected = NearestNeighbors().fit(values[::2]).kneighbors(values[:100:2])
    np.testing.assert_equal(tuple(map(library.get, found)), expected)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_bad_values_are_refused(library, value, message):
    bad = library.put(X)
    bad[-1, -1] = value
    for refused in (KMeans(2).fit, NearestNeighbors().fit, NearestNeighbors().fit(X).kneighbors):
        with pytest.raises(ValueError, match=message):
            refused(bad)


def test_work_queued_on_the_library_stream_comes_first(library):
    model = NearestNeighbors().fit(X)
    expected = model.kneighbors(Q)[1]
    with library.side_stream():
        queries, source = library.put(0 * Q), library.put(Q)
        busy = library.put(np.zeros((8192, 8192), np.float32))
        for _ in range(4):
            busy = busy @ busy
        queries += source + busy[0, 0]
        np.testing.assert_array_equal(library.get(model.kneighbors(queries)[1]), expected)


def test_tensors_and_arrays_share_memory(library):
    tensor = Tensor.from_numpy(X)
    view = library.module.from_dlpack(tensor.T[1::2])
    view += 1
    again = sklearn_gpu.as_tensor(view)
    np.testing.assert_array_equal(again.numpy(), X.T[1::2] + 1)
    np.testing.assert_array_equal(tensor.numpy()[:, 1], X[:, 1] + 1)
    described = SimpleNamespace(__cuda_array_interface__=tensor.__cuda_array_interface__)
    through_interface = pytest.importorskip("cupy").asarray(described).get()
    np.testing.assert_array_equal(through_interface, tensor.numpy())

    del tensor, again
    gc.collect()
    Tensor.from_numpy(0 * X)  # It would get the same block, had the view not kept it.
    np.testing.assert_array_equal(library.get(view), X.T[1::2] + 1)


def test_replayed_searches_break_ties_and_refuse_bad_values(library):
    rows = np.vstack([X, np.tile(X[:1], (3000, 1))])  # The copies overflow their query's list.
    model, tied, bad = NearestNeighbors().fit(rows), Q[:3].copy(), Q[:3].copy()
    tied[1], bad[2, 0] = X[0], np.nan
    for _ in range(3):  # Recorded, replayed, and then one graph.
        for queries in (tied, Q[3:6]):
            with library.side_stream():
                found = tuple(map(library.get, model.kneighbors(library.put(queries))))
            assert_same(found, nearest(queries, rows, 5))
        with pytest.raises(ValueError, match="NaN"):
            model.kneighbors(library.put(bad))


def test_a_repeat_takes_only_arrays_like_the_last(library):
    rows, queries = np.tile(X, 7), np.tile(Q, 7)  # Too wide for a tree.
    model, on_device = NearestNeighbors().fit(rows), library.put(queries)
    for part in (np.s_[:2], np.s_[2:4], np.s_[:4:2], np.s_[4:6], np.s_[6:7]):
        found = tuple(map(library.get, model.kneighbors(on_device[part])))
        assert_same(found, nearest(queries[part], rows, 5))
    halves = queries[:1].astype(np.float16)
    found = tuple(map(library.get, model.kneighbors(library.put(halves))))
    assert_same(found, nearest(halves, rows, 5))


@pytest.mark.parametrize("n_added", [20, 2000])
def test_added_rows_and_masks(library, n_added):
    model = NearestNeighbors().fit(library.put(X[:-n_added])).partial_fit(library.put(X[-n_added:]))
    mask = np.arange(len(X)) % 9 == 8
    distances, places = nearest(Q, X[mask], 5)
    for found, expected in [
        (model.kneighbors(library.put(Q)), nearest(Q, X, 5)),
        (model.kneighbors(library.put(Q), where=library.put(mask)), (distances, 9 * places + 8)),
        (model.kneighbors(), nearest_others(X, 5)),
    ]:
        assert all(isinstance(part, library.array) for part in found)
        assert_same(tuple(map(library.get, found)), expected)
