"""The step of k-means++ for rows that don't stay on the device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime import Tensor
from ..factory import kernel_factory
from ..sources import load_program
from ..tuning import groups_for
from .seeding import _BLOCK, SeedingState
from .territories import TRIALS


@kernel_factory
def make_visit_kernel(
    dtype: Any, *, device: Any = None
) -> Callable[[SeedingState, int, Tensor, Tensor | None, Tensor], None]:
    """Return ``f(state, start, rows, centre, trials)``, for a float64 centre and trials.

    It lowers the rows' distances by the centre, if there is one, and then totals by block the
    potentials that each trial would leave.
    """
    paths = "basic/distance.cl", "kmeans/seeding_streamed.cl"
    program = load_program(device, *paths, x_t=dtype, y_t=np.float64, BLOCK=_BLOCK, TRIALS=TRIALS)

    def visit(
        state: SeedingState, start: int, rows: Tensor, centre: Tensor | None, trials: Tensor
    ) -> None:
        weights, totals = state.weights, state.totals
        for first in range(0, max(len(trials), 1), TRIALS):
            batch = trials[first : first + TRIALS]
            program.launch(
                "visit_rows",
                groups_for(device, len(rows), _BLOCK),
                *(rows, start, *rows.shape, weights[start:], weights.strides[0]),
                state.nearest[start:],
                *((batch, 0) if centre is None or first else (centre, 1)),
                *(batch, len(batch), totals.shape[1], totals[first]),
            )

    return visit
