"""The origin and scale in which rows are packed. They affect speed, never a result."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...runtime import Tensor

_SAMPLE_ROWS = 255
_SAMPLE_VALUES = 2**20
TOP_EXPONENT = 48  # Leaves float32 room for squared norms above, and for outliers' inliers below.


def sample_positions(n_rows: int, n_features: int) -> np.ndarray:
    """Return evenly spread row numbers, few enough for their median to cost next to nothing."""
    size = min(n_rows, _SAMPLE_ROWS, max(3, _SAMPLE_VALUES // max(n_features, 1)))
    return np.arange(size) * n_rows // size


def scale_for(greatest: float) -> float:
    """Return the power of two that brings this magnitude just below ``2**TOP_EXPONENT``."""
    return math.ldexp(1.0, min(TOP_EXPONENT - math.frexp(greatest)[1], 600))


def underflow_blur(scale: float, n_features: int) -> float:
    """Return a distance, at that scale, that float64's squares may lose by underflow."""
    return math.ldexp(scale, -536) * math.sqrt(n_features)


class Sample(NamedTuple):
    """What codes are fitted to: some of the rows, and the greatest magnitude among them all.

    The codec writes its origin to `origin`, a float64 tensor of :func:`origin_size`.
    """

    rows: np.ndarray
    greatest: float
    origin: Tensor


def origin_size(n_features: int) -> int:
    return n_features + -n_features % 8


@dataclass(frozen=True)
class Frame:
    """A row x is packed as ``(x - origin) * scale``."""

    origin: Tensor
    scale: float

    @classmethod
    def around(cls, sample: Sample) -> "Frame":
        """Centre on the sample's median, which outliers can't drag away from the other rows."""
        origin = sample.origin[: sample.rows.shape[1]]
        origin.upload(np.sort(sample.rows.T.copy())[:, len(sample.rows) // 2])
        return cls(origin, scale_for(sample.greatest))

    def holds(self, magnitude: float) -> bool:
        """Tell whether rows with values this large can be searched in this frame."""
        return magnitude * self.scale <= 2.0 ** (TOP_EXPONENT + 2)

    @property
    def blur(self) -> float:
        return underflow_blur(self.scale, len(self.origin))
