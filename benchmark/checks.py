"""Judge answers against float64 arithmetic on direct differences.

Every comparison asks "is it right?", never "is it off?", so that NaN can't pass.
"""

from typing import Protocol

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus

from benchmark.contenders import Answer, sliced, unit_rows
from benchmark.workloads import SEED, Workload

SAMPLED_QUERIES = 256
SAMPLED_ROWS = 10_000
ROUNDING = 1e-13  # Two float64 sums of the same terms, in different orders, agree this well.
FLOAT32_EPS = float(np.finfo(np.float32).eps)


class Check(Protocol):
    def wrong_share(self, answer: Answer, strict: bool) -> float:
        """The share of the sample that is wrong. `strict` adds what only we promise."""


def close(found: np.ndarray, expected: np.ndarray, tolerance: float) -> np.ndarray:
    return np.abs(found - expected) <= tolerance * np.abs(expected)


def nearest_rows(X: np.ndarray, Q: np.ndarray, k: int) -> np.ndarray:
    """Each query's k nearest rows, ties to the lower index. Blocks keep X's copies small."""
    blocks = [X[start : start + 2048] for start in range(0, len(X), 2048)]
    nearest = []
    for queries in np.array_split(Q, min(len(Q), 8)):
        distances = np.hstack([cdist(queries, block, "sqeuclidean") for block in blocks])
        for row in distances:
            candidates = np.flatnonzero(row <= np.partition(row, k - 1)[k - 1])
            nearest.append(candidates[np.argsort(row[candidates], kind="stable")[:k]])
    return np.array(nearest)


class NearestCheck:
    """Knows the nearest rows of X for each query."""

    def __init__(self, X: np.ndarray, Q: np.ndarray, k: int) -> None:
        self.X, self.Q = X, Q.astype(np.float64)
        self.indices = nearest_rows(X, Q, k)
        self.distances = self.distances_to(self.indices)

    def distances_to(self, indices: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.X[indices] - self.Q[: len(indices), None], axis=2)

    def agree(self, found: np.ndarray, expected: np.ndarray, tolerance: float) -> np.ndarray:
        return close(found, expected, tolerance)

    def right_queries(self, indices: np.ndarray, strict: bool) -> np.ndarray:
        expected = self.indices[: len(indices)]
        right = (indices >= 0) & (indices < len(self.X))
        indices = np.where(right, indices, 0)
        found = self.distances_to(indices)
        if not strict:
            found.sort(axis=1)  # A peer may list the right neighbours in any order.
        right &= self.agree(found, self.distances[: len(indices)], ROUNDING)
        if strict:
            # Copies of a row tie in any order of summation, so the lower index must win.
            right &= (indices == expected) | (self.X[indices] != self.X[expected]).any(axis=2)
        distinct = np.diff(np.sort(indices, axis=1)).all(axis=1)
        return right.all(axis=1) & distinct

    def wrong_share(self, answer: Answer, strict: bool) -> float:
        distances, indices = (part[: len(self.Q)] for part in answer)
        right = self.right_queries(indices, strict)
        if strict:
            right &= self.agree(distances, self.distances[: len(indices)], FLOAT32_EPS).all(axis=1)
        return float(np.mean(~right))


class CosineCheck(NearestCheck):
    """Cosine distances are good to an absolute error, so near-ties may go either way."""

    def __init__(self, X: np.ndarray, Q: np.ndarray, k: int) -> None:
        super().__init__(unit_rows(X.astype(np.float64)), unit_rows(Q.astype(np.float64)), k)

    def distances_to(self, indices: np.ndarray) -> np.ndarray:
        return super().distances_to(indices) ** 2 / 2

    def agree(self, found: np.ndarray, expected: np.ndarray, tolerance: float) -> np.ndarray:
        return np.abs(found - expected) <= tolerance * expected + ROUNDING


class LloydCheck:
    """Each sampled row must be labelled with the nearest of the centres returned."""

    def __init__(self, X: np.ndarray) -> None:
        self.sample = slice(None, None, max(1, len(X) // SAMPLED_ROWS))
        self.rows = X[self.sample]

    def wrong_share(self, answer: Answer, strict: bool) -> float:
        centres, labels, *_ = answer
        if not np.isfinite(centres).all():
            return 1.0
        nearest = NearestCheck(centres, self.rows, k=1)
        return float(np.mean(~nearest.right_queries(labels[self.sample, None], strict)))


class CodebooksCheck:
    """The same for the first and the last slice of the features."""

    def __init__(self, X: np.ndarray) -> None:
        self.checks = {i: LloydCheck(sliced(X)[i]) for i in (0, -1)}

    def wrong_share(self, answer: Answer, strict: bool) -> float:
        each = self.checks.items()
        return max(check.wrong_share((answer[0][i], answer[1][i]), strict) for i, check in each)


class SeedingCheck:
    """The centres must be those that scikit-learn picks from the same values in float64."""

    def __init__(self, X: np.ndarray, k: int) -> None:
        self.centres, self.indices = kmeans_plusplus(X.astype(np.float64), k, random_state=SEED)

    def wrong_share(self, answer: Answer, strict: bool) -> float:
        centres, indices = answer
        return float(np.mean(~((indices == self.indices) & (centres == self.centres).all(axis=1))))


def wrong_centres_share(X: np.ndarray, previous_labels: np.ndarray, centres: np.ndarray) -> float:
    """The share of centres that aren't the mean of the rows that they had one iteration before."""
    right = []
    for label in np.unique(previous_labels):
        rows = X[previous_labels == label].astype(np.float64)
        mean = rows.mean(axis=0)
        tolerance = FLOAT32_EPS * np.abs(mean) + ROUNDING * np.abs(rows).max(axis=0)
        right.append(np.all(np.abs(centres[label] - mean) <= tolerance))
    return 1 - float(np.mean(right))


def make_check(workload: Workload, X: np.ndarray) -> Check:
    if workload.task == "knn":
        check = CosineCheck if workload.metric == "cosine" else NearestCheck
        return check(X, workload.make_queries(X)[:SAMPLED_QUERIES], workload.k)
    if workload.task == "seeding":
        return SeedingCheck(X, workload.k)
    return CodebooksCheck(X) if workload.task == "codebooks" else LloydCheck(X)
