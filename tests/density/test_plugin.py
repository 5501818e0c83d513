"""The plugin serves scikit-learn's DBSCAN and HDBSCAN, and says why where it doesn't."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import DBSCAN, HDBSCAN, dbscan

import sklearn_gpu
from sklearn_gpu import engine
from sklearn_gpu.engine import costs
from sklearn_gpu.engine.verification import VerificationError
from sklearn_gpu.estimators import dbscan as dbscan_module
from sklearn_gpu.estimators import hdbscan as hdbscan_module
from sklearn_gpu.kernels.basic.metrics import EUCLIDEAN
from tests.density.common import blobs
from tests.reference import assert_same

X = blobs(400, 3)


@pytest.fixture(autouse=True)
def _fresh_report():
    engine.report(clear=True)


def reasons():
    return {call.operation: call.reason for call in engine.report(clear=True).calls}


def test_both_are_served_with_stocks_attributes():
    weights = np.arange(len(X)) % 4 - 0.9
    with engine.enabled(force=True, strict=True, verify=True):
        cores, labels = dbscan(X, 1.2, sample_weight=weights)
        model = HDBSCAN(8, alpha=0.8, store_centers="medoid", copy=True).fit(X)
    assert reasons() == {"DBSCAN.fit": None, "HDBSCAN.fit": None}
    assert_same((cores, labels), dbscan(X, 1.2, sample_weight=weights))
    stock = HDBSCAN(**model.get_params()).fit(X)
    assert vars(model).keys() == vars(stock).keys()
    for name in ("labels_", "medoids_", "_raw_data"):
        assert_same(getattr(model, name), getattr(stock, name))


@pytest.mark.parametrize(
    "options",
    [{}, {"min_samples": 64}, {"alpha": 0.9}, {"metric": "cosine"}, {"min_samples": 1}],
    ids=str,
)
def test_hdbscan_meets_tied_edges_in_stocks_order(options):
    for seed in range(3):
        rows, options = blobs(500, 3, seed=seed), {"copy": True} | options
        with engine.enabled(force=True, verify=True):
            model = HDBSCAN(**options).fit(rows)
        assert reasons() == {"HDBSCAN.fit": None}
        stock = HDBSCAN(**options).fit(rows)
        for field in ("left_node", "right_node"):
            assert_same(*(each._single_linkage_tree_[field] for each in (model, stock)))
        assert_same(model.labels_, stock.labels_)
        np.testing.assert_allclose(model.probabilities_, stock.probabilities_, rtol=1e-7)


@pytest.mark.parametrize(
    "options", [{}, {"min_samples": 90}, {"alpha": 3}, {"algorithm": "brute"}], ids=str
)
def test_where_distances_tie_too_the_tree_is_still_a_least_one(options):
    rows, options = (2 * X).round(), {"copy": True} | options
    with engine.enabled(force=True, verify=True):
        model = HDBSCAN(**options).fit(rows)
    ours = sklearn_gpu.HDBSCAN(**options).fit(rows)
    assert_same(
        weights := model._single_linkage_tree_["value"], ours._single_linkage_tree_["value"]
    )
    for cut in np.unique(weights):
        assert_same(*(pd.factorize(each.dbscan_clustering(cut))[0] for each in (model, ours)))


class OwnCentres(HDBSCAN):
    def _weighted_cluster_center(self, X):
        self.centroids_ = X[:1]


@pytest.mark.parametrize(
    ("model", "rows", "reason"),
    [
        (DBSCAN(metric=lambda x, y: abs(x - y).sum()), X[:30], "a callable"),
        (DBSCAN(0.01, metric="cosine"), np.vstack([X, [0, 0, 0]]), "a row of zeros"),
        (DBSCAN(metric="braycurtis", algorithm="brute"), X, "two definitions"),
        (DBSCAN(1e200), X * 1e151, "1e150"),
        (HDBSCAN(metric="precomputed", copy=True), abs(X[:, :1] - X[:, 0]), "are given"),
    ],
)
def test_a_fallback_says_why_and_gives_stocks_labels(model, rows, reason):
    with engine.enabled(force=True):
        labels = model.fit_predict(rows)
    (given,) = reasons().values()
    assert reason in given
    assert_same(labels, model.fit_predict(rows))


def test_a_subclass_keeps_its_own_centres():
    with engine.enabled(force=True):
        model = OwnCentres(store_centers="centroid", copy=True).fit(X)
    assert_same(model.centroids_, X[:1])
    assert reasons() == {"NearestNeighbors.kneighbors": None}


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (DBSCAN(-1), X),
        (DBSCAN(min_samples="5"), X),
        (DBSCAN(metric="minkowski", p="2"), X),
        (DBSCAN(metric="chebyshev"), sparse.csr_array(X)),
        (DBSCAN(), np.where(X > 9, np.nan, X)),
        (HDBSCAN(500, copy=True), X),
        (HDBSCAN(metric_params=3, copy=True), X),
        (HDBSCAN(metric="p", algorithm="brute", copy=True), X),
    ],
)
def test_errors_are_stocks(model, rows):
    with pytest.raises((ValueError, TypeError)) as expected:
        model.fit(rows)
    with engine.enabled(force=True), pytest.raises(expected.type) as found:
        model.fit(rows)
    assert len(str(found.value)) == len(str(expected.value))  # A set's order may differ.


def test_small_fits_are_left_and_large_ones_pay():
    with engine.enabled():
        DBSCAN().fit(X[:100])
        HDBSCAN(copy=True).fit(X[:100])
    assert set(reasons().values()) == {"scikit-learn's tree is faster at this size"}
    for task, size, has_tree in [
        ("dbscan", costs.Size(150_000, 2), True),
        ("dbscan", costs.Size(30_000, 30), False),
        ("hdbscan", costs.Size(5000, 2), True),
        ("hdbscan", costs.Size(5000, 384), False),
    ]:
        assert "cpu" in costs.density(task, size, 5, EUCLIDEAN, has_tree).kinds


@pytest.mark.parametrize(
    ("module", "name", "spoil"),
    [
        (dbscan_module, "dbscan", lambda found: (found[0][::2], found[1])),
        (dbscan_module, "dbscan", lambda found: (found[0], np.roll(found[1], 1))),
        (hdbscan_module, "spanning_tree", lambda edges: edges._replace(weights=edges.keys)),
    ],
)
def test_verification_notices_a_wrong_answer(module, name, spoil, monkeypatch):
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *call: spoil(right(*call)))
    model = DBSCAN(1.2) if name == "dbscan" else HDBSCAN(copy=True)
    with engine.enabled(force=True, verify=True), pytest.raises(VerificationError):
        model.fit(X)


def test_a_fit_that_is_left_to_stock_still_has_its_search_served():
    rows = np.random.default_rng(0).random((200, 3))
    with engine.enabled(force=True, strict=True), pytest.warns(UserWarning, match="0 < p < 1"):
        DBSCAN(0.5, metric="minkowski", p=0.5).fit(rows)
    (served,) = engine.report().calls
    assert (served.operation, served.reason) == ("NearestNeighbors.radius_neighbors", None)
