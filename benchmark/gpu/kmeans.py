"""K-means as it is used, on a GPU, beside FlashLib. Fails if we give a wrong answer."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning

import sklearn_gpu
from benchmark import datasets, density
from benchmark.gpu.checks import Truth
from benchmark.gpu.contenders import FLOAT16, OURS
from benchmark.gpu.embeddings import embeddings
from benchmark.gpu.measure import device_timeline, idle_time, median_seconds
from benchmark.gpu.workloads import N_ITERATIONS
from benchmark.profile import kernel_times
from benchmark.saved import add_save_option, save_row
from benchmark.untidy import CHANGES, untidy_rows
from benchmark.workloads import SEED
from sklearn_gpu.algorithms.plan import PLANNER, Planner, make_plan
from sklearn_gpu.runtime import resolve_device

_CHECKED_ROWS = 64
_TIMELINES = 5
_UNTIDY_SHAPE = 2**19, 100
_PEERS = {"FlashLib": torch.float32, FLOAT16: torch.float16}

Answer = tuple[torch.Tensor, torch.Tensor]  # The centres and the labels of the last problem.


class Clustering(NamedTuple):
    """`X` has problems along its first axis. FlashLib runs only from `initial` centres."""

    title: str
    X: torch.Tensor
    job: Callable[[], Answer]
    initial: torch.Tensor | None = None
    label: str = ""


def _fit(model: sklearn_gpu.KMeans, X: torch.Tensor, weights: object = None) -> Answer:
    model.fit(X, sample_weight=weights)
    return model.cluster_centers_, model.labels_


def _batch(X: torch.Tensor, k: int, **parameters: object) -> Answer:
    centres, labels, *_ = sklearn_gpu.batched_kmeans(
        X, k, max_iter=N_ITERATIONS, tol=0, **parameters
    )
    return centres[-1], labels[-1]


def _flash(X: torch.Tensor, initial: torch.Tensor) -> object:
    import flashlib

    k = initial.shape[1]
    return flashlib.flash_kmeans(X, k, max_iters=N_ITERATIONS, init_centroids=initial.clone())


class _WithoutBounds(sklearn_gpu.KMeans):
    _planner = PLANNER.revised(lambda plan: plan._replace(route="pairs"))


def of_embeddings() -> Iterator[Clustering]:
    X = embeddings()
    for k in (256, 4096):
        initial = X[torch.randperm(len(X), device="cuda")[:k]]
        given = {"init": initial, "max_iter": N_ITERATIONS, "tol": 0}
        lloyd = partial(_fit, sklearn_gpu.KMeans(k, **given), X)
        label = f"Embeddings, {k:,} centres"
        yield Clustering(f"Lloyd, {k:,} centres", X[None], lloyd, initial[None], label)
        if k == 256:
            counts = torch.randint(1, 10, (len(X),), device="cuda")
            for place, weights in ("the GPU", counts), ("the host", counts.cpu().numpy()):
                yield Clustering(
                    f"The same with weights on {place}", X[None], partial(lloyd, weights)
                )
    for title, cls, n_iterations in [
        ("The same without bounds", _WithoutBounds, N_ITERATIONS),
        ("100 iterations, 4,096 centres", sklearn_gpu.KMeans, 100),
        ("100 iterations without bounds", _WithoutBounds, 100),
        ("One iteration from given centres, 4,096", sklearn_gpu.KMeans, 1),
    ]:
        model = cls(4096, init=initial, max_iter=n_iterations, tol=0)
        yield Clustering(title, X[None], partial(_fit, model, X))
    for init in ("k-means++", "k-means||"):
        model = sklearn_gpu.KMeans(4096, init=init, max_iter=1, tol=0, random_state=SEED)
        yield Clustering(
            f"{init} and one iteration, 4,096 centres", X[None], partial(_fit, model, X)
        )
    model = sklearn_gpu.MiniBatchKMeans(256, random_state=SEED)
    yield Clustering("Default MiniBatchKMeans, 256 centres", X[None], partial(_fit, model, X))


def of_batches() -> Iterator[Clustering]:
    for shape in [(48, 65_536, 8), (32, 16_384, 128)]:
        X = torch.randn(shape, device="cuda")
        initial = X[:, :256].clone()
        yield Clustering("Lloyd, 256 centres", X, partial(_batch, X, 256, init=initial), initial)
        yield Clustering("The same after k-means++", X, partial(_batch, X, 256, random_state=SEED))


class _WithoutIslands(sklearn_gpu.KMeans):
    _planner = Planner(
        lambda job, budget, facts: make_plan(job, budget, facts._replace(n_wasted=0))
    )


def _with_and_without_islands(name: str, rows: np.ndarray, k: int) -> Iterator[Clustering]:
    X = torch.from_numpy(rows.astype(np.float32)).cuda()
    given = {
        "init": X[torch.randperm(len(X), device="cuda")[:k]],
        "max_iter": N_ITERATIONS,
        "tol": 0,
    }
    yield Clustering(
        f"Lloyd, {name}, {k:,} centres", X[None], partial(_fit, sklearn_gpu.KMeans(k, **given), X)
    )
    yield Clustering(
        f"Lloyd, {name}, {k:,} centres, no islands",
        X[None],
        partial(_fit, _WithoutIslands(k, **given), X),
    )


def of_untidy_rows() -> Iterator[Clustering]:
    for name, rows in ("flights", datasets.flights), ("places", density.places):
        for k in (256, 4096):
            yield from _with_and_without_islands(name, rows(), k)
    for name in CHANGES:
        yield from _with_and_without_islands(name, untidy_rows(name, _UNTIDY_SHAPE), 1024)


GROUPS = {"embeddings": of_embeddings, "batches": of_batches, "untidy": of_untidy_rows}


def _idleness(job: Callable[[], Answer]) -> str:
    """Lloyd's set-up ends where the first rows move to their clusters. Other jobs aren't split."""

    def once() -> tuple[float, ...]:
        timeline = device_timeline(job)
        end = next((i for i, (name, *_) in enumerate(timeline) if name == "move_rows"), 0)
        busy = sum(stop - start for _, start, stop in timeline)
        return busy, idle_time(timeline[: end + 1]), idle_time(timeline[end:])

    busy, in_set_up, later = np.median([once() for _ in range(_TIMELINES)], axis=0)
    split = f", of which {in_set_up:.2f} in set-up" if in_set_up else ""
    return f"The GPU works {busy:.2f} ms, and idles {in_set_up + later:.2f}{split}"


def measure(clustering: Clustering, has_peer: bool, profile: bool, results: Path) -> bool:
    """Print and save the times. Tell whether the labels were right, and repeatable."""
    title, X, job, initial, label = clustering
    seconds, first, last = median_seconds(job)
    is_right = Truth(last[0], X[-1], 1, _CHECKED_ROWS).wrong_share(last[1], strict=True) == 0
    is_right &= all(map(torch.equal, first, last))
    times = {OURS: seconds}
    if has_peer and initial is not None:
        for name, dtype in _PEERS.items():
            times[name] = median_seconds(partial(_flash, X.to(dtype), initial.to(dtype)))[0]
    peers = [f"{1e3 * times[name]:.1f}" if name in times else "" for name in _PEERS]
    size = " x ".join(f"{length:,}" for length in X.shape[len(X) == 1 :])
    ours = f"{1e3 * seconds:.1f}{'' if is_right else ', WRONG'}"
    print(f"| {size} | {title} | {ours} | {' | '.join(peers)} |", flush=True)
    if is_right and has_peer:
        save_row(results, resolve_device().name, f"{title}, {size}", label, times)
    if profile:
        print(f"  {kernel_times(job)}\n  {_idleness(job)}")
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.gpu.kmeans", description=__doc__)
    parser.add_argument("--groups", nargs="+", default=[*GROUPS], choices=[*GROUPS])
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of the jobs' names")
    parser.add_argument("--alone", action="store_true", help="without FlashLib")
    parser.add_argument(
        "--profile", action="store_true", help="also time our kernels, and the gaps"
    )
    add_save_option(parser, "gpu-kmeans.json")
    args = parser.parse_args()

    warnings.simplefilter("ignore", ConvergenceWarning)  # Few distinct rows leave clusters empty.
    sklearn_gpu.set_config(device="cuda", progress=False)
    print(f"| {resolve_device().name}, milliseconds | Job | sklearn_gpu | FlashLib | Its float16 |")
    print("| --- | --- | --- | --- | --- |")
    wrong = []
    for group in args.groups:
        torch.manual_seed(SEED)
        for each in GROUPS[group]():
            is_wanted = args.only.lower() in each.title.lower()
            if is_wanted and not measure(each, not args.alone, args.profile, args.save):
                wrong.append(each.title)
    if wrong:
        sys.exit(f"sklearn_gpu was wrong, or not repeatable, in: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
