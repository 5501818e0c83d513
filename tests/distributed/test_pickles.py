"""Pickles outlive their cluster. The kept one is ``lzma.compress(pickle.dumps(fitted(...)))``."""

import lzma
import pickle
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("distributed")

import sklearn_gpu
from sklearn_gpu import distributed
from tests.distributed.common import assert_computes_to, assert_same_fit
from tests.tools import assert_equal

X = np.arange(60, dtype=np.float32).reshape(20, 3) ** 2 % 17


def fitted(package):
    return [
        package.KMeans(3, init=X[:3]).fit(X),
        package.NearestNeighbors().fit(X),
        package.KNeighborsClassifier().fit(X, list("abcd") * 5),
        package.KNeighborsRegressor().fit(X, X[:, 0]),
    ]


def test_a_kept_pickle_answers_on_a_new_cluster(client):
    kept = Path(__file__).with_name("format-1.pkl.xz")
    models, local = pickle.loads(lzma.decompress(kept.read_bytes())), fitted(sklearn_gpu)
    assert {type(model) for model in models} == {
        getattr(distributed, n) for n in distributed.__all__
    }
    assert_same_fit(models[0], local[0])
    for model, other in zip(models, local, strict=True):
        method = "predict" if hasattr(model, "predict") else "kneighbors"
        assert_computes_to(getattr(model, method)(X + 0.5), getattr(other, method)(X + 0.5))


def test_to_sklearn_gathers_a_model(client):
    for model, local in zip(fitted(distributed), fitted(sklearn_gpu), strict=True):
        stock, expected = map(sklearn_gpu.to_sklearn, (model, local))
        assert not any(name in pickle.dumps(stock) for name in (b"sklearn_gpu", b"dask"))
        method = "predict" if hasattr(model, "predict") else "kneighbors"
        assert_equal(getattr(stock, method)(X + 0.5), getattr(expected, method)(X + 0.5))
