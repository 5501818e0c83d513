"""Threads that copy in the background.

A ``ThreadPoolExecutor`` refuses work once the main thread has ended, though a server's other
threads may go on for weeks.
"""

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")
_Job = tuple[Future[Any], Callable[..., object], tuple[object, ...]]


def _run(
    future: Future[Result], function: Callable[..., Result], arguments: tuple[object, ...]
) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)
            del future  # Or the error's traceback would keep the job's memory in a cycle.


def _serve(jobs: SimpleQueue[_Job | None]) -> None:
    while job := jobs.get():
        _run(*job)
        del job  # An idle thread holds no array.
    jobs.put(None)  # For the next thread.


class BackgroundThreads:
    """Up to `n_threads` threads, which start as jobs come, and end when this is deleted."""

    def __init__(self, n_threads: int) -> None:
        self._n_unstarted = n_threads
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        weakref.finalize(self, self._jobs.put, None).atexit = False  # Exit handlers may still copy.

    def submit(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        if self._n_unstarted > 0:  # Callers that race only start a thread too many.
            threading.Thread(None, _serve, "sklearn_gpu", [self._jobs], daemon=True).start()
            self._n_unstarted -= 1
        future: Future[Result] = Future()
        self._jobs.put((future, function, arguments))
        return future

    @contextmanager
    def running(
        self, function: Callable[..., Result], calls: Iterable[tuple[object, ...]]
    ) -> Iterator[list[Future[Result]]]:
        """Call a function with each tuple of arguments, during a ``with`` block.

        The block's end waits for them all. After an error, it waits only for those that have begun.
        """
        jobs: list[Future[Result]] = []
        try:
            jobs += (self.submit(function, *arguments) for arguments in calls)
            yield jobs
            for job in jobs:
                job.result()
        finally:  # No thread may touch the caller's arrays once it has them back.
            wait([job for job in jobs if not job.cancel()])
