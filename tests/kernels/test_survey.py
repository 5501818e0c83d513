"""The survey, which sets a CPU search's first limit."""

import numpy as np
import pytest

from sklearn_gpu import NearestNeighbors
from sklearn_gpu.kernels.search.lists import CandidateLists
from tests import hostile, reference
from tests.tools import assert_equal, cpu_only, launches, poison, random

pytestmark = cpu_only


def search(X, Q, k):
    """Return the neighbours, and the names of the kernels that found them."""
    model = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X)
    with launches() as seen:
        found = model.kneighbors(Q)
    return found, [name for name, _, _ in seen]


@pytest.mark.parametrize("name", hostile.NAMES)
@pytest.mark.parametrize(("dtype", "k"), [("float32", 1), ("float32", 10), ("float64", 23)])
def test_a_surveyed_search_is_exact(name, dtype, k):
    X, Q = hostile.make_with_queries(name, 2501, 41, 11, dtype)
    for byte in (0x00, 0xFF):
        poison(byte)
        found, names = search(X, Q, k)
        assert "survey" in names
        assert_equal(found, reference.nearest(Q, X, k))


@pytest.mark.parametrize("order", ["shuffled", "sorted", "interleaved"])
def test_a_survey_leaves_few_candidates_in_any_order(order, monkeypatch):
    n_rows, k, counts, fill = 4096, 10, [], CandidateLists.fill
    clusters = {
        "shuffled": np.random.default_rng(0).integers(32, size=n_rows),
        "sorted": np.arange(n_rows) * 32 // n_rows,
        "interleaved": np.arange(n_rows) % 32,
    }[order]
    X = random((n_rows, 12)) + 10 * random((32, 12), seed=1)[clusters]

    def counting_fill(lists, work, queries, *arguments):
        fill(lists, work, queries, *arguments)
        counts.append(work.counts[: len(queries.rows)])  # Nothing may be read during a recording.

    monkeypatch.setattr(CandidateLists, "fill", counting_fill)
    search(X, X[::41], k)
    (of_the_one_fill,) = counts
    assert k <= of_the_one_fill.numpy().mean() < 5 * k
