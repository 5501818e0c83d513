"""DBSCAN's weights as integers, whose sums have the same bits in any order."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

_SUM_BITS = 61
UNREACHED = 2 ** (_SUM_BITS + 1)


def _shift_for(greatest: float, n_rows: int) -> int:
    """Return the power of two by which weights may grow, so that their sum still fits."""
    return _SUM_BITS - math.frexp(greatest)[1] - n_rows.bit_length()


def digits_of(weights: np.ndarray) -> Iterator[tuple[np.ndarray, Fraction]]:
    """Yield int64 digits with their unit, the greatest first. They add up to the weights."""
    while weights.any():
        shift = _shift_for(np.abs(weights).max(), len(weights))
        with np.errstate(under="ignore"):
            digits = np.trunc(np.ldexp(weights, shift))
            weights = weights - np.ldexp(digits, -shift)
        yield digits.astype(np.int64), Fraction(2) ** -shift


class Tally(NamedTuple):
    """Weights in whole units, rounded down, and what a sum of them says of a row.

    Attributes
    ----------
    units : ndarray of int64
    enough : int
        A row whose ball has this sum is core.
    too_few : int
        One whose ball has less than this is not. Between the two, the rounding may decide.
    quota : int
        A part of a ball with this sum is enough, whatever negative weights the rest has.
    """

    units: np.ndarray
    enough: int
    too_few: int
    quota: int

    @classmethod
    def of(cls, weights: np.ndarray | None, n_rows: int, min_samples: int) -> "Tally":
        if weights is None:
            enough = min(min_samples, n_rows + 1)
            return cls(np.ones(n_rows, np.int64), enough, enough, enough)
        with np.errstate(over="ignore", under="ignore"):
            # A weight that outweighs all the negative ones needn't make the unit any larger.
            weights = np.minimum(weights, 2 * (min_samples - weights[weights < 0].sum()))
            greatest = max(float(np.abs(weights).max()), min_samples)
            shift = _shift_for(greatest, n_rows)
            units = np.floor(np.ldexp(weights, shift))
            units[(weights < 0) & (units == 0)] = -1  # It underflowed.
            n_rounded = int(np.count_nonzero(np.ldexp(units, -shift) != weights))
        units, enough = units.astype(np.int64), math.ceil(math.ldexp(min_samples, shift))
        below = math.ldexp(math.nextafter(min_samples, 0), shift)  # A greater sum may round up.
        too_few = min(enough, math.floor(below) + 1 - n_rounded)
        return cls(units, enough, too_few, enough - int(units[units < 0].sum()))
