"""A process that fits many models holds on to a bounded amount."""

import gc
from unittest import mock

import numpy as np
import psutil
import pytest
from sklearn import cluster

from sklearn_gpu import (
    KMeans,
    KNeighborsClassifier,
    LocalOutlierFactor,
    MiniBatchKMeans,
    NearestNeighbors,
    clear_caches,
    engine,
    kmeans_plusplus,
)
from sklearn_gpu.runtime import resolve_device
from sklearn_gpu.runtime.memory import pool_of
from tests.production.jobs import data
from tests.tools import launches, stat

MIB = 2**20


def test_a_thousand_shapes():
    gc.collect()
    clear_caches()
    rng = np.random.default_rng(0)
    values = rng.random((2000, 40), np.float32)

    def fit_and_query(number):
        X = values[: 1000 + number, : rng.integers(1, 41)]
        k, Q = int(rng.integers(1, 40)), X[: 2 ** rng.integers(7) + rng.integers(9)]
        if number % 10 == 0:
            KMeans(k, init=X[:k], max_iter=1, tol=0).fit(X).predict(Q)
        else:
            NearestNeighbors(n_neighbors=k, p=1 if number % 5 == 1 else 2).fit(X).kneighbors(Q)

    before, programs, resident = stat("in_use"), set(), []
    for hundreds in range(10):
        with launches() as seen:
            for number in range(100):
                fit_and_query(100 * hundreds + number)
        programs |= {program for _, _, program in seen}
        resident.append(psutil.Process().memory_info().rss)
    allowed = 2 * pool_of(resolve_device()).idle_bytes + 128 * MIB  # 512 MiB on a CPU.
    assert stat("in_use") + stat("pooled") - before < allowed
    assert resident[-1] - resident[0] < 512 * MIB
    assert len(programs) < 100


ROWS = np.random.default_rng(0).random((6000, 19), np.float32)


def search(n_rows):
    NearestNeighbors().fit(ROWS[:n_rows]).kneighbors(ROWS[:300])


def clustering(cls, **parameters):
    return lambda n_rows: cls(8, init=ROWS[:8], max_iter=1, **parameters).fit(ROWS[:n_rows])


def plugin_clustering(n_rows):
    with engine.enabled(force=True, strict=True):
        clustering(cluster.KMeans)(n_rows)


FITS = {
    "search": search,
    "k-means": clustering(KMeans),
    "mini-batch": clustering(MiniBatchKMeans, batch_size=4096),
    "partial fit": lambda n_rows: MiniBatchKMeans(8, init=ROWS[:8]).partial_fit(ROWS[:n_rows]),
    "seeding": lambda n_rows: kmeans_plusplus(ROWS[:n_rows], 2, random_state=0),
    "plugin": plugin_clustering,
}


def driver_allocations_in(job):
    queue = resolve_device().queue
    with mock.patch.object(queue, "allocate", wraps=queue.allocate) as allocate:
        job()
    return allocate.call_count


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_a_repeated_fit_asks_the_driver_for_nothing(fit):
    gc.collect()
    clear_caches()
    assert driver_allocations_in(lambda: fit(6000)) > 0
    fit(6000)
    assert driver_allocations_in(lambda: fit(6000)) == 0


@pytest.mark.parametrize(
    "make",
    [
        NearestNeighbors,
        lambda: NearestNeighbors(metric="cosine"),
        lambda: NearestNeighbors(algorithm="kd_tree"),
        KNeighborsClassifier,
        lambda: LocalOutlierFactor(novelty=True),
        lambda: KMeans(40, max_iter=3),
        lambda: MiniBatchKMeans(4, max_iter=1),
    ],
)
def test_deleting_a_model_frees_its_memory_at_once(make):
    X, Q = data()
    gc.collect()
    clear_caches()
    before = stat("in_use")
    gc.disable()
    try:
        model = make().fit(X, np.arange(len(X)) % 3)
        for queries in (Q, Q[:2], Q[:2]):
            getattr(model, "predict" if hasattr(model, "predict") else "kneighbors")(queries)
        clear_caches()
        assert (stat("in_use") > before) == hasattr(model, "kneighbors")
        del model
        assert stat("in_use") == before
    finally:
        gc.enable()
