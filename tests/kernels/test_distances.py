"""The pairwise distances, and the search that must agree with them."""

import numpy as np
import pytest

from sklearn_gpu import Tensor
from sklearn_gpu.kernels import make_pairwise_distance_kernel, make_search_kernel
from sklearn_gpu.kernels.kmeans.assign import make_own_distances_kernel
from tests import reference
from tests.tools import assert_equal, random


def search(x, y, k, metric="euclidean"):
    closure = make_search_kernel(x.shape, y.shape, x.dtype, k, metric)
    return closure(Tensor.from_numpy(x), Tensor.from_numpy(y))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("n_features", [0, 1, 8, 23, 264, 517])
def test_pairwise_has_the_documented_bits(every_form, n_features, dtype):
    x, y = random((34, n_features), dtype), random((41, n_features), dtype, seed=1)
    squared = reference.squared_distances(x, y)
    for metric, expected in {"sqeuclidean": squared, "euclidean": np.sqrt(squared)}.items():
        pairwise = make_pairwise_distance_kernel(x.shape, y.shape, dtype, metric)
        found = pairwise(Tensor.from_numpy(x), Tensor.from_numpy(y))
        assert_equal(found, expected.astype("f4" if dtype == "float32" else "f8"))


def test_pairwise_without_rows_or_with_nan(every_form):
    x = Tensor.from_numpy(np.float32([[np.nan], [1]]))
    pairwise = make_pairwise_distance_kernel((2, 1), (2, 1), "f4")
    assert_equal(pairwise(x, x), np.float32([[np.nan, np.nan], [np.nan, 0]]))
    assert make_pairwise_distance_kernel((0, 1), (2, 1), "f4")(x[:0], x).shape == (0, 2)
    assert make_pairwise_distance_kernel((2, 1), (0, 1), "f4")(x, x[:0]).shape == (2, 0)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "k"), [(1, 1, 1), (50, 3, 50), (1300, 9, 7), (1300, 2, 300)]
)
def test_search_is_exact_far_from_the_origin(every_form, n_rows, n_features, k):
    x, y = (1e4 + random((n, n_features), seed=n) for n in (37, n_rows))
    assert_equal(search(x, y, k), reference.nearest(x, y, k))


def test_search_among_duplicates(every_form):
    y = random((2600, 3), "f8")
    y[100:] = y[5]
    found, indices = search(y[:9], y, 4, "sqeuclidean")
    assert_equal((np.sqrt(found.numpy()), indices), reference.nearest(y[:9], y, 4))


def test_search_without_queries(every_form):
    found = search(random((0, 3)), random((1100, 3)), 2)
    assert_equal(found, (np.zeros((0, 2)), np.zeros((0, 2), np.int64)))


def test_misuse():
    x = random((3, 2))
    with pytest.raises(ValueError, match="Input y contains NaN"):
        search(x, x * np.nan, 1)
    with pytest.raises(ValueError, match="Input x contains infinity"):
        search(x * np.inf, x, 1)
    with pytest.raises(ValueError, match="k from 1"):
        search(x, x, 4)
    with pytest.raises(ValueError, match="metric must be"):
        search(x, x, 1, "nearest")
    with pytest.raises(ValueError, match="one width"):
        make_pairwise_distance_kernel((3, 2), (3, 1), "f4")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_rows_are_summed_in_the_documented_order(every_form, dtype):
    X = random((300, 261), dtype)
    distances, labels = Tensor.empty(len(X), "f8"), Tensor.from_numpy(np.zeros(len(X), "i4"))
    rows, centre = Tensor.from_numpy(X), Tensor.from_numpy(X[:1])
    make_own_distances_kernel(dtype, dtype)(rows, centre, labels, distances)
    assert_equal(distances, reference.squared_distances(X, X[:1])[:, 0])
