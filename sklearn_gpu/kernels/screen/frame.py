"""The origin and scale in which rows are packed. They affect speed, never a result."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ..basic.direction import key_blur, points_of
from ..basic.extent import QueuedExtent
from ..blocks.look import Look
from ..factory import kernel_factory
from ..sources import load_program
from ..tuning import groups_for

_SAMPLE_ROWS = 255
_SAMPLE_VALUES = 2**20
TOP_EXPONENT = 48  # Leaves float32 room for squared norms above, and for outliers' inliers below.
_MOST_EXPONENT = 600


def _sample_size(n_rows: int, n_features: int, n_wanted: int | None = None) -> int:
    return min(n_rows, n_wanted or min(_SAMPLE_ROWS, max(3, _SAMPLE_VALUES // max(n_features, 1))))


def sample_positions(n_rows: int, n_features: int, n_wanted: int | None = None) -> np.ndarray:
    """Return evenly spread row numbers: by default, so few that their median costs nothing."""
    size = _sample_size(n_rows, n_features, n_wanted)
    return np.arange(size) * n_rows // size


def scale_for(greatest: float) -> float:
    """Return the power of two that brings this magnitude just below ``2**TOP_EXPONENT``."""
    return math.ldexp(1.0, min(TOP_EXPONENT - math.frexp(greatest)[1], _MOST_EXPONENT))


def underflow_blur(scale: float, n_features: int) -> float:
    """Return a distance, at that scale, that float64's squares may lose by underflow."""
    return math.ldexp(scale, -536) * math.sqrt(n_features)


class Sample(NamedTuple):
    """What codes are fitted to: some of the rows, and the greatest magnitude among them all.

    The codec writes its origin to `origin`, a float64 tensor of :func:`origin_size`. With
    `directions`, which is the metric's, `rows` and `greatest` are those of the rows' points. Blocks
    are fitted to the `look` that their plan was made from.
    """

    rows: np.ndarray
    greatest: float
    origin: Tensor
    directions: int = 0
    look: Look | None = None

    @classmethod
    def of(cls, rows: np.ndarray, greatest: float, origin: Tensor, directions: int) -> "Sample":
        """Take rows and their greatest magnitude as they are given."""
        return cls(points_of(rows, directions), 1.0 if directions else greatest, origin, directions)


@kernel_factory
def _program(dtype: np.dtype, directions: int, *, device: Device) -> Program:
    return load_program(device, "screen/origin.cl", x_t=dtype, DIRECTIONS=directions)


def origin_size(n_features: int) -> int:
    return n_features + -n_features % 8


@dataclass(frozen=True)
class Frame:
    """A row x is packed as ``(x - origin) * scale``. With `directions`, its unit vector is.

    If `known_scale` is 0, the device finds the scale from the `queued` extent, and keeps
    it just after the origin.
    """

    origin: Tensor
    known_scale: float
    directions: int = 0
    queued: QueuedExtent | None = None

    @property
    def scale(self) -> float:
        return (
            self.known_scale if self.queued is None else scale_for(self.queued.checked().greatest)
        )

    @classmethod
    def around(cls, sample: Sample) -> "Frame":
        """Centre on the sample's median, which outliers can't drag away from the other rows."""
        rows, origin = sample.rows, sample.origin[: sample.rows.shape[1]]
        if sample.directions and rows.any():
            rows = rows[rows.any(axis=1)]
        origin.upload(np.sort(rows.T.copy())[:, len(rows) // 2])
        return cls(origin, scale_for(sample.greatest), sample.directions)

    @classmethod
    def among(
        cls,
        rows: Tensor,
        greatest: float | QueuedExtent,
        origin: Tensor,
        scalings: Tensor | None = None,
    ) -> "Frame":
        """The same for contiguous rows on a GPU, which then needn't wait for the host.

        If their `greatest` magnitude is still being found, `origin` needs room for one more number.
        With `scalings`, two factors for each row, the frame is that of their unit vectors.
        """
        (n_rows, n_features), device = rows.shape, rows.device
        n_sampled = _sample_size(n_rows, n_features)
        program = _program(rows.dtype, int(scalings is not None), device=device)
        program.launch(
            "find_medians",
            groups_for(device, n_sampled * n_features, 256),
            *(rows, origin if scalings is None else scalings, n_rows // n_sampled, n_sampled),
            *(n_features, origin),
        )
        if scalings is not None:
            return cls(origin[:n_features], scale_for(1.0), directions=1)
        if not isinstance(greatest, QueuedExtent):
            return cls(origin[:n_features], scale_for(greatest))
        scale = origin[n_features : n_features + 1]
        program.launch("find_scale", 1, greatest.greatest, TOP_EXPONENT, _MOST_EXPONENT, scale)
        return cls(origin[:n_features], 0.0, queued=greatest)

    def holds(self, magnitude: float) -> bool:
        """Tell whether rows with values this large can be searched in this frame."""
        return magnitude * self.scale <= 2.0 ** (TOP_EXPONENT + 2)

    @property
    def blur(self) -> float:
        """How much farther than another row one may lie, and yet have no greater a key."""
        n_features = len(self.origin)
        of_keys = 2 * key_blur(self.directions, n_features) * self.scale
        return underflow_blur(self.scale, n_features) + of_keys
