"""Lloyd's update, through exact integer sums that only the rows which moved have to touch."""

import math
from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ...runtime.threads import within_thread_limit
from ..basic.direction import KEY_SOURCES
from ..basic.extent import MAX_MAGNITUDE, Extent
from ..basic.reduce import make_argmax_kernel, make_sum_kernel
from ..budget import Budget
from ..factory import kernel_factory
from ..sources import load_program
from ..tuning import ceil_div, groups_for, tuning_for
from ..workspace import Workspace
from .sphere import scale_centres

LIMB_BITS = 32  # As in limbs.cl.
# A mean doesn't depend on the weights' scale. With the greatest just below this power of two, no
# product overflows, and none underflows unless weight / greatest weight * value is below 1e-428.
WEIGHT_EXPONENT = 400

_LEAST_EXPONENT = -1074
_MOST_GPU_COPIES = 8
_WINDOW, _RESIDENT_GROUPS = 4096, 3


class Limbs(NamedTuple):
    """The fixed-point format that holds every weighted value exactly."""

    bottom: int  # The exponent of the lowest limb's unit.
    n_limbs: int
    marker_exponent: int  # The weight is summed as a feature with this power of two as its value.

    @classmethod
    def spanning(cls, values: Extent, dtype: np.dtype, weights: Extent | None) -> "Limbs":
        """Without weights, products keep the few bits of the values' own dtype."""
        values = values if values.greatest else Extent(1.0, 1.0)
        top = marker_exponent = math.frexp(values.greatest)[1]
        bottom = math.frexp(values.least)[1] - np.finfo(dtype).nmant - 1
        if weights is not None:
            top += math.frexp(weights.greatest)[1]
            bottom = math.frexp(values.least)[1] + math.frexp(weights.least)[1] - 54
        bottom = max(bottom, _LEAST_EXPONENT)
        n_limbs = ceil_div(top - bottom + 1, LIMB_BITS)
        # With the spare bits at the bottom, most float32 values fit the top limb alone.
        return cls(max(top + 1 - LIMB_BITS * n_limbs, _LEAST_EXPONENT), n_limbs, marker_exponent)


class Update:
    """The closures of one shape of centres. The sums, which outlive a call, are the caller's."""

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype, directions: int, budget: Budget
    ) -> None:
        self._budget, self._directions, device = budget, directions, budget.device
        self._shape, self._device = shape, device
        self._is_vector = tuning_for(device).form == "vector"
        moving = (
            ["move_row_vector", "move_vector", "means_vector"]
            if self._is_vector
            else ["move_tiled"]
        )
        paths = [f"kmeans/{stem}.cl" for stem in ("limbs", *moving, "means")]
        self._program = load_program(
            device,
            *KEY_SOURCES,
            *paths,
            x_t=dtype,
            y_t=dtype,
            point_t=np.float64 if directions else dtype,
            DIRECTIONS=directions,
            WINDOW=_WINDOW,
            MIN_RESIDENT_GROUPS=_RESIDENT_GROUPS,
            MAX_MAGNITUDE=MAX_MAGNITUDE,
        )
        self._find_heaviest = make_argmax_kernel(shape[0], "float64", 0, device=device)
        self._add_shifts = make_sum_kernel(shape, "float64", None, device=device)
        self._work = Workspace(budget, shifts=(shape, "f8"), heaviest=((), "i8"))

    def allocate_sums(self, limbs: Limbs) -> Tensor:
        """Return room for sums. Copies spare a CPU its atomics, and a GPU some contention."""
        shape = (self._shape[0], limbs.n_limbs, self._shape[1] + 1)
        wanted = within_thread_limit(self._device, self._device.compute_units)
        if not self._is_vector:
            wanted = min(_MOST_GPU_COPIES, ceil_div(2**18, math.prod(shape)))
        n_copies = min(wanted, self._budget.rows_per_slice(wanted, 8 * math.prod(shape)))
        return self._budget.empty((n_copies, *shape), "int64")

    def move_rows(
        self,
        rows: Tensor,
        weights: Tensor,
        labels: Tensor,
        counted: Tensor,
        sums: Tensor,
        limbs: Limbs,
        scalings: Tensor | None,
    ) -> None:
        """Move rows from the sums of `counted` (none, if negative) to those of `labels`.

        `counted` then equals `labels`. Unit vectors need the rows' `scalings`.
        """
        n_busy = min(_RESIDENT_GROUPS * self._device.compute_units, ceil_div(len(rows), 64))
        self._program.launch(
            "move_rows",
            len(sums) if self._is_vector else max(n_busy, ceil_div(len(rows), _WINDOW)),
            *(rows, *rows.shape, weights, weights.strides[0], 2.0**limbs.marker_exponent),
            *(labels, counted, limbs.bottom, limbs.n_limbs, len(sums), sums.strides[0], sums),
            weights if scalings is None else scalings,
        )

    def weigh(self, sums: Tensor, limbs: Limbs, weights: Tensor, n_empty: Tensor) -> None:
        """Write each cluster's weight as ``weights[0] + weights[1]``, and count the empty ones."""
        self._program.launch(
            "weigh",
            groups_for(self._device, self._shape[0], 256),
            *(sums, len(sums), sums.strides[0], *limbs, *self._shape),
            *(weights[0], weights[1], n_empty),
        )

    def move_centres(
        self,
        sums: Tensor,
        limbs: Limbs,
        weights: Tensor,
        centres: Tensor,
        unless: Tensor,
        shift: Tensor,
        moves_empty: bool,
    ) -> None:
        """If ``unless[0]`` is 0, move the centres to the means. Write the total squared shift.

        Without `moves_empty`, `unless` must count the empty clusters.
        """
        work = self._work.get()
        if moves_empty:
            self._find_heaviest(weights[0], out=work.heaviest)
        self._program.launch(
            "move_centres",
            groups_for(self._device, centres.size, 256),
            *(sums, len(sums), sums.strides[0], limbs.bottom, limbs.n_limbs, *self._shape),
            *(weights[0], weights[1], work.heaviest, unless, centres, work.shifts),
        )
        if self._directions:
            scale_centres(work.shifts, centres)
        self._add_shifts(work.shifts, out=shift)


@kernel_factory
def make_update_kernels(
    centres_shape: Shape, dtype: np.dtype, directions: int, *, budget: Budget
) -> Update:
    return Update(centres_shape, dtype, directions, budget)
