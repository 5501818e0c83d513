"""What a device keeps of a model never outlives the attributes that it came from."""

from copy import copy, deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn import clone, cluster, neighbors

import sklearn_gpu
from sklearn_gpu import Tensor, config_context
from tests import hostile
from tests.conftest import FORMS
from tests.reference import assert_same
from tests.tools import variant

X, Q = hostile.make_with_queries("gaussian", 2500, 60, 19)
y = np.arange(len(X)) % 3


def edit_centres_in_place(model):
    model.cluster_centers_[1] = Q[0]


def replace_centres(model):
    model.cluster_centers_ = X[10:15] * 1e3


def refit_to_the_same_array_with_other_values(model):
    rows = X.copy()
    answers(model.fit(rows, y))
    rows[:] = rows[::-1] + 0.5
    model.fit(rows, y)


def refit_the_original_of(duplicate):
    def change(model):
        twin = duplicate(model)
        answers(model.fit(X[::-1] * 2, y))
        return twin

    return change


def set_params(refits, **parameters):
    def change(model):
        model.set_params(**parameters)
        if refits:
            model.fit(X, y)

    return change


def answers(model):
    """Few queries twice, since the second call replays what the first recorded."""
    ask = model.kneighbors if hasattr(model, "kneighbors") else lambda Q: [model.transform(Q)]
    return [part for rows in (Q, Q[:2], Q[2:4]) for part in (*ask(rows), model.predict(rows))]


SHARED = {
    "refit in place": refit_to_the_same_array_with_other_values,
    "deepcopy": refit_the_original_of(deepcopy),
    "copy": refit_the_original_of(copy),
}
NEIGHBOURS = SHARED | {
    "k": set_params(False, n_neighbors=9),
    "weights": set_params(False, weights="distance"),
    "metric": set_params(False, metric="manhattan"),
    "metric and refit": set_params(True, metric="cosine"),
    "algorithm": set_params(False, algorithm="kd_tree"),
    "p and refit": set_params(True, p=1),
}
CLUSTERS = SHARED | {
    "edit centres": edit_centres_in_place,
    "replace centres": replace_centres,
    "max_iter": set_params(False, max_iter=1),
    "n_clusters and refit": set_params(True, n_clusters=7),
}


def assert_as_stock(ours, stock, change):
    outcomes = []
    for model in (ours, stock):
        answers(model.fit(X, y))
        outcomes.append(answers(change(model) or model))
    for found, expected in zip(*outcomes, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("change", NEIGHBOURS.values(), ids=NEIGHBOURS)
def test_neighbours(change):
    models = (library.KNeighborsRegressor() for library in (sklearn_gpu, neighbors))
    assert_as_stock(*models, change)


@pytest.mark.parametrize("change", CLUSTERS.values(), ids=CLUSTERS)
def test_clusters(change):
    models = (library.KMeans(5, max_iter=4, random_state=0) for library in (sklearn_gpu, cluster))
    assert_as_stock(*models, change)


@pytest.mark.parametrize(
    "model", [sklearn_gpu.KNeighborsRegressor(), sklearn_gpu.KMeans(5, max_iter=4)], ids=type
)
def test_the_device_may_change_after_the_fit(model):
    expected = tuple(answers(model.fit(X, y)))
    for device in (*FORMS.values(), variant(has_float64=False), variant()):
        with config_context(device=device):
            assert_same(tuple(answers(model)), expected)


@pytest.mark.parametrize(
    "model", [sklearn_gpu.KNeighborsRegressor(), sklearn_gpu.KMeans(5, random_state=0)], ids=type
)
def test_a_refit_to_the_same_device_array_starts_afresh(model):
    rows, changed = Tensor.from_numpy(X), X[::-1] + 0.5
    answers(model.fit(rows, y))
    rows.upload(changed)
    for parameters in ({}, {"p": 1} if hasattr(model, "p") else {"n_clusters": 3}):
        expected = answers(clone(model.set_params(**parameters)).fit(changed, y))
        assert_same(tuple(answers(model.fit(rows, y))), tuple(expected))


def test_a_refit_to_a_device_array_forgets_the_old_features():
    model = sklearn_gpu.KMeans(2, max_iter=1).fit(pd.DataFrame(X).add_prefix("x"))
    model.fit(Tensor.from_numpy(X[:, :4]))
    assert model.n_features_in_ == 4
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(ValueError, match="expecting 4 features"):
        model.predict(Tensor.from_numpy(X))
