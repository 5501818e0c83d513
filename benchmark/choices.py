"""Check the plugin's choices: time many shapes and kinds of data with it off and on, on a CPU.

Each job has a run that compiles, and then the two take turns. A ratio below 1 is a loss.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse
from sklearn.cluster import DBSCAN, HDBSCAN, KMeans, MiniBatchKMeans
from sklearn.impute import KNNImputer
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin, silhouette_score
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor, NearestNeighbors

import sklearn_gpu
from benchmark.timing import timed
from benchmark.workloads import SEED
from sklearn_gpu import engine

Job = Callable[[], object]
Shape = tuple[int, int]

_LEAST_SECONDS = 0.03  # A shorter job is repeated.
_SINGLE_QUERIES = 100


def _blobs(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return rng.choice(rng.uniform(-10, 10, (20, shape[1])), shape[0]) + rng.normal(size=shape)


def _table(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """A few skewed columns of very different sizes, beside flags."""
    X = (rng.random(shape) < 0.1).astype(float)
    X[:, :3] = (rng.lognormal(size=(shape[0], 3)) * [30_000, 300, 3])[:, : shape[1]].round()
    return X


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "float32": lambda rng, shape: rng.standard_normal(shape, np.float32),
    "blobs": _blobs,
    "flat": lambda rng, shape: rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1])),
    "table": _table,
    "ties": lambda rng, shape: rng.integers(3, size=shape).astype(float),
    "sparse": lambda rng, shape: sparse.csr_array(rng.random(shape) * (rng.random(shape) < 0.03)),
}


def calling(model: object, method: str, X: np.ndarray) -> Job:
    """The method is looked up at each call, since the plugin replaces it."""
    return lambda: getattr(model, method)(X)


def search(X: np.ndarray, n_queries: int, k: int = 5, metric: str = "minkowski") -> Job:
    return lambda: NearestNeighbors(n_neighbors=k, metric=metric).fit(X).kneighbors(X[:n_queries])


def single_queries(X: np.ndarray) -> Job:
    def job() -> None:
        model = NearestNeighbors().fit(X)
        for i in range(_SINGLE_QUERIES):
            model.kneighbors(X[i : i + 1])

    return job


def _radius(X: np.ndarray, n_within: int) -> float:
    distances = np.sort(pairwise_distances(X[:50], X), axis=1)
    return max(float(np.median(distances[:, n_within])), 1e-6)


def within(X: np.ndarray, n_within: int) -> Job:
    model = NearestNeighbors(radius=_radius(X, n_within))
    return lambda: model.fit(X).radius_neighbors(X[:2000])


def classify(X: np.ndarray) -> Job:
    return lambda: KNeighborsClassifier().fit(X, np.arange(X.shape[0]) % 3).predict(X[:1000])


def kmeans(X: np.ndarray, k: int, n_init: int = 1) -> Job:
    return calling(KMeans(k, n_init=n_init, max_iter=50, random_state=SEED), "fit", X)


def impute(X: np.ndarray) -> Job:
    gaps = np.random.default_rng(SEED).random(X.shape) < 0.05
    return calling(KNNImputer(), "fit_transform", np.where(gaps, np.nan, X))


DENSE = "normal", "blobs", "flat", "table", "ties"
# What makes a job of the rows, and the kinds and shapes of rows to give it.
JOBS: dict[str, tuple[Callable[[np.ndarray], Job], tuple[str, ...], list[Shape]]] = {
    "2,000 queries": (
        partial(search, n_queries=2000),
        DENSE,
        [(2000, 4), (20_000, 12), (5000, 40)],
    ),
    "50 queries": (
        partial(search, n_queries=50),
        ("float32", "table"),
        [(100_000, 3), (50_000, 64)],
    ),
    "k=200": (partial(search, n_queries=1000, k=200), ("normal", "flat"), [(5000, 3), (5000, 60)]),
    "cosine": (
        partial(search, n_queries=500, metric="cosine"),
        ("float32", "sparse"),
        [(1000, 30), (10_000, 300)],
    ),
    "Manhattan": (
        partial(search, n_queries=500, metric="manhattan"),
        ("normal", "table"),
        [(10_000, 10), (3000, 80)],
    ),
    "single queries": (
        single_queries,
        ("float32", "blobs"),
        [(3000, 20), (50_000, 5), (50_000, 100)],
    ),
    "10 within a radius": (
        partial(within, n_within=10),
        ("normal", "table", "ties"),
        [(20_000, 3), (10_000, 30)],
    ),
    "2,000 within a radius": (
        partial(within, n_within=2000),
        ("normal", "blobs"),
        [(10_000, 3), (5000, 30)],
    ),
    "classifier": (classify, ("float32", "sparse"), [(1500, 64), (20_000, 100)]),
    "LOF": (
        lambda X: calling(LocalOutlierFactor(), "fit", X),
        ("blobs", "table"),
        [(1000, 8), (8000, 8)],
    ),
    "8 centres": (
        partial(kmeans, k=8),
        ("float32", "blobs", "table", "sparse"),
        [(3000, 10), (100_000, 4), (20_000, 100)],
    ),
    "100 centres": (partial(kmeans, k=100), ("blobs", "ties"), [(2000, 20), (20_000, 20)]),
    "10 runs of 8 centres": (
        partial(kmeans, k=8, n_init=10),
        ("normal", "blobs", "table"),
        [(300, 4), (20_000, 27)],
    ),
    "mini-batches": (
        lambda X: calling(MiniBatchKMeans(50, random_state=SEED), "fit", X),
        ("float32", "blobs"),
        [(5000, 10), (50_000, 100)],
    ),
    "predict": (
        lambda X: calling(KMeans(100, max_iter=2).fit(X[:500]), "predict", X),
        ("float32", "table"),
        [(5000, 30), (200_000, 30)],
    ),
    "argmin": (
        lambda X: partial(pairwise_distances_argmin, X, X[:300]),
        ("normal", "ties"),
        [(2000, 5), (50_000, 20)],
    ),
    "silhouette": (
        lambda X: partial(silhouette_score, X, np.arange(X.shape[0]) % 4),
        ("float32", "ties", "sparse"),
        [(500, 5), (3000, 300)],
    ),
    "imputer": (impute, ("normal", "table"), [(300, 10), (3000, 10), (1000, 200)]),
    "DBSCAN": (
        lambda X: calling(DBSCAN(_radius(X, 10)), "fit", X),
        ("blobs", "table"),
        [(1000, 2), (20_000, 2), (5000, 30)],
    ),
    "HDBSCAN": (
        lambda X: calling(HDBSCAN(copy=True), "fit", X),
        ("blobs", "ties"),
        [(500, 2), (3000, 20)],
    ),
    "HDBSCAN of large clusters": (
        lambda X: calling(HDBSCAN(60, copy=True), "fit", X),
        ("normal", "blobs"),
        [(2000, 3), (5000, 8)],
    ),
}


def jobs(only: str) -> Iterator[tuple[str, Job]]:
    for title, (make, kinds, shapes) in JOBS.items():
        for kind, shape in product(kinds, shapes):
            name = "{}, {}, {:,} × {}".format(title, kind, *shape)
            if only.lower() in name.lower():
                yield name, make(KINDS[kind](np.random.default_rng(SEED), shape))


def measure(job: Job, repeats: int, force: bool) -> tuple[float, float, bool]:
    """Return the seconds with the plugin off and on, and whether it served anything."""
    engine.report(clear=True)
    with engine.enabled(force=force):
        job()
    is_served = engine.report().n_served > 0
    n_runs = 1 + int(_LEAST_SECONDS / timed(job)[0])
    off, on = [], []
    for _ in range(repeats):
        off.append(timed(lambda: [job() for _ in range(n_runs)])[0] / n_runs)
        with engine.enabled(force=force):
            on.append(timed(lambda: [job() for _ in range(n_runs)])[0] / n_runs)
    return min(off), min(on), is_served


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.choices", description=__doc__)
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of the jobs' names")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: %(default)s")
    parser.add_argument("--force", action="store_true", help="to see what the plugin passes up")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    sklearn_gpu.set_config(device="cpu", progress=False)
    print("| Job | Off, ms | On, ms | Ratio | Served |\n|---|---:|---:|---:|---|")
    ratios = []
    for name, job in jobs(args.only):
        off, on, is_served = measure(job, args.repeats, args.force)
        ratios.append(off / on)
        cells = (
            f"{1e3 * off:.1f} | {1e3 * on:.1f} | {off / on:.2f} | {'yes' if is_served else 'no'}"
        )
        print(f"| {name} | {cells} |", flush=True)
    if ratios:
        least, median = min(ratios), np.median(ratios)
        print(f"\nOf {len(ratios)} ratios, the least is {least:.2f}, and the median {median:.2f}.")


if __name__ == "__main__":
    main()
