"""Time and peak memory when one size of a job grows tenfold. Fails if we give a wrong answer.

Jobs run from NumPy to NumPy. Memory is the device's peak plus NumPy's, without the input.
"""

import argparse
import sys
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import sklearn_gpu
from benchmark import report
from benchmark.checks import LloydCheck, NearestCheck
from benchmark.contenders import OURS
from benchmark.timing import make_job, timed
from benchmark.workloads import Workload
from sklearn_gpu.runtime import resolve_device

GROWTH = 10
USUAL_ROWS = {"cpu": 100_000, "gpu": 500_000}
CHECKED_QUERIES = 8


class Cost(NamedTuple):
    seconds: float
    n_bytes: int


def usual_workloads(n_rows: int) -> list[Workload]:
    return [
        Workload("knn", (n_rows, 32), 10, n_queries=max(1, n_rows // 100)),
        Workload("lloyd", (n_rows, 32), 64, n_iterations=10),
        Workload("fit", (n_rows, 32), 16, n_iterations=1),  # Mostly its seeding.
    ]


def grown(usual: Workload) -> Iterator[tuple[str, Workload]]:
    n_rows, n_features = usual.shape
    yield "rows", replace(usual, shape=(GROWTH * n_rows, n_features))
    yield "features", replace(usual, shape=(n_rows, GROWTH * n_features))
    yield "k" if usual.task == "knn" else "centres", replace(usual, k=GROWTH * usual.k)
    if usual.task == "knn":
        yield "queries", replace(usual, n_queries=GROWTH * usual.n_queries)


def cost_of(workload: Workload, repeats: int) -> Cost:
    X = workload.make_rows()
    job = make_job(OURS, workload, X)
    check = (
        NearestCheck(X, workload.make_queries(X)[:CHECKED_QUERIES], workload.k)
        if workload.task == "knn"
        else LloydCheck(X)
    )
    if check.wrong_share(job(), strict=True):
        sys.exit(f"sklearn_gpu gave wrong answers in: {workload.name}")
    seconds = min(timed(job)[0] for _ in range(repeats))
    sklearn_gpu.clear_caches()
    tracemalloc.start()
    job()
    _, host_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return Cost(seconds, host_bytes + sklearn_gpu.memory_stats()["peak"])


def cells(cost: Cost, usual: Cost) -> list[str]:
    in_time, in_memory = cost.seconds / usual.seconds, cost.n_bytes / usual.n_bytes
    return [
        *(f"{1000 * cost.seconds:,.0f} ms", f"{in_time:.1f}×"),
        *(f"{cost.n_bytes / 2**20:,.0f} MiB", f"{in_memory:.1f}×"),
    ]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.scaling", description=__doc__)
    parser.add_argument("--device", help="by default, the configured one")
    parser.add_argument(
        "--rows", type=int, help="before growing: {cpu:,}, or {gpu:,} on a GPU".format(**USUAL_ROWS)
    )
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args(arguments)
    rows = []
    with sklearn_gpu.config_context(device=args.device, progress=False):
        for usual in usual_workloads(args.rows or USUAL_ROWS[resolve_device().kind]):
            base = cost_of(usual, args.repeats)
            rows.append([usual.name, *cells(base, base)])
            for size, workload in grown(usual):
                rows.append(
                    [f"{GROWTH}× the {size}", *cells(cost_of(workload, args.repeats), base)]
                )
    header = ["Workload", "Time", "Growth", "Peak memory", "Growth"]
    print(report.markdown_table(header, rows))


if __name__ == "__main__":
    main()
