"""The one loop takes any reduction, and the merges don't care how the rows were parted."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpu import Tensor
from sklearn_gpu.algorithms.pairs import Reduction, reduce_pairs
from sklearn_gpu.algorithms.rows import Placement
from sklearn_gpu.algorithms.search import Index
from sklearn_gpu.kernels.codecs import lists_within
from sklearn_gpu.kernels.search.balls import Balls, Lists, merge_lists
from sklearn_gpu.kernels.search.merge import Found, make_merge_kernel
from tests.plans import forcing, in_slices
from tests.reference import assert_same, squared_distances
from tests.tools import launches, on_host, random, variant


class Count(Reduction):
    """How many rows are within a squared distance of 1."""

    def __init__(self, n_queries):
        self.counts = np.full(n_queries, -1)

    def start(self, x):
        return np.zeros(len(x.rows), int)

    def limit(self, kept, x):
        return 1.0

    def insert(self, x, y, limit):
        yield (squared_distances(x.rows.numpy(), y.rows.numpy()) <= limit).sum(axis=1)

    def merge(self, kept, found):
        return kept + found

    def finish(self, kept, x):
        self.counts[x.start : x.stop] = kept


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, Tensor.from_numpy])
@pytest.mark.parametrize(("slices", "per_pass"), [((50, 90), None), ((7, 13), None), ((7, 13), 21)])
def test_a_new_reduction_meets_each_pair_once(container, slices, per_pass):
    Q, X, count = random((50, 2)), random((90, 2), seed=1), Count(50)
    queries, rows = (in_slices(container(each), n) for each, n in zip((Q, X), slices, strict=True))
    reduce_pairs(queries, rows, count, per_pass=per_pass)
    assert_same(count.counts, (squared_distances(Q, X) <= 1).sum(axis=1))


class ScreenedCount(Count):
    """The same, down the plan's ladder."""

    def __init__(self, n_queries, plan, budget):
        super().__init__(n_queries)
        self.search = partial(
            lists_within, metric=plan.job.metric, codecs=plan.codecs, budget=budget
        )

    def limit(self, kept, x):
        return Balls(np.arange(len(x.rows)), np.ones(len(x.rows)), are_rows=False)

    def insert(self, x, y, balls):
        for lists in self.search(x.rows, y, balls):
            yield np.bincount(lists.owners(), minlength=len(x.rows))


@pytest.mark.parametrize("placement", [Placement(True, 3000), Placement(False, 1280)])
def test_a_new_reduction_gets_an_index_and_its_screen(every_form, placement):
    Q, X, planner = random((50, 4)), random((3000, 4), seed=1), forcing("index", rows=placement)

    def search(resident):
        plan = resident.plan_search("within", Q, planner)
        count = ScreenedCount(len(Q), plan, resident.budget)
        reduce_pairs(resident.queries(Q, plan), resident.codes.rows(plan), count)
        return count.counts

    with launches() as seen:
        counts = Index(X, every_form, algorithm="brute", planner=planner).run(search, 0, planner)
    assert_same(counts, (squared_distances(Q, X) <= 1).sum(axis=1))
    assert "screen" in {name for name, _, _ in seen}


@pytest.mark.parametrize("has_float64", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_nearest_merge_in_any_order(every_form, seed, has_float64):
    rng, device = np.random.default_rng(seed), variant(has_float64=has_float64)
    keys = rng.choice([-2.5, -0.0, 0.0, 5e-324, 1.0, 1.5, np.inf, np.nan, -np.nan], (9, 30))
    k, owners, n_seen = int(rng.integers(1, 31)), rng.integers(4, size=30), 0
    best = tuple(Tensor.empty((9, k), of, device=device) for of in ("f8", "i8"))
    for rows in filter(len, (np.flatnonzero(owners == part) for part in range(4))):
        indices = rows[np.argsort(keys[:, rows], kind="stable")[:, :k]]
        lists = np.take_along_axis(keys, indices, 1), indices
        top = tuple(Tensor.from_numpy(np.ascontiguousarray(each), device=device) for each in lists)
        make_merge_kernel(device=device)(best, Found(top, 0, n_seen))
        n_seen += len(rows)
    expected = np.argsort(keys, kind="stable")[:, :k]
    np.testing.assert_equal(on_host(best), (np.take_along_axis(keys, expected, 1), expected))


@pytest.mark.parametrize("seed", range(10))
def test_lists_merge_in_any_order(seed):
    rng = np.random.default_rng(seed)
    distances, owners = rng.random((8, 30)), rng.integers(3, size=30)
    is_near = distances < rng.choice([0, 0.1, 0.9], (8, 1))

    def lists(marks):
        offsets = np.append(0, np.cumsum(marks.sum(axis=1)))
        return Lists(np.arange(8), offsets, distances[marks], np.nonzero(marks)[1]).without_empty()

    merged = merge_lists(*(lists(is_near & (owners == part)) for part in range(3)))
    assert_same(tuple(merged), tuple(lists(is_near)))
