"""The estimators go wherever scikit-learn's own go."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import cluster, neighbors
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_gpu import KMeans, KNeighborsClassifier, KNeighborsRegressor, kmeans_plusplus
from tests import hostile
from tests.estimators.common import CLASSES, answers, build, every_class, fit, targets
from tests.reference import assert_same


def stock_class(cls):
    return getattr(cluster if cls is KMeans else neighbors, cls.__name__)


def checks_that_stock_fails(estimator):
    if not isinstance(estimator, KMeans):
        return {}
    reason = "as in stock KMeans, weighting rows and repeating them draw different seeds"
    return {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [cls(n_clusters=2, n_init=2, max_iter=5) if cls is KMeans else cls() for cls in CLASSES],
    expected_failed_checks=checks_that_stock_fails,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@every_class
def test_methods_have_stock_signatures(cls):
    stock = stock_class(cls)
    assert issubclass(cls, stock)
    for name, method in inspect.getmembers(stock, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            own = [each for each in parameters(getattr(cls, name)) if each[0] != "where"]
            assert own == parameters(method), name


def test_kmeans_plusplus_has_the_stock_signature():
    assert parameters(kmeans_plusplus) == parameters(cluster.kmeans_plusplus)


@every_class
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_fitted_attributes_have_stock_types(dtype, cls):
    X = pd.DataFrame(hostile.make("gaussian", 60, 3, dtype), columns=list("abc"))
    ours = fit(cls, X)
    theirs = stock_class(cls)(**ours.get_params()).fit(X, targets(X))
    for name in [name for name in vars(theirs) if name.endswith("_") and name[0] != "_"]:
        found, expected = getattr(ours, name), getattr(theirs, name)
        assert isinstance(found, type(expected)), name
        if name in ("cluster_centers_", "labels_"):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype), name
        elif name not in ("inertia_", "n_iter_"):
            np.testing.assert_equal(found, expected, err_msg=name)


@every_class
def test_a_clone_has_the_parameters_but_not_the_fit(cls):
    X = hostile.make("gaussian", 60, 3)
    model = fit(cls, X)
    copy = clone(model)
    assert (type(copy), copy.get_params()) == (cls, model.get_params())
    with pytest.raises(NotFittedError):
        copy.predict(X) if cls is KMeans else copy.kneighbors(X)
    assert_same(answers(copy.fit(X, targets(X)), X), answers(model, X))


@pytest.mark.parametrize(
    ("cls", "grid"),
    [
        (KNeighborsClassifier, {"n_neighbors": [1, 7], "weights": ["uniform", "distance"]}),
        (KNeighborsRegressor, {"n_neighbors": [1, 7], "weights": ["uniform", "distance"]}),
        (KMeans, {"n_clusters": [2, 5], "random_state": [0]}),
    ],
)
def test_grid_search_over_a_pipeline_scores_as_stock(cls, grid):
    X = hostile.make("gaussian", 300, 3)
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    grid = {f"{cls.__name__.lower()}__{name}": values for name, values in grid.items()}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), c()), grid, cv=3, error_score="raise")
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for c in (cls, stock_class(cls))
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, equal_nan=False)


def test_kmeans_gives_pandas_output():
    X = pd.DataFrame(hostile.make("gaussian", 60, 3), index=range(100, 160))
    output = build(KMeans).set_output(transform="pandas").fit_transform(X)
    assert output.columns.tolist() == [f"kmeans{i}" for i in range(5)]
    assert output.index.equals(X.index)
    assert_same(output.to_numpy(), fit(KMeans, X).transform(X))


def test_sample_weight_is_routed_through_a_pipeline():
    X, weights = hostile.make("gaussian", 60, 3), np.arange(1.0, 61)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(build(KMeans).set_fit_request(sample_weight=True))
        pipeline.fit(X, sample_weight=weights)
    expected = build(KMeans).fit(X, sample_weight=weights)
    assert_same(pipeline[-1].cluster_centers_, expected.cluster_centers_)
