"""What k-means on the sphere knows of its rows, and its centres at the start."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...kernels.basic.extent import Extent
from ...kernels.kmeans.sphere import find_scalings
from ...kernels.no_float64.distance import unit_rows
from ...runtime import Tensor
from ...runtime.transfer import download_later
from ..rows import Rows
from .sparse.rows import SparseRows

# The format of the sums of unit vectors: each value is rounded to a multiple of 2**-62.
UNIT_EXTENT = Extent(2.0**-10, 1.0)
# Rounding, of the centre and of the key, can put a row this far from its own direction.
KEY_OF_ONE_DIRECTION = 2.0**-44
# A centre with such a value may be packed as too large: see screen/packing.cl.
LEAST_UNPACKED = 2.0**476


class Lengths:
    """`scalings` are those of ``find_scalings``. `find` tells which rows have a direction."""

    def __init__(
        self, scalings: Tensor | None = None, find: Callable[[], np.ndarray] | None = None
    ) -> None:
        self.scalings, self._find = scalings, find

    @classmethod
    def of(cls, rows: Rows | SparseRows) -> "Lengths":
        """It doesn't wait for a device that has the rows."""
        if isinstance(rows, SparseRows):
            found = rows.have_direction()
            return cls(None, lambda: found)
        if not rows.device.has_float64:
            with rows.segments() as segments:
                found = np.concatenate([y.rows.numpy().any(axis=1) for y in segments])
            return cls(None, lambda: found)
        scalings = rows.budget.per_row((rows.shape[0], 2), "float64")
        (has_zero_row := rows.budget.empty(1, "int32"))._zero()
        with rows.segments() as segments:
            for y in segments:
                find_scalings(y.rows, scalings[y.start :], has_zero_row)
        read = download_later(has_zero_row)
        return cls(scalings, lambda: scalings.numpy()[:, 1] > 0 if read() else np.ones(1, bool))

    @cached_property
    def has_direction(self) -> np.ndarray | None:
        """None if every row has one."""
        return None if self._find is None or (found := self._find()).all() else found

    def weights_for(self, weights: np.ndarray | None) -> np.ndarray | None:
        """A row of zeros moves no centre, and is never a seed."""
        if self.has_direction is None:
            return weights
        weights = np.where(self.has_direction, 1.0 if weights is None else weights, 0)
        if not weights.any():
            raise ValueError("Every row that has weight is zero, so none has a direction.")
        return weights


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
