"""Time one library on one workload, in a process of its own."""

import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from benchmark.contenders import OURS, Answer, Contender, Search
from benchmark.workloads import Workload

PROBE_QUERIES = 64
LONG_SECONDS = 15
MEMORY_MARGIN = 512 * 2**20

T = TypeVar("T")


@dataclass(frozen=True)
class Timing:
    seconds: float
    extrapolated: bool = False
    peak_bytes: int | None = None
    allowed_bytes: int | None = None


def in_own_process(function: Callable[..., T], *args: Any) -> T:
    """Call `function` in a fresh interpreter, so that libraries share no threads or memory."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def timed(job: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def peak_resident_bytes() -> int | None:
    """This process's peak memory, on Linux. getrusage would count the parent's too."""
    status = Path("/proc/self/status")
    match = status.exists() and re.search(r"VmHWM:\s*(\d+) kB", status.read_text())
    return int(match[1]) * 1024 if match else None


def fit_search(contender: Contender, workload: Workload, X: np.ndarray) -> Search:
    options = {} if workload.metric == "euclidean" else {"metric": workload.metric}
    return contender.knn(X, workload.k, **options)


def make_job(contender: Contender, workload: Workload, X: np.ndarray) -> Callable[[], Answer]:
    """Everything that is timed, from NumPy arrays to NumPy arrays."""
    solve = getattr(contender, workload.task)
    if workload.task == "knn":
        Q = workload.make_queries(X)
        return lambda: fit_search(contender, workload, X)(Q)
    if workload.task in ("lloyd", "codebooks"):
        centres = workload.make_centres(X)
        return lambda: solve(X, centres.copy(), workload.n_iterations)
    if workload.task in ("fit", "minibatch"):
        return lambda: solve(X, workload.k, workload.n_iterations)
    return lambda: solve(X, workload.k)


def run_once(contender: Contender, workload: Workload) -> Answer:
    return make_job(contender, workload, workload.make_rows())()


def time_best(contender: Contender, workload: Workload, repeats: int) -> tuple[Timing, Answer]:
    """The best of `repeats` runs, after one that warms up. A peer's long run needs neither."""
    X = workload.make_rows()
    job = make_job(contender, workload, X)
    best, answer = timed(job)
    if contender.name == OURS.name or best < LONG_SECONDS:
        best = float("inf")
        for _ in range(repeats):
            seconds, answer = timed(job)
            best = min(best, seconds)
    input_bytes = X.nbytes + workload.n_queries * X[0].nbytes
    allowed = 3 * input_bytes + sum(part.nbytes for part in answer) + MEMORY_MARGIN
    return Timing(best, peak_bytes=peak_resident_bytes(), allowed_bytes=allowed), answer


def extrapolate_knn(contender: Contender, workload: Workload) -> tuple[Timing, Answer]:
    """Estimate a search's time from the whole fit and the first few queries."""
    X = workload.make_rows()
    Q = workload.make_queries(X)[:PROBE_QUERIES]
    fit_seconds, search = timed(lambda: fit_search(contender, workload, X))
    query_seconds, answer = timed(lambda: search(Q))
    seconds = fit_seconds + query_seconds * workload.n_queries / len(Q)
    return Timing(seconds, extrapolated=True), answer
