"""The step of k-means++ for rows that don't stay on the device."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...runtime import Tensor
from ..factory import kernel_factory
from ..sources import load_program
from ..tuning import groups_for, tuning_for
from .seeding import BLOCK, SeedingState
from .territories import TRIALS


class Winner(NamedTuple):
    """The best of the last step's trials: its values, and its place among them."""

    centre: Tensor
    place: int


@kernel_factory
def make_visit_kernel(
    dtype: Any, *, device: Any = None
) -> Callable[[SeedingState, int, Tensor, Winner | None, Tensor], None]:
    """Return ``f(state, start, rows, winner, trials)``.

    It lowers the rows' distances by the winner, if there is one, and then totals by block the
    potentials that each trial would leave.
    """
    paths = "basic/distance.cl", f"kmeans/visit_{tuning_for(device).form}.cl"
    program = load_program(device, *paths, x_t=dtype, y_t=dtype, BLOCK=BLOCK, TRIALS=TRIALS)

    def visit(
        state: SeedingState, start: int, rows: Tensor, winner: Winner | None, trials: Tensor
    ) -> None:
        weights, totals = state.weights, state.totals
        for first in range(0, max(len(trials), 1), TRIALS):
            batch, masks = trials[first : first + TRIALS], state.masks[first // TRIALS, start:]
            lowering = batch, masks, 0
            if winner and not first:  # Before any batch overwrites its masks.
                won, bit = divmod(winner.place, TRIALS)
                lowering = winner.centre, state.masks[won, start:], 1 << bit
            program.launch(
                "visit_rows",
                groups_for(device, len(rows), BLOCK),
                *(rows, start, *rows.shape, weights[start:], weights.strides[0]),
                *(state.nearest[start:], *lowering),
                *(batch, len(batch), masks, totals.shape[1], totals[first]),
            )

    return visit
