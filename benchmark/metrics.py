"""Fit and search under other metrics than the Euclidean, from NumPy, beside the peers.

Each library runs in a process of its own. Fails if we give a wrong answer.
"""

import argparse
import math
import os
import sys
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import nan_euclidean_distances

from benchmark import report
from benchmark.timing import in_own_process, timed

K = 10
CHECKED_QUERIES = 32
OURS = "sklearn_gpu"
MODULES = {OURS: OURS, "scikit-learn": "sklearn.neighbors", "intelex": "sklearnex.neighbors"}
LIBRARIES = (*MODULES, "faiss")
FAISS_METRICS = {
    "cosine": "METRIC_INNER_PRODUCT",
    "cityblock": "METRIC_L1",
    "chebyshev": "METRIC_Linf",
    "canberra": "METRIC_Canberra",
    "inner_product": "METRIC_INNER_PRODUCT",
    "seuclidean": "METRIC_L2",  # FAISS gets whitened rows, and the time of whitening them.
    "mahalanobis": "METRIC_L2",
    "nan_euclidean": "METRIC_NaNEuclidean",
    "jaccard": "METRIC_Jaccard",
}
ABSENT = {("scikit-learn", "inner_product"), ("intelex", "inner_product")}
GAP_SHARE, MEMBER_SHARE = 0.08, 0.2


def make_data(metric: str, n_rows: int, n_features: int, n_queries: int) -> list[np.ndarray]:
    rng, shapes = np.random.default_rng(0), [(n, n_features) for n in (n_rows, n_queries)]
    if metric == "jaccard":
        return [rng.random(shape) < MEMBER_SHARE for shape in shapes]
    matrices = [rng.standard_normal(shape, np.float32) for shape in shapes]
    for X in matrices if metric == "nan_euclidean" else ():
        X[rng.random(X.shape) < GAP_SHARE] = np.nan
    return matrices


def parameters_of(metric: str, n_features: int) -> dict[str, np.ndarray]:
    variances = np.linspace(0.5, 2, n_features)
    known = {"seuclidean": {"V": variances}, "mahalanobis": {"VI": np.diag(variances) + 0.1}}
    return known.get(metric, {})


def reference(metric: str, X: np.ndarray, Q: np.ndarray) -> np.ndarray:
    if metric == "inner_product":
        return -Q.astype(np.float64) @ X.T
    if metric == "nan_euclidean":
        return nan_euclidean_distances(Q.astype(np.float64), X.astype(np.float64))
    return cdist(Q, X, metric, **parameters_of(metric, X.shape[1]))


def search(library: str, metric: str, X: np.ndarray, Q: np.ndarray) -> np.ndarray:
    parameters = parameters_of(metric, X.shape[1])
    if library in MODULES:
        name = "manhattan" if metric == "cityblock" else metric  # intelex knows only this name.
        estimator = import_module(MODULES[library]).NearestNeighbors
        options = {"algorithm": "brute", "metric": name, "metric_params": parameters or None}
        return estimator(n_neighbors=K, **options).fit(X).kneighbors(Q)[1]
    import faiss

    if metric == "cosine":
        X, Q = X.copy(), Q.copy()
        faiss.normalize_L2(X), faiss.normalize_L2(Q)
    if parameters:
        inverse = parameters["VI"] if metric == "mahalanobis" else np.diag(1 / parameters["V"])
        factor = np.linalg.cholesky(inverse).astype(np.float32)
        X, Q = X @ factor, Q @ factor
    index = faiss.IndexFlat(X.shape[1], getattr(faiss, FAISS_METRICS[metric]))
    index.add(X)
    return index.search(Q, K)[1]


def time_best(library: str, metric: str, sizes: tuple, repeats: int) -> tuple[float, np.ndarray]:
    if (library, metric) in ABSENT:
        return math.inf, np.empty(0)
    X, Q = make_data(metric, *sizes)
    search(library, metric, X, Q[:CHECKED_QUERIES])  # Warms up.
    runs = [timed(lambda: search(library, metric, X, Q)) for _ in range(repeats)]
    return min(seconds for seconds, _ in runs), runs[0][1][:CHECKED_QUERIES]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.metrics", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--metrics", nargs="+", choices=FAISS_METRICS, default=["cosine", "cityblock"]
    )
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES[1:], default=LIBRARIES[1:])
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--features", type=int, nargs="+", default=[32, 128])
    parser.add_argument("--queries", type=int, default=4800)
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    os.environ["SKLEARN_GPU_DEVICE"] = args.device
    if missing := [n for n in args.libraries if not find_spec(MODULES.get(n, n).split(".")[0])]:
        parser.error(f"not installed: {', '.join(missing)}. Use --libraries.")
    libraries = [OURS, *args.libraries]

    print(f"| Metric | Data | {' | '.join(libraries)} | Fastest peer / ours |")
    print("|---|---|" + "---:|" * (len(libraries) + 1))
    for metric in args.metrics:
        for n_features in args.features:
            sizes = args.rows, n_features, args.queries
            runs = [
                in_own_process(time_best, name, metric, sizes, args.repeats) for name in libraries
            ]
            X, Q = make_data(metric, *sizes)
            expected = np.argsort(reference(metric, X, Q[:CHECKED_QUERIES]), kind="stable")[:, :K]
            if not np.array_equal(runs[0][1], expected):
                sys.exit(f"sklearn_gpu gave wrong neighbours for {metric}.")
            times = [seconds for seconds, _ in runs]
            cells = [metric, f"{args.queries:,} in {args.rows:,} × {n_features}"]
            cells += [
                *(f"{seconds:.3f} s" if seconds < math.inf else report.ABSENT for seconds in times),
                f"{min(times[1:]) / times[0]:.1f}×",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
