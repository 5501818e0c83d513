"""Time searches of narrow rows and of their values in float32, in turn. Fails if answers differ.

With ``--kind``, other searches are timed: of rows with gaps, by a tree of stand-ins, or without
float64. On CUDA the rows are PyTorch's tensors, and bfloat16 is timed too.
"""

import argparse
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import sklearn_gpu
from benchmark import datasets
from benchmark.report import markdown_table
from benchmark.timing import timed
from benchmark.workloads import SEED
from sklearn_gpu.estimators.arrays import on_host
from sklearn_gpu.runtime import resolve_device

BATCH_SIZES, N_FEATURES, REPEATS = (1, 20, 2000), 384, 9
LEAST_SECONDS = 2  # For each batch size.
TREE_FEATURES, TREE_DIMENSIONS, GAP_SHARE = 16, 5, 0.08
KINDS: dict[str, dict[str, Any]] = {
    "plain": {},
    "gaps": {"metric": "nan_euclidean"},
    "tree": {
        "metric": "seuclidean",
        "metric_params": {"V": np.arange(1, 1 + TREE_FEATURES)},
        "algorithm": "ball_tree",
    },
    "no-float64": {},
}


def rows_of(data: str, n_rows: int) -> np.ndarray:
    if data == "random":
        return np.random.default_rng(SEED).standard_normal((n_rows, N_FEATURES), np.float32)
    if len(embeddings := datasets.embeddings()) < n_rows:
        sys.exit(f"There are {len(embeddings):,} embeddings, queries included: use --data random.")
    return np.array(embeddings[:n_rows])


def narrowed(X: np.ndarray, dtype: str, is_cuda: bool) -> tuple[Any, Any]:
    """Return the rows rounded to that dtype, and the same values in float32."""
    if dtype.endswith("int8"):
        X = np.rint(X * (127 / np.abs(X).max())) + 128 * (dtype == "uint8")
    if not is_cuda:
        return X.astype(dtype), X.astype(dtype).astype(np.float32)
    torch = import_module("torch")
    rows = torch.from_numpy(X).to("cuda", getattr(torch, dtype))
    return rows, rows.float()


def held_on_device() -> int:
    sklearn_gpu.clear_caches()
    gc.collect()
    return sklearn_gpu.memory_stats().in_use


def fitted(X: Any, n_rows: int, kind: str) -> tuple[Callable[[int], Any], float]:
    """Return the search of so many queries, and the model's bytes for each value."""
    before, rows, Q = held_on_device(), X[:n_rows], X[n_rows:]
    model = sklearn_gpu.NearestNeighbors(n_neighbors=10, **KINDS[kind]).fit(rows)
    # Large batches come first, so that every model has the same codes for the small ones.
    for _ in range(REPEATS):
        model.kneighbors(Q)
    held = held_on_device() - before + model._fit_X.nbytes
    return lambda n: model.kneighbors(Q[:n]), held / (n_rows * X.shape[1])


def best_in_turns(searches: Sequence[Callable[[int], Any]], n_queries: int) -> np.ndarray:
    """Return each one's least time. They alternate, so that a machine's drift slows all alike."""
    rounds: list[list[float]] = []
    while len(rounds) < REPEATS or np.sum(rounds) < LEAST_SECONDS:
        rounds.append([timed(partial(search, n_queries))[0] for search in searches])
    return np.asarray(np.min(rounds, axis=0))


def compared(X: np.ndarray, dtype: str, n_rows: int, kind: str, is_cuda: bool) -> list[list[str]]:
    pair = narrowed(X, dtype, is_cuda)
    searches, sizes = zip(*(fitted(rows, n_rows, kind) for rows in pair), strict=True)
    if not np.array_equal(*([*map(on_host, search(BATCH_SIZES[-1]))] for search in searches)):
        sys.exit(f"{dtype} changed an answer.")
    times = np.transpose([best_in_turns(searches, n) for n in BATCH_SIZES])
    return [
        [name, *(f"{1e3 * seconds:.2f}" for seconds in own), f"{held:.2f}"]
        for name, own, held in zip((dtype, "The same in float32"), times, sizes, strict=True)
    ]


def lines(X: np.ndarray, n_rows: int, kind: str, is_cuda: bool) -> Iterator[list[str]]:
    for dtype in ["float16", *["bfloat16"] * is_cuda, *["uint8", "int8"] * (kind != "gaps")]:
        yield from compared(X, dtype, n_rows, kind, is_cuda)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.narrow", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--data", choices=["embeddings", "random"], default="embeddings")
    parser.add_argument("--kind", choices=KINDS, default="plain")
    options = parser.parse_args()
    sklearn_gpu.set_config(device=options.device, progress=False)
    X = rows_of(options.data, options.rows + BATCH_SIZES[-1])
    if options.kind == "gaps":
        X[np.random.default_rng(SEED).random(X.shape) < GAP_SHARE] = np.nan
    if options.kind == "tree":  # Few dimensions, in more features.
        X = X[:, :TREE_DIMENSIONS] @ X[:TREE_DIMENSIONS, :TREE_FEATURES]
    if options.kind == "no-float64":
        sklearn_gpu.set_config(device=replace(resolve_device(), has_float64=False))
    is_cuda = resolve_device().backend == "cuda" and options.kind != "no-float64"
    header = ["Rows", *(f"Queries: {n:,}, ms" for n in BATCH_SIZES), "Bytes held per value"]
    print(markdown_table(header, list(lines(X, options.rows, options.kind, is_cuda))))


if __name__ == "__main__":
    main()
