"""A process that fits many models holds on to a bounded amount."""

import gc

import numpy as np
import psutil
import pytest

from sklearn_gpu import (
    KMeans,
    KNeighborsClassifier,
    LocalOutlierFactor,
    MiniBatchKMeans,
    NearestNeighbors,
    clear_caches,
)
from sklearn_gpu.runtime import resolve_device
from sklearn_gpu.runtime.memory import idle_bytes_allowed
from tests.production.jobs import data
from tests.tools import launches, stat

MIB = 2**20


def test_a_thousand_shapes():
    rng = np.random.default_rng(0)
    values = rng.random((2000, 40), np.float32)

    def fit_and_query(number):
        X = values[: 1000 + number, : rng.integers(1, 41)]
        k, Q = int(rng.integers(1, 40)), X[: 2 ** rng.integers(7) + rng.integers(9)]
        if number % 10 == 0:
            KMeans(k, init=X[:k], max_iter=1, tol=0).fit(X).predict(Q)
        else:
            NearestNeighbors(n_neighbors=k, p=1 if number % 5 == 1 else 2).fit(X).kneighbors(Q)

    gc.collect()
    clear_caches()
    before, programs, resident = stat("in_use"), set(), []
    for hundreds in range(10):
        with launches() as seen:
            for number in range(100):
                fit_and_query(100 * hundreds + number)
        programs |= {program for _, _, program in seen}
        resident.append(psutil.Process().memory_info().rss)
    # A GPU may keep a share of its memory. That is the same bound, for the pool and the closures.
    allowed = max(512 * MIB, 2 * idle_bytes_allowed(resolve_device()) + 128 * MIB)
    assert stat("in_use") + stat("pooled") - before < allowed
    assert resident[-1] - resident[0] < 512 * MIB
    assert len(programs) < 100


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
