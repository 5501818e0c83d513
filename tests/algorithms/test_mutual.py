"""All rows as queries, with each pair scored once."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpu import Tensor
from sklearn_gpu.algorithms.plan import PLANNER
from sklearn_gpu.algorithms.rows import Placement, Rows
from sklearn_gpu.algorithms.rows.matrix import Converted
from sklearn_gpu.algorithms.search import Index, find_neighbours
from sklearn_gpu.algorithms.search.same import are_the_rows
from sklearn_gpu.kernels.codecs import FLOAT64, make_ladder
from sklearn_gpu.kernels.search.screened import Overflow
from sklearn_gpu.runtime import resolve_device
from tests import reference
from tests.plans import budget
from tests.tools import assert_equal, random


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
