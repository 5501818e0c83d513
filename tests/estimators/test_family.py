"""The radius estimators, the transformer and the outlier factor answer as scikit-learn's do."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import neighbors as stock
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_gpu
from sklearn_gpu import Tensor
from tests import hostile
from tests.estimators.common import TUNED_ROWS

CASES = [
    ("RadiusNeighborsClassifier", {"radius": 1.5, "outlier_label": 0}, "predict"),
    ("RadiusNeighborsClassifier", {"radius": 3, "p": 1, "weights": "distance"}, "predict_proba"),
    ("RadiusNeighborsRegressor", {"radius": 0.1, "metric": "cosine"}, "predict"),
    ("KNeighborsClassifier", {"p": 1}, "predict_proba"),
    ("KNeighborsTransformer", {"metric": "chebyshev"}, "transform"),
    ("LocalOutlierFactor", {"novelty": True}, "decision_function"),
    ("LocalOutlierFactor", {"contamination": 0.1}, "fit_predict"),
]


def as_array(result):
    return result.toarray() if sparse.issparse(result) else np.asarray(result)


@pytest.mark.parametrize("convert", [np.asarray, Tensor.from_numpy])
@pytest.mark.parametrize(("name", "parameters", "method"), CASES)
def test_answers_match_stock_also_after_pickling(name, parameters, method, convert):
    X, Q = hostile.make("gaussian", TUNED_ROWS, 3), hostile.make("gaussian", 40, 3, seed=1)
    y = (X[:, 0] * X[:, 1] > 0).astype(float)
    expected = getattr(getattr(stock, name)(**parameters).fit(X, y), method)(Q)
    model = getattr(sklearn_gpu, name)(**parameters).fit(convert(X), convert(y))
    for each in (model, pickle.loads(pickle.dumps(model))):
        found = as_array(getattr(each, method)(convert(Q)))
        np.testing.assert_allclose(found, as_array(expected), rtol=1e-9, strict=True)


def test_a_graph_feeds_a_model_with_precomputed_distances():
    X, Q = hostile.make("gaussian", 99, 3), hostile.make("gaussian", 9, 3, seed=1)
    pipeline = make_pipeline(
        sklearn_gpu.KNeighborsTransformer(n_neighbors=8),
        sklearn_gpu.KNeighborsRegressor(metric="precomputed"),
    ).fit(X, X[:, 0])
    expected = stock.KNeighborsRegressor().fit(X, X[:, 0])
    np.testing.assert_allclose(pipeline.predict(Q), expected.predict(Q))
    np.testing.assert_allclose(pipeline[-1].predict(None), expected.predict(None))


def test_scores_of_new_rows_need_novelty():
    assert not hasattr(sklearn_gpu.LocalOutlierFactor(), "score_samples")


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:invalid value encountered in cast")
@parametrize_with_checks(
    [
        sklearn_gpu.RadiusNeighborsClassifier(),
        sklearn_gpu.RadiusNeighborsRegressor(),
        sklearn_gpu.KNeighborsTransformer(),
        sklearn_gpu.LocalOutlierFactor(novelty=True),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
