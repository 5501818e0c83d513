"""Time each library on a workload, side by side, and check what it returns."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from itertools import pairwise
from operator import itemgetter
from typing import Any

import torch

import sklearn_gpu
from benchmark.gpu.checks import Truth
from benchmark.gpu.contenders import CONTENDERS, FLOAT16, OURS
from benchmark.gpu.workloads import N_ITERATIONS, ROWS, WORKLOADS, Workload
from benchmark.profile import kernel_times
from sklearn_gpu.algorithms.plan import PLANNER, Plan

_SECONDS_PER_JOB, _SECONDS_PER_LONG_JOB = 0.3, 2.0
_FEWEST_REPEATS, _MOST_REPEATS = 3, 50
_TURNS = 21
_FIRST_SEARCH = """
import time, numpy, sklearn_gpu
start = time.perf_counter()
sklearn_gpu.set_config(device="cuda")
X = numpy.random.default_rng(0).random((10_000, 32), "float32")
sklearn_gpu.NearestNeighbors().fit(X).kneighbors(X[:100])
print(time.perf_counter() - start)
"""


def _needs_more(times: list[float]) -> bool:
    """Under sustained load the GPU's pace varies by a tenth, so long jobs are repeated too."""
    allowed = _SECONDS_PER_LONG_JOB if len(times) < _FEWEST_REPEATS else _SECONDS_PER_JOB
    return sum(times) < allowed and len(times) < _MOST_REPEATS


def median_seconds(job: Callable[[], Any]) -> tuple[float, Any, Any]:
    """Warm up, then repeat. Return the median time, and the first and the last answer."""
    first, times = job(), []
    while _needs_more(times):
        torch.cuda.synchronize()
        start = time.perf_counter()
        last = job()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times), first, last


def device_timeline(job: Callable[[], Any]) -> list[tuple[str, float, float]]:
    """Run a warm job. Return the name, start and end of each kernel and copy, in milliseconds."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        job()
        torch.cuda.synchronize()
    events = (each for each in profiler.events() if each.device_type.name == "CUDA")
    spans = ((each.name, each.time_range.start / 1e3, each.time_range.end / 1e3) for each in events)
    return sorted(spans, key=itemgetter(1))


def idle_time(timeline: list[tuple[str, float, float]]) -> float:
    """Add up the gaps, which include the GPU's own microseconds between queued kernels."""
    return sum(max(0, later[1] - earlier[2]) for earlier, later in pairwise(timeline))


def float16_flops() -> float:
    """The rate of a large float16 matrix product: the floor for any screen."""
    matrix = torch.randn((8192, 8192), device="cuda", dtype=torch.float16)
    return 2 * 8192**3 / median_seconds(lambda: matrix @ matrix)[0]


def compare(workload: Workload, libraries: list[str], profile: bool) -> dict[str, Any]:
    X, other = workload.make()
    sample = 512 if workload.group == "table" else 64
    truth = Truth(X, other, workload.k, sample) if workload.task == "knn" else None
    results = {}
    for name in libraries:
        # FlashLib compiles for each shape, which would take the sweeps an hour.
        if name.startswith("FlashLib") and workload.group != "table":
            continue
        job = CONTENDERS[name][workload.task](X, other, workload.k)
        seconds, first, last = median_seconds(job)
        judge = truth or Truth(last[1], X, 1, 4 * sample)
        results[name] = {
            "seconds": seconds,
            "wrong_share": judge.wrong_share(last[0], strict=name == OURS),
            "repeatable": all(map(torch.equal, first, last)),
        }
        if profile and name == OURS:
            print(f"  {kernel_times(job)}")
        del job, first, last
        torch.cuda.empty_cache()
    peers = [found["seconds"] for name, found in results.items() if name not in (OURS, FLOAT16)]
    ratio = min(peers) / results[OURS]["seconds"] if peers and OURS in results else None
    row = {"name": workload.name, "flops": workload.flops, "ratio": ratio, "libraries": results}
    return asdict(workload) | row


def _without_pieces(plan: Plan) -> Plan:
    return plan._replace(
        rows=plan.rows._replace(piece_rows=0), queries=plan.queries._replace(piece_rows=0)
    )


def _with_and_without_pieces(method: Callable[[Any], Any], X: Any) -> list[float]:
    """Return an estimator's method's two median times. They take turns: the host's pace drifts."""

    def seconds(planner: Any) -> float:
        method.__self__._planner = planner
        start = time.perf_counter()
        method(X)
        torch.cuda.synchronize()
        return time.perf_counter() - start

    planners = PLANNER, PLANNER.revised(_without_pieces)
    turns = [tuple(map(seconds, planners)) for _ in range(1 + _TURNS)]
    return [statistics.median(times) for times in zip(*turns[1:], strict=True)]


def numpy_timings() -> dict[str, list[float]]:
    """Seconds from NumPy to NumPy: as it is, and if no upload were cut into pieces."""
    knn, lloyd = WORKLOADS[0], Workload("", "lloyd", (ROWS, 128), 1024)
    X, Q, initial = (array.cpu().numpy() for array in (*knn.make(), lloyd.make()[1]))
    search = sklearn_gpu.NearestNeighbors(n_neighbors=10).fit(X)
    few = sklearn_gpu.KMeans(1024, init=initial, n_init=1, max_iter=N_ITERATIONS, tol=0).fit(X)
    many = sklearn_gpu.KMeans(16_384, init="random", n_init=1, max_iter=1, random_state=0).fit(X)
    jobs = {
        "First KNN row: fit": (sklearn_gpu.NearestNeighbors().fit, X),
        "First KNN row: query": (search.kneighbors, Q),
        "First Lloyd row": (few.fit, X),
        "`predict` of its rows": (few.predict, X),
        "The same, with 16,384 centres": (many.predict, X),
    }
    return {name: _with_and_without_pieces(*job) for name, job in jobs.items()}


def single_timings() -> dict[str, float]:
    """Seconds for what has no peer in the table."""
    X, _ = WORKLOADS[0].make()
    X_host, target = X.cpu().numpy(), sklearn_gpu.Tensor.empty(X.shape, "float32")
    jobs = {
        "Upload 512 MiB from NumPy": lambda: target.upload(X_host),
        "k-means++ of its rows, 1,024 centres": lambda: sklearn_gpu.kmeans_plusplus(X, 1024),
        "Default KMeans(1024).fit of its rows": lambda: sklearn_gpu.KMeans(1024).fit(X),
    }
    seconds = {name: median_seconds(job)[0] for name, job in jobs.items()}
    command = [sys.executable, "-c", _FIRST_SEARCH]
    printed = [subprocess.check_output(command) for _ in range(2)]
    return seconds | {"A second process: from import to its first search": float(printed[1])}
