"""DBSCAN and HDBSCAN have scikit-learn's results, attributes, errors and warnings."""

import dataclasses
import logging
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_gpu import DBSCAN, HDBSCAN, DeviceError, Tensor, config_context, to_sklearn
from sklearn_gpu.runtime import resolve_device
from tests.density.common import blobs
from tests.reference import assert_same

X = blobs(400, 3)
WHOLE = (4 * X).round()
OPTIONS = {DBSCAN: {"eps": 1.2}, HDBSCAN: {"min_cluster_size": 8, "copy": True}}
ATTRIBUTES = {
    DBSCAN: ("core_sample_indices_", "labels_"),
    HDBSCAN: ("labels_", "probabilities_", "_single_linkage_tree_"),
}
both = pytest.mark.parametrize("cls", OPTIONS)


def pair(cls, **options):
    """Our estimator, and scikit-learn's."""
    return [each(**OPTIONS[cls] | options) for each in (cls, getattr(cluster, cls.__name__))]


def results(model):
    return tuple(np.asarray(getattr(model, name)) for name in ATTRIBUTES[type(model)])


@parametrize_with_checks([DBSCAN(), HDBSCAN(copy=True)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [{}, {"min_samples": 1}, {"min_samples": 401}, {"metric": "cosine", "eps": 0.003}],
    ids=str,
)
@pytest.mark.parametrize("weights", [None, 2, np.arange(400) % 5 - 1], ids=["", "one", "each"])
def test_dbscan_has_stocks_attributes(options, weights):
    ours, stock = (model.fit(X, sample_weight=weights) for model in pair(DBSCAN, **options))
    assert vars(ours).keys() == vars(stock).keys()
    for name in ("core_sample_indices_", "labels_", "components_"):
        assert_same(getattr(ours, name), getattr(stock, name))


def test_core_rows_keep_their_kind():
    for rows in (WHOLE.astype(np.int16), sparse.csr_matrix(WHOLE), sparse.coo_array(WHOLE)):
        ours, stock = (model.fit(rows).components_ for model in pair(DBSCAN, eps=4.5))
        assert (type(ours), ours.dtype, ours.shape) == (type(stock), stock.dtype, stock.shape)
        assert abs(ours - stock).max() == 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 2.0},
        {"alpha": 0.5, "algorithm": "brute"},
        {"metric": "cosine"},
        {"cluster_selection_method": "leaf", "min_cluster_size": 4},
        {"allow_single_cluster": True, "min_cluster_size": 150},
        {"max_cluster_size": 40},
    ],
    ids=str,
)
def test_hdbscan_has_stocks_attributes_where_no_edges_tie(options):
    options = {"min_samples": 1, "store_centers": "both"} | options
    ours, stock = (model.fit(X) for model in pair(HDBSCAN, **options))
    assert vars(ours).keys() == vars(stock).keys() - {"_raw_data"}
    assert_same(ours.labels_, stock.labels_)
    assert_same(ours.medoids_, stock.medoids_)
    assert_same(ours.dbscan_clustering(0.7), stock.dbscan_clustering(0.7))
    for name in ("probabilities_", "centroids_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(stock, name), 1e-7, strict=True)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.6}, {"alpha": 2, "algorithm": "brute"}])
def test_ties_change_no_weight_and_no_cut(options):
    ours, stock = (model.fit(WHOLE) for model in pair(HDBSCAN, **options))
    weights = [model._single_linkage_tree_["value"] for model in (ours, stock)]
    np.testing.assert_allclose(*weights, rtol=1e-14)
    for cut in (2.3, 4.1, 9.7):
        labels = [model.dbscan_clustering(cut) for model in (ours, stock)]
        assert_same(*(pd.factorize(each)[0] for each in labels))


def test_the_order_of_the_rows_changes_no_cluster():
    order = np.random.default_rng(0).permutation(len(X))
    first, second = (pair(HDBSCAN)[0].fit(rows) for rows in (X, X[order]))
    assert_same(pd.factorize(first.labels_[order])[0], pd.factorize(second.labels_)[0])
    assert_same(first.probabilities_[order], second.probabilities_)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, Tensor.from_numpy])
def test_hdbscan_sets_rows_that_are_not_finite_aside(kind):
    rows = X.copy()
    rows[3, 0], rows[50, 1], rows[51, :2] = np.nan, -np.inf, (np.nan, np.inf)
    ours, stock = pair(HDBSCAN, min_samples=1)
    ours.set_params(store_centers="centroid").fit(kind(rows))
    labels, strengths, merges = results(ours)
    assert_same(labels, stock.fit(rows).labels_)
    np.testing.assert_allclose(strengths, stock.probabilities_, rtol=1e-12)
    assert_same(np.asarray(ours.dbscan_clustering(0.7)), stock.dbscan_clustering(0.7))
    assert sorted([*merges["left_node"], *merges["right_node"]]) == list(range(2 * len(X) - 2))
    assert ours.centroids_.shape == (labels.max() + 1, 3)


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


@both
@pytest.mark.parametrize(
    "kind",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        pd.DataFrame,
        sparse.csc_matrix,
        Tensor.from_numpy,
        lambda rows: rows.astype(np.int16),
        lambda rows: rows.repeat(2, axis=1)[:, ::2],
    ],
)
def test_any_kind_of_input(cls, kind):
    model = pair(cls, **({"eps": 4.5} if cls is DBSCAN else {}))[0]
    assert_same(results(model.fit(kind(WHOLE))), results(model.fit(WHOLE)))


@both
def test_results_for_a_device_array_stay_there_until_they_are_pickled(cls):
    model = pair(cls)[0].fit(Tensor.from_numpy(X))
    assert isinstance(model.labels_, Tensor)
    twin, stock = pickle.loads(pickle.dumps(model)), to_sklearn(model)
    assert type(stock) is getattr(cluster, cls.__name__)
    assert_same(tuple(getattr(stock, name) for name in ATTRIBUTES[cls]), results(model))
    assert_same(tuple(getattr(twin, name) for name in ATTRIBUTES[cls]), results(model))
    if cls is DBSCAN:
        assert_same(twin.components_, X[twin.core_sample_indices_])


@both
def test_given_distances_take_the_host_route_and_others_a_plan_of_their_own(cls, caplog):
    ours, stock = pair(cls, metric="precomputed")
    with caplog.at_level(logging.DEBUG, "sklearn_gpu"):
        assert_same(ours.fit_predict(cdist(X, X)), stock.fit_predict(cdist(X, X)))
        pair(cls)[0].fit(X)
    plans = [record.msg for record in caplog.records]
    assert [plan.job.task for plan in plans] == [cls.__name__.lower()] * 2
    assert [plan.route == "host" for plan in plans] == [True, False]
    assert "400 x 3, k=15, euclidean" in str(plans[1])


@pytest.mark.parametrize(
    ("cls", "options", "rows", "weights"),
    [
        (DBSCAN, {"eps": 0}, X, None),
        (DBSCAN, {"p": 0}, X, None),
        (DBSCAN, {"metric": "cosine", "algorithm": "kd_tree"}, X, None),
        (DBSCAN, {}, X[:0], None),
        (DBSCAN, {}, X, [1, 2]),
        (DBSCAN, {}, X, np.full(400, np.nan)),
        (DBSCAN, {}, np.where(X > 9, np.nan, X), None),
        (HDBSCAN, {"min_cluster_size": 1}, X, None),
        (HDBSCAN, {}, X[:1], None),
        (HDBSCAN, {}, X[:7], None),
        (HDBSCAN, {}, X * np.nan, None),
        (HDBSCAN, {"metric": "cosine", "algorithm": "ball_tree"}, X, None),
        (HDBSCAN, {"algorithm": "kd_tree"}, sparse.csr_array(X), None),
        (HDBSCAN, {"metric": "precomputed", "store_centers": "both"}, X, None),
    ],
)
def test_errors_are_stocks_and_leave_the_model_unfitted(cls, options, rows, weights):
    (ours, stock), errors = pair(cls, **options), []
    for model in (ours, stock):
        with pytest.raises(ValueError, match=r".") as raised:
            model.fit(rows, **({} if weights is None else {"sample_weight": weights}))
        errors.append((raised.type.__name__ == "InvalidParameterError", str(raised.value)))
    assert errors[0][0] == errors[1][0]
    assert errors[1][1].startswith(errors[0][1])
    assert not hasattr(ours, "n_features_in_")


@pytest.mark.parametrize(
    ("cls", "options", "rows"),
    [
        (HDBSCAN, {"copy": cluster.HDBSCAN().copy}, X),
        (DBSCAN, {"algorithm": "kd_tree"}, sparse.csr_array(X)),
        (DBSCAN, {"metric": "minkowski", "p": 1, "metric_params": {"p": 2}}, X),
        (DBSCAN, {"metric": "minkowski", "metric_params": {"p": 2}}, X),
    ],
)
def test_warnings_are_stocks(cls, options, rows):
    seen = []
    for model in pair(cls, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(rows)
        seen.append([(each.category, str(each.message)) for each in caught])
    assert seen[0] == seen[1]


@both
def test_what_no_kernel_runs_is_refused(cls):
    for metric in ("dice", lambda x, y: 0):
        with pytest.raises(ValueError, match=r"must be one of braycurtis, canberra"):
            pair(cls, metric=metric)[0].fit(X)
    with pytest.raises(ValueError, match="rescale the data"):
        pair(cls)[0].fit(X * 1e307)
    with pytest.raises(ValueError, match="rescale the data"):  # Its sum isn't finite, but it is.
        pair(cls)[0].fit(np.vstack([X, np.full(3, 1.7e308)]))
    narrow = dataclasses.replace(resolve_device(), has_float64=False)
    with config_context(device=narrow), pytest.raises(DeviceError, match="float64"):
        pair(cls)[0].fit(X)


def test_a_metric_for_gaps_lets_none_into_dbscan():
    ours, stock = pair(DBSCAN, metric="nan_euclidean")
    assert_same(ours.fit_predict(X), stock.fit_predict(X))
    with pytest.raises(ValueError, match="NaN"):
        ours.fit(np.where(X > 9, np.nan, X))


def test_no_tree_reaches_a_row_without_a_correlation():
    with pytest.raises(ValueError, match="constant row"):
        pair(HDBSCAN, metric="correlation")[0].fit(np.vstack([X, [1, 1, 1]]))


def test_one_row_is_its_own_neighbour():
    assert DBSCAN(min_samples=1).fit_predict(X[:1]).tolist() == [0]
    assert DBSCAN(min_samples=2).fit_predict(X[:1]).tolist() == [-1]
