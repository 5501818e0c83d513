"""The step of k-means++ for rows that don't stay on the device."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Tensor
from ..basic.direction import KEY_SOURCES
from ..codecs.base import Segment
from ..factory import CONFIGURED, kernel_factory
from ..sources import Macros, load_program
from ..tuning import ceil_div, groups_for, round_up, tuning_for
from ..workspace import Workspace
from .seeding import BLOCK, SeedingState
from .triangle import TRIALS

Slices = Iterable[Segment]

_SUM_REGISTERS = 8  # Enough running sums to hide the latency of a CPU's additions.


class Winner(NamedTuple):
    """The best of the last step's trials: its values, and its place among them."""

    centre: Tensor
    place: int


def visit_sources(device: Device) -> tuple[str, ...]:
    return "kmeans/rough.cl", "kmeans/visit.cl", f"kmeans/visit_{tuning_for(device).form}.cl"


def visit_macros(dtype: np.dtype, device: Device) -> Macros:
    n_rows = max(1, _SUM_REGISTERS * 4 * device.vector_width // (2 * TRIALS * dtype.itemsize))
    return {"x_t": dtype, "y_t": dtype, "BLOCK": BLOCK, "TRIALS": TRIALS, "ROWS": n_rows}


@kernel_factory
def make_visit_kernel(
    trials_shape: tuple[int, int],
    dtype: np.dtype,
    directions: int = 0,
    *,
    device: Device = CONFIGURED,
) -> Callable[[SeedingState, Slices, Winner | None, Tensor], None]:
    """Return ``f(state, slices, winner, trials)``.

    It lowers the rows' distances by the winner, if there is one, and then totals by block the
    potentials that each trial would leave. There may be fewer trials than `trials_shape` has.
    """
    most_trials, n_features = trials_shape
    paths = *KEY_SOURCES, *visit_sources(device), "kmeans/visit_rows.cl"
    program = load_program(device, *paths, **visit_macros(dtype, device), DIRECTIONS=directions)
    pairs_shape = ceil_div(most_trials, TRIALS), round_up(n_features, 2) * TRIALS
    workspace = Workspace(device, pairs=(pairs_shape, dtype))

    def paired(batch: Tensor, number: int) -> Tensor:
        pairs = workspace.get().pairs[number]
        if len(batch):
            program.launch("pair_trials", 1, batch, *batch.shape, pairs)
        return pairs

    def visit(state: SeedingState, slices: Slices, winner: Winner | None, trials: Tensor) -> None:
        weights, totals = state.weights, state.totals
        batches = [trials[first : first + TRIALS] for first in range(0, len(trials) or 1, TRIALS)]
        pairs = [paired(batch, number) for number, batch in enumerate(batches)]
        for start, rows, _ in slices:
            for number, batch in enumerate(batches):
                masks = state.masks[number, start:]
                lowering = batch, masks, 0
                if winner and not number:  # Before any batch overwrites its masks.
                    won, bit = divmod(winner.place, TRIALS)
                    lowering = winner.centre, state.masks[won, start:], 1 << bit
                program.launch(
                    "visit_rows",
                    groups_for(device, len(rows), BLOCK),
                    *(rows, start, *rows.shape, weights[start:], weights.strides[0]),
                    *(state.nearest[start:], *lowering),
                    *(batch, len(batch), masks, totals.shape[1], totals[number * TRIALS]),
                    pairs[number],
                )

    return visit
