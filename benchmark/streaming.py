"""Search and cluster data that is larger than `memory_limit`.

On a CPU the data is a memory-mapped file, and each job also runs without a limit. On a GPU it is
mapped host memory, and each job's uploads are compared with the bus's speed from pinned memory.
Fails if a limit is exceeded, or changes a bit of a result.
"""

import argparse
import mmap
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

import sklearn_gpu
from benchmark.timing import in_own_process, timed
from sklearn_gpu.runtime import resolve_device

MIB = 2**20
N_NEIGHBOURS, N_CENTRES = 10, 256
JOBS = ("search", "Lloyd", "predict", "seeding")
_FILL_ROWS = 2**16
_TRIAL = 16  # The run that compiles has one part in so many of the rows, and of the limit.


class Run(NamedTuple):
    seconds: float
    peak: int
    uploaded: int
    anonymous: int
    answer: tuple[np.ndarray, ...]


def fill(X: np.ndarray) -> np.ndarray:
    """Fill with distinct Gaussian rows, as fast as memory can be written: a block, plus shifts."""
    block = np.random.default_rng(0).standard_normal((_FILL_ROWS, X.shape[1]), np.float32)

    def fill_block(start: int) -> None:
        shift = np.random.default_rng(start + 1).standard_normal(X.shape[1], np.float32)
        part = X[start : start + _FILL_ROWS]
        np.multiply(block[: len(part)], np.sign(shift), out=part)
        part += shift / 8

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill_block, range(0, len(X), _FILL_ROWS)))
    return X


def mapped_memory(shape: tuple[int, int]) -> np.ndarray:
    """Return room for rows that a neighbours model reads in place. It would copy an array."""
    memory = mmap.mmap(-1, 4 * shape[0] * shape[1], access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # As NumPy does: small pages are slow to touch.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.float32).reshape(shape)


def make_job(name: str, X: np.ndarray, options: argparse.Namespace) -> Callable[[], Any]:
    rng = np.random.default_rng(1)
    Q = rng.standard_normal((options.queries, X.shape[1]), np.float32)
    centres = np.array(X[:: len(X) // N_CENTRES][:N_CENTRES])
    means = sklearn_gpu.KMeans(N_CENTRES, init=centres, max_iter=options.iterations, tol=0)
    if name == "search":
        return lambda: sklearn_gpu.NearestNeighbors(n_neighbors=N_NEIGHBOURS).fit(X).kneighbors(Q)
    if name == "Lloyd":
        return lambda: (means.fit(X).cluster_centers_, means.labels_)
    if name == "predict":
        means.fit(centres)
        return lambda: (means.predict(X),)
    return lambda: sklearn_gpu.kmeans_plusplus(X, options.seeds, random_state=0)


@contextmanager
def anonymous_growth() -> Iterator[list[int]]:
    """Sample how far the resident memory that no file backs grows. The list holds the most."""
    process, is_done, most = psutil.Process(), threading.Event(), [0]

    def anonymous() -> int:
        memory = process.memory_info()
        return memory.rss - getattr(memory, "shared", 0)

    def watch(before: int) -> None:
        while not is_done.wait(0.005):
            most[0] = max(most[0], anonymous() - before)

    watcher = threading.Thread(target=watch, args=(anonymous(),))
    watcher.start()
    try:
        yield most
    finally:
        is_done.set()
        watcher.join()


def measure(name: str, X: np.ndarray, limit: int | str, options: argparse.Namespace) -> Run:
    """Compile on a part of the rows, which streams if they will. Then time the job on them all."""
    with sklearn_gpu.config_context(device=options.device, progress=False):
        sklearn_gpu.set_config(
            memory_limit=limit if limit == "auto" else max(limit // _TRIAL, 8 * MIB)
        )
        make_job(name, X[: max(len(X) // _TRIAL, 2**16)], options)()
        sklearn_gpu.clear_caches()
        sklearn_gpu.set_config(memory_limit=limit)
        job, before = make_job(name, X, options), sklearn_gpu.memory_stats()["bytes_uploaded"]
        with anonymous_growth() if resolve_device().kind == "cpu" else nullcontext([0]) as growth:
            seconds, answer = timed(job)
        stats = sklearn_gpu.memory_stats()
        seconds = min([seconds, *(timed(job)[0] for _ in range(options.repeats - 1))])
    return Run(seconds, stats["peak"], stats["bytes_uploaded"] - before, growth[0], answer)


def measure_file(name: str, path: Path, limit: int | str, options: argparse.Namespace) -> Run:
    return measure(name, np.load(path, mmap_mode="r"), limit, options)


def are_same(first: Run, second: Run) -> bool:
    return all(map(np.array_equal, first.answer, second.answer))


def compare_on_cpu(shape: tuple[int, int], options: argparse.Namespace) -> bool:
    print("| Job | No limit | Limit | Speed | `peak` | Anonymous memory | Same bits |")
    print("|---|---|---|---|---|---|---|")
    is_right = True
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        fill(np.lib.format.open_memmap(path, "w+", np.float32, shape)).flush()
        for name in options.only:
            free, capped = (
                in_own_process(measure_file, name, path, limit, options)
                for limit in ("auto", options.limit)
            )
            is_right &= are_same(free, capped) and capped.peak <= options.limit
            print(
                f"| {name} | {free.seconds:.2f} s | {capped.seconds:.2f} s "
                f"| {free.seconds / capped.seconds:.0%} | {capped.peak / MIB:.0f} MiB "
                f"| +{capped.anonymous / MIB:.0f} MiB, from +{free.anonymous / MIB:.0f} "
                f"| {are_same(free, capped)} |"
            )
    return is_right


def bus_bytes_per_second(device: sklearn_gpu.Device) -> float:
    pinned, target = (
        sklearn_gpu.Tensor.empty(64 * MIB, "float32", memory=memory, device=device)
        for memory in ("host", "device")
    )

    def copy() -> None:
        pinned.copy_to(target)
        device.queue.wait()

    return target.nbytes / min(timed(copy)[0] for _ in range(4))


def compare_on_gpu(shape: tuple[int, int], options: argparse.Namespace) -> bool:
    bus = bus_bytes_per_second(resolve_device(options.device))
    print(f"The bus moves {bus / 1e9:.1f} GB/s from pinned memory.", flush=True)
    (seconds, X), is_right = timed(lambda: fill(mapped_memory(shape))), True
    print(f"Writing the rows took {seconds:.0f} s.\n")
    print("| Job | Time | Passes | Uploads | Share of the bus | `peak` | Same bits |")
    print("|---|---|---|---|---|---|---|", flush=True)
    for name in options.only:
        capped = measure(name, X, options.limit, options)
        same = are_same(capped, measure(name, X, "auto", options)) if options.check else None
        is_right &= same is not False and capped.peak <= options.limit
        rate = capped.uploaded / capped.seconds
        print(
            f"| {name} | {capped.seconds:.2f} s | {capped.uploaded / X.nbytes:.1f} "
            f"| {rate / 1e9:.1f} GB/s | {rate / bus:.0%} | {capped.peak / 2**30:.2f} GiB "
            f"| {'not checked' if same is None else same} |",
            flush=True,
        )
    return is_right


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--limit", type=int, help="MiB: 128 on a CPU, 8192 on a GPU")
    parser.add_argument("--gigabytes", type=float, help="ten limits on a CPU, 40 on a GPU")
    parser.add_argument("--features", type=int, default=128)
    parser.add_argument("--queries", type=int, default=4096)
    parser.add_argument("--iterations", type=int, default=5)
    parser.add_argument("--seeds", type=int, help=f"{N_CENTRES} on a CPU, 16 on a GPU")
    parser.add_argument("--repeats", type=int, help="2 on a CPU, 1 on a GPU")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument(
        "--no-check", dest="check", action="store_false", help="on a GPU, skip the unlimited runs"
    )
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    device = resolve_device(options.device)
    is_cpu = device.kind == "cpu"
    options.limit = (options.limit or (128 if is_cpu else 8192)) * MIB
    options.seeds = options.seeds or (N_CENTRES if is_cpu else 16)
    options.repeats = options.repeats or (2 if is_cpu else 1)
    n_bytes = (
        1e9 * options.gigabytes if options.gigabytes else 10 * options.limit if is_cpu else 40e9
    )
    shape = int(n_bytes) // (4 * options.features), options.features
    print(
        f"{device}\n{shape[0]:,} × {shape[1]} float32, {n_bytes / 1e9:.2f} GB, under a limit of "
        f"{options.limit // MIB:,} MiB.\n"
    )
    return 0 if (compare_on_cpu if is_cpu else compare_on_gpu)(shape, options) else 1


if __name__ == "__main__":
    sys.exit(main())
