"""PyTorch's and CuPy's arrays of narrow dtypes are searched where they lie."""

import gc
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import sklearn_gpu
from sklearn_gpu import KMeans, KNeighborsClassifier, NearestNeighbors
from sklearn_gpu.kernels.codecs import ISLANDS, PRODUCTS
from sklearn_gpu.kernels.screen.screens import searched_format
from sklearn_gpu.runtime import resolve_device
from tests.narrow import rounded, untidy
from tests.plans import planned, searching_with
from tests.reference import nearest, nearest_others
from tests.tools import assert_equal, stat

N_ROWS, WIDTH = 5000, 131
KINDS = [
    *(("torch", dtype) for dtype in ("float16", "bfloat16", "int8", "uint8")),
    *(("cupy", dtype) for dtype in ("float16", "int8", "uint8")),
]


@pytest.fixture(params=KINDS, ids="-".join)
def kind(request):
    name, dtype = request.param
    module = pytest.importorskip(name)

    def put(values):
        if name == "cupy":
            return module.asarray(values.astype(dtype))
        return module.from_numpy(values).to("cuda", getattr(module, dtype))

    def get(results):
        assert all(type(each).__module__.startswith(name) for each in results)
        return tuple(each.get() if name == "cupy" else each.cpu().numpy() for each in results)

    values = untidy(N_ROWS, WIDTH, dtype)[1]
    return SimpleNamespace(dtype=dtype, put=put, get=get, values=values, rows=put(values))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "manhattan"])
def test_searches_have_the_bits_of_float64(kind, metric):
    model, expected = (NearestNeighbors(metric=metric).fit(X) for X in (kind.rows, kind.values))
    for part in np.s_[:3], np.s_[3:6], np.s_[:6:2], np.s_[:3000]:  # The second is a repeat.
        found = kind.get(model.kneighbors(kind.rows[part]))
        assert_equal(found, expected.kneighbors(kind.values[part]))
    assert_equal(kind.get(model.kneighbors()), expected.kneighbors())
    queries = (kind.values[10:30] / 3).astype(np.float32)
    assert_equal(model.kneighbors(queries), expected.kneighbors(queries))
    radius = np.median(expected.kneighbors(queries)[0])
    balls = (each.radius_neighbors(queries, radius) for each in (model, expected))
    assert_equal(*(tuple(map(np.concatenate, each)) for each in balls))


@pytest.mark.parametrize("route", ["islands", "mutual"])
def test_other_routes(kind, route):
    product = PRODUCTS[searched_format(resolve_device(), WIDTH)]
    planner = searching_with(*((ISLANDS, False) if route == "islands" else (product, True)))
    model = planned(NearestNeighbors, planner)(algorithm="brute").fit(kind.rows)
    assert_equal(kind.get(model.kneighbors()), nearest_others(kind.values, 5))


@pytest.mark.parametrize("n_features", [3, 12])
def test_a_tree_of_strided_rows(kind, n_features):
    rows, values = kind.rows[:, :n_features], kind.values[:, :n_features]
    model = NearestNeighbors(algorithm="kd_tree").fit(rows)
    assert_equal(kind.get(model.kneighbors(rows[:50])), nearest(values[:50], values, 5))


def test_a_model_adds_two_bytes_per_value(kind):
    rows = kind.put(rounded(np.random.default_rng(0).normal(size=(8192, 512)), kind.dtype)[1])
    sklearn_gpu.clear_caches()
    gc.collect()
    before = sklearn_gpu.memory_stats()
    model = NearestNeighbors().fit(rows)
    assert 0 < stat("in_use") - before.in_use <= model.n_samples_fit_ * (2 * 512 + 128)
    assert stat("bytes_uploaded") - before.bytes_uploaded < 2**16


def test_additions_masks_and_pickles(kind):
    rows, values, mask = kind.rows, kind.values, np.arange(N_ROWS) % 50 == 0
    model = NearestNeighbors().fit(rows[:4900]).partial_fit(rows[4900:])
    expected, (distances, places) = (nearest(values[:20], X, 5) for X in (values, values[mask]))
    for _ in "apart", "joined":
        assert_equal(kind.get(model.kneighbors(rows[:20])), expected)
        assert_equal(kind.get(model.kneighbors(rows[:20], where=mask)), (distances, 50 * places))
        assert_equal(pickle.loads(pickle.dumps(model)).kneighbors(values[:20]), expected)
        assert model._fit_X.dtype == rows.dtype  # Reading them joins the rows.


def test_other_estimators(kind):
    values, y = kind.values[4:], np.arange(N_ROWS - 4) % 3
    for model in KNeighborsClassifier(), KMeans(3, max_iter=2, random_state=0):
        expected = model.fit(values, y).predict(values[:50])
        assert_equal(kind.get([model.fit(kind.rows[4:], y).predict(kind.rows[4:54])])[0], expected)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_bad_values_are_refused(kind, value, message):
    if "float" not in kind.dtype:
        pytest.skip("integers are finite")
    bad, model = kind.put(kind.values), NearestNeighbors().fit(kind.rows)
    bad[-1, -1] = value
    model.kneighbors(kind.rows[-4:])
    for refused, rows in (model.kneighbors, bad[-4:]), (model.kneighbors, bad), (model.fit, bad):
        with pytest.raises(ValueError, match=message):
            refused(rows)


def test_bfloat16_parameters_are_read_as_printed():
    torch = pytest.importorskip("torch")
    values = untidy(N_ROWS, WIDTH, "bfloat16")[1]
    weight = torch.nn.Parameter(torch.from_numpy(values).to("cuda", torch.bfloat16))
    model = NearestNeighbors().fit(weight)
    for queries in weight[:3], weight[:3], torch._neg_view(-weight.detach()[:3]):
        found = tuple(each.cpu().numpy() for each in model.kneighbors(queries))
        assert_equal(found, nearest(values[:3], values, 5))
