"""Jobs that want every pair keep wide sparse rows sparse, and answer as for dense ones."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster, metrics

import sklearn_gpu
from sklearn_gpu import DBSCAN, HDBSCAN, pairwise_distances, reduce_pairs, silhouette_samples
from sklearn_gpu.kernels import pacing
from sklearn_gpu.runtime import resolve_device
from tests.algorithms.test_sparse_search import METRICS, texts
from tests.tools import host_peak, launches, stat

REAL_DEVICE = resolve_device()
WIDE = 6003  # Enough for the route, with a few values in a row.
DISTANCES = ["euclidean", "sqeuclidean", "cosine", "manhattan"]


@pytest.fixture(params=["whole", "in blocks"])
def merged(request, every_form, set_slice_bytes, monkeypatch):
    """Gives a function that runs a job, and checks that no dense kernel did its work."""

    def run(job):
        with monkeypatch.context() as patch, launches() as seen:
            if request.param == "in blocks":
                patch.setattr(pacing, "LAUNCH_NANOSECONDS", 1e4)
                set_slice_bytes(2**14)
            result = job()
        set_slice_bytes(2**25)
        names = {name for name, _, _ in seen}
        assert names & {"sparse_pairs", "listed_pairs"}
        assert not names & {"pairwise", "screen", "add_distances"}
        return result

    return run


def topics(n_rows=240):
    """Groups that are too large for a row's list of its nearest, with copies and empty rows."""
    group = np.random.default_rng(1).integers(4, size=n_rows)
    X = (texts(4, WIDE, 4, seed=3)[group] + texts(n_rows, WIDE, 2) / 3).tolil()
    X[[5, 70]] = 0
    return X.tocsr(), group


@pytest.mark.parametrize(
    ("metric", "x_dtype", "y_dtype"),
    [
        *((metric, "f8", "f8") for metric in METRICS),
        ("euclidean", "f4", "f4"),
        ("cosine", "f4", "f4"),
        ("sqeuclidean", "f4", "f8"),
    ],
)
def test_distances_have_the_bits_of_dense_rows(merged, metric, x_dtype, y_dtype):
    X, Y = texts(70, WIDE, dtype=x_dtype), texts(90, WIDE, seed=1, dtype=y_dtype)
    X.data[::3] *= -1e3
    found = merged(lambda: pairwise_distances(X.tocoo(), Y.tocsc(), metric))
    assert_array_equal(found, pairwise_distances(X.toarray(), Y.toarray(), metric), strict=True)


@pytest.mark.parametrize("metric", DISTANCES)
def test_silhouettes(merged, metric):
    X, labels = topics(120)
    given = pairwise_distances(X.toarray(), metric=metric)
    expected = metrics.silhouette_samples(
        given - np.diag(given.diagonal()), labels, metric="precomputed"
    )
    found = merged(lambda: silhouette_samples(X, labels, metric=metric))
    assert_allclose(found, silhouette_samples(X.toarray(), labels, metric=metric), 0, 1e-9)
    has_values = np.diff(X.indptr) > 0  # By cosine, the others are not at 0 from themselves.
    assert_allclose(found[has_values], expected[has_values], 0, 1e-12)


@pytest.mark.parametrize("metric", DISTANCES)
@pytest.mark.parametrize("scale", [1e-150, 1, 1e140])
def test_silhouettes_of_rows_whose_products_cancel(merged, metric, scale):
    X, labels = topics(120)
    X.data[::2] *= -1
    far = sparse.csr_array(np.full((120, 3), 1e5 if metric == "cosine" else 1e9))
    X = sparse.hstack([X, far], "csr") * scale
    given = pairwise_distances(X.toarray(), metric=metric)
    expected = metrics.silhouette_samples(given, labels, metric="precomputed")
    assert_allclose(merged(lambda: silhouette_samples(X, labels, metric=metric)), expected, 0, 1e-9)


def test_a_silhouette_has_the_same_bits_in_any_form_and_slices(merged):
    X, labels = topics(300)
    with sklearn_gpu.config_context(device=REAL_DEVICE):
        expected = silhouette_samples(X, labels)
    assert_array_equal(merged(lambda: silhouette_samples(X, labels)), expected)


def test_a_users_reduction(merged):
    X, Y, values = texts(70, WIDE), texts(90, WIDE, seed=1), np.arange(90.0)
    insert = "kept[0] = kept[0] / 2 + distance * values[0] + query - row;"
    found = merged(lambda: reduce_pairs(X, Y, insert, start=[0], values=values))
    expected = reduce_pairs(X.toarray(), Y.toarray(), insert, start=[0], values=values)
    assert_array_equal(found, expected)


@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 0.4), ("cosine", 0.103), ("l1", 0.7)])
def test_dbscan(merged, metric, eps):
    X, weights = topics()[0], np.random.default_rng(0).integers(1, 3, 240)
    parameters = {"eps": eps, "min_samples": 20, "metric": metric}
    found = merged(lambda: DBSCAN(**parameters).fit(X, sample_weight=weights))
    expected = cluster.DBSCAN(**parameters).fit(X, sample_weight=weights)
    assert expected.labels_.max() > 1
    assert_array_equal(found.labels_, expected.labels_)
    assert_array_equal(found.core_sample_indices_, expected.core_sample_indices_)


@pytest.mark.parametrize(("metric", "min_samples"), [("euclidean", 3), ("cosine", 70)])
def test_hdbscan(merged, metric, min_samples):
    X, _ = topics(400)
    model = HDBSCAN(10, min_samples, metric=metric, copy=True)
    found = merged(lambda: model.fit(X)._single_linkage_tree_)
    with sklearn_gpu.config_context(device=REAL_DEVICE):
        assert_array_equal(found, model.fit(X.toarray())._single_linkage_tree_)


@pytest.mark.parametrize(("bad", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_bad_values_are_refused(bad, message):
    X, labels = topics()
    Y = X.copy()
    Y.data[-1] = bad
    for call in [
        lambda: pairwise_distances(X, Y),
        lambda: pairwise_distances(Y, X),
        lambda: silhouette_samples(Y, labels),
        lambda: DBSCAN().fit(Y),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_rows_that_store_nothing():
    X = sparse.csr_array((30, WIDE))
    assert not pairwise_distances(X).any() and not DBSCAN().fit_predict(X).any()


@pytest.mark.parametrize(
    "job",
    [
        lambda X, labels: pairwise_distances(X[:200], X),
        lambda X, labels: silhouette_samples(X, labels),
        lambda X, labels: DBSCAN(0.4).fit_predict(X),
        lambda X, labels: HDBSCAN(copy=True).fit_predict(X),
    ],
    ids=["distances", "silhouettes", "DBSCAN", "HDBSCAN"],
)
def test_hashed_features_fit_in_less_than_one_dense_row(job, caplog):
    X, labels = topics(600)
    hashed = sparse.csr_array((X.data, X.indices + 2**20 - 6008, X.indptr), (600, 2**20 - 5))
    expected = job(X, labels)
    sklearn_gpu.clear_caches()
    with caplog.at_level(logging.DEBUG, "sklearn_gpu"), host_peak() as peak:
        with sklearn_gpu.config_context(memory_limit=stat("in_use") + 2**22):
            assert_array_equal(job(hashed, labels), expected)
        assert peak() < 8 * hashed.shape[1]
    assert ": sparse (float64)" in caplog.text
