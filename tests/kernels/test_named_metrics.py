"""The estimators' metrics, in the public factories."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sklearn_gpu import Tensor, kernels
from tests.tools import allocations_in, random

X, Y = abs(random((5, 9), "float64")), abs(random((1100, 9), "float64", seed=1))


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [("l1", {}), ("cosine", {}), ("correlation", {}), ("minkowski", {"p": 3, "w": np.arange(9)})],
)
def test_both_factories_agree_with_scipy(every_form, metric, parameters):
    expected = cdist(X, Y, metric.replace("l1", "cityblock"), **parameters)
    x, y = Tensor.from_numpy(X), Tensor.from_numpy(Y)
    options = {"metric": metric, "metric_params": parameters, "reuse_result_buffer": True}
    matrix = kernels.make_pairwise_distance_kernel(X.shape, Y.shape, "f8", **options)(x, y).numpy()
    np.testing.assert_allclose(matrix, expected, rtol=1e-11)
    search = kernels.make_search_kernel(X.shape, Y.shape, "f8", 3, **options)
    distances, indices = search(x, y)
    np.testing.assert_array_equal(indices.numpy(), np.argsort(expected)[:, :3])
    np.testing.assert_array_equal(distances.numpy(), np.sort(matrix)[:, :3])
    assert allocations_in(lambda: search(x, y)) == 0


@pytest.mark.parametrize("metric", ["chebyshev", "braycurtis", "minkowski", "haversine", "cosine"])
def test_nan_is_not_hidden(every_form, metric):
    width = 2 if metric == "haversine" else 11
    x = Tensor.from_numpy(np.where(np.eye(width), np.nan, 1))
    parameters = {"p": 3} if metric == "minkowski" else None
    pairwise = kernels.make_pairwise_distance_kernel(
        x.shape, x.shape, "f8", metric, metric_params=parameters
    )
    assert np.isnan(pairwise(x, Tensor.from_numpy(np.ones(x.shape))).numpy()).all()
