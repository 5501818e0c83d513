"""CuPy's sparse matrices, as rows and as queries."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_gpu import KNeighborsClassifier, NearestNeighbors, pairwise_distances_argmin_min
from tests.algorithms.test_sparse_search import METRICS, texts

cupy = pytest.importorskip("cupy")
on_gpu = pytest.importorskip("cupyx.scipy.sparse").csr_matrix


@pytest.mark.parametrize("metric", METRICS)
def test_queries_get_cupy_arrays_with_the_bits_of_dense_rows(metric):
    X, Q = texts(20_000, dtype="float32"), texts(300, seed=1, dtype="float32")
    expected = NearestNeighbors(metric=metric).fit(X.toarray()).kneighbors(Q.toarray())
    model = NearestNeighbors(metric=metric).fit(on_gpu(X))
    for queries in (on_gpu(Q), on_gpu(Q).tocoo(), cupy.asarray(Q.toarray())):
        for ours, theirs in zip(model.kneighbors(queries), expected, strict=True):
            assert isinstance(ours, cupy.ndarray)
            assert_array_equal(ours.get(), theirs)
    assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(Q), expected)


def test_what_builds_on_a_search():
    X, Q, y = texts(500), texts(30, seed=1), np.arange(500) % 3
    model = KNeighborsClassifier().fit(on_gpu(X), y)
    assert_array_equal(cupy.asnumpy(model.predict(on_gpu(Q))), model.predict(Q))
    assert (model.kneighbors_graph(on_gpu(Q)) != model.kneighbors_graph(Q)).nnz == 0
    found = pairwise_distances_argmin_min(on_gpu(Q), on_gpu(X))[0]
    assert_array_equal(found.get(), pairwise_distances_argmin_min(Q, X)[0])
