"""Answers don't depend on how the work is cut up, and the pieces cost no memory."""

import gc

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpu import KMeans, NearestNeighbors, clear_caches, config_context, kmeans_plusplus
from sklearn_gpu.runtime import resolve_device
from tests import reference
from tests.plans import (
    index_plan,
)
from tests.tools import (
    allocations_in,
    assert_equal,
    cpu_only,
    host_peak,
    poison,
    random,
    stat,
    variant,
)

pytestmark = pytest.mark.usefixtures("in_turn")

X = random((5300, 8)).round(1)  # Rounded, so that distances tie across slices.
WEIGHTS = np.random.default_rng(1).uniform(size=len(X))
# No row is near the last two, so their clusters start empty.
CENTRES = np.vstack([X[:4], X[:2] + 100])
SMALL_SLICE = 1024 * X[0].nbytes


def neighbours(rows):
    model = NearestNeighbors(n_neighbors=5).fit(rows)
    return *model.kneighbors(rows[:9]), *model.kneighbors(rows[:3], 1500)


def own_neighbours(rows):
    return NearestNeighbors(n_neighbors=3).fit(rows[:150]).kneighbors()


def clustering(rows):
    model = KMeans(6, init=CENTRES, max_iter=4).fit(rows, sample_weight=WEIGHTS)
    fitted = model.cluster_centers_, model.labels_, model.inertia_, model.n_iter_
    return *fitted, model.predict(rows), model.transform(rows), model.score(rows)


def seeding(rows):
    return kmeans_plusplus(rows, 6, sample_weight=WEIGHTS, random_state=0)


every_job = pytest.mark.parametrize("job", [neighbours, own_neighbours, clustering, seeding])


@every_job
def test_same_bits_in_small_slices(every_form, set_slice_bytes, job):
    expected = job(X)
    for n_bytes in (SMALL_SLICE, SMALL_SLICE // 8):
        set_slice_bytes(n_bytes)
        assert not index_plan(sparse.csr_array(X)).rows.stays
        assert_equal(job(X), expected)
        assert_equal(job(sparse.csr_array(X)), expected)


@every_job
def test_same_bits_after_work_buffers_are_poisoned(every_form, job):
    clear_caches()
    with config_context(fast_alloc=False):
        expected = job(X)
    for byte in (0xFF, 0x7F):
        poison(byte)
        assert_equal(job(X), expected)


@cpu_only
@pytest.mark.parametrize("width", [4, 8, 16])
def test_same_bits_at_every_vector_width(width):
    jobs = neighbours, clustering, seeding
    expected = [job(X) for job in jobs]
    with config_context(device=variant(vector_width=width, is_x86=False, compute_units=width - 1)):
        for job, answers in zip(jobs, expected, strict=True):
            assert_equal(job(X), answers)


def warm_allocations(job):
    job()
    return allocations_in(job)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_nothing_is_allocated_per_slice(set_slice_bytes, container):
    set_slice_bytes(SMALL_SLICE)
    rows, twice = container(X), container(np.vstack([X, X]))
    search, means = NearestNeighbors().fit(rows), KMeans(3, max_iter=1).fit(rows)
    jobs = {
        "kneighbors": lambda data: search.kneighbors(data[::600]),
        "large k": lambda data: search.kneighbors(data[::600], 700),
        "fit": KMeans(3, max_iter=2, random_state=0).fit,
        **{name: getattr(means, name) for name in ("predict", "transform", "score")},
    }
    for name, job in jobs.items():
        few, many = (warm_allocations(lambda: job(data)) for data in (rows, twice))  # noqa: B023
        assert 0 < few == many, name


def test_nothing_is_allocated_per_iteration_or_seed():
    short, long = (KMeans(6, init=CENTRES, max_iter=n, tol=0) for n in (2, 12))
    assert warm_allocations(lambda: short.fit(X)) == warm_allocations(lambda: long.fit(X))
    assert long.n_iter_ == 12
    assert warm_allocations(lambda: kmeans_plusplus(X, 3)) == warm_allocations(
        lambda: kmeans_plusplus(X, 20)
    )


@pytest.mark.parametrize("task", ["search", "cluster"])
def test_wide_sparse_rows_are_never_all_dense(set_slice_bytes, task):
    rows = sparse.random_array((2000, 8000), density=1e-3, format="csr", dtype="f4", rng=0)
    dense_bytes = 2000 * 8000 * 4
    gc.collect()
    set_slice_bytes(2**20)
    before = stat("in_use")
    with host_peak() as peak:
        if task == "search":
            found = NearestNeighbors().fit(rows).kneighbors(rows[:2])
        else:
            labels = (model := KMeans(2, max_iter=2, random_state=0).fit(rows)).labels_
        on_host = peak()
    on_device = stat("peak") - before
    assert max(on_host, on_device) < dense_bytes / 4, resolve_device()
    if task == "search":
        assert_equal(found, reference.nearest(rows[:2].toarray(), rows.toarray(), 5))
    else:
        assert_equal(labels[:50], reference.assign(rows[:50].toarray(), model.cluster_centers_)[0])
