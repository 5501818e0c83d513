"""K-means on Dask: beside dask-ml, what an iteration costs besides arithmetic, and an estimate.

Bytes are those that cross the loopback interface, so nothing else should be using it.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster, wait

import sklearn_gpu
from benchmark.report import ABSENT, markdown_table
from benchmark.timing import timed
from benchmark.workloads import Workload
from sklearn_gpu.distributed import shards
from sklearn_gpu.distributed.lloyd import ClusterDataset, ClusterRun
from sklearn_gpu.distributed.scheduling import FAN_IN, current_client

LIBRARIES = {"sklearn_gpu": "sklearn_gpu.distributed", "dask-ml": "dask_ml.cluster"}
N_CHUNKS = 4

# The job to estimate, the row of the H100's results that it scales up, and what it assumes.
BIG_ROWS, N_GPUS = 10**9, 64
ON_ONE_GPU = Workload("lloyd", (2**20, 128), k=1024)
LINK_GBIT = 25
# Below the likely least of so many normal values, which sets the size of the sums.
LEAST_VALUE = 1e-12


class Cost(NamedTuple):
    """One iteration: its time, the CPU time of the client and the scheduler, and its traffic."""

    seconds: float
    central_seconds: float
    n_bytes: float


@contextmanager
def cluster_of(n_workers: int) -> Iterator[Client]:
    network: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **network) as cluster,
        Client(cluster) as client,
    ):
        yield client


def persisted(X: np.ndarray, n_chunks: int, client: Client) -> da.Array:
    """Give the workers equal shares."""
    workers, chunks = sorted(client.nthreads()), []
    for i, chunk in enumerate(np.array_split(X, n_chunks)):
        future = client.scatter(chunk, workers=[workers[i % len(workers)]], hash=False)
        chunks.append(da.from_delayed(future, chunk.shape, X.dtype))
    rows = da.concatenate(chunks).persist()
    wait(rows)
    return rows


def fit(module: str, workload: Workload, X: Any, centres: np.ndarray) -> np.ndarray:
    model = import_module(module).KMeans(
        workload.k, init=centres, n_init=1, max_iter=workload.n_iterations, tol=0
    )
    return model.fit(X).cluster_centers_


def fits_table(workload: Workload, libraries: list[str], repeats: int) -> str:
    X = workload.make_rows()
    centres = workload.make_centres(X)
    expected, lines = fit("sklearn_gpu", workload, X, centres), []
    for n_workers in (1, 2):
        best, same = {}, {}
        with cluster_of(n_workers) as client:
            rows = persisted(X, N_CHUNKS, client)
            for name in libraries:
                job = partial(fit, LIBRARIES[name], workload, rows, centres)
                same[name] = np.array_equal(job(), expected)
                best[name] = min(timed(job)[0] for _ in range(repeats))
        if not same["sklearn_gpu"]:
            sys.exit(f"With {n_workers} workers, the centres differ from those of one device.")
        times = [f"{best[name]:.2f} s" if name in best else ABSENT for name in LIBRARIES]
        ratio = f"{best['dask-ml'] / best['sklearn_gpu']:.1f}" if "dask-ml" in best else ABSENT
        lines.append([str(n_workers), *times, ratio])
    return markdown_table(["Workers", *LIBRARIES, "Ratio"], lines)


def loopback_bytes() -> int:
    counters = psutil.net_io_counters(pernic=True)
    return next(each.bytes_sent for name, each in counters.items() if name.startswith("lo"))


def iteration_cost(n_shards: int, n_iterations: int) -> Cost:
    """Return the median cost with the big job's centres, and so few rows that they take no time."""
    n_features, rng, client = ON_ONE_GPU.shape[1], np.random.default_rng(0), current_client()
    X = rng.standard_normal((2 * ON_ONE_GPU.k, n_features), np.float32)
    X[0, 0] = LEAST_VALUE
    with mock.patch.object(shards, "SHARD_BYTES", X.nbytes // n_shards):
        data = ClusterDataset(shards.Shards(client, persisted(X, n_shards, client)), None)
    run, readings = ClusterRun(data, X[: ON_ONE_GPU.k]), []
    for _ in range(n_iterations + 2):  # The first two compile and allocate.
        run.assign(counts_rows=True)
        run.update()
        readings.append((time.perf_counter(), time.process_time(), loopback_bytes()))
    return Cost(*map(statistics.median, np.diff(readings[1:], axis=0).T))


def costs_table(costs: dict[tuple[int, int], Cost]) -> str:
    header = ["Workers", "Shards", "Overhead", "Client and scheduler", "Bytes"]
    lines = [
        [*map(str, sizes), *(f"{1e3 * s:.0f} ms" for s in cost[:2]), f"{cost.n_bytes / 1e6:.1f} MB"]
        for sizes, cost in costs.items()
    ]
    return markdown_table(header, lines)


def seconds_on_one_gpu() -> float:
    """Return the H100's measured time for a row in an iteration."""
    rows = json.loads((Path(__file__).parent / "gpu" / "results.json").read_text())["rows"]
    wanted = ["lloyd", "normal", "float32", [*ON_ONE_GPU.shape], ON_ONE_GPU.k]
    row = next(r for r in rows if [r[f] for f in ("task", "data", "dtype", "shape", "k")] == wanted)
    seconds = row["libraries"]["sklearn_gpu"]["seconds"]
    return seconds / (ON_ONE_GPU.n_iterations * ON_ONE_GPU.shape[0])


def estimate_table(one: Cost, many: Cost) -> str:
    """Work out the big job's iteration from the costs of one shard, and of one for each GPU."""
    n_levels, per_shard = round(math.log(N_GPUS, FAN_IN)), one.seconds - one.central_seconds
    centres_bytes = 4 * ON_ONE_GPU.k * ON_ONE_GPU.shape[1]
    # With one shard, the centres and the sums each cross twice: the scheduler passes them on.
    sums_bytes = one.n_bytes / 2 - centres_bytes
    in_a_row = one.n_bytes + (N_GPUS - 1) * centres_bytes + n_levels * (FAN_IN - 1) * sums_bytes
    parts = {
        "Each GPU's rows": BIG_ROWS / N_GPUS * seconds_on_one_gpu(),
        "Client and scheduler": many.central_seconds,
        "Workers' overhead": (1 + n_levels) * per_shard,
        f"Transfers, {in_a_row / 1e6:.0f} MB": 8 * in_a_row / (LINK_GBIT * 1e9),
    }
    parts["An iteration"] = sum(parts.values())
    lines = [[name, f"{1e3 * seconds:.0f} ms"] for name, seconds in parts.items()]
    return markdown_table(["Part", "Estimate"], lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmark.distributed", description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="default: %(default)s")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: %(default)s")
    parser.add_argument("--without-peer", action="store_true", help="leave dask-ml out")
    args = parser.parse_args()
    if args.rows < 1000 or args.repeats < 1:
        parser.error("--rows must be at least 1000, and --repeats at least 1")
    if not args.without_peer and not find_spec("dask_ml"):
        parser.error("dask-ml is not installed. Use `make bench-dask`, or --without-peer.")
    return args


def main() -> None:
    args = parse_arguments()
    os.environ["SKLEARN_GPU_DEVICE"] = "cpu"
    warnings.filterwarnings("ignore", module="dask_ml")
    workload = Workload("lloyd", (args.rows, 128), k=256)
    libraries = ["sklearn_gpu"] if args.without_peer else [*LIBRARIES]
    print(f"Device: {sklearn_gpu.runtime.resolve_device()}.")
    print(f"{workload.name}. Best of {args.repeats}, after a warm-up.\n")
    print(fits_table(workload, libraries, args.repeats), flush=True)

    costs = {}
    for n_workers, shard_counts in {1: [1], 2: [2, N_GPUS]}.items():
        with cluster_of(n_workers):
            for n_shards in shard_counts:
                costs[n_workers, n_shards] = iteration_cost(n_shards, 5 * args.repeats)
    shape = f"{ON_ONE_GPU.k:,} centres of {ON_ONE_GPU.shape[1]} features"
    print(f"\nAn iteration with {shape}, and next to no rows.\n\n{costs_table(costs)}")
    print(f"\nEstimate, not a measurement: {BIG_ROWS:,} rows on {N_GPUS} H100s, {shape}.\n")
    print(estimate_table(costs[1, 1], costs[2, N_GPUS]))


if __name__ == "__main__":
    main()
