"""Metrics with parameters, stand-ins or negative keys give a cluster the bits of one device."""

import numpy as np
import pytest

pytest.importorskip("distributed")

import sklearn_gpu
from sklearn_gpu import distributed
from tests import hostile
from tests.distributed.common import assert_computes_to, spread


@pytest.mark.parametrize("metric", ["inner_product", "mahalanobis", "jaccard", "haversine"])
def test_both_searches(client, metric):
    X, Q = hostile.make_with_queries("gaussian", 2400, 9, 2, "float32")
    X, Q = (X.round(), Q.round()) if metric == "jaccard" else (X, Q)
    parameters = {"V": [[2, 1], [1, 2]]} if metric == "mahalanobis" else None
    options = {"metric": metric, "metric_params": parameters}
    local = sklearn_gpu.NearestNeighbors(**options).fit(X)
    model = distributed.NearestNeighbors(**options).fit(spread(client, X, (1100, 1300)))
    distances, indices = local.kneighbors(Q)
    assert_computes_to(model.kneighbors(Q), (distances, indices))
    assert_computes_to(model.kneighbors(), local.kneighbors())
    radius = float(distances[0, -1])
    found = model.radius_neighbors(Q, radius, return_distance=False).compute()
    expected = local.radius_neighbors(Q, radius, return_distance=False)
    np.testing.assert_array_equal(np.hstack(found), np.hstack(expected))
