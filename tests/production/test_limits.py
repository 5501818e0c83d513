"""The stated limits are refused at once, and work and memory grow only as the job does."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpu import (
    KMeans,
    MiniBatchKMeans,
    NearestNeighbors,
    Tensor,
    clear_caches,
    kmeans_plusplus,
    pairwise_distances_argmin_min,
)
from sklearn_gpu.runtime import resolve_device
from tests.plans import (
    PRUNED,
    planned,
)
from tests.reference import assert_same, nearest
from tests.tools import host_peak, launches, random, stat

MOST_ROWS, MOST_FEATURES, MOST_AXES = 2**31 - 2**16, 2**21, 8

CALLS = {
    "neighbours": lambda X: NearestNeighbors(n_neighbors=1).fit(X),
    "cosine": lambda X: NearestNeighbors(n_neighbors=1, metric="cosine").fit(X),
    "k-means": lambda X: KMeans(1).fit(X),
    "mini-batch": lambda X: MiniBatchKMeans(1).fit(X),
    "seeding": lambda X: kmeans_plusplus(X, 1),
    "argmin": lambda X: pairwise_distances_argmin_min(X, X),
}
TOO_LARGE = {
    "rows": (lambda: np.broadcast_to(np.float32(1), (MOST_ROWS + 1, 1)), MOST_ROWS),
    "features": (lambda: np.broadcast_to(np.float32(1), (9, MOST_FEATURES + 1)), MOST_FEATURES),
    "sparse": (lambda: sparse.csr_array((9, MOST_FEATURES + 1)), MOST_FEATURES),
    "tensor": (lambda: Tensor.from_numpy([1]).broadcast_to((MOST_ROWS + 1, 1)), MOST_ROWS),
}


def assert_refused_at_once(call, X, message):
    clear_caches()
    with host_peak() as peak:
        with launches() as seen, pytest.raises(ValueError, match=message):
            call(X)
        assert peak() < 2**20
    assert (seen, stat("peak")) == ([], stat("in_use"))


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize(("make", "limit"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_too_large_a_matrix(call, make, limit):
    assert_refused_at_once(call, make(), f"{limit:,}")


def test_too_many_queries():
    X, too_many = random((9, 1)), TOO_LARGE["rows"][0]()
    search, clusters = NearestNeighbors().fit(X), KMeans(2).fit(X)
    for call in (search.kneighbors, search.radius_neighbors, clusters.predict, clusters.transform):
        assert_refused_at_once(call, too_many, f"{MOST_ROWS:,}")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_most_features_work(metric):
    X = np.zeros((3, MOST_FEATURES), np.float32)
    X[:, 0], X[:, -1] = 1, [0, 5, 1]
    model = NearestNeighbors(n_neighbors=3, metric=metric).fit(X)
    assert model.kneighbors(X[:1])[1].tolist() == [[0, 2, 1]]


def test_k_is_limited_only_by_the_rows():
    X = random((70_000, 3))
    model = NearestNeighbors(n_neighbors=len(X)).fit(X)
    assert_same(model.kneighbors(X[:2]), nearest(X[:2], X, len(X)))
    assert_refused_at_once(lambda Q: model.kneighbors(Q, 10**12), X, "n_neighbors")


def test_tensor_rank():
    assert Tensor.empty((1,) * MOST_AXES, "f4").T.numpy().ndim == MOST_AXES
    with pytest.raises(ValueError, match=f"at most {MOST_AXES}"):
        Tensor.empty((1,) * (MOST_AXES + 1), "f4")


GROWING = {
    "rows": lambda X: NearestNeighbors(algorithm="brute").fit(X).kneighbors(X[:500]),
    "queries": lambda X: NearestNeighbors(algorithm="brute").fit(X[:2000]).kneighbors(X),
    # Left to the plan, only the larger would keep bounds.
    "k-means": lambda X: planned(KMeans, PRUNED)(64, max_iter=3, random_state=0).fit(X),
}


@pytest.mark.parametrize("job", GROWING.values(), ids=GROWING)
def test_ten_times_the_rows(job):
    """Beyond its fixed buffers, a job takes a packed copy and a few numbers for each row."""
    X = random((100_000, 32))

    def cost(rows):
        clear_caches()
        before = stat("in_use")
        with launches() as seen:
            job(rows)
        return len(seen), stat("peak") - before

    (few_launches, small_peak), (many_launches, large_peak) = cost(X[:10_000]), cost(X)
    assert many_launches <= 11 * few_launches
    assert large_peak <= 12 * small_peak
    # A slice of queries, and any of a GPU's, is not yet at its full size with so few rows.
    if resolve_device().kind == "cpu" and job is not GROWING["queries"]:
        assert large_peak - small_peak <= 3 * X.nbytes
