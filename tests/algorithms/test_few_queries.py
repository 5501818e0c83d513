"""Recorded searches answer for the queries of each call, never for those of an earlier one."""

import numpy as np
import pandas as pd
import pytest

import sklearn_gpu
from sklearn_gpu import NearestNeighbors, Tensor
from sklearn_gpu.algorithms.plan import PLANNER
from tests.plans import (
    planned,
)
from tests.reference import assert_same, nearest
from tests.tools import launches, on_host, poison, random, stat

pytestmark = pytest.mark.usefixtures("every_form")


@pytest.fixture
def X():
    rows = random((6000, 40))
    rows[3000:] = rows[7]  # More ties than a list has room for.
    return rows


def test_each_call_has_its_own_answer_and_only_the_first_chooses_launches(X):
    model = NearestNeighbors().fit(X)
    batches = [random((2, 40), seed=seed) / 9 + X[seed + 10] for seed in range(7)]
    found = [model.kneighbors(Tensor.from_numpy(batches[0]))]
    with launches() as seen:
        for Q in batches[1:]:
            poison(0xFF)
            found.append(model.kneighbors(Tensor.from_numpy(Q)))
    assert not seen
    for Q, answer in zip(batches, found, strict=True):
        assert_same(on_host(answer), nearest(Q, X, 5))


def test_a_replay_escalates_and_validates(X):
    model = NearestNeighbors().fit(X.astype(np.float64))
    for rows in ([0, 1], [2, 7], [7, 7], [3, 4], [7, 5], [6, 8]):
        Q = X[rows].astype(np.float64)
        assert_same(model.kneighbors(Q), nearest(Q, X, 5))
    for value, message in [(np.nan, "NaN"), (-np.inf, "infinity"), (1e151, "1e150")]:
        with pytest.raises(ValueError, match=message):
            model.kneighbors(np.where(np.arange(40) == 3, value, Q))
    assert_same(model.kneighbors(Q * 1e100), nearest(Q * 1e100, X, 5))


def test_few_queries_on_a_gpu_have_room_for_thousands_of_ties(every_form):
    if every_form.kind != "gpu":
        pytest.skip("a CPU's lists have no room to spare")
    X = random((200_000, 8))
    X[::80] = X[0]
    model = NearestNeighbors(algorithm="brute").fit(X)
    with launches() as seen:
        assert_same(model.kneighbors(X[:3]), nearest(X[:3], X, 5))
    assert [name for name, _, _ in seen].count("select_top") == 1


@pytest.mark.parametrize("n_features", [193, 448, 449])
def test_queries_that_stay_in_shared_memory_or_just_fail_to(n_features):
    X = random((9 * 128 - 1, n_features))
    assert_same(NearestNeighbors().fit(X).kneighbors(X[:3] + 1), nearest(X[:3] + 1, X, 5))


def test_huge_rows_do_not_hide_a_query_that_is_too_large(X):
    model = NearestNeighbors().fit(X[:3000].astype(np.float64) * 1e149)
    with pytest.raises(ValueError, match="1e150"):
        model.kneighbors(X[:1].astype(np.float64) * 1e150)


def test_recordings_go_with_the_caches(X):
    model = NearestNeighbors().fit(X)
    sklearn_gpu.clear_caches()
    before = stat("in_use")
    model.kneighbors(X[:3])
    sklearn_gpu.clear_caches()
    assert stat("in_use") <= before


@pytest.fixture
def primed():
    """A model without a tree, its rows, and queries like those that it last searched."""
    X, Q = random((3000, 130)), random((2, 130), seed=1)
    model = NearestNeighbors().fit(X)
    model.kneighbors(-Q)
    return model, X, Q


def test_queries_like_the_last_are_not_planned_again():
    X, Q, made = random((3000, 130)), random((2, 130), seed=1), []
    planner = PLANNER.revised(lambda plan: made.append(plan.route) or plan)
    model = planned(NearestNeighbors, planner)().fit(X)
    model.kneighbors(-Q)
    made.clear()
    assert_same(model.kneighbors(Q), nearest(Q, X, 5))
    assert_same(model.kneighbors(Q[::-1]), nearest(Q[::-1], X, 5))
    assert_same(on_host(model.kneighbors(Tensor.from_numpy(Q))), nearest(Q, X, 5))
    assert_same(model.kneighbors(Q, return_distance=False), nearest(Q, X, 5)[1])
    with pytest.raises(ValueError, match="NaN"):
        model.kneighbors(Q * np.nan)
    assert made == []
    model.kneighbors(Q[:1])
    assert made == ["replay"]


@pytest.mark.parametrize(
    ("change", "k"),
    [
        (lambda Q: Q, 6),
        (lambda Q: Q[:1], 5),
        (lambda Q: Q.astype("f8") + 1e-9, 5),
        (lambda Q: Q.astype("i4"), 5),
        (np.asfortranarray, 5),
    ],
)
@pytest.mark.parametrize("place", [np.asarray, Tensor.from_numpy])
def test_other_queries_are_not_mistaken_for_the_last(primed, change, k, place):
    model, X, Q = primed
    found = model.kneighbors(place(change(Q)), k)
    assert_same(tuple(map(np.asarray, found)), nearest(change(Q), X, k))


def test_a_repeat_still_misses_the_feature_names(primed):
    model, X, Q = primed
    model.fit(pd.DataFrame(X).add_prefix("x"))
    for _ in range(2):
        with pytest.warns(UserWarning, match="feature names"):
            model.kneighbors(Q)
