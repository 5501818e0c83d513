"""Time additions and masks, beside a plain fit and search. Fails if they change an answer."""

import argparse
import sys
from collections.abc import Callable, Iterator

import numpy as np

import sklearn_gpu
from benchmark import datasets
from benchmark.jobs import best_of
from benchmark.report import markdown_table
from benchmark.timing import timed
from benchmark.workloads import SEED

N_ROWS, N_ADDED, BATCH_SIZES = 60_000, 100, (1, 2000)
KEPT_SHARES = 0.99, 0.5, 0.1, 0.01
REPEATS = 9


def model() -> sklearn_gpu.NearestNeighbors:
    return sklearn_gpu.NearestNeighbors(n_neighbors=10, metric="cosine")


def search_times(search: Callable[[np.ndarray], object], Q: np.ndarray) -> list[str]:
    """The large batch comes first, so that every model has the same codes for the small one."""
    times = [best_of(REPEATS, lambda n=n: search(Q[:n]))[0] for n in BATCH_SIZES[::-1]]
    return [f"{1e3 * seconds:.2f}" for seconds in times[::-1]]


def lines(X: np.ndarray, Q: np.ndarray) -> Iterator[list[str]]:
    whole, grown, rng = model().fit(X), model().fit(X[: len(X) // 2]), np.random.default_rng(SEED)
    yield [
        f"One fit, of {1e3 * best_of(3, lambda: model().fit(X))[0]:.1f} ms",
        *search_times(whole.kneighbors, Q),
    ]
    pieces = np.split(X[len(X) // 2 :], len(X) // 2 // N_ADDED)
    each = np.median([timed(lambda rows=rows: grown.partial_fit(rows))[0] for rows in pieces])
    yield [
        f"Half in additions of {N_ADDED}, of {1e3 * each:.2f} ms each",
        *search_times(grown.kneighbors, Q),
    ]
    if not np.array_equal(grown.kneighbors(Q), whole.kneighbors(Q)):
        sys.exit("The additions changed an answer.")
    for share in KEPT_SHARES:
        mask = rng.random(len(X)) < share
        expected = np.flatnonzero(mask)[model().fit(X[mask]).kneighbors(Q)[1]]
        if not np.array_equal(whole.kneighbors(Q, where=mask)[1], expected):
            sys.exit("A mask changed an answer.")
        yield [
            f"A mask that keeps {share:.0%}",
            *search_times(lambda x, mask=mask: whole.kneighbors(x, where=mask), Q),
        ]
        others = iter([rng.permutation(mask) for _ in range(len(BATCH_SIZES) * (1 + REPEATS))])
        yield [
            "Another such mask at each call",
            *search_times(lambda x, others=others: whole.kneighbors(x, where=next(others)), Q),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.growing", description=__doc__)
    parser.add_argument("--device", default="cpu")
    sklearn_gpu.set_config(device=parser.parse_args().device, progress=False)
    X, Q = np.split(np.array(datasets.embeddings()[: N_ROWS + BATCH_SIZES[-1]]), [N_ROWS])
    header = ["Rows", *(f"Queries: {n:,}, ms" for n in BATCH_SIZES)]
    print(markdown_table(header, list(lines(X, Q))))


if __name__ == "__main__":
    main()
