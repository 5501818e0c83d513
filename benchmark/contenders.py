"""One adapter per library. Each imports its library when called, so no process loads two."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np

from benchmark.workloads import CODEBOOK_FEATURES, N_TINY_FITS, SEED

Answer = tuple[np.ndarray, ...]
Search = Callable[[np.ndarray], Answer]


@dataclass(frozen=True)
class Contender:
    """A library's way of doing each task, or None where it has none.

    `knn(X, k)` fits, and returns a search from queries to (distances, indices). Those of the
    CPU table also take ``metric="cosine"``.
    `lloyd(X, centres, n_iterations)` and `seeding(X, k)` return (centres, labels or indices).
    `fit(X, k, max_iter)` returns (centres, labels, number of iterations).
    `minibatch(X, k, n_passes)` and `tiny(X, k)` return (centres, labels), and
    `codebooks(X, centres, n_iterations)` those of each slice of the features.
    """

    name: str
    module: str
    knn: Callable[..., Search] | None = None
    lloyd: Callable[[np.ndarray, np.ndarray, int], Answer] | None = None
    seeding: Callable[[np.ndarray, int], Answer] | None = None
    fit: Callable[[np.ndarray, int, int], Answer] | None = None
    minibatch: Callable[[np.ndarray, int, int], Answer] | None = None
    codebooks: Callable[[np.ndarray, np.ndarray, int], Answer] | None = None
    tiny: Callable[[np.ndarray, int], Answer] | None = None
    probe_first: bool = False  # It may take minutes: try a few queries before all of them.


def estimator_knn(
    module: str, X: np.ndarray, k: int, algorithm: str = "brute", metric: str = "minkowski"
) -> Search:
    model = import_module(module).NearestNeighbors(
        n_neighbors=k,
        algorithm=algorithm,
        metric=metric,
        n_jobs=None if algorithm == "brute" else -1,
    )
    return model.fit(X).kneighbors


def estimator_lloyd(module: str, X: np.ndarray, centres: np.ndarray, n_iterations: int) -> Answer:
    model = import_module(module).KMeans(
        len(centres), init=centres, n_init=1, max_iter=n_iterations, tol=0
    )
    model.fit(X)
    return model.cluster_centers_, model.labels_


def estimator_seeding(module: str, X: np.ndarray, k: int) -> Answer:
    return import_module(module).kmeans_plusplus(X, k, random_state=SEED)


def estimator_fit(module: str, X: np.ndarray, k: int, max_iter: int) -> Answer:
    model = import_module(module).KMeans(k, max_iter=max_iter, random_state=SEED).fit(X)
    return model.cluster_centers_, model.labels_, np.array(model.n_iter_)


def estimator_minibatch(module: str, X: np.ndarray, k: int, n_passes: int) -> Answer:
    cls = import_module(module).MiniBatchKMeans
    model = cls(k, max_iter=n_passes, max_no_improvement=None, random_state=SEED).fit(X)
    return model.cluster_centers_, model.labels_


def estimator_tiny(module: str, X: np.ndarray, k: int) -> Answer:
    for seed in range(N_TINY_FITS):
        model = import_module(module).KMeans(k, random_state=seed).fit(X)
        model.predict(X[:1])
    return model.cluster_centers_, model.labels_


def sliced(X: np.ndarray) -> np.ndarray:
    return X.reshape(len(X), -1, CODEBOOK_FEATURES).swapaxes(0, 1)


def in_a_loop(
    lloyd: Callable[..., Answer], X: np.ndarray, centres: np.ndarray, n_iterations: int
) -> Answer:
    pairs = zip(sliced(X), sliced(centres), strict=True)
    answers = [lloyd(rows.copy(), own.copy(), n_iterations) for rows, own in pairs]
    return tuple(map(np.array, zip(*answers, strict=True)))


def our_codebooks(X: np.ndarray, centres: np.ndarray, n_iterations: int) -> Answer:
    from sklearn_gpu import batched_kmeans

    return batched_kmeans(
        sliced(X), len(centres), init=sliced(centres), max_iter=n_iterations, tol=0
    )[:2]


def on_unit_rows(knn: Callable[[np.ndarray, int], Search], X: np.ndarray, k: int) -> Search:
    """A cosine search, for a library that has only a Euclidean one."""
    search = knn(unit_rows(X), k)

    def cosine_search(Q: np.ndarray) -> Answer:
        distances, indices = search(unit_rows(Q))
        return distances**2 / 2, indices

    return cosine_search


def unit_rows(X: np.ndarray) -> np.ndarray:
    return X / np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]


def faiss_knn(X: np.ndarray, k: int, metric: str = "euclidean") -> Search:
    import faiss

    if metric == "cosine":
        return on_unit_rows(faiss_knn, X, k)
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)

    def search(Q: np.ndarray) -> Answer:
        squared_distances, indices = index.search(Q, k)
        return np.sqrt(squared_distances), indices

    return search


def faiss_lloyd(X: np.ndarray, centres: np.ndarray, n_iterations: int) -> Answer:
    import faiss

    # With its default limit, FAISS clusters only a sample.
    model = faiss.Kmeans(
        X.shape[1], len(centres), niter=n_iterations, max_points_per_centroid=len(X)
    )
    model.train(X, init_centroids=centres)
    _, labels = model.assign(X)  # The others' `fit` ends with this pass too.
    return model.centroids, labels


def faiss_tiny(X: np.ndarray, k: int) -> Answer:
    import faiss

    for seed in range(N_TINY_FITS):
        model = faiss.Kmeans(X.shape[1], k, seed=seed, min_points_per_centroid=1)
        model.train(X)
        _, labels = model.assign(X)
        model.assign(X[:1])
    return model.centroids, labels


def scipy_knn(X: np.ndarray, k: int, metric: str = "euclidean") -> Search:
    from scipy.spatial import cKDTree

    if metric == "cosine":
        return on_unit_rows(scipy_knn, X, k)
    return partial(cKDTree(X).query, k=range(1, k + 1), workers=-1)


OURS = Contender(
    "sklearn_gpu",
    module="sklearn_gpu",
    knn=partial(estimator_knn, "sklearn_gpu", algorithm="auto"),
    lloyd=partial(estimator_lloyd, "sklearn_gpu"),
    seeding=partial(estimator_seeding, "sklearn_gpu"),
    fit=partial(estimator_fit, "sklearn_gpu"),
    minibatch=partial(estimator_minibatch, "sklearn_gpu"),
    codebooks=our_codebooks,
    tiny=partial(estimator_tiny, "sklearn_gpu"),
)
CPU_PEERS = (
    Contender(
        "scikit-learn",
        module="sklearn",
        knn=partial(estimator_knn, "sklearn.neighbors"),
        lloyd=partial(estimator_lloyd, "sklearn.cluster"),
        seeding=partial(estimator_seeding, "sklearn.cluster"),
        fit=partial(estimator_fit, "sklearn.cluster"),
        minibatch=partial(estimator_minibatch, "sklearn.cluster"),
        codebooks=partial(in_a_loop, partial(estimator_lloyd, "sklearn.cluster")),
        tiny=partial(estimator_tiny, "sklearn.cluster"),
    ),
    Contender(
        "intelex",
        module="sklearnex",
        knn=partial(estimator_knn, "sklearnex.neighbors"),
        lloyd=partial(estimator_lloyd, "sklearnex.cluster"),
        fit=partial(estimator_fit, "sklearnex.cluster"),
        codebooks=partial(in_a_loop, partial(estimator_lloyd, "sklearnex.cluster")),
        tiny=partial(estimator_tiny, "sklearnex.cluster"),
    ),
    Contender(
        "faiss",
        module="faiss",
        knn=faiss_knn,
        lloyd=faiss_lloyd,
        codebooks=partial(in_a_loop, faiss_lloyd),
        tiny=faiss_tiny,
    ),
    Contender("cKDTree", module="scipy", knn=scipy_knn, probe_first=True),
)
