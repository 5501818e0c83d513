"""Silhouettes, against float64 on direct differences and against scikit-learn."""

import logging

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics

import sklearn_gpu
from sklearn_gpu import Tensor, pairwise_distances, silhouette_samples, silhouette_score
from sklearn_gpu.algorithms.plan import Facts, Job, make_plan
from sklearn_gpu.algorithms.rows import Storage
from sklearn_gpu.algorithms.sweep.silhouette import mean_distances
from sklearn_gpu.kernels.basic.metrics import Metric
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.kernels.sweep import panels
from tests import hostile
from tests.conftest import FORMS
from tests.marks import both_dtypes, every_form
from tests.plans import forcing
from tests.tools import cpu_only, launches, variant

X = hostile.make("gaussian", 203, 11)
LABELS = np.random.default_rng(0).integers(5, size=len(X))


def from_distances(distances, labels):
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    np.fill_diagonal(distances, 0)
    sums, own = (
        np.stack([np.bincount(labels, row) for row in distances]),
        np.eye(len(counts))[labels],
    )
    with np.errstate(all="ignore"):
        a = sums[own == 1] / (counts[labels] - 1)
        b = np.where(own, np.inf, sums / counts).min(axis=1)
        return np.nan_to_num((b - a) / np.maximum(a, b))


def reference(X, labels, metric="euclidean"):
    return from_distances(cdist(X.astype(np.float64), X.astype(np.float64), metric), labels)


def assert_near(found, expected, tolerance=1e-7):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, equal_nan=False)


@every_form
@both_dtypes
def test_hostile_rows(dtype):
    for name in hostile.GENERATORS:
        rows = hostile.make(name, len(X), 9, dtype)
        by_place = np.argsort(np.argsort(rows[:, 0])) * 4 // len(rows)
        for labels in (LABELS, by_place):
            found = silhouette_samples(rows, labels)
            assert found.dtype == dtype
            assert_near(found, reference(rows, labels))


@every_form
@pytest.mark.parametrize("gap", 10.0 ** np.arange(0, 13, 2))
def test_tight_clusters_far_from_the_rest(gap):
    """Two clusters overlap at each of three places, so near pairs decide both means."""
    labels = np.arange(len(X)) % 6
    rows = X + gap * hostile.make("gaussian", 3, X.shape[1], seed=1)[labels // 2]
    assert_near(silhouette_samples(rows, labels), reference(rows, labels))


@every_form
def test_any_shape_and_any_clusters():
    for seed in range(25):
        rng = np.random.default_rng(seed)
        n_rows, n_features = rng.integers(3, 150), rng.choice([1, 2, 7, 40, 700])
        rows = rng.normal(size=(n_rows, n_features))
        labels = rng.integers(rng.integers(2, n_rows), size=n_rows)
        labels[:2] = 0, 1
        assert_near(silhouette_samples(rows, labels), reference(rows, labels), 1e-12)


@every_form
@pytest.mark.parametrize("metric", ["cosine", "correlation", "sqeuclidean", "manhattan"])
def test_other_metrics_on_hard_rows(metric):
    for name in ("gaussian", "duplicates", "far_blobs", "offset", "grid"):
        rows = hostile.make(name, len(X), 5)
        rows[7] = 0 if name == "grid" else rows[7]
        expected = from_distances(pairwise_distances(rows, metric=metric), LABELS)
        assert_near(silhouette_samples(rows, LABELS, metric=metric), expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine"},
        {"metric": "l1", "n_jobs": 1, "working_memory": 1},
        {"metric": "minkowski", "p": 3},
        {"metric": "seuclidean"},
        {"metric": "seuclidean", "sample_size": 50, "random_state": 1},
        {"sample_size": 50, "random_state": 3},
        {"sample_size": 5000},
    ],
    ids=str,
)
def test_it_agrees_with_stock(options):
    found = silhouette_score(X, LABELS, **options)
    assert type(found) is float
    assert_near(found, metrics.silhouette_score(X, LABELS, **options), 1e-12)


@every_form
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, Tensor.from_numpy])
def test_precomputed_distances(convert):
    given = convert(cdist(X, X))
    found = silhouette_samples(given, LABELS, metric="precomputed")
    assert_near(np.asarray(found), reference(X, LABELS), 1e-12)
    drawn = {"sample_size": 30, "random_state": 0}
    found = silhouette_score(given, LABELS, metric="precomputed", **drawn)
    assert_near(found, metrics.silhouette_score(X, LABELS, **drawn), 1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_bits_depend_on_no_slice_launch_or_form(metric, set_slice_bytes, monkeypatch, caplog):
    rows = hostile.make("far_blobs", 1500, 21) + hostile.make("gaussian", 1500, 21) * 10
    labels = np.arange(len(rows)) % 97 // 8
    expected = silhouette_samples(rows, labels, metric=metric)
    monkeypatch.setattr(panels, "_PRODUCT_NANOSECONDS", 1000)
    monkeypatch.setattr(panels, "_CACHED_BYTES", 2**10)
    for device in FORMS.values():
        for limit in (None, 2**18):
            with (
                sklearn_gpu.config_context(device=device, memory_limit=limit),
                caplog.at_level(logging.DEBUG, "sklearn_gpu"),
            ):
                found = silhouette_samples(rows, labels, metric=metric)
            np.testing.assert_array_equal(found, expected)
    assert "silhouette 1500 in 1500 x 21, k=13" in caplog.text
    assert "rows stream" in caplog.text and "rows stay" in caplog.text


@cpu_only
@pytest.mark.parametrize("width", [8, 16])
@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_half_the_products_give_the_same_bits(metric, width, monkeypatch):
    monkeypatch.setattr(panels, "_LEAST_BLOCK", 1)
    monkeypatch.setattr(panels, "_PRODUCT_NANOSECONDS", 1000)
    for seed, name in enumerate(hostile.GENERATORS):
        rng = np.random.default_rng(seed)
        rows = hostile.make(name, n_rows := rng.integers(10, 400), 9)
        labels = rng.permutation(n_rows) % rng.choice([2, 5, n_rows // 2])
        question = rows, labels, Metric(metric), variant(vector_width=width)
        with launches() as seen:
            halved, whole = (
                mean_distances(*question, forcing("silhouette", route=route))
                for route in ("mutual", "pairs")
            )
        assert {"add_both_ways", "add_distances"} <= {kernel for kernel, *_ in seen}
        np.testing.assert_array_equal(halved, whole)


def test_a_cpu_with_few_cores_takes_half_the_products():
    job = Job("silhouette", *[Storage(25_000, 27)] * 2)
    for changes, route in [
        ({}, "mutual"),
        ({"compute_units": 64}, "pairs"),
        ({"kind": "gpu"}, "pairs"),
    ]:
        budget = Budget.of(variant(**{"kind": "cpu", "compute_units": 2} | changes))
        assert make_plan(job, budget, Facts(2**30)).route == route


@every_form
def test_memory_is_bounded_by_the_limit_and_a_few_numbers_for_each_row():
    rows, labels = hostile.make("gaussian", 3000, 64), np.arange(3000) % 1000
    sklearn_gpu.clear_caches()
    before = sklearn_gpu.memory_stats().in_use
    with sklearn_gpu.config_context(memory_limit=2**19):
        found = silhouette_samples(rows, labels)
    assert sklearn_gpu.memory_stats().peak - before < 2**19 + 40 * len(rows) < rows.nbytes
    np.testing.assert_array_equal(found, silhouette_samples(rows, labels))


@every_form
def test_input_as_users_have_it(tmp_path):
    whole = np.round(X * 3)
    expected, names = silhouette_samples(whole, LABELS), np.array(list("abcde"))[LABELS]
    np.save(tmp_path / "rows.npy", whole)
    for rows in (
        whole.tolist(),
        whole.astype(np.int8),
        np.asfortranarray(whole),
        np.repeat(whole, 2, axis=1)[:, ::2],
        pd.DataFrame(whole),
        sparse.coo_matrix(whole),
        np.load(tmp_path / "rows.npy", mmap_mode="r"),
    ):
        np.testing.assert_array_equal(silhouette_samples(rows, pd.Series(names)), expected)
    for limit in (None, 2**15):
        rows, labels = Tensor.from_numpy(whole), Tensor.from_numpy(LABELS - 1)
        with sklearn_gpu.config_context(memory_limit=limit and limit + 2**16):
            found = silhouette_samples(rows, labels)
        assert isinstance(found, Tensor)
        np.testing.assert_array_equal(found.numpy(), expected)


def spoilt(value, rows=X):
    rows = rows.copy()
    rows[1, 2] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "labels", "options", "message"),
    [
        (X, LABELS * 0, {}, "Number of labels is 1. Valid values are 2 to n_samples - 1"),
        (X, np.arange(len(X)), {}, "Number of labels is 203"),
        (X, LABELS[1:], {}, "inconsistent numbers of samples"),
        (X, np.where(LABELS, LABELS, np.nan), {}, "y contains NaN"),
        (X, np.c_[LABELS, LABELS], {}, "1d array"),
        (X[:, 0], LABELS, {}, "2D array"),
        (spoilt(np.nan), LABELS, {}, "X contains NaN"),
        (spoilt(np.inf), LABELS, {"metric": "l1"}, "X contains infinity"),
        (spoilt(1e200), LABELS, {}, "Beyond 1e150"),
        (X, LABELS, {"metric": "nonsense"}, "It runs braycurtis"),
        (X, LABELS, {"metric": len}, "can't run the metric"),
        (X, LABELS, {"metric": "haversine"}, "2 dimensions"),
        (X, LABELS, {"w": 1}, "no parameter 'w'"),
        (X, LABELS, {"sample_size": 0}, "'sample_size' parameter"),
        (cdist(X, X) + 1, LABELS, {"metric": "precomputed"}, "non-zero elements on the diagonal"),
        (spoilt(-1, cdist(X, X)), LABELS, {"metric": "precomputed"}, "Negative values"),
        (X * 0, LABELS, {"metric": "precomputed"}, "requires shape"),
    ],
)
def test_bad_input_is_refused(rows, labels, options, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(rows, labels, **options)


def test_a_device_without_float64_says_so():
    device = variant(has_float64=False)
    with (
        sklearn_gpu.config_context(device=device),
        pytest.raises(sklearn_gpu.DeviceError, match="float64"),
    ):
        silhouette_score(X.astype(np.float32), LABELS)


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [0, 1, 0, 1]])
def test_rows_with_gaps_must_share_a_feature(labels):
    rows = np.array([[0, np.nan], [1, 5], [2, 7], [3, 3]])
    found = silhouette_samples(rows, labels, metric="nan_euclidean")
    np.testing.assert_allclose(found, from_distances(metrics.nan_euclidean_distances(rows), labels))
    rows[1, 0] = np.nan
    with pytest.raises(ValueError, match="no feature in common"):
        silhouette_score(rows, labels, metric="nan_euclidean")
