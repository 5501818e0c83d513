"""Standard normal rows, changed as real tables are. Each defeats a screen of products."""

from collections.abc import Callable

import numpy as np

from benchmark.workloads import SEED

Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def with_bands(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    X[:, 0] = rng.choice([20_000, 40_000, 60_000, 90_000, 150_000], len(X))
    return X


def with_sentinels(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    X[:, :3][rng.random((len(X), 3)) < 0.3] = -9999
    return X


def with_blank_rows(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    X[rng.random(len(X)) < 0.5] = 0
    return X


def in_distant_groups(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return X + rng.choice(1000 * rng.standard_normal((5, X.shape[1]), np.float32), len(X))


def of_ten_rows(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(X[:10], len(X))


CHANGES: dict[str, Change] = {
    "salary bands": with_bands,
    "values of -9999": with_sentinels,
    "half the rows zero": with_blank_rows,
    "five distant groups": in_distant_groups,
    "ten distinct rows": of_ten_rows,
}


def untidy_rows(name: str, shape: tuple[int, int]) -> np.ndarray:
    rng = np.random.default_rng(SEED)
    return CHANGES[name](rng.standard_normal(shape, np.float32), rng)
