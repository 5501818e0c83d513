"""Search on real and untidy data, on a GPU. Fails if we give a wrong answer."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import sklearn_gpu
from benchmark.gpu.checks import Truth
from benchmark.gpu.contenders import OURS, torch_knn
from benchmark.gpu.embeddings import embeddings
from benchmark.gpu.measure import median_seconds
from benchmark.gpu.workloads import QUERIES, ROWS
from benchmark.profile import kernel_times
from benchmark.saved import add_save_option, save_row
from benchmark.untidy import CHANGES
from benchmark.workloads import SEED
from sklearn_gpu.runtime import resolve_device

BATCHES = 1, 2, 4, 8, 16, 32, 33, 64, 128, 129, 256, 257, 512, 1024
_PLOTTED_BATCHES = 1, 8, 64, 256, 1024, QUERIES
_CHECKED_QUERIES = 32
_UNTIDY_FEATURES = 100
_PEER = "PyTorch float16"


class Search(NamedTuple):
    """Without queries, they are the rows, and none is its own neighbour."""

    title: str
    X: torch.Tensor
    Q: torch.Tensor | None
    k: int = 10
    metric: str = "euclidean"
    has_peer: bool = False
    label: str = ""

    @property
    def name(self) -> str:
        queries = "all rows" if self.Q is None else f"queries: {len(self.Q):,}"
        size = "{:,} x {}".format(*self.X.shape)
        return f"{self.title}, {size}, {self.metric}, {queries}, k={self.k}"

    def truth(self) -> Truth:
        X, Q = self.X, self.X if self.Q is None else self.Q
        if self.metric == "cosine":
            X, Q = (torch.nn.functional.normalize(each.double()) for each in (X, Q))
        return Truth(X, Q, self.k, _CHECKED_QUERIES, skips_own=self.Q is None)


def of_embeddings() -> Iterator[Search]:
    X = embeddings()
    Q = X[torch.randperm(len(X), device="cuda")[:QUERIES]]
    Q += 0.001 * torch.randn_like(Q)
    for metric in ("euclidean", "cosine"):
        for size in (*BATCHES, QUERIES):
            queries = f"{size:,} queries" if size > 1 else "one query"
            is_plotted = metric == "cosine" and size in _PLOTTED_BATCHES
            label = f"Embeddings, {queries}" if is_plotted else ""
            yield Search("Embeddings", X, Q[:size], metric=metric, has_peer=True, label=label)
    yield Search("Embeddings", X, None, 15, "cosine")
    yield Search("Embeddings, passed again", X, X.clone(), 15, "cosine")


def of_untidy_rows() -> Iterator[Search]:
    clean = torch.randn((ROWS + QUERIES, _UNTIDY_FEATURES), device="cuda").cpu().numpy()
    for title, change in {"clean": lambda X, rng: X, **CHANGES}.items():
        rows = torch.from_numpy(change(clean.copy(), np.random.default_rng(SEED))).cuda()
        yield Search(f"Standard normal, {title}", rows[:ROWS], rows[ROWS:])


def of_blobs() -> Iterator[Search]:
    centres = 20 * torch.rand((100, 16), device="cuda") - 10
    X = centres[torch.randint(len(centres), (1_000_000,), device="cuda")]
    yield Search("100 blobs", X + torch.randn_like(X), None, 15)


GROUPS = {"embeddings": of_embeddings, "untidy": of_untidy_rows, "blobs": of_blobs}


def measure(search: Search, profile: bool, results: Path) -> bool:
    """Print and save the search's times. Tell whether it was right, and repeatable."""
    model = sklearn_gpu.NearestNeighbors(n_neighbors=search.k, metric=search.metric).fit(search.X)
    seconds, first, last = median_seconds(lambda: model.kneighbors(search.Q))
    is_right = search.truth().wrong_share(last[1], strict=True) == 0
    is_right &= all(map(torch.equal, first, last))
    times, peer = {OURS: seconds}, ""
    if search.has_peer:  # Its rows have length 1, so one job serves both metrics.
        in_float16 = torch_knn(search.X.half(), search.Q.half(), search.k)
        times[_PEER] = median_seconds(in_float16)[0]
        peer = f"{1e3 * times[_PEER]:.2f}"
    print(f"| {search.name} | {1e3 * seconds:.2f}{'' if is_right else ', WRONG'} | {peer} |")
    if is_right:
        save_row(results, resolve_device().name, search.name, search.label, times)
    if profile:
        print(f"  {kernel_times(lambda: model.kneighbors(search.Q))}")
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.gpu.real", description=__doc__)
    parser.add_argument("--groups", nargs="+", default=[*GROUPS], choices=[*GROUPS])
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of the workloads' names")
    parser.add_argument("--profile", action="store_true", help="also time each of our kernels")
    add_save_option(parser, "gpu-search.json")
    args = parser.parse_args()

    sklearn_gpu.set_config(device="cuda", progress=False)
    print(f"| {resolve_device().name}, milliseconds | sklearn_gpu | {_PEER} |")
    print("| --- | --- | --- |")
    wrong = []
    for group in args.groups:
        torch.manual_seed(SEED)
        for search in GROUPS[group]():
            is_wanted = args.only.lower() in search.name.lower()
            if is_wanted and not measure(search, args.profile, args.save):
                wrong.append(search.name)
    if wrong:
        sys.exit(f"sklearn_gpu was wrong, or not repeatable, in: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
