"""What k-means on the sphere knows of its rows, and its centres at the start."""

from typing import NamedTuple

import numpy as np

from ...kernels.basic.extent import Extent
from ...kernels.kmeans.sphere import find_scalings
from ...kernels.no_float64.distance import unit_rows
from ...runtime import Tensor
from ..rows import Rows
from ..rows.output import Array
from .sparse.rows import SparseRows

# The format of the sums of unit vectors: each value is rounded to a multiple of 2**-62.
UNIT_EXTENT = Extent(2.0**-10, 1.0)
# Rounding, of the centre and of the key, can put a row this far from its own direction.
KEY_OF_ONE_DIRECTION = 2.0**-44
# A centre with such a value may be packed as too large: see screen/packing.cl.
LEAST_UNPACKED = 2.0**476


class Lengths(NamedTuple):
    """`has_direction` is above 0 unless a row is zero. ``find_scalings`` gives the `scalings`."""

    has_direction: Array
    scalings: Tensor | None = None

    @classmethod
    def of(cls, rows: Rows | SparseRows) -> "Lengths":
        """It doesn't wait for a device that has the rows."""
        if isinstance(rows, SparseRows):
            return cls(rows.squared_lengths())
        if not rows.device.has_float64:
            with rows.segments() as segments:
                return cls(np.concatenate([y.rows.numpy().any(axis=1) for y in segments]))
        scalings = rows.budget.per_row((rows.shape[0], 2), "float64")
        with rows.segments() as segments:
            for y in segments:
                find_scalings(y.rows, scalings[y.start :])
        return cls(scalings[:, 1], scalings)


def inertia_from(total_key: float, directions: int) -> float:
    """On the sphere, a key is twice the cosine distance."""
    return total_key / 2 if directions else total_key


def packable(centres: np.ndarray) -> np.ndarray:
    """Shorten the centres that are too long to pack. No key on the sphere changes."""
    is_long = np.abs(centres).max(axis=1, keepdims=True) >= LEAST_UNPACKED
    with np.errstate(under="ignore"):
        return np.where(is_long, centres / LEAST_UNPACKED, centres)


def on_sphere(centres: np.ndarray) -> np.ndarray:
    """Return unit vectors. A centre that has no direction gets the first axis."""
    units = unit_rows(centres)
    units[~units.any(axis=1), 0] = 1
    with np.errstate(under="ignore"):
        return units.astype(centres.dtype)
