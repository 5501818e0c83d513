"""Each worker of a host takes a GPU of its own. The GPUs here are made up."""

import importlib
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

pytest.importorskip("distributed")

from sklearn_gpu import config_context
from sklearn_gpu.distributed import workers
from sklearn_gpu.runtime import discovery, get_config
from tests.tools import variant

GPUS = [variant(backend="cuda", kind="gpu", index=i, has_float64=True) for i in range(3)]


def scheduler_with(*addresses):
    return Mock(workers={name: SimpleNamespace(host=name.split(":")[0]) for name in addresses})


def seats(scheduler, view=()):
    return [workers.take_seat(address, view, scheduler) for address in scheduler.workers]


def test_each_host_numbers_its_workers_and_they_keep_their_numbers():
    scheduler = scheduler_with("a:1", "b:1", "a:2", "a:3", "b:2")
    assert seats(scheduler) == seats(scheduler) == [0, 0, 1, 2, 1]


def test_a_replacement_takes_the_dead_workers_number():
    scheduler = scheduler_with("a:1", "a:2", "a:3")
    seats(scheduler)
    del scheduler.workers["a:2"]
    scheduler.workers |= scheduler_with("a:4").workers
    assert seats(scheduler) == [0, 2, 1]


def test_workers_that_were_each_given_an_order_take_their_first():
    scheduler = scheduler_with("a:1", "a:2")
    assert workers.take_seat("a:1", ("0,1",), scheduler) == 0
    assert workers.take_seat("a:2", ("1,0",), scheduler) == 0


@pytest.mark.parametrize(
    "asked, own_setting, expected",
    [
        ("auto", "auto", [0, 1, 2, 0]),
        ("gpu", "cpu", [0, 1, 2, 0]),
        ("auto", "cuda", [0, 1, 2, 0]),
        ("auto", "cuda:2", [2] * 4),
        ("cuda:1", "auto", [1] * 4),
        (GPUS[0], "auto", [0] * 4),
    ],
)
def test_a_name_without_a_number_is_shared_out(monkeypatch, asked, own_setting, expected):
    # The same cards through a second back end must not count twice.
    listed = {"cuda": GPUS, "opencl": [variant(backend="opencl", kind="gpu")], "dpctl": []}
    monkeypatch.setattr(discovery, "_probe", lambda backend: (listed[backend], ""))
    monkeypatch.setattr(discovery, "_find", discovery._find.__wrapped__)
    monkeypatch.setattr(discovery, "_opens", lambda device: True)
    monkeypatch.setattr(workers, "_seat", iter(range(4)).__next__)
    with config_context(device=own_setting):
        assert [workers.own_device(asked) for _ in range(4)] == [GPUS[i] for i in expected]


def on_each_worker(client, task):
    return client.gather([client.submit(task, workers=[w], pure=False) for w in client.nthreads()])


def test_real_workers_agree_on_their_numbers(client):
    assert sorted(on_each_worker(client, workers._seat)) == [0, 1]


def test_the_clients_settings_reach_the_workers(client):
    with config_context(memory_limit=2**30, progress=True):
        task = workers.on_worker_device(get_config)
    settings = [(got["memory_limit"], got["progress"]) for got in on_each_worker(client, task)]
    assert settings == [(2**30, False)] * 2


def test_without_dask_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"pip install 'dask\[array\]' distributed"):
        importlib.reload(sys.modules["sklearn_gpu.distributed"])
