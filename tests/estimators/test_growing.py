"""`partial_fit` gives the bits of one fit, for work in proportion to the rows added."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import neighbors

import sklearn_gpu
from sklearn_gpu import NearestNeighbors, Tensor
from sklearn_gpu.estimators import growing
from tests import hostile, marks
from tests.plans import planned, recording
from tests.reference import assert_same, nearest

N_FIRST = 1500


def grown(X, sizes=(1, 7, 30), first=np.asarray, added=np.asarray, **parameters):
    """So few rows are added that they stay a tail for the first search."""
    model = NearestNeighbors(**parameters).fit(first(X[: -sum(sizes)]))
    for rows in np.split(X[-sum(sizes) :], np.cumsum(sizes)[:-1]):
        assert model.partial_fit(added(rows)) is model
    return model


@pytest.fixture
def never_joined(monkeypatch):
    monkeypatch.setattr(growing, "joining_pays", lambda *question: False)


def assert_same_searches(model, whole, Q):
    radius = float(np.median(whole.kneighbors(Q)[0][:, -1]))
    for queries in (Q, Q[:1], None):
        assert_same(model.kneighbors(queries), whole.kneighbors(queries))
        found = (m.radius_neighbors(queries, radius, sort_results=True) for m in (model, whole))
        for ours, expected in zip(*found, strict=True):
            assert_same(tuple(ours), tuple(expected))


@marks.every_form
@pytest.mark.parametrize("name", hostile.GENERATORS)
def test_a_tail_gives_the_bits_of_one_fit(name, never_joined):
    X, Q = hostile.make_with_queries(name, N_FIRST, 20, 6, "float32")
    model = grown(X)
    assert_same(model.kneighbors(Q), nearest(Q, X, 5))
    assert_same(model.kneighbors(X[-40:]), nearest(X[-40:], X, 5))
    assert "_grown" in vars(model)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"algorithm": "kd_tree"}, *({"metric": m} for m in ("cosine", "manhattan", "hamming"))],
    ids=str,
)
def test_every_kind_of_search_sees_the_tail(parameters, never_joined):
    X = np.random.default_rng(0).integers(1, 6, (400, 4)).astype("float32")
    assert_same_searches(grown(X, **parameters), NearestNeighbors(**parameters).fit(X), X[-9:])


@pytest.mark.parametrize("joins", [False, True])
@pytest.mark.parametrize(
    "first, added",
    [
        (np.float32, lambda rows: rows.tolist()),
        (np.float32, sparse.coo_matrix),
        (sparse.csr_array, np.uint8),
        (lambda rows: Tensor.from_numpy(np.float32(rows)), np.asarray),
        (np.asarray, Tensor.from_numpy),
    ],
)
def test_added_rows_may_be_of_another_kind(first, added, joins, monkeypatch):
    monkeypatch.setattr(growing, "joining_pays", lambda *question: joins)
    X = np.random.default_rng(0).integers(9, size=(300, 5)).astype("float64")
    model = grown(X, first=first, added=added)
    assert_same(model.kneighbors(X[-9:]), nearest(X[-9:], X, 5))
    assert ("_grown" in vars(model)) != joins
    assert_same(pickle.loads(pickle.dumps(model)).kneighbors(X[-9:]), nearest(X[-9:], X, 5))


def test_added_rows_keep_their_precision_and_scale():
    X = hostile.make("gaussian", 300, 4, "float32")
    added = np.vstack([X[:2] + np.float64(1e-12), X[:2] * np.float64(1e140)])
    model, both = NearestNeighbors().fit(X).partial_fit(added), np.vstack([X, added])
    assert_same(model.kneighbors(added), nearest(added, both, 5))
    assert_same(model._fit_X, both)


def test_additions_index_only_their_own_rows_and_searches_end_up_with_one_index():
    planner, plans = recording()
    X = hostile.make("gaussian", 20_500, 20, "float32")
    model = planned(NearestNeighbors, planner)().fit(X[:20_000])
    plans.clear()
    for rows in np.split(X[20_000:], 50):
        model.partial_fit(rows)
    assert [plan.job.rows.n_rows for plan in plans] == [10] * 50
    assert len(model._grown.added) <= 6
    for _ in range(10):
        plans.clear()
        found = model.kneighbors(X[-3:])
        assert_same(found, nearest(X[-3:], X, 5))
    assert [plan.job.rows.n_rows for plan in plans] == [len(X)]


def test_a_repeated_search_sees_each_addition():
    X = hostile.make("gaussian", 5000, 20, "float32")
    model, query = NearestNeighbors().fit(X), X[:1] + 1
    for _ in range(2):
        model.kneighbors(query)
    assert model.partial_fit(query).kneighbors(query)[1][0, 0] == len(X)


def test_a_mapped_file_is_never_copied_and_added_rows_always_are(tmp_path):
    X = hostile.make("gaussian", 600, 4)
    first, added = (
        np.lib.format.open_memmap(tmp_path / name, "w+", X.dtype, (300, 4)) for name in "ab"
    )
    first[:], added[:] = X[:300], X[300:]
    model = NearestNeighbors().fit(first).partial_fit(added)
    added[:] = 0
    assert_same_searches(model, NearestNeighbors().fit(X), X[-5:])
    assert np.shares_memory(model._grown.first, first)


@pytest.mark.parametrize(
    "rows, message",
    [
        ([[np.nan, 0]], "NaN"),
        ([[np.inf, 0]], "infinity"),
        ([[1e200, 0]], "rescale"),
        ([[0, 0, 0]], "3 features"),
        (np.empty((0, 2)), "0 sample"),
    ],
)
def test_a_refused_addition_changes_nothing(rows, message):
    X = hostile.make("gaussian", 300, 2)
    model = grown(X)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(rows)
    assert model.n_samples_fit_ == len(X)
    assert_same(model.kneighbors(X[-9:]), nearest(X[-9:], X, 5))


def test_an_interrupted_addition_or_join_changes_nothing(monkeypatch):
    X = hostile.make("gaussian", 300, 2)
    model = grown(X, sizes=[100])

    def interrupt(matrices):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(growing, "_stacked", interrupt)
        for call in (model.partial_fit, model.kneighbors):
            with pytest.raises(KeyboardInterrupt):
                call(X)
    assert_same(model.kneighbors(X[-9:]), nearest(X[-9:], X, 5))


def test_a_search_finds_no_row_twice_if_another_thread_joins_them(never_joined, monkeypatch):
    X = hostile.make("gaussian", 300, 2)
    model, new_index = grown(X), NearestNeighbors._new_index

    def join_meanwhile(self, rows, device):
        assert_same(self._fit_X, X)
        return new_index(self, rows, device)

    monkeypatch.setattr(NearestNeighbors, "_new_index", join_meanwhile)
    assert_same(model.kneighbors(X[-9:]), nearest(X[-9:], X, 5))


def test_a_search_finishes_a_join_that_stopped_before_its_last_step():
    X = hostile.make("gaussian", 300, 2)
    model = grown(X, sizes=[100])
    model._fit_X = model._grown.joined()
    assert_same(model.kneighbors(X[-9:]), nearest(X[-9:], X, 5))
    assert "_grown" not in vars(model)


def test_a_fit_forgets_the_additions_unless_it_fails():
    X = hostile.make("gaussian", 300, 2)
    model = grown(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan)
    assert_same(model.kneighbors(X[-9:]), nearest(X[-9:], X, 5))
    assert_same(grown(X).fit(X[:50]).kneighbors(X[-9:]), nearest(X[-9:], X[:50], 5))


def test_other_code_sees_all_the_rows():
    X = hostile.make("gaussian", 300, 2)
    expected = nearest(X[-9:], X, 5)[1]
    for copy in (sklearn_gpu.to_sklearn, NearestNeighbors().fit, neighbors.NearestNeighbors().fit):
        assert_same(copy(grown(X)).kneighbors(X[-9:])[1], expected)
    assert grown(X).kneighbors_graph().shape == (300, 300)


def test_the_first_addition_is_a_fit_and_later_ones_check_the_columns():
    table = pd.DataFrame(hostile.make("gaussian", 20, 2), columns=["a", "b"])
    model = NearestNeighbors().partial_fit(table).partial_fit(table)
    assert model.kneighbors(table[:1], 2)[1].tolist() == [[0, 20]]
    with pytest.raises(ValueError, match="same order"):
        model.partial_fit(table[["b", "a"]])


def test_precomputed_distances_are_refused():
    with pytest.raises(ValueError, match="precomputed"):
        NearestNeighbors(metric="precomputed").fit(np.ones((6, 6))).partial_fit(np.ones((6, 6)))


def test_additions_keep_to_the_memory_limit(never_joined):
    X = hostile.make("gaussian", 60_000, 32, "float32")
    with sklearn_gpu.config_context(memory_limit=2**22):
        assert_same(grown(X, [25_000]).kneighbors(X[-9:]), nearest(X[-9:], X, 5))
