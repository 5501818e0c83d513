"""`where` gives the bits of a fit on the kept rows, with their original indices."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import sklearn_gpu
from sklearn_gpu import NearestNeighbors, Tensor
from sklearn_gpu.algorithms.search import masked
from tests import hostile, marks
from tests.plans import planned, recording
from tests.reference import assert_same, nearest, squared_distances


@pytest.fixture(params=["sifted", "subset"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(masked._Subset, "pays", lambda *question: request.param == "subset")


def some(n_rows, share, seed=0):
    return np.random.default_rng(seed).random(n_rows) < share


def nearest_kept(Q, X, k, mask):
    distances, places = nearest(Q, X[mask], k)
    return distances, np.flatnonzero(mask)[places]


@marks.every_form
@pytest.mark.parametrize("name", hostile.GENERATORS)
def test_only_kept_rows_are_found(name, either_way):
    X, Q = hostile.make_with_queries(name, 1500, 20, 6, "float32")
    model = NearestNeighbors().fit(X)
    for mask in (some(len(X), 0.9), some(len(X), 0.1), np.arange(len(X)) % 300 == 299):
        assert_same(model.kneighbors(Q, where=mask), nearest_kept(Q, X, 5, mask))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, Tensor.from_numpy])
def test_a_mask_may_remove_all_that_is_near(kind, either_way):
    X = hostile.make("gaussian", 1500, 3)
    mask = X[:, 0] > 0
    found = NearestNeighbors().fit(kind(X)).kneighbors(kind(X[:50]), where=mask)
    assert isinstance(found[1], Tensor) == (kind == Tensor.from_numpy)
    assert_same(tuple(map(np.asarray, found)), nearest_kept(X[:50], X, 5, mask))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("algorithm", ["auto", "brute"])
def test_searches_equal_those_of_a_fit_on_the_kept_rows(metric, algorithm, either_way):
    X = np.random.default_rng(0).integers(1, 6, (500, 4)).astype("float32")
    mask, Q, parameters = some(len(X), 0.4), X[:30], {"metric": metric, "algorithm": algorithm}
    model = NearestNeighbors(**parameters).fit(X[:470]).partial_fit(X[470:])
    alone, numbers = NearestNeighbors(**parameters).fit(X[mask]), np.flatnonzero(mask)
    distances, places = alone.kneighbors(Q)
    assert_same(model.kneighbors(Q, where=mask), (distances, numbers[places]))
    radii = distances[:, -1]
    found = model.radius_neighbors(Q, radii, sort_results=True, where=mask)
    distances, places = alone.radius_neighbors(Q, radii, sort_results=True)
    assert_same(tuple(found[0]), tuple(distances))
    assert_same(tuple(found[1]), tuple(numbers[each] for each in places))


def test_without_queries_every_row_is_one_and_none_finds_itself(either_way):
    X = np.random.default_rng(0).integers(4, size=(300, 3)).astype("float32")
    mask, model = some(len(X), 0.5), NearestNeighbors().fit(X)
    squared = np.where(mask & ~np.eye(len(X), dtype=bool), squared_distances(X, X), np.inf)
    expected = np.argsort(squared, axis=1, kind="stable")[:, :5]
    assert_same(model.kneighbors(return_distance=False, where=mask), expected)
    within = model.radius_neighbors(radius=1, return_distance=False, where=mask)
    assert_same(tuple(within), tuple(map(np.flatnonzero, squared <= 1)))


def test_masked_and_plain_searches_may_take_turns():
    X = hostile.make("gaussian", 5000, 20, "float32")
    model, query, mask = NearestNeighbors().fit(X), X[:1] + 1, np.ones(len(X), bool)
    for _ in range(3):
        mask[model.kneighbors(query, 1, where=mask)[1]] = False
        assert_same(model.kneighbors(query, 4, where=mask), nearest_kept(query, X, 4, mask))
        k = 4 + np.count_nonzero(~mask)  # As many as that search fetched.
        assert_same(model.kneighbors(query, k), nearest(query, X, k))


def test_a_selective_mask_has_only_its_rows_searched_and_keeps_their_index():
    planner, plans = recording()
    X = hostile.make("gaussian", 50_000, 32, "float32")
    model, mask = planned(NearestNeighbors, planner)().fit(X), some(len(X), 0.05)
    plans.clear()
    for _ in range(2):
        found = model.kneighbors(X[:2000], where=mask)
    assert [plan.job.task for plan in plans] == ["index", "nearest", "nearest"]
    assert {plan.job.rows.n_rows for plan in plans} == {mask.sum()}
    assert_same(found[1][:20], nearest_kept(X[:20], X, 5, mask)[1])


def test_masks_keep_to_the_memory_limit(either_way):
    X, mask = hostile.make("gaussian", 60_000, 32, "float32"), some(60_000, 0.6)
    with sklearn_gpu.config_context(memory_limit=2**22):
        found = NearestNeighbors().fit(X).kneighbors(X[:9], where=mask)
    assert_same(found, nearest_kept(X[:9], X, 5, mask))


def test_precomputed_distances_are_masked_and_graphs_refuse():
    X, mask = hostile.make("gaussian", 60, 3), some(60, 0.3)
    model = NearestNeighbors(metric="precomputed").fit(cdist(X, X))
    assert_same(model.kneighbors(cdist(X, X), where=mask)[1], nearest_kept(X, X, 5, mask)[1])
    with pytest.raises(ValueError, match="sparse graph"):
        model.kneighbors(sparse.csr_array(cdist(X, X)), where=mask)


@pytest.mark.parametrize("kind", [list, pd.Series, pd.array, Tensor.from_numpy])
def test_a_mask_may_be_any_sequence_of_booleans(kind):
    X, mask = hostile.make("gaussian", 60, 3), some(60, 0.5)
    found = NearestNeighbors().fit(X).kneighbors(X, where=kind(mask))
    assert_same(found, nearest_kept(X, X, 5, mask))


@pytest.mark.parametrize(
    "mask, message",
    [
        ([0, 1, 2, 3, 4, 5], "boolean mask.*int64"),
        (pd.array([True] * 5 + [None]), "boolean mask"),
        ([True] * 5, "each of the 6 fitted rows"),
        ([[True] * 6], "each of the 6 fitted rows"),
    ],
)
def test_a_mask_of_the_wrong_kind_is_refused(mask, message):
    model = NearestNeighbors().fit(np.eye(6))
    for search in (model.kneighbors, model.radius_neighbors):
        with pytest.raises(ValueError, match=message):
            search(np.eye(6), where=mask)


def test_a_mask_must_leave_enough_rows():
    model, mask = NearestNeighbors(n_neighbors=2).fit(np.eye(6)), np.arange(6) < 2
    assert model.kneighbors(np.eye(6)[5:], where=mask)[1].tolist() == [[0, 1]]
    for queries, k in [(np.eye(6), 3), (None, 2)]:
        with pytest.raises(ValueError, match="leaves 2 of the fitted rows, fewer than the 3"):
            model.kneighbors(queries, k, where=mask)
    assert not any(map(len, model.radius_neighbors(np.eye(6), 9, where=mask & False)[1]))
