"""Drawing rows without replacement, by random numbers that belong to rows and not to slices.

Each row divides its weight, times its squared distance to the nearest candidate so far, by an
exponential variate of its own. The greatest quotients win, so no total has to be agreed on.
"""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ...kernels.basic.extent import Extent
from ...kernels.budget import Budget
from ...kernels.kmeans.race import Standings
from ...runtime import Tensor
from .weights import rescaled

_STREAM_ROWS = 2**14  # Each block of rows has a random stream of its own.
_WEIGHT_BITS = 30  # Whole numbers this long add exactly, over any number of rows.
_LEAST_VARIATE = 2.0**-60
_SAMPLE_STEP = 16
_LEAST_SCORE = math.ulp(0)


def _variates(span: range, seed: int) -> np.ndarray:
    variates = np.empty(span.stop - span.start // _STREAM_ROWS * _STREAM_ROWS)
    for block, first in enumerate(
        range(0, len(variates), _STREAM_ROWS), span.start // _STREAM_ROWS
    ):
        generator = np.random.default_rng([seed, block])
        generator.standard_exponential(out=variates[first : first + _STREAM_ROWS])
    return np.maximum(variates, _LEAST_VARIATE, out=variates)[span.start % _STREAM_ROWS :]


def _likely_least(sample: np.ndarray, n: int) -> float:
    """Return what about twice n of the values reach, judging by a sample of them."""
    n_sampled = 2 * n // _SAMPLE_STEP + _SAMPLE_STEP
    return np.partition(sample, -n_sampled)[-n_sampled] if n_sampled < len(sample) else -math.inf


def greatest_positions(values: np.ndarray, n: int) -> np.ndarray:
    """Return the positions of the n greatest values, greatest first. Ties go to the lower."""
    positions = np.flatnonzero(values >= _likely_least(values[::_SAMPLE_STEP], n))
    if len(positions) < n:
        positions = np.arange(len(values))
    return positions[np.argsort(-values[positions], kind="stable")[:n]]


class Race:
    """Some rows of a matrix, and each one's nearest candidate.

    `spans` are their numbers. The extents are the whole matrix's: that of the weights is None if
    they are all equal.
    """

    def __init__(
        self,
        spans: Iterable[range],
        n_features: int,
        extent: Extent,
        weights: np.ndarray | None,
        weight_extent: Extent | None,
        seed: int,
    ) -> None:
        self._weights, self._weight_extent = weights, weight_extent
        parts = [_variates(span, seed) for span in spans]
        variates = parts[0] if len(parts) == 1 else np.concatenate(parts)
        # Only ratios matter, so weights are scaled to where scores neither overflow nor vanish.
        distance_exponent = 2 * math.frexp(2 * extent.greatest)[1] + n_features.bit_length()
        with np.errstate(under="ignore"):
            scaled = self._scaled_weights(950 - max(distance_exponent, 0))
            self._chances = np.divide(scaled, variates, out=variates)
        self._n_rows = len(variates)
        self.n_candidates = 0

    @cached_property
    def _distances(self) -> np.ndarray:
        return np.full(self._n_rows, np.inf)

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.zeros(self._n_rows, np.int32)

    def _scaled_weights(self, top_exponent: int) -> np.ndarray | float:
        if self._weights is None or self._weight_extent is None:
            return 2.0 ** (top_exponent - 1)
        with np.errstate(under="ignore"):
            return rescaled(self._weights, top_exponent, self._weight_extent.greatest)

    def scores(self) -> np.ndarray:
        if not self.n_candidates:
            return self._chances
        with np.errstate(under="ignore"):
            return self._chances * self._distances

    def add(self, n_candidates: int, labels: np.ndarray, distances: np.ndarray) -> None:
        """Take each row's nearest among more candidates, and its squared distance to that."""
        is_nearer = distances < self._distances  # A mask would mispredict every other row.
        self._owners[:] += is_nearer * (labels + self.n_candidates - self._owners)
        np.minimum(self._distances, distances, out=self._distances)
        self.n_candidates += n_candidates

    def _whole_weights(self) -> np.ndarray | None:
        if self._weight_extent is None:
            return None
        return np.ceil(self._scaled_weights(_WEIGHT_BITS)).astype(np.int64)

    def totals(self) -> np.ndarray:
        """Return the weight of each candidate's rows, in whole units."""
        if (weights := self._whole_weights()) is None:
            return np.bincount(self._owners, minlength=self.n_candidates)
        totals = np.zeros(self.n_candidates, np.int64)
        np.add.at(totals, self._owners, weights)
        return totals


class DeviceRace(Race):
    """The same where the labels and distances are tensors, so that few numbers come back."""

    _standings: Standings | None = None

    def add_tensors(self, n_candidates: int, labels: Tensor, keys: Tensor, budget: Budget) -> None:
        self._standings = self._standings or Standings(self._chances, budget)
        self._standings.add(self.n_candidates, labels, keys)
        self.n_candidates += n_candidates

    def leaders(self, n: int) -> np.ndarray:
        """Return the positions of the n greatest scores above 0, greatest first."""
        if self._standings is None:
            positions = greatest_positions(scores := self.scores(), n)
            return positions[scores[positions] > 0]
        on_device = self._standings.scores
        least = max(_likely_least(on_device[::_SAMPLE_STEP].numpy(), n), _LEAST_SCORE)
        positions, scores = self._standings.reaching(least)
        if len(positions) < n and least > _LEAST_SCORE:
            positions, scores = self._standings.reaching(_LEAST_SCORE)
        return positions[np.lexsort((positions, -scores))[:n]]

    def totals(self) -> np.ndarray:
        if self._standings is None:
            return super().totals()
        return self._standings.totals(self.n_candidates, self._whole_weights())
