"""The inner product ranks the largest first, and is refused where a distance is needed."""

import pickle

import numpy as np
import pytest

import sklearn_gpu
from sklearn_gpu import NearestNeighbors, pairwise_distances, silhouette_score, to_sklearn
from tests import hostile
from tests.marks import every_form
from tests.reference import assert_same

X, Q = hostile.make_with_queries("grid", 300, 20, 19, "float32")
LABELS = np.arange(len(X)) % 3


@every_form
def test_the_largest_product_comes_first_and_ties_by_index():
    rows, queries = X - 1, np.vstack([Q - 1, 0 * Q[:1]])
    expected = 0.0 - queries.astype(float) @ rows.T
    order = np.argsort(expected, kind="stable")[:, :7]
    model = NearestNeighbors(n_neighbors=7, radius=-2, metric="inner_product").fit(rows)
    distances, indices = pickle.loads(pickle.dumps(model)).kneighbors(queries)
    assert_same((distances, indices), (np.take_along_axis(expected, order, 1), order))
    assert not np.signbit(distances[-1]).any()
    assert_same(pairwise_distances(queries, rows, "inner_product"), expected)
    inside = expected <= -2
    assert inside.any()
    found = tuple(map(np.hstack, model.radius_neighbors(queries)))
    assert_same(found, (expected[inside], inside.nonzero()[1]))


def test_no_row_is_its_own_neighbour_even_if_others_beat_it():
    model = NearestNeighbors(n_neighbors=1, metric="inner_product").fit([[1], [2], [3], [-1]])
    assert model.kneighbors(return_distance=False).ravel().tolist() == [2, 2, 1, 0]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LocalOutlierFactor", {}),
        ("DBSCAN", {}),
        ("HDBSCAN", {}),
        ("KNeighborsClassifier", {"weights": "distance"}),
        ("RadiusNeighborsRegressor", {"weights": "distance"}),
    ],
)
def test_what_needs_distances_refuses_it(name, parameters):
    with pytest.raises(ValueError, match="needs distances"):
        getattr(sklearn_gpu, name)(metric="inner_product", **parameters).fit(X, LABELS)


def test_other_refusals_name_their_cause():
    with pytest.raises(ValueError, match="needs distances"):
        silhouette_score(X, LABELS, metric="inner_product")
    with pytest.raises(ValueError, match="No tree runs"):
        NearestNeighbors(metric="inner_product", algorithm="kd_tree").fit(X)
    with pytest.raises(ValueError, match="'n_neighbors' parameter of NearestNeighbors"):
        NearestNeighbors(n_neighbors=0, metric="inner_product").fit(X)
    model = NearestNeighbors(metric="inner_product").fit(X)
    with pytest.raises(ValueError, match="radius must be"):
        model.radius_neighbors(Q, np.nan)
    with pytest.raises(ValueError, match="scikit-learn has no metric"):
        to_sklearn(model)
