"""Time searches of narrow rows, beside the same values in float32. Fails if an answer differs.

With ``--kind``, other searches are timed: of rows with gaps, by a tree of stand-ins, or without
float64. On CUDA the rows are PyTorch's tensors, and bfloat16 is timed too.
"""

import argparse
import gc
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

import sklearn_gpu
from benchmark import datasets
from benchmark.jobs import best_of
from benchmark.report import markdown_table
from benchmark.workloads import SEED
from sklearn_gpu.estimators.arrays import on_host
from sklearn_gpu.runtime import resolve_device

BATCH_SIZES, N_FEATURES, REPEATS = (1, 20, 2000), 384, 9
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


def measured(X: Any, n_rows: int, kind: str) -> tuple[list[float], float, list[np.ndarray]]:
    """Return the searches' seconds, the model's bytes for each value, and the last answer."""
    before, rows, Q = held_on_device(), X[:n_rows], X[n_rows:]
    model = sklearn_gpu.NearestNeighbors(n_neighbors=10, **KINDS[kind]).fit(rows)
    # The large batch comes first, so that every model has the same codes for the small ones.
    times = [best_of(REPEATS, lambda n=n: model.kneighbors(Q[:n]))[0] for n in BATCH_SIZES[::-1]]
    answer = [*map(on_host, model.kneighbors(Q))]
    held = held_on_device() - before + model._fit_X.nbytes
    return times[::-1], held / (n_rows * X.shape[1]), answer


def lines(X: np.ndarray, n_rows: int, kind: str, is_cuda: bool) -> Iterator[list[str]]:
    for dtype in ["float16", *["bfloat16"] * is_cuda, *["uint8", "int8"] * (kind != "gaps")]:
        narrow, wide = (measured(rows, n_rows, kind) for rows in narrowed(X, dtype, is_cuda))
        if not np.array_equal(narrow[2], wide[2]):
            sys.exit(f"{dtype} changed an answer.")
        for name, (times, held, _) in (dtype, narrow), ("The same in float32", wide):
            yield [name, *(f"{1e3 * seconds:.2f}" for seconds in times), f"{held:.2f}"]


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
