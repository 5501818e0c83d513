"""All rows as queries, with each pair scored once."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpu import Tensor, config_context
from sklearn_gpu.algorithms.plan import PLANNER
from sklearn_gpu.algorithms.rows import Placement, Rows
from sklearn_gpu.algorithms.rows.matrix import Converted
from sklearn_gpu.algorithms.search import Index, find_neighbours
from sklearn_gpu.algorithms.search.same import are_the_rows
from sklearn_gpu.kernels.basic.metrics import Metric
from sklearn_gpu.kernels.codecs import FLOAT64, make_ladder
from sklearn_gpu.kernels.search.mutual import _phases
from sklearn_gpu.kernels.search.screened import Overflow
from sklearn_gpu.runtime import resolve_device
from tests import reference
from tests.plans import budget, forcing
from tests.tools import assert_equal, launches, random


class LeavesEveryThird(type(FLOAT64)):
    def mutual(self, search, segment, top, budget):
        make_ladder(search, (FLOAT64,), budget=budget)(segment.rows, segment, top)
        left = np.arange(0, len(segment.rows), 3, dtype=np.int32)[::-1].copy()
        for found in top:
            spoiled = found.numpy().copy()
            spoiled[left] = -1
            found.upload(spoiled)
        return Overflow(Tensor.from_numpy(left), Tensor.from_numpy(np.int32([len(left)])))


def mutually(*first_codecs):
    def revise(plan):
        if plan.job.task != "nearest":
            return plan
        return plan._replace(route="mutual", codecs=first_codecs + plan.codecs)

    return PLANNER.revised(revise)


@pytest.mark.parametrize("place", [np.asarray, Tensor.from_numpy])
def test_the_rows_that_a_codec_leaves_go_down_the_ladder(place, set_slice_bytes):
    X = random((300, 5)).round()
    set_slice_bytes(2**13)
    index, planner = Index(place(X), resolve_device()), mutually(LeavesEveryThird())
    others, with_own = (find_neighbours(index, Q, 7, planner) for Q in (None, place(X)))
    assert_equal(others, reference.nearest_others(X, 7))
    assert_equal(with_own, reference.nearest(X, X, 7))
    assert {type(each) for each in others + with_own} == {type(place(X))}


@pytest.fixture
def gpu_form(every_form):
    if every_form.kind != "gpu":
        pytest.skip("a product's vector form scores a pair for its query alone")
    return every_form


def with_copies(X):
    X[::5], X[1::50] = X[0], 0
    return X


def with_outliers(X):
    X[::97] *= 1e12
    X[1::97] *= 1e-20
    return X


@pytest.mark.parametrize(
    ("shape", "k", "change"),
    [
        ((1024, 3), 1, np.copy),
        ((1025, 20), 15, np.copy),  # The last panel has fewer than k rows.
        ((1500, 1), 70, lambda X: np.sort(X, axis=0)),
        ((1100, 200), 5, lambda X: X + 1000),
        ((1300, 460), 3, np.copy),
        ((1700, 9), 10, with_copies),
        ((1200, 9), 4, with_outliers),
        ((2100, 4), 31, np.round),
    ],
)
def test_a_product_finds_each_row_s_nearest(gpu_form, shape, k, change):
    X = change(random(shape))
    with launches() as seen:
        found = find_neighbours(Index(X, gpu_form, algorithm="brute"), None, k, mutually())
    assert_equal(found, reference.nearest_others(X, k))
    assert "screen_band" in [name for name, _, _ in seen]


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_directions_are_those_of_the_usual_search(gpu_form, metric):
    X = with_copies(random((1100, 7), "f8"))
    index = Index(X, gpu_form, Metric(metric), "brute")
    usual = find_neighbours(index, X, 6, forcing("nearest", route="pairs"))
    assert_equal(find_neighbours(index, X, 6, mutually()), usual)


@pytest.mark.parametrize("k", [2, 64, 200])
def test_tidy_rows_need_no_other_search(gpu_form, k):
    with launches() as seen:
        find_neighbours(Index(random((2560, 8)), gpu_form), None, k, mutually())
    assert "screen" not in [name for name, _, _ in seen]


@pytest.mark.parametrize("n_first", [1, 2, 5])
def test_the_phases_hold_each_offset_once(n_first):
    for n_panels in range(1, 100):
        offsets = [each for bands in _phases(n_panels, n_first) for band in bands for each in band]
        assert sorted(offsets) == list(range(n_panels))


def test_without_room_for_the_lists_rows_are_searched_in_turn(gpu_form):
    X = random((1500, 4))
    with config_context(memory_limit=4 * 2**20), launches() as seen:
        found = find_neighbours(Index(X, gpu_form), None, 3, mutually())
    assert_equal(found, reference.nearest_others(X, 3))
    assert "screen_band" not in [name for name, _, _ in seen]


def fitted(X):
    return Rows(X, Placement(True, X.shape[0]), budget())


@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 1), "f4"), ((3000, 7), "f8"), ((66_000, 65), "f4")]
)
@pytest.mark.parametrize("place", [np.copy, Tensor.from_numpy, lambda X: Converted(X.T.copy().T)])
def test_one_changed_value_tells_queries_from_the_rows(shape, dtype, place):
    X = random(shape, dtype)
    rows = fitted(X)
    assert are_the_rows(place(X), rows)
    for position, value in [(0, 7), (X.size // 2, np.nan), (-1, np.nextafter(X.flat[-1], np.inf))]:
        changed = X.copy()
        changed.flat[position] = value
        assert not are_the_rows(place(changed), rows)


def test_queries_of_another_kind_are_not_the_rows():
    X = random((40, 3))
    for queries in (X[:-1], X.astype("f8"), sparse.csr_array(X)):
        assert not are_the_rows(queries, fitted(X))
    assert not are_the_rows(X, fitted(Tensor.from_numpy(X)))
