"""Keeping idle workers from stealing our tasks, which would copy the rows that those read.

A task that is bound to its worker would die with it. So the tasks' prefix goes on the scheduler's
list of tasks not to steal: from a call's first task, until the call and its tasks have ended.
"""

import asyncio
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from distributed import Client, Future, Scheduler, stealing

PREFIX = "sklearn_gpu"

_UNFINISHED = "waiting", "queued", "no-worker", "processing"
_POLL_SECONDS = 0.02
_ARRIVAL_SECONDS = 10

# These three are used in the scheduler's process.
_holding: set[str] = set()
_ended: set[str] = set()
_watchers: set[asyncio.Task[None]] = set()


def _has_work(scheduler: Scheduler) -> bool:
    tasks = scheduler.task_prefixes.get(PREFIX)
    counts = tasks.states if tasks is not None else {}
    return any(counts.get(state) for state in _UNFINISHED)


def _let_go(call: str) -> None:
    _holding.discard(call)
    if not _holding:
        stealing.fast_tasks.discard(PREFIX)


async def _watch(call: str, client_id: str, scheduler: Scheduler) -> None:
    """A search outlasts its call, and a client that is killed never says that it has ended."""
    try:
        while _has_work(scheduler) or (call not in _ended and client_id in scheduler.clients):
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        _let_go(call)
        _ended.discard(call)


def _begin(call: str, client_id: str, dask_scheduler: Scheduler) -> None:
    _holding.add(call)
    stealing.fast_tasks.add(PREFIX)
    watcher = asyncio.create_task(_watch(call, client_id, dask_scheduler))
    _watchers.add(watcher)
    watcher.add_done_callback(_watchers.discard)


async def _end(call: str, last_keys: list[str], dask_scheduler: Scheduler) -> None:
    deadline = time.monotonic() + _ARRIVAL_SECONDS  # Tasks come by another connection.
    while time.monotonic() < deadline and not all(key in dask_scheduler.tasks for key in last_keys):
        await asyncio.sleep(_POLL_SECONDS)
    _ended.add(call)
    if not _has_work(dask_scheduler):
        _let_go(call)


@dataclass
class _Call:
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    client: Client | None = None
    last_tasks: list[Future] = field(default_factory=list)


_current: ContextVar[_Call | None] = ContextVar("call", default=None)


def _release_futures(error: BaseException | None) -> None:
    """The client keeps a task's error while its future lives, and the traceback keeps futures."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__


@contextmanager
def pinning() -> Iterator[None]:
    """Pin the tasks that a block, or a decorated method, starts through :func:`start_pinned`."""
    call, last_keys = _Call(), []
    token = _current.set(call)
    try:
        yield
        last_keys = [task.key for task in call.last_tasks if task.status == "pending"]
    except BaseException as error:
        _release_futures(error)
        raise
    finally:
        _current.reset(token)
        if call.client is not None and call.client.status == "running":
            with suppress(OSError):  # A lost connection must not hide the block's own error.
                call.client.run_on_scheduler(_end, call.name, last_keys)
        call.last_tasks = []  # The traceback has this frame too.


def start_pinned(client: Client, start: Callable[[], list[Future]]) -> list[Future]:
    """Return ``start()``, whose tasks' names begin with `PREFIX`."""
    call = _current.get()
    if call is None:
        return start()
    if call.client is None:
        call.client = client
        client.run_on_scheduler(_begin, call.name, client.id)
    tasks = start()
    call.last_tasks = tasks[-1:]
    return tasks
