"""The clusters' exact sums and their means: ``kmeans/limbs.cl`` and ``means.cl``, in NumPy."""

import math

import numpy as np

from ..basic.extent import within_range
from ..basic.summation import sum_on_host
from ..kmeans.update import LIMB_BITS, Limbs
from .distance import unit_rows

Wide = tuple[np.ndarray, np.ndarray]  # A number held as the sum of two.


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
        low_half = np.fmod(counts[limb], np.int64(1 << LIMB_BITS))
        for half in (counts[limb] - low_half, low_half):
            total = _add_wide(total, _times_power_of_two(half, bottom + LIMB_BITS * limb))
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


class HostSums:
    """The clusters' sums, as ``[limb][cluster][feature]``. The weight is the last feature."""

    def __init__(self, counts: np.ndarray, limbs: Limbs) -> None:
        self.counts, self._limbs = counts, limbs

    def move_rows(
        self, rows: np.ndarray, weights: np.ndarray | None, sources: np.ndarray, targets: np.ndarray
    ) -> None:
        """Move rows from the sums of `sources` (none, if negative) to those of `targets`."""
        bottom, n_limbs, marker_exponent = self._limbs
        rest = np.column_stack([rows, np.full(len(rows), 2.0**marker_exponent)])
        if weights is not None:
            with np.errstate(under="ignore"):
                rest *= weights[:, None]
        for limb in reversed(range(n_limbs)):
            rounder = np.float64(math.ldexp(1.5, bottom + LIMB_BITS * limb + 52))
            raised = rest + rounder
            pieces = raised.view(np.int64) - rounder.view(np.int64)
            rest -= raised - rounder
            np.add.at(self.counts[limb], targets, pieces)
            np.subtract.at(self.counts[limb], sources[sources >= 0], pieces[sources >= 0])

    def _cluster_weights(self) -> Wide:
        with np.errstate(under="ignore"):
            bottom = self._limbs.bottom - self._limbs.marker_exponent
            return _read_sums(self.counts[:, :, -1:], bottom)

    def empty_clusters(self) -> np.ndarray:
        return np.flatnonzero(self._cluster_weights()[0] == 0)

    def moved(self, centres: np.ndarray, directions: int = 0) -> tuple[np.ndarray, float]:
        """Return the means or their directions, and their total squared shift from the centres."""
        high, low = self._cluster_weights()
        # A cluster without weight goes where the heaviest is.
        clusters = np.where(high[:, 0] > 0, np.arange(len(high)), high.argmax())
        with np.errstate(under="ignore"):
            sums = _read_sums(self.counts[:, clusters, :-1], self._limbs.bottom)
            quotients = _divide_wide(sums, (high[clusters], low[clusters]))
            if directions:
                units = unit_rows(quotients)
                quotients = np.where(units.any(axis=1, keepdims=True), units, centres)
            means = within_range(quotients).astype(centres.dtype)
            shifts = np.square(means.astype(np.float64) - centres)
        return means, float(sum_on_host(shifts)[0])
