"""The jobs to time, and their data. Seeds are fixed, so every process makes the same arrays."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_sample_image

PATCHES_SHAPE = (265_860, 192)
PIXELS_SHAPE = (273_280, 3)
SEED = 0
PATCH_NOISE = 1 / 255
CODEBOOK_FEATURES = 8
N_TINY_FITS = 100


def noisy_copies(rows: np.ndarray, n_rows: int, spread: float) -> np.ndarray:
    """Repeat the rows. The copies share one block of noise, each shifted by a row, for speed."""
    starts = range(0, n_rows, len(rows))
    shape = len(rows) + len(starts), rows.shape[1]
    noise = spread * np.random.default_rng(SEED).standard_normal(shape, dtype=np.float32)
    X = np.empty((n_rows, rows.shape[1]), np.float32)
    for shift, start in enumerate(starts):
        copy = X[start : start + len(rows)]
        np.add(rows[: len(copy)], noise[shift : shift + len(copy)], out=copy)
    return X


@dataclass(frozen=True)
class Workload:
    """One row of a table. `k` counts neighbours for "knn", and centres for the other tasks.

    "fit" is a default KMeans, seeding included, of at most `n_iterations`. For "minibatch" those
    are passes. "codebooks" is Lloyd on each slice of the features, and "tiny" many default fits.
    A job on real data has a `label`, under which the plots show it.
    """

    task: Literal["knn", "lloyd", "seeding", "fit", "minibatch", "codebooks", "tiny"]
    shape: tuple[int, int]
    k: int
    data: Literal["normal", "patches", "noisy patches", "pixels", "blobs"] = "normal"
    n_queries: int = 0
    n_iterations: int = 20
    metric: str = "euclidean"
    title: str = ""
    label: str = ""

    @property
    def name(self) -> str:
        size = "{:,} x {}".format(*self.shape) if self.data == "normal" else self.data
        size = f"{self.title}, {size}" if self.title else size
        return {
            "knn": f"KNN {size}, {self.n_queries:,} queries, k={self.k}",
            "lloyd": f"Lloyd {size}, {self.k} centres",
            "seeding": f"k-means++ {size}, {self.k} centres",
            "fit": f"KMeans {size}, {self.k} centres",
            "minibatch": f"MiniBatchKMeans {size}, {self.k} centres, {self.n_iterations} passes",
            "codebooks": f"Codebooks {size} by {CODEBOOK_FEATURES}, {self.k} centres",
            "tiny": f"{N_TINY_FITS} fits of {size}, {self.k} centres, each with a one-row predict",
        }[self.task]

    @property
    def flops(self) -> int:
        """The distance arithmetic of a brute force: one FMA per pair and feature."""
        trials = 2 + int(math.log(self.k))  # Candidates tried per centre.
        passes = {
            "knn": self.n_queries,
            "seeding": self.k * trials,
            "fit": self.k * (trials + self.n_iterations),
        }.get(self.task, self.k * self.n_iterations)
        return 2 * math.prod(self.shape) * passes

    def make_rows(self) -> np.ndarray:
        if self.data == "normal":
            return np.random.default_rng(SEED).standard_normal(self.shape, dtype=np.float32)
        if self.data == "blobs":
            rng = np.random.default_rng(SEED + 3)
            means = 2 * rng.standard_normal((self.k, self.shape[1]), dtype=np.float32)
            return noisy_copies(rng.choice(means, self.shape[0] // 8), self.shape[0], 1.0)
        photo = load_sample_image("china.jpg").astype(np.float32) / 255
        if self.data == "pixels":
            return photo.reshape(PIXELS_SHAPE)
        patches = sliding_window_view(photo, (8, 8, 3)).reshape(PATCHES_SHAPE)
        return (
            patches if self.data == "patches" else noisy_copies(patches, self.shape[0], PATCH_NOISE)
        )

    def make_queries(self, X: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(SEED + 1)
        noise = rng.standard_normal((self.n_queries, X.shape[1]), dtype=np.float32)
        if self.data == "patches":
            return rng.choice(X, self.n_queries, replace=False) + 0.001 * noise
        return noise

    def make_centres(self, X: np.ndarray) -> np.ndarray:
        return np.random.default_rng(SEED + 2).choice(X, self.k, replace=False)
