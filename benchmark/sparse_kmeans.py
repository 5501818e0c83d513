"""Time k-means on the TF-IDF of texts, beside scikit-learn. Fails if an answer is wrong."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import cluster
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

import sklearn_gpu
from benchmark import datasets
from benchmark.jobs import best_of
from benchmark.report import markdown_table
from benchmark.workloads import SEED

N_CENTRES, N_ITERATIONS, N_CHECKED = 40, 20, 16
JOBS = ["Lloyd", "k-means++", "Mini-batch"]
VECTORIZERS = {
    "words": TfidfVectorizer,
    "trigrams": partial(TfidfVectorizer, analyzer="char_wb", ngram_range=(3, 3)),
    "hashed": HashingVectorizer,
}
# Rows that tie go to any centre in scikit-learn, so the two fits drift apart.
INERTIA_TOLERANCE = 0.01


def check(X: sparse.csr_matrix, model: Any, stock: Any) -> None:
    """Hold all rows to float64 products, and a few to the bits that they get as dense rows."""
    rows, centres = X.astype(np.float64), model.cluster_centers_.astype(np.float64)
    keys = (
        np.asarray(rows.power(2).sum(axis=1))
        + np.square(centres).sum(axis=1)
        - 2 * (rows @ centres.T)
    )
    own = keys[np.arange(len(keys)), model.labels_]
    if not (
        np.all(own <= keys.min(axis=1) + 1e-10) and np.isclose(own.sum(), model.inertia_, 1e-9)
    ):
        sys.exit("A label or the inertia is wrong.")
    if not np.array_equal(model.transform(X[:N_CHECKED]), model.transform(X[:N_CHECKED].toarray())):
        sys.exit("Sparse and dense rows got different distances.")
    if not model.inertia_ <= stock.inertia_ * (1 + INERTIA_TOLERANCE):
        sys.exit(f"The inertia is {model.inertia_}, and scikit-learn's {stock.inertia_}.")


def jobs(X: sparse.csr_matrix) -> dict[str, Callable[[Any], Any]]:
    """Each takes a library's module."""
    init = X[np.random.default_rng(SEED).choice(X.shape[0], N_CENTRES, replace=False)].toarray()
    lloyd = {"n_clusters": N_CENTRES, "max_iter": N_ITERATIONS, "n_init": 1, "random_state": SEED}
    batches = {"init": init, "max_iter": 1, "max_no_improvement": None}
    return {
        "Lloyd": lambda library: library.KMeans(**lloyd, init=init, tol=0).fit(X),
        "k-means++": lambda library: library.KMeans(**lloyd).fit(X),
        "Mini-batch": lambda library: library.MiniBatchKMeans(**lloyd | batches).fit(X),
    }


def lines(name: str, X: sparse.csr_matrix, chosen: list[str], repeats: int) -> Iterator[list[str]]:
    def line(job: str, ours: float, theirs: float) -> list[str]:
        shape = f"{X.shape[0]:,} x {X.shape[1]:,}, {X.nnz:,} stored"
        return [name, shape, job, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}"]

    for job, fit in jobs(X).items():
        if job not in chosen:
            continue
        (ours, model), (theirs, stock) = (
            best_of(repeats, partial(fit, library)) for library in (sklearn_gpu, cluster)
        )
        check(X, model, stock)
        yield line(f"{job}: {model.n_iter_} and {stock.n_iter_} iterations", ours, theirs)
        for method in ("predict", "transform") * (job == "Lloyd"):
            calls = (partial(getattr(each, method), X) for each in (model, stock))
            yield line(method, *(best_of(repeats, call)[0] for call in calls))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.sparse_kmeans", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rows", type=int, help="use only so many texts")
    parser.add_argument("--texts", type=Path, help="one to a line; by default, WordNet's glosses")
    parser.add_argument("--features", nargs="+", choices=VECTORIZERS, default=["words", "trigrams"])
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float64")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    sklearn_gpu.set_config(device=options.device, progress=False)
    texts = options.texts.read_text("utf-8").splitlines() if options.texts else datasets.glosses()
    table = []
    for name in options.features:
        X = VECTORIZERS[name](dtype=np.dtype(options.dtype).type).fit_transform(
            texts[: options.rows]
        )
        table += lines(name, X, options.jobs, options.repeats)
    print(
        markdown_table(["Features", "Shape", "Job", "Ours, s", "scikit-learn, s", "Ratio"], table)
    )


if __name__ == "__main__":
    main()
