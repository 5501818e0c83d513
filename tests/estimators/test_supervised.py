"""The classifier and the regressor: stock's votes and means, over the exact neighbours."""

import numpy as np
import pytest
from sklearn import neighbors as stock

from sklearn_gpu import KNeighborsClassifier, KNeighborsRegressor
from tests import hostile
from tests.estimators.common import TUNED_ROWS
from tests.marks import every_form
from tests.reference import assert_same, nearest, nearest_others


def decaying(distances):
    return np.exp(-distances)


every_weighting = pytest.mark.parametrize("weights", ["uniform", "distance", decaying, None])
every_metric_name = pytest.mark.parametrize("metric", ["minkowski", "euclidean", "l2"])
tied_or_offset = pytest.mark.parametrize("name", ["grid", "offset"])

_rng = np.random.default_rng(0)
_codes = _rng.integers(4, size=(TUNED_ROWS, 2))
_values = _rng.normal(size=(TUNED_ROWS, 3))
LABELS = {
    "integers": _codes[:, 0] * 10 - 7,
    "booleans": _codes[:, 0] > 1,
    "text": np.array(["pear", "fig", "apple", "lime"])[_codes[:, 0]],
    "objects": np.array(["pear", "fig", "apple", "lime"], object)[_codes[:, 0]],
    "multi-output": _codes % [4, 2],
}
TARGETS = {
    "float64": _values[:, 0],
    "float32": _values[:, 0].astype(np.float32),
    "integers": _codes[:, 0],
    "column": _values[:, :1],
    "multi-output": _values,
}


def fit_with_stock(cls, y, weights):
    """Both models, on data with no ties. Half of the queries are exact matches."""
    X, Q = hostile.make_with_queries("gaussian", TUNED_ROWS, 60, 3)
    theirs = getattr(stock, cls.__name__)(weights=weights, algorithm="kd_tree")
    return cls(weights=weights).fit(X, y), theirs.fit(X, y), Q


@every_weighting
@pytest.mark.parametrize("kind", LABELS)
def test_classifier_matches_stock(kind, weights):
    ours, theirs, Q = fit_with_stock(KNeighborsClassifier, LABELS[kind], weights)
    np.testing.assert_equal(ours.classes_, theirs.classes_)
    assert_same(ours.predict(Q), theirs.predict(Q))
    found, expected = ours.predict_proba(Q), theirs.predict_proba(Q)
    assert type(found) is type(expected)
    if kind == "multi-output":
        found, expected = np.hstack(found), np.hstack(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-12, equal_nan=False, strict=True)


@every_weighting
@pytest.mark.parametrize("kind", TARGETS)
def test_regressor_matches_stock(kind, weights):
    ours, theirs, Q = fit_with_stock(KNeighborsRegressor, TARGETS[kind], weights)
    np.testing.assert_allclose(
        ours.predict(Q), theirs.predict(Q), atol=1e-12, equal_nan=False, strict=True
    )


@every_form
@every_metric_name
@tied_or_offset
def test_classifier_votes_among_the_exact_neighbours(name, metric):
    X, Q = hostile.make_with_queries(name, TUNED_ROWS, 60, 19)
    y = _codes[:, 0]
    model = KNeighborsClassifier(n_neighbors=4, metric=metric, algorithm="brute").fit(X, y)
    votes = np.eye(4)[y[nearest(Q, X, 4)[1]]].mean(axis=1)
    assert_same(model.predict_proba(Q), votes)
    assert_same(model.predict(Q), votes.argmax(axis=1))  # A tied vote goes to the first class.


@every_form
@every_metric_name
@tied_or_offset
def test_regressor_averages_the_exact_neighbours(name, metric):
    X, Q = hostile.make_with_queries(name, TUNED_ROWS, 60, 19)
    y = np.arange(TUNED_ROWS, dtype=np.float64)
    model = KNeighborsRegressor(n_neighbors=4, metric=metric, algorithm="brute").fit(X, y)
    assert_same(model.predict(Q), y[nearest(Q, X, 4)[1]].mean(axis=1))


@every_form
@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("name", ["offset", "outliers", "huge"])
def test_distance_weights_reproduce_the_training_targets(name, dtype):
    X, y = hostile.make(name, TUNED_ROWS, 19, dtype), TARGETS["float64"]
    model = KNeighborsRegressor(weights="distance").fit(X, y)
    assert_same(model.predict(X[:60]), y[:60])


@pytest.mark.parametrize("cls", [KNeighborsClassifier, KNeighborsRegressor])
def test_predicting_with_no_query_leaves_one_out(cls):
    X, y = hostile.make("grid", 100, 3), _codes[:100, 0]
    predicted = cls(n_neighbors=1).fit(X, y).predict(None)
    assert predicted.tolist() == y[nearest_others(X, 1)[1][:, 0]].tolist()


@pytest.mark.parametrize("cls", [KNeighborsClassifier, KNeighborsRegressor])
def test_weighted_score_matches_stock(cls):
    ours, theirs, Q = fit_with_stock(cls, _codes[:, 0], "uniform")
    y, weights = _codes[: len(Q), 1], np.arange(len(Q))
    assert ours.score(Q, y, weights) == pytest.approx(theirs.score(Q, y, weights), rel=1e-12)
