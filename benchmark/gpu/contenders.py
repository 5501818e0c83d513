"""One adapter per library. Each takes device tensors, and returns the job to time."""

from collections.abc import Callable

import torch

import sklearn_gpu
from benchmark.gpu.workloads import N_ITERATIONS

# A job gives indices first: neighbours or labels. For Lloyd, the centres follow.
Job = Callable[[], tuple[torch.Tensor, ...]]

_QUERIES_AT_A_TIME = 2048
_SCORES_AT_A_TIME = 2**30


def our_knn(X: torch.Tensor, Q: torch.Tensor, k: int) -> Job:
    model = sklearn_gpu.NearestNeighbors(n_neighbors=k).fit(X)
    return lambda: model.kneighbors(Q)[::-1]


def our_lloyd(X: torch.Tensor, initial: torch.Tensor, k: int) -> Job:
    def fit() -> tuple[torch.Tensor, ...]:
        model = sklearn_gpu.KMeans(k, init=initial, n_init=1, max_iter=N_ITERATIONS, tol=0).fit(X)
        return model.labels_, model.cluster_centers_

    return fit


def torch_knn(X: torch.Tensor, Q: torch.Tensor, k: int) -> Job:
    norms = X.square().sum(1)

    def nearest(queries: torch.Tensor) -> torch.Tensor:
        return torch.addmm(norms, queries, X.T, alpha=-2).topk(k, largest=False).indices

    return lambda: (torch.cat([nearest(queries) for queries in Q.split(_QUERIES_AT_A_TIME)]),)


def torch_lloyd(X: torch.Tensor, initial: torch.Tensor, k: int) -> Job:
    def assign(centres: torch.Tensor) -> torch.Tensor:
        norms, parts = centres.square().sum(1), X.split(_SCORES_AT_A_TIME // k)
        return torch.cat([torch.addmm(norms, x, centres.T, alpha=-2).argmin(1) for x in parts])

    def fit() -> tuple[torch.Tensor, ...]:
        centres = initial
        for _ in range(N_ITERATIONS):
            labels = assign(centres)
            counts = torch.bincount(labels, minlength=k)[:, None]
            sums = torch.zeros_like(centres).index_add_(0, labels, X)
            centres = torch.where(counts > 0, sums / counts, centres)
        return assign(centres), centres

    return fit


def flash_knn(X: torch.Tensor, Q: torch.Tensor, k: int) -> Job:
    import flashlib

    return lambda: flashlib.flash_knn(Q, X, k)[1:]


def flash_lloyd(X: torch.Tensor, initial: torch.Tensor, k: int) -> Job:
    import flashlib

    def fit() -> tuple[torch.Tensor, ...]:
        labels, centres, *_ = flashlib.flash_kmeans(
            X[None], k, max_iters=N_ITERATIONS, init_centroids=initial[None].clone()
        )
        return labels[0], centres[0]

    return fit


def _in_float16(adapter: Callable[..., Job]) -> Callable[..., Job]:
    return lambda X, other, k: adapter(X.half(), other.half(), k)


OURS, FLOAT16 = "sklearn_gpu", "FlashLib float16"
CONTENDERS: dict[str, dict[str, Callable[..., Job]]] = {
    OURS: {"knn": our_knn, "lloyd": our_lloyd},
    "PyTorch": {"knn": torch_knn, "lloyd": torch_lloyd},
    "FlashLib": {"knn": flash_knn, "lloyd": flash_lloyd},
    FLOAT16: {"knn": _in_float16(flash_knn), "lloyd": _in_float16(flash_lloyd)},
}
