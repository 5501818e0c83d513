"""The estimators leave the scheduler and the process as they found them."""

import gc
import itertools
import os
import signal
import time
from copy import deepcopy

import numpy as np
import pytest

pytest.importorskip("distributed")

import dask
import dask.array as da
from distributed import Client, stealing

from sklearn_gpu.distributed import KMeans, NearestNeighbors, pinning, shards, workers
from tests import hostile
from tests.distributed.common import eventually, n_shards, spread

X = hostile.make("gaussian", 400, 16, "float32")


def _scheduler_state(dask_scheduler):
    extras = [deepcopy(worker.extra) for worker in dask_scheduler.workers.values()]
    clients = set(dask_scheduler.clients)
    return set(stealing.fast_tasks), set(dask_scheduler.plugins), extras, clients


def state(client):
    """The cluster's scheduler is in this process."""
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    variables = os.environ | {"PYTEST_CURRENT_TEST": ""}
    process = deepcopy(dask.config.config), dask.get_annotations(), variables, handlers
    return client.run_on_scheduler(_scheduler_state), process


def is_pinning():
    return pinning.PREFIX in stealing.fast_tasks


def holds_no_rows(client):
    gc.collect()
    return n_shards(client) == 0


@pytest.fixture
def before(client):
    eventually(lambda: not is_pinning())
    return state(client)


def k_means():
    return KMeans(3, init=X[:3], max_iter=3, tol=0)


def test_nothing_is_left_when_a_fit_returns(client, before):
    model = k_means().fit(X)
    assert state(client) == before
    model.score(X), NearestNeighbors().fit(X)
    assert state(client) == before


def test_a_search_is_pinned_until_its_tasks_end(client, before, tmp_path):
    model, go = NearestNeighbors().fit(X), tmp_path / "go"

    def late_queries():
        eventually(go.exists)
        return X[:3]

    queries = da.from_delayed(dask.delayed(late_queries)(), X[:3].shape, X.dtype)
    try:
        _, indices = model.kneighbors(queries)
        time.sleep(0.2)
        assert is_pinning()
    finally:
        go.touch()
    assert indices[:, 0].compute().tolist() == [0, 1, 2]
    eventually(lambda: state(client) == before)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_nothing_is_left_after_an_interrupt(client, before, monkeypatch, error):
    rounds, combine = itertools.count(), shards.combine_on_workers

    def fail_while_tasks_run(*arguments):
        assert is_pinning()
        if next(rounds) == 2:
            raise error
        return combine(*arguments)

    monkeypatch.setattr(shards, "combine_on_workers", fail_while_tasks_run)
    with pytest.raises(error):
        k_means().fit(X)
    eventually(lambda: state(client) == before and holds_no_rows(client))


def test_nothing_is_left_after_a_workers_error(client, before):
    with pytest.raises(ValueError, match="NaN"):
        k_means().fit(spread(client, np.where(X > 3, np.nan, X)))
    eventually(lambda: state(client) == before and holds_no_rows(client))


def test_a_call_holds_until_its_client_goes(client, before):
    with Client(client.cluster, set_as_default=False) as other:
        other.run_on_scheduler(pinning._begin, "a call that never ends", other.id)
        k_means().fit(X)
        assert is_pinning()
    eventually(lambda: state(client) == before)


def test_choosing_a_gpu_leaves_no_record_and_no_client(client, before):
    def seat_afresh():
        workers._seats.clear()
        return workers._seat()

    found = [client.submit(seat_afresh, workers=[name], pure=False) for name in client.nthreads()]
    assert sorted(client.gather(found)) == [0, 1]
    eventually(lambda: state(client) == before)
