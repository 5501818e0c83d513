"""A dead worker changes no result."""

import itertools
import os
import signal

import numpy as np
import pytest

pytest.importorskip("distributed")


import sklearn_gpu
from sklearn_gpu.distributed import (
    KMeans,
    KNeighborsClassifier,
    shards,
)
from tests import hostile
from tests.distributed.common import (
    assert_computes_to,
    assert_same_fit,
    spread,
)

X = hostile.make("gaussian", 2000, 16, "float32")
LONG = {"n_clusters": 5, "init": X[:5], "max_iter": 8, "tol": 0}
SHORT = LONG | {"max_iter": 1}


def test_a_worker_is_killed_in_mid_fit(client, monkeypatch):
    rows, weights, y = spread(client, X, (500,) * 4), np.arange(2000) % 5 / 3, np.arange(2000) % 3
    earlier, classifier = KMeans(**SHORT).fit(rows), KNeighborsClassifier().fit(rows, y)
    victim, process_id = min(client.run(os.getpid).items())
    rounds, combine = itertools.count(), shards.combine_on_workers

    def kill_while_tasks_run(*arguments):
        if next(rounds) == 5:
            os.kill(process_id, getattr(signal, "SIGKILL", signal.SIGTERM))
        return combine(*arguments)

    monkeypatch.setattr(shards, "combine_on_workers", kill_while_tasks_run)
    model = KMeans(**LONG).fit(rows, sample_weight=weights)

    assert victim not in client.nthreads()
    assert_same_fit(model, sklearn_gpu.KMeans(**LONG).fit(X, sample_weight=weights))
    assert_same_fit(earlier, sklearn_gpu.KMeans(**SHORT).fit(X))
    expected = sklearn_gpu.KNeighborsClassifier().fit(X, y).predict(X[:50])
    assert_computes_to(classifier.predict(X[:50]), expected)
    client.wait_for_workers(2, timeout=60)
