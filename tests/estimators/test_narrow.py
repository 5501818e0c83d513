"""Searches of float16, bfloat16, uint8 and int8 rows, which are read as they are.

Each route is tested in one or two of the dtypes, since every pairing compiles its own kernels.
"""

import gc
import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

import sklearn_gpu
from sklearn_gpu import LocalOutlierFactor, NearestNeighbors, Tensor, config_context
from sklearn_gpu.algorithms.plan import PLANNER, Planner, make_plan
from sklearn_gpu.kernels.basic.metrics import Metric
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.kernels.codecs import DIFFERENCES, FLOAT64, ISLANDS
from sklearn_gpu.kernels.no_float64.distance import distance_matrix
from sklearn_gpu.kernels.no_float64.screen import Float32Screen
from tests import reference
from tests.blocks import BYTE_FORMS, AnyBlocks
from tests.narrow import rounded, untidy
from tests.plans import forcing, planned, recording, searching_with
from tests.tools import assert_equal, cpu_only, host_peak, stat, unaligned, variant

DTYPES = ["float16", "bfloat16", "uint8", "int8"]
N_ROWS, WIDTH = 1100, 37  # Rows then start at any byte.
WALKING = Planner(lambda job, *more: make_plan(job._replace(algorithm="kd_tree"), *more))


def distances(Q, X, metric="euclidean"):
    metric = Metric.named(metric)
    return metric.distances_of(distance_matrix(Q, X, metric.directions))


def least(matrix, k=5):
    indices = matrix.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, indices, 1), indices


def fitted(X, planner=PLANNER, **parameters):
    """A model, and the plans of its searches."""
    planner, plans = recording(planner)
    model = planned(NearestNeighbors, planner)(**{"algorithm": "brute"} | parameters).fit(X)
    plans.clear()
    return model, plans


def check_searches(model, X, values, metric="euclidean"):
    matrix = distances(values[:40], values, metric)
    assert_equal(model.kneighbors(X[:40]), least(matrix))
    radius = np.nanquantile(matrix, 0.02)
    for row, near, indices in zip(matrix, *model.radius_neighbors(X[:40], radius), strict=True):
        assert_equal((near, indices), (row[row <= radius], np.flatnonzero(row <= radius)))


def check_own(model, values, metric="euclidean"):
    matrix = distances(values, values, metric)
    indices = matrix.argsort(axis=1, kind="stable")
    others = indices[indices != np.arange(len(values))[:, None]].reshape(len(values), -1)[:, :5]
    assert_equal(model.kneighbors(), (np.take_along_axis(matrix, others, 1), others))


def read_narrow(plans):
    matrices = [each for plan in plans for each in (plan.job.rows, plan.job.queries)]
    sizes = {each.itemsize for each in matrices if each.n_rows}
    return bool(sizes) and sizes <= {1, 2}


@pytest.mark.parametrize(
    ("dtype", "metric"),
    [*((dtype, "euclidean") for dtype in DTYPES), ("float16", "cosine"), ("int8", "correlation")],
)
def test_products(every_form, dtype, metric):
    X, values = untidy(N_ROWS, WIDTH, dtype)
    model, plans = fitted(X, metric=metric)
    check_searches(model, X, values, metric)
    check_own(model, values, metric)
    assert read_narrow(plans)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_queries_of_another_dtype_are_not_rounded(dtype):
    X, values = untidy(N_ROWS, WIDTH, "float16")
    Q = (np.random.default_rng(1).standard_normal((9, WIDTH)) * 3).astype(dtype)
    assert_equal(fitted(X)[0].kneighbors(Q), reference.nearest(Q, values, 5))


def test_few_queries_are_replayed_and_validated(every_form):
    X, values = untidy(5000, WIDTH, "float16")
    model, plans = fitted(X)
    for part in slice(0, 4), slice(4, 8):
        assert_equal(model.kneighbors(X[part]), reference.nearest(values[part], values, 5))
    assert [plan.route for plan in plans] == ["replay"] * 2
    with pytest.raises(ValueError, match="NaN"):
        model.kneighbors(X[:4] * np.float16("nan"))


@cpu_only
@pytest.mark.skipif(not BYTE_FORMS, reason="the CPU has no instructions for bytes")
@pytest.mark.parametrize(
    ("dtype", "metric", "head", "n_blocks"),
    [("float16", "cosine", 16, 4), ("uint8", "euclidean", 0, 1)],
)
def test_blocks(dtype, metric, head, n_blocks):
    X, values = untidy(N_ROWS, 261 if head else WIDTH, dtype)
    codec = AnyBlocks(next(iter(BYTE_FORMS.values())), head, n_blocks)
    model, plans = fitted(X, searching_with(codec, mutual=n_blocks == 1), metric=metric)
    check_searches(model, X, values, metric)
    check_own(model, values, metric)
    assert read_narrow(plans) and {plan.codecs[0] for plan in plans} == {codec}


def test_islands():
    with config_context(device=variant(kind="gpu")):
        X, values = untidy(N_ROWS, WIDTH, "bfloat16")
        model, plans = fitted(X, searching_with(ISLANDS))
        check_searches(model, X, values)
    assert read_narrow(plans) and {plan.codecs[0] for plan in plans} == {ISLANDS}


def test_a_gpu_scores_each_pair_once():
    with config_context(device=variant(kind="gpu")):
        X, values = untidy(N_ROWS, WIDTH, "float16")
        check_own(fitted(X, forcing("nearest", route="mutual"))[0], values)


@cpu_only
@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_rough_distances(dtype):
    X, values = untidy(N_ROWS, WIDTH, dtype)
    planner = forcing("nearest", route="pairs", codecs=(DIFFERENCES, FLOAT64))
    check_own(fitted(X, planner)[0], values)


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_manhattan(every_form, dtype):
    X, values = untidy(N_ROWS, WIDTH, dtype)
    model, plans = fitted(X, metric="manhattan")
    matrix = np.abs(values[:40, None] - values).sum(axis=2)  # These sums are exact in any order.
    assert_equal(model.kneighbors(X[:40]), least(matrix))
    assert read_narrow(plans)


def test_powers_of_gaps():
    X, values = untidy(50, WIDTH, "float16")
    found, expected = (fitted(rows, p=3)[0].kneighbors() for rows in (X, values))
    assert_equal(found, expected)


@pytest.mark.parametrize(
    ("dtype", "metric", "n_features"), [("uint8", "euclidean", 3), ("float16", "cosine", 11)]
)
def test_the_tree(every_form, dtype, metric, n_features):
    X, values = untidy(3000, n_features, dtype)
    model, plans = fitted(X, WALKING, metric=metric)
    check_searches(model, X, values, metric)
    assert read_narrow(plans) and {plan.route for plan in plans} == {"tree"}


def test_without_float64():
    with config_context(device=variant(has_float64=False)):
        for dtype, metric in product(DTYPES, ["euclidean", "cosine", "correlation"]):
            X, values = untidy(300, WIDTH, dtype)
            check_searches(fitted(X, metric=metric)[0], X, values, metric)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize("size", [1, 2.0**-126, 2.0**120])
def test_without_float64_the_bounds_hold_and_are_tight(metric, size):
    values = (40 + np.random.default_rng(0).standard_normal((200, WIDTH))) * size / 64
    X, values = rounded(values, "bfloat16")
    directions = Metric(metric).directions
    screen = Float32Screen(X.numpy(), Budget.of(variant(has_float64=False)), directions)
    ((_, bounds),) = screen.lower_bounds(values[:9])
    limits = screen.limits(distance_matrix(values[:9], values, directions))
    assert (bounds.numpy() <= limits).all()
    assert size < 1 or np.median(bounds.numpy() / limits) > 0.999


OTHER_SEARCHES = {
    "no float64": {"metric": "cosine"},
    "gaps": {"metric": "nan_euclidean"},
    "tree": {"metric": "minkowski", "p": 3, "algorithm": "ball_tree"},
}


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
@pytest.mark.parametrize("kind", OTHER_SEARCHES)
def test_other_searches_hold_two_bytes_per_value_too(every_form, dtype, kind):
    width = 64 if kind == "tree" else 1024
    X = rounded(np.random.default_rng(0).standard_normal((2048, width)), dtype)[0]
    with config_context(device=replace(every_form, has_float64=kind != "no float64")):
        sklearn_gpu.clear_caches()
        gc.collect()
        before = stat("in_use")
        model, plans = fitted(X, **OTHER_SEARCHES[kind])
        model.kneighbors(X[:9])
        sklearn_gpu.clear_caches()
        gc.collect()
        copied = X.nbytes * (plans[0].job.rows.layout != "in place")
        assert X.size < stat("in_use") - before - copied <= 2 * X.size + 64 * len(X)
    assert (plans[0].route == "tree") == (kind == "tree")


@cpu_only
@pytest.mark.parametrize("kind", OTHER_SEARCHES)
def test_other_searches_with_the_vectors_of_avx2(kind):
    X, values = untidy(N_ROWS, WIDTH, "float16")
    expected = NearestNeighbors(**OTHER_SEARCHES[kind]).fit(values).kneighbors(values[:30])
    with config_context(device=variant(vector_width=8, has_float64=kind != "no float64")):
        found = fitted(X, **OTHER_SEARCHES[kind])[0].kneighbors(X[:30])
    assert_equal(found, expected)


@pytest.mark.filterwarnings("ignore:.*no room for a tree")
@pytest.mark.parametrize(("kind", "per_value"), [("no float64", 5), ("gaps", 5), ("tree", 24)])
def test_other_searches_stay_under_a_limit_that_float32_exceeds(every_form, kind, per_value):
    X, values = untidy(2**15, 64, "uint8")
    device, options = replace(every_form, has_float64=kind != "no float64"), OTHER_SEARCHES[kind]
    with config_context(device=device, memory_limit=per_value * X.size):
        found, stays = [], []
        for rows in X, values.astype(np.float32):
            model, plans = fitted(rows, **options)
            found.append(model.kneighbors(rows[4:13]))
            stays.append({p.route == "tree" if kind == "tree" else p.rows.stays for p in plans})
            del model
    assert stays == [{True}, {False}]
    assert_equal(*found)


def mapped(X, path):
    np.save(path, X)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("limit", [None, 2**20])
def test_any_layout_stays_narrow(limit, tmp_path):
    X, values = untidy(20_000 if limit else N_ROWS, WIDTH, "uint8")
    expected = reference.nearest(values[:9], values, 5)
    columns = np.asfortranarray(X)
    files = mapped(X, tmp_path / "rows.npy"), mapped(columns, tmp_path / "columns.npy")
    with config_context(memory_limit=limit):
        for rows in X, columns, pd.DataFrame(X), *files:
            model, plans = fitted(rows, algorithm="brute")
            assert_equal(model.kneighbors(columns[:9]), expected)
            assert read_narrow(plans)
            assert limit is None or not plans[0].rows.stays


def test_a_strided_tensor_stays_narrow():
    X, values = untidy(N_ROWS, WIDTH, "bfloat16")
    model, plans = fitted(X[::2])
    check_searches(model, X[::2], values[::2])
    assert read_narrow(plans)


def test_unaligned_queries():
    X, values = untidy(N_ROWS, WIDTH, "float16")
    found = fitted(X)[0].kneighbors(unaligned(X[:600]))
    assert_equal(found, reference.nearest(values[:600], values, 5))


def test_the_model_owns_its_rows():
    X, values = untidy(N_ROWS, WIDTH, "uint8")
    model, queries = fitted(X)[0], X[:9].copy()
    X[:] = 0
    assert_equal(model.kneighbors(queries), reference.nearest(queries, values, 5))


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_a_model_holds_the_data_and_two_bytes_per_value(every_form, dtype):
    X = rounded(np.random.default_rng(0).standard_normal((2048, 256)), dtype)[0]
    fitted(X)[0].kneighbors(X[:9])  # The kernels are compiled.
    sklearn_gpu.clear_caches()
    gc.collect()
    before = stat("in_use")
    per_value = 3 if every_form.backend == "cuda" else 2  # It copies a small upload, unwidened.
    with host_peak() as peak:
        model = fitted(X)[0]
        assert peak() < X.nbytes + per_value * X.size
    assert model._fit_X.dtype == X.dtype
    assert 0 < stat("in_use") - before <= X.nbytes + 2 * X.size + 64 * len(X)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("bad", "message"), [(np.nan, "NaN"), (-np.inf, "infinity.*float64")])
def test_nan_and_infinity_are_refused(every_form, dtype, bad, message):
    for place in (0, 0), (-1, -1):
        values = np.ones((9, WIDTH))
        values[place] = bad
        with pytest.raises(ValueError, match=message):
            NearestNeighbors().fit(rounded(values, dtype)[0])


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16"])
@pytest.mark.parametrize("n_first", [1050, 300], ids=["apart", "joined"])
def test_added_rows_stay_narrow(dtype, n_first):
    X, values = untidy(N_ROWS, WIDTH, dtype)
    model, plans = fitted(X[:n_first])
    model.partial_fit(X[n_first:-20]).partial_fit(X[-20:])
    plans.clear()
    copy = pickle.loads(pickle.dumps(NearestNeighbors().fit(X[:n_first]).partial_fit(X[n_first:])))
    check_own(model, values)
    assert read_narrow(plans) and model._fit_X.dtype == X.dtype
    check_own(copy, values)


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16"])
def test_wider_rows_are_added_exactly(dtype):
    X, values = untidy(N_ROWS, WIDTH, dtype)
    wide = (values[:300] * 0.3 - 0.1).astype(np.float32)
    model = fitted(X[:-20])[0].partial_fit(X[-20:]).partial_fit(wide)
    assert_equal(model.kneighbors(wide[:9]), reference.nearest(wide[:9], np.r_[values, wide], 5))


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16"])
@pytest.mark.parametrize("step", [2, 100], ids=["sifted", "copied"])
def test_masks(dtype, step):
    X, values = untidy(N_ROWS, WIDTH, dtype)
    (model, plans), mask = fitted(X), np.arange(N_ROWS) % step == 0
    expected = least(np.where(mask, distances(values[:40], values), np.inf))
    assert_equal(model.kneighbors(X[:40], where=mask), expected)
    assert read_narrow(plans)


def test_precomputed_distances_are_widened_after_a_pickle():
    matrix = np.uint8([[0, 9, 2], [9, 0, 7], [2, 7, 0]])
    model = NearestNeighbors(n_neighbors=1, metric="precomputed").fit(Tensor.from_numpy(matrix))
    found = pickle.loads(pickle.dumps(model)).kneighbors()
    assert_equal(found, (np.float64([[2], [7], [2]]), np.int64([[2], [2], [0]])))


def test_outlier_scores_are_float64():
    X, values = rounded(np.random.default_rng(0).standard_normal((N_ROWS, WIDTH)), "float16")
    models = [LocalOutlierFactor(5, algorithm="brute").fit(rows) for rows in (X, values)]
    assert_equal(*(model.negative_outlier_factor_ for model in models))
