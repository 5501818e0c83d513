"""Pickles that earlier releases, or other devices, made must open and give the same answers."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone

import sklearn_gpu
from tests.pickles.make import answers, fitted_models, rows_and_queries

FOLDER = Path(__file__).parent
EXPORTED = [getattr(sklearn_gpu, name) for name in sklearn_gpu.__all__]
ESTIMATORS = {cls for cls in EXPORTED if isinstance(cls, type) and issubclass(cls, BaseEstimator)}


def load(path):
    return pickle.loads(lzma.decompress(path.read_bytes()))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pkl.xz")), ids=lambda path: path.name)
def test_a_kept_pickle_opens_whole_and_answers_as_it_did(path):
    models, Q, expected = load(path)
    fresh = {type(model): model for model in fitted_models(rows_and_queries()[0])}
    for model, before in zip(models, expected, strict=True):
        found = answers(model, Q)
        if getattr(model, "metric", None) == "cosine":  # Its last bits may move between releases.
            distances = found["kneighbors"].pop(0), before["kneighbors"].pop(0)
            np.testing.assert_allclose(*distances, rtol=0, atol=1e-14, equal_nan=False)
        assert before and found == before
        np.testing.assert_equal(clone(model).get_params(), fresh[type(model)].get_params())
        assert vars(model).keys() >= vars(fresh[type(model)]).keys()
        for name in ("cluster_centers_", "labels_", "negative_outlier_factor_"):
            if hasattr(model, name):
                refitted = np.asarray(getattr(fresh[type(model)], name))
                np.testing.assert_array_equal(getattr(model, name), refitted, strict=True)


def test_every_estimator_has_one():
    assert {
        type(model) for path in FOLDER.glob("*.pkl.xz") for model in load(path)[0]
    } == ESTIMATORS
