"""Drawing a case from a seed: a job, its data, the form of its input, and the configuration."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import BallTree

from sklearn_gpu import Tensor
from tests import hostile
from tests.conftest import FORMS
from tests.tools import read_only, strided, unaligned

JOBS = {"nearest": 6, "others": 1, "radius": 3, "argmin": 1, "kmeans": 4, "minibatch": 1}
METRICS = {
    "euclidean": 14,
    "sqeuclidean": 1,
    "cosine": 2,
    "correlation": 1,
    "manhattan": 3,
    "chebyshev": 1,
    "minkowski": 2,
    "canberra": 1,
    "braycurtis": 1,
    "hamming": 1,
    "haversine": 2,
    "seuclidean": 1,
    "mahalanobis": 1,
    "jaccard": 1,
    "inner_product": 1,
}


# Each keeps the values and the dtype.
LAYOUTS = {
    "plain": np.copy,
    "fortran": np.asfortranarray,
    "gaps": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "frame": pd.DataFrame,
    "csr": sparse.csr_array,
    "tensor": Tensor.from_numpy,
    "strided tensor": strided,
}


@dataclass(frozen=True)
class Case:
    """`k` counts neighbours or clusters. `data` names the hostile sets that the rows mix."""

    seed: int
    job: str
    metric: str
    data: tuple[str, ...]
    n_rows: int
    n_queries: int
    n_features: int
    k: int
    dtypes: tuple[str, str]
    layouts: tuple[str, str]
    form: str
    has_float64: bool
    memory_limit: int | str
    n_threads: int
    fast_alloc: bool
    algorithm: str
    forces_pruning: bool
    layout: tuple[int, int, int] | None  # To force: a form of bytes, a head's width, and blocks.

    @property
    def config(self):
        return {
            "device": replace(FORMS[self.form], has_float64=self.has_float64),
            "memory_limit": self.memory_limit,
            "n_threads": self.n_threads,
            "fast_alloc": self.fast_alloc,
        }

    def matrices(self):
        """Return the rows, and queries that are like them, among them, or like nothing there."""
        rng, width = np.random.default_rng([self.seed, 1]), self.n_features
        size = self.n_rows + self.n_queries
        sets = [hostile.make(name, size, width, self.dtypes[0], self.seed) for name in self.data]
        share = rng.choice([0.01, 0.5])
        both = np.where(rng.random((size, 1)) < share, sets[-1], sets[0])
        X, Q = both[: self.n_rows], both[self.n_rows :]
        Q[::3] = X[rng.integers(len(X), size=len(Q[::3]))]
        limit = hostile.largest(self.dtypes[1])
        with np.errstate(under="ignore"):
            Q = Q.astype(np.float64).clip(-limit, limit).astype(self.dtypes[1])
        if rng.random() < 0.3:
            strangers = hostile.make(rng.choice(hostile.NAMES), len(Q), width, Q.dtype, self.seed)
            Q[1::2] = strangers[1::2]
        if self.metric == "haversine":
            return tuple(np.fmod(rows, np.array([1.57, 3.15], rows.dtype)) for rows in (X, Q))
        return X, Q


def _weighted(rng, chances):
    return str(rng.choice(list(chances), p=np.array([*chances.values()]) / sum(chances.values())))


def _size(rng, least, most):
    """Any order of magnitude, and often beside a power of two, where tiles and slices end."""
    size = int(np.exp(rng.uniform(np.log(least), np.log(most + 1))))
    if rng.random() < 0.3:
        size = 2 ** round(np.log2(size)) + int(rng.integers(-1, 2))
    return min(max(size, least), most)


def draw(seed, scale=1):
    """`scale` multiplies the most rows and queries."""
    rng = np.random.default_rng(seed)

    def one_of(*options):
        return options[rng.integers(len(options))]

    job = _weighted(rng, JOBS)
    clusters = job in ("kmeans", "minibatch")
    metric = "euclidean" if clusters else _weighted(rng, METRICS)
    n_features = 2 if metric == "haversine" else _size(rng, 1, one_of(4, 40, 40, 300))
    n_features = min(n_features, 40) if metric == "mahalanobis" else n_features
    most_rows = scale * min(1200 if job == "others" else 20_000, 400_000 // n_features)
    n_rows = _size(rng, one_of(2, 1000, 1000), most_rows)
    most_queries = max(1, scale**2 * 3_000_000 // (n_rows * (n_features + 8)))
    most_k = min(n_rows - (job == "others"), one_of(20, 20, 300 if clusters else n_rows))
    dtype = one_of(*hostile.DTYPES)
    return Case(
        seed=seed,
        job=job,
        metric=metric,
        data=tuple(
            one_of(*hostile.NAMES, *hostile.MISLEADING, *["gaussian"] * 4)
            for _ in range(one_of(1, 2))
        ),
        n_rows=n_rows,
        n_queries=_size(rng, 1, min(most_queries, 1000 * scale)),
        n_features=n_features,
        k=_size(rng, 1, min(most_k, 10 * most_queries) if clusters else most_k),
        dtypes=(dtype, one_of(dtype, *hostile.DTYPES)),
        layouts=(one_of("plain", *LAYOUTS), one_of("plain", *LAYOUTS)),
        form=one_of(*FORMS),
        has_float64=bool(
            metric not in ("euclidean", "cosine", "correlation") or rng.random() > 0.1
        ),
        memory_limit=one_of("auto", "auto", _size(rng, 2**18, 2**25)),
        n_threads=one_of(-1, -1, 1),
        fast_alloc=bool(rng.random() > 0.1),
        algorithm=one_of("auto", "ball_tree" if metric in BallTree.valid_metrics else "brute"),
        forces_pruning=one_of(False, True),
        layout=one_of(None, (one_of(0, 0, 1, 2), one_of(0, 16, 32), one_of(1, 4, 40))),
    )
