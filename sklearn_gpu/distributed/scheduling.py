"""Telling Dask's scheduler where tasks run, and how their results come together."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import dask
from distributed import CancelledError, Client, Future, get_client

from .pinning import PREFIX, start_pinned

T = TypeVar("T")

FAN_IN = 8


def current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise RuntimeError(
            "sklearn_gpu.distributed runs on a Dask cluster, and there is no client. Make one "
            "first: distributed.Client()."
        ) from None


@contextmanager
def explaining_loss() -> Iterator[None]:
    """Say why tasks were cancelled. Dask's own error only names one of them."""
    try:
        yield
    except CancelledError as error:
        raise RuntimeError(
            "Rows were lost, and Dask can't recompute them: their futures were cancelled, or they "
            "were scattered to a worker that died. Load them through tasks, and fit again."
        ) from error


def pinned_name() -> str:
    """Return a new name for a task that no idle worker steals, which would copy its rows."""
    return f"{PREFIX}-{uuid.uuid4().hex}"


def _call(function: Callable[..., T], arguments: list[object]) -> T:
    return function(*arguments)


def submit_all(
    client: Client,
    function: Callable[..., object],
    calls: Sequence[Sequence[object]],
    workers: Sequence[str | None] = (),
) -> list[Future]:
    """Start a task for each list of arguments: on its worker, if it has one that is still alive.

    They go in one graph, which costs the client and the scheduler far less than a graph each.
    """
    keys = [pinned_name() for _ in calls]
    places = {key: [worker] for key, worker in zip(keys, workers, strict=False) if worker}
    start = partial(client.map, partial(_call, function), [*map(list, calls)], key=keys)
    with dask.annotate(workers=defaultdict(list, places).__getitem__, allow_other_workers=True):
        return start_pinned(client, start)


def submit(client: Client, function: Callable[..., object], *arguments: object) -> Future:
    return start_pinned(client, lambda: [client.submit(function, *arguments, key=pinned_name())])[0]


def _itself(value: T) -> T:
    return value


def publish(client: Client, value: object) -> Future:
    """Send a value once, for workers to pass on. Unlike a scattered one, it survives them."""
    return submit(client, _itself, value)


def combine_on_workers(
    client: Client, combine: Callable[..., object], parts: list[Future], n_left: int = 1
) -> list[Future]:
    """Combine the parts in a tree, until at most `n_left` remain."""
    while len(parts) > n_left:
        groups = [parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN)]
        parts = submit_all(client, combine, groups)
    return parts
