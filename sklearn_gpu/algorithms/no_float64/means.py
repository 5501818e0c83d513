"""The clusters' exact sums and their means: ``kmeans/limbs.cl`` and ``means.cl``, in NumPy."""

import math

import numpy as np

from ...kernels.basic.summation import sum_on_host
from ...runtime import Tensor
from ..dataset import Dataset
from ..means import fixed_point_format
from .rows import host_slices

Wide = tuple[np.ndarray, np.ndarray]  # A number held as the sum of two.

_LIMB_BITS = 32


def _add_wide(total: Wide, value: np.ndarray) -> Wide:
    high = total[0] + value
    taken = high - total[0]
    return high, total[1] + ((total[0] - (high - taken)) + (value - taken))


def _times_power_of_two(counts: np.ndarray, exponent: int) -> np.ndarray:
    first = int(exponent / 2)
    return counts.astype(np.float64) * 2.0**first * 2.0 ** (exponent - first)


def _read_sums(counts: np.ndarray, bottom: int) -> Wide:
    """Return the values of sums whose limbs lie along the first axis."""
    zeros = np.zeros(counts.shape[1:])
    total = zeros, zeros
    for limb in reversed(range(len(counts))):
        low_half = np.fmod(counts[limb], np.int64(1 << _LIMB_BITS))
        for half in (counts[limb] - low_half, low_half):
            total = _add_wide(total, _times_power_of_two(half, bottom + _LIMB_BITS * limb))
    return _add_wide((total[0], zeros), total[1])


def _halves(value: np.ndarray) -> Wide:
    spread = value * (2**27 + 1)
    high = spread - (spread - value)
    return high, value - high


def _remainder(a: np.ndarray, b: np.ndarray, quotient: np.ndarray) -> np.ndarray:
    """Return ``fma(-quotient, b, a)``, by Dekker's exact product of the significands."""
    (a, a_exponent), (b, b_exponent), (q, q_exponent) = map(np.frexp, (a, b, quotient))
    q = np.ldexp(q, q_exponent + b_exponent - a_exponent)
    (q_high, q_low), (b_high, b_low), product = _halves(q), _halves(b), q * b
    error = ((q_high * b_high - product) + q_high * b_low + q_low * b_high) + q_low * b_low
    return np.ldexp((a - product) - error, a_exponent)


def _divide_wide(a: Wide, b: Wide) -> np.ndarray:
    quotient = a[0] / b[0]
    return quotient + ((_remainder(a[0], b[0], quotient) + a[1]) - quotient * b[1]) / b[0]


class HostMeans:
    """Sums of the rows of a dataset by cluster. They start empty."""

    def __init__(self, data: Dataset, n_clusters: int, weights: np.ndarray | None) -> None:
        n_rows, n_features = data.rows.shape
        self._X = data.rows.X
        self._limbs, weights = fixed_point_format(data, weights)
        self._row_weights = np.ones(n_rows) if weights is None else weights
        self._sums = np.zeros((self._limbs.n_limbs, n_clusters, n_features + 1), np.int64)
        self._counted = np.full(n_rows, -1)

    def count(self, labels: np.ndarray) -> None:
        """Move the rows whose label changed to the sums of their new clusters."""
        bottom, n_limbs, marker_exponent = self._limbs
        for part, rows in host_slices(self._X):
            moved = np.flatnonzero(labels[part] != self._counted[part])
            sources, targets = self._counted[part][moved], labels[part][moved]
            rest = np.column_stack([rows[moved], np.full(len(moved), 2.0**marker_exponent)])
            with np.errstate(under="ignore"):
                rest *= self._row_weights[part][moved, None]
            for limb in reversed(range(n_limbs)):
                rounder = np.float64(math.ldexp(1.5, bottom + _LIMB_BITS * limb + 52))
                raised = rest + rounder
                pieces = raised.view(np.int64) - rounder.view(np.int64)
                rest -= raised - rounder
                np.add.at(self._sums[limb], targets, pieces)
                np.subtract.at(self._sums[limb], sources[sources >= 0], pieces[sources >= 0])
        self._counted[:] = labels

    def _cluster_weights(self) -> Wide:
        with np.errstate(under="ignore"):
            bottom = self._limbs.bottom - self._limbs.marker_exponent
            return _read_sums(self._sums[:, :, -1:], bottom)

    def empty_clusters(self) -> np.ndarray:
        return np.flatnonzero(self._cluster_weights()[0] == 0)

    def move_centres(self, centres: Tensor) -> float:
        """Replace the centres by the means. Return their total squared shift."""
        high, low = self._cluster_weights()
        # A cluster without weight goes where the heaviest is.
        clusters = np.where(high[:, 0] > 0, np.arange(len(high)), high.argmax())
        before = centres.numpy()
        with np.errstate(under="ignore"):
            sums = _read_sums(self._sums[:, clusters, :-1], self._limbs.bottom)
            means = _divide_wide(sums, (high[clusters], low[clusters])).astype(centres.dtype)
            shifts = np.square(means.astype(np.float64) - before)
        centres.upload(means)
        return float(sum_on_host(shifts)[0])
