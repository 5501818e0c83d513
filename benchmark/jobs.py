"""Time silhouettes, imputation and all distances beside scikit-learn, and whole scripts.

The data is the table of flights. Each library runs in a process of its own, from NumPy. Fails if we
give a wrong answer. `device` times what has no peer at its size, with the rows on the device.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.preprocessing import scale

from benchmark.datasets import flights
from benchmark.timing import in_own_process, timed
from benchmark.workloads import SEED

OURS, STOCK = "sklearn_gpu", "sklearn"
CHECKED_ROWS = 64
N_CLUSTERS, N_DONORS, GAP_SHARE, N_NEIGHBOURS = 8, 5, 0.08, 15
SCRIPT_ROWS = {"segmentation": 25_000, "imputation": 10_000}
SCRIPT_TOLERANCE = 1e-3  # Donors that tie may differ.


def table(n_rows: int) -> np.ndarray:
    X = flights()
    return X[np.random.default_rng(SEED).permutation(len(X))[:n_rows]].astype(np.float64)


def clustered(n_rows: int) -> tuple[np.ndarray, ...]:
    X = scale(table(n_rows))
    return X, KMeans(N_CLUSTERS, random_state=SEED).fit_predict(X)


def with_gaps(n_rows: int) -> tuple[np.ndarray, ...]:
    X = scale(table(n_rows))
    return (np.where(np.random.default_rng(SEED).random(X.shape) < GAP_SHARE, np.nan, X),)


def silhouettes_are_right(found: np.ndarray, X: np.ndarray, labels: np.ndarray) -> bool:
    counts, expected = np.bincount(labels), []
    for row, own in zip(X[:CHECKED_ROWS], labels, strict=False):
        sums = np.bincount(labels, cdist(row[None], X)[0])
        a, b = sums[own] / max(1, counts[own] - 1), np.delete(sums / counts, own).min()
        expected.append((b - a) / max(a, b) if counts[own] > 1 else 0)
    return np.allclose(found[:CHECKED_ROWS], expected, rtol=0, atol=1e-6)


def gaps_are_right(found: np.ndarray, X: np.ndarray) -> bool:
    """A gap whose last donor ties with the next may have either."""
    for i, j in np.argwhere(np.isnan(X[:CHECKED_ROWS])):
        donors = X[~np.isnan(X[:, j])]
        keys = np.nanmean(np.square(donors - X[i]), axis=1)
        *nearest, following = np.argsort(keys)[: N_DONORS + 1]
        is_tied = np.isclose(keys[nearest[-1]], keys[following], rtol=1e-12, atol=0)
        if not (is_tied or np.isclose(found[i, j], donors[nearest, j].mean(), 0, 1e-12)):
            return False
    return True


def distances_are_right(found: np.ndarray, X: np.ndarray) -> bool:
    return np.allclose(found[:CHECKED_ROWS], cdist(X[:CHECKED_ROWS], X), rtol=1e-14, atol=0)


class Job(NamedTuple):
    module: str  # scikit-learn's.
    n_rows: int
    make: Callable[[int], tuple[np.ndarray, ...]]
    is_right: Callable[..., bool]


JOBS = {
    "silhouette_samples": Job("metrics", 25_000, clustered, silhouettes_are_right),
    "KNNImputer": Job("impute", 10_000, with_gaps, gaps_are_right),
    "pairwise_distances": Job("metrics", 10_000, lambda n: (table(n),), distances_are_right),
}


def best_of(repeats: int, call: Callable[[], Any]) -> tuple[float, Any]:
    """Return the least time, and the answer of a first run that warms up."""
    answer = call()
    return min(timed(call)[0] for _ in range(repeats)), answer


def time_job(library: str, name: str, data: tuple, repeats: int) -> tuple[float, np.ndarray]:
    found = getattr(
        import_module(OURS if library == OURS else f"{STOCK}.{JOBS[name].module}"), name
    )
    call = found(n_neighbors=N_DONORS).fit_transform if isinstance(found, type) else found
    seconds, answer = best_of(repeats, lambda: call(*data))
    return seconds, answer[:CHECKED_ROWS].copy()


def compare_calls(n_rows: int | None, repeats: int) -> None:
    print("| Call | Data | sklearn_gpu | scikit-learn | Ratio |\n|---|---|---:|---:|---:|")
    for name, job in JOBS.items():
        data = job.make(n_rows or job.n_rows)
        (ours, answer), (stock, _) = (
            in_own_process(time_job, library, name, data, repeats) for library in (OURS, STOCK)
        )
        if not job.is_right(answer, *data):
            sys.exit(f"sklearn_gpu's {name} gave a wrong answer.")
        shape = "{:,} × {}".format(*data[0].shape)
        print(
            f"| {name} | {shape} | {ours:.3f} s | {stock:.3f} s | {stock / ours:.1f}× |", flush=True
        )


def run_script(*command: str | Path) -> tuple[float, float, list[float]]:
    """Return the seconds of the process and of its work, and its answer."""
    whole, output = timed(lambda: subprocess.check_output([sys.executable, *command]))
    work, answer = json.loads(output)
    return whole, work, answer


def compare_scripts(n_rows: int | None, repeats: int) -> None:
    """The plugin's first run compiles kernels, and is left out. The work leaves out the imports."""
    columns = "Whole, off | Whole, on | Ratio | Work, off | Work, on | Ratio"
    print(f"| Script | Rows | {columns} |\n|---|" + "---:|" * 7)
    for name, own_rows in SCRIPT_ROWS.items():
        with tempfile.TemporaryDirectory() as folder:
            script = Path(__file__).parent / "scripts" / f"{name}.py", Path(folder, "table.npy")
            np.save(script[1], table(n_rows or own_rows))
            run_script("-m", OURS, "--report", *script)
            off, on = (
                min(run_script(*plugin, *script) for _ in range(repeats))
                for plugin in ((), ("-m", OURS))
            )
        if not np.allclose(on[2], off[2], rtol=0, atol=SCRIPT_TOLERANCE):
            sys.exit(f"{name} gave {on[2]} with the plugin, and {off[2]} without.")
        cells = [f"{off[i]:.2f} s | {on[i]:.2f} s | {off[i] / on[i]:.1f}×" for i in range(2)]
        print(f"| {name} | {n_rows or own_rows:,} | {' | '.join(cells)} |", flush=True)


def time_on_device(n_rows: int | None, repeats: int) -> None:
    import sklearn_gpu

    X, labels = make_blobs(n_rows or 1_000_000, 16, centers=100, random_state=SEED)
    X = X.astype(np.float32)
    rows = sklearn_gpu.Tensor.from_numpy(X)
    voter = sklearn_gpu.KNeighborsClassifier(N_NEIGHBOURS).fit(rows, labels)
    averager = sklearn_gpu.KNeighborsRegressor(N_NEIGHBOURS).fit(rows, X[:, 0])
    shuffled = np.random.default_rng(SEED).permutation(labels)
    calls: dict[str, Callable[[], Any]] = {
        "silhouette_samples": lambda: sklearn_gpu.silhouette_samples(rows, labels),
        "silhouette_samples, shuffled labels": lambda: sklearn_gpu.silhouette_samples(
            rows, shuffled
        ),
        "kneighbors": lambda: voter.kneighbors(rows),
        "KNeighborsClassifier.predict": lambda: voter.predict(rows),
        "KNeighborsRegressor.predict": lambda: averager.predict(rows),
        "fit and kneighbors": lambda: (
            sklearn_gpu.NearestNeighbors().fit(rows).kneighbors(None, N_NEIGHBOURS)
        ),
        "LocalOutlierFactor.fit": lambda: sklearn_gpu.LocalOutlierFactor(N_NEIGHBOURS).fit(rows),
    }
    print(f"| Call on {len(X):,} × 16, in 100 blobs | sklearn_gpu |\n|---|---:|")
    for name, call in calls.items():
        seconds, answer = best_of(repeats, lambda call=call: (call(), rows.device.queue.wait())[0])
        clusters = shuffled if "shuffled" in name else labels
        if "silhouette" in name and not silhouettes_are_right(answer.numpy(), X, clusters):
            sys.exit(f"sklearn_gpu's {name} gave a wrong answer.")
        print(f"| {name} | {seconds:.3f} s |", flush=True)


PARTS = {"calls": compare_calls, "scripts": compare_scripts, "device": time_on_device}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.jobs", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["calls", "scripts"])
    parser.add_argument("--rows", type=int, metavar="N", help="in place of each job's own")
    parser.add_argument("--repeats", type=int, default=1, metavar="N")
    args = parser.parse_args()
    os.environ["SKLEARN_GPU_DEVICE"] = args.device
    for part in args.parts:
        PARTS[part](args.rows, args.repeats)
        print()


if __name__ == "__main__":
    main()
