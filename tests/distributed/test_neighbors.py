"""Searches on a cluster give the bits of one device."""

import pickle

import numpy as np
import pytest

pytest.importorskip("distributed")

import dask

import sklearn_gpu
from sklearn_gpu import distributed
from tests import hostile, reference
from tests.distributed.common import assert_computes_to, chunked, spread

pytestmark = pytest.mark.usefixtures("client")

X, Q = hostile.make_with_queries("grid", 200, 30, 5, "float32")


def fit_both(client, name, y=None, rows=X, **parameters):
    local = getattr(sklearn_gpu, name)(**parameters).fit(rows, y)
    targets = None if y is None else chunked(y, (0, 77, len(y) - 77))
    return getattr(distributed, name)(**parameters).fit(spread(client, rows), targets), local


@pytest.mark.parametrize("name", ["offset", "near_duplicates"])
def test_hostile_rows(client, name):
    rows, queries = hostile.make_with_queries(name, 3000, 40, 9, "float32")
    model = distributed.NearestNeighbors(n_neighbors=20).fit(
        spread(client, rows, (700,) * 4 + (200,))
    )
    assert_computes_to(model.kneighbors(chunked(queries)), reference.nearest(queries, rows, 20))


def test_distances_that_round_alike_keep_their_order(client):
    rows = np.float32([[1, 2.0**-26], [1, 0]])
    model = distributed.NearestNeighbors(n_neighbors=2).fit(spread(client, rows, (1, 1)))
    assert_computes_to(model.kneighbors([[0, 0]]), (np.ones((1, 2)), np.array([[1, 0]])))


@pytest.mark.parametrize("k", [1, 199])
def test_no_row_is_its_own_neighbour(client, k):
    rows = hostile.make("duplicates", 200, 5, "float32")
    model = distributed.NearestNeighbors(n_neighbors=k).fit(spread(client, rows))
    assert_computes_to(model.kneighbors(), reference.nearest_others(rows, k))


@pytest.mark.parametrize("metric", ["cosine", "correlation", "manhattan"])
def test_metrics(client, metric):
    rows = np.vstack([X - 1, np.zeros((2, 5), "f4")])
    model, local = fit_both(client, "NearestNeighbors", rows=rows, metric=metric)
    assert_computes_to(model.kneighbors(rows[-9:], 202), local.kneighbors(rows[-9:], 202))


def assert_same_graph(lazy, expected):
    graph = lazy.compute()
    assert graph.shape == expected.shape
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(graph, part), getattr(expected, part))


@pytest.mark.parametrize(
    "queries, radius, by_distance", [(None, 1.5, True), (Q, Q[:, 0], False), (Q, Q.T[:1], False)]
)
def test_radius_and_graphs(client, queries, radius, by_distance):
    model, local = fit_both(client, "NearestNeighbors")
    lazy = None if queries is None else chunked(queries, (11, 0, 19))
    found = dask.compute(*model.radius_neighbors(lazy, radius, sort_results=by_distance))
    expected = local.radius_neighbors(queries, radius, sort_results=by_distance)
    for ragged, other in zip(found, expected, strict=True):
        reference.assert_same(tuple(ragged), tuple(other))
    mode = "distance" if by_distance else "connectivity"
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        assert_same_graph(
            getattr(model, method)(lazy, mode=mode), getattr(local, method)(queries, mode=mode)
        )
    with pytest.raises(ValueError, match="radius must be one number, or one for each"):
        model.radius_neighbors(lazy, [1, 2])


NAMES = np.array(["ant", "bee", "cricket"])[np.arange(200) * 3 // 200]  # Shards lack classes.


@pytest.mark.parametrize(
    "y, weights",
    [
        (NAMES, "uniform"),
        (NAMES.astype(object), "distance"),
        (np.arange(400).reshape(200, 2) % [3, 8], lambda distances: 1 + distances),
    ],
    ids=["text", "objects", "two outputs"],
)
def test_classifier(client, y, weights):
    model, local = fit_both(client, "KNeighborsClassifier", y, weights=weights)
    np.testing.assert_equal(model.classes_, local.classes_)
    assert_computes_to(model.predict(chunked(Q, (29, 0, 1))), local.predict(Q))
    assert_computes_to(model.predict_proba(None), local.predict_proba(None))
    if weights == "uniform":
        assert model.score(Q, chunked(y[-30:])) == local.score(Q, y[-30:])


@pytest.mark.parametrize(
    "shape, dtype, weights",
    [((200,), "f4", "uniform"), ((200, 1), "i8", "uniform"), ((200, 3), "f4", "distance")],
)
def test_regressor(client, shape, dtype, weights):
    y = np.random.default_rng(0).normal(0, 100, shape).astype(dtype)
    model, local = fit_both(client, "KNeighborsRegressor", y, n_neighbors=11, weights=weights)
    assert_computes_to(model.predict(chunked(Q, (29, 0, 1))), local.predict(Q))
    if weights == "distance":
        assert model.score(Q, y[:30]) == local.score(Q, y[:30])


def test_a_pickle_holds_the_rows_and_goes_back_to_the_cluster(client):
    model, local = fit_both(client, "KNeighborsClassifier", NAMES)
    saved = pickle.dumps(model)
    assert b"dask" not in saved
    assert_computes_to(pickle.loads(saved).predict(Q), local.predict(Q))


def test_the_model_owns_its_rows(client):
    rows = X.copy()
    model = distributed.NearestNeighbors().fit(rows)
    rows[:] = 0
    assert_computes_to(model.kneighbors(), reference.nearest_others(X, 5))


def test_bad_input_is_refused_and_the_last_fit_stays(client):
    model, local = fit_both(client, "KNeighborsClassifier", NAMES)
    for message, call in {
        "n_samples_fit = 200": lambda: model.kneighbors(Q, 201),
        "n_neighbors > 0": lambda: model.kneighbors(Q, 0),
        "features": lambda: model.predict(chunked(Q[:, :2])),
        "X contains NaN": lambda: model.predict(chunked(Q + np.nan, (30,))).compute(),
        "infinity": lambda: model.fit(chunked(X + np.inf), NAMES),
        "y contains NaN": lambda: model.fit(X, chunked(np.full(200, np.nan))),
        "continuous": lambda: model.fit(X, chunked(np.arange(200) / 3)),
        "inconsistent": lambda: model.fit(X, NAMES[1:]),
        "requires y": lambda: model.fit(X, None),
        "mode": lambda: model.kneighbors_graph(Q, mode="other"),
        "precomputed": lambda: distributed.NearestNeighbors(metric="precomputed").fit(X),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert_computes_to(model.predict(Q), local.predict(Q))
