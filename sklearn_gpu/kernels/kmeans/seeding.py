"""The steps of greedy k-means++, with its state on the device."""

from functools import partial

import numpy as np

from ...runtime import Tensor
from ..basic.direction import KEY_SOURCES
from ..basic.reduce import make_argmin_kernel, make_sum_kernel
from ..basic.rows import fill, full
from ..budget import Budget
from ..factory import kernel_factory
from ..screen.pack import PackedRows, make_pack_kernel
from ..screen.screens import Screen
from ..sources import Macros, load_program
from ..tuning import ceil_div, groups_for, round_up
from .triangle import TRIALS, TriangleFilter

BLOCK = 256  # It fixes the order of summation, so it is the same on every device.


def usual_trials(n_clusters: int) -> int:
    """Return scikit-learn's number of trials for each centre."""
    return 2 + int(np.log(n_clusters))


def screened_at_once(n_trials: int) -> int:
    """Reading the rows bounds a screen, so the many trials of many centres share one."""
    return TRIALS if n_trials <= TRIALS else 2 * TRIALS


class SeedingState:
    """What one run of k-means++ knows about its rows.

    Attributes
    ----------
    nearest, limits : Tensor
        Each row's squared distance to the nearest centre so far, and the score that this allows.
    masks : Tensor
        For each batch of trials and each row, a bit per trial that passed the screen.
    totals, potentials : Tensor
        What each trial would leave: by block of rows, and in all.
    trials, trial_rows, winner : Tensor
        The trial centres, their row numbers, and which of them is best.
    triangle_filter : TriangleFilter or None
        Set it before the first step, to skip the rows that a trial can't win. Vector form only.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        dtype: np.dtype,
        weights: Tensor,
        n_trials: int,
        budget: Budget,
    ) -> None:
        n_rows, device = shape[0], weights.device
        n_padded = n_rows + BLOCK  # A screen reads and writes whole panels.
        self.weights = weights
        self.nearest = fill(budget.per_row(n_rows, "float64"), np.inf)
        self.limits = fill(budget.per_row(n_padded, "float32"), np.inf)
        n_batches = round_up(n_trials, screened_at_once(n_trials)) // TRIALS
        self.masks = budget.per_row((n_batches, n_padded), "int32")
        self.totals = budget.per_row((n_trials, ceil_div(n_rows, BLOCK)), "float64")
        self.potentials = budget.empty(n_trials, "float64")
        self.trials = budget.empty((n_trials, shape[1]), dtype)
        self.trial_rows = budget.empty(n_trials, "int32")
        self.winner = budget.empty((), "int64")
        self.triangle_filter: TriangleFilter | None = None
        self.all_needed = full(1, -1, "int32", device)


class Seeding:
    """The closures of k-means++. Those that take `rows` take all of them."""

    def __init__(
        self,
        n_features: int,
        dtype: np.dtype,
        screen: Screen,
        n_screened: int,
        directions: int,
        budget: Budget,
    ) -> None:
        self._budget, self._n_screened, device = budget, n_screened, budget.device
        self._n_features, self._screen, self._device = n_features, screen, device
        distances = *KEY_SOURCES, "basic/team_distance.cl", "screen/bound.cl"
        exact = *distances, "kmeans/draw.cl", "kmeans/seeding.cl"
        macros: Macros = {
            "x_t": dtype,
            "y_t": dtype,
            "BOUND_LANES": 1,
            "BLOCK": BLOCK,
            "DIRECTIONS": directions,
        }
        screening = *screen.product_sources, screen.source("kmeans/trials")
        build = partial(load_program, device, TRIALS=TRIALS, SCREENED=n_screened)
        if screen.form == "vector":
            own = "kmeans/totals_vector.cl", "kmeans/triangle_vector.cl"
            self._program = build(*exact, *screening, *own, **macros, **screen.macros())
            self._screening = self._program
        else:
            self._program = build(*exact, "kmeans/totals_tiled.cl", **macros)
            self._screening = build(*screening, **screen.macros())
        self._pack = make_pack_kernel(
            (n_screened, n_features),
            dtype,
            screen,
            "tiles",
            reuse_result_buffer=True,
            budget=budget,
        )

    def triangle_filter(
        self, shape: tuple[int, int], dtype: np.dtype, n_centres: int
    ) -> TriangleFilter:
        return TriangleFilter(
            self._program, shape, dtype, n_centres, self._screen.panel_rows, self._budget
        )

    def _needed(self, state: SeedingState, trials: Tensor) -> tuple[Tensor | int, ...]:
        """Return the arguments that tell the vector form's screen which panels to read."""
        if self._screen.form != "vector":
            return ()
        if state.triangle_filter:
            return state.triangle_filter.needed_trials(trials, state.nearest), 1
        return state.all_needed, 0

    def try_trials(self, state: SeedingState, n_trials: int, rows: PackedRows) -> None:
        """Total, by block, the potentials that each of the first `n_trials` would leave."""
        n_rows, n_words = rows.matrix.shape
        n_groups = groups_for(self._device, n_rows, BLOCK)
        is_tensor = self._screen.form == "tensor"
        n_resident = self._screening.n_resident("screen_trials") if is_tensor else n_groups
        for first in range(0, n_trials, TRIALS):
            masks = state.masks[first // TRIALS]
            if first % self._n_screened == 0:
                trials = state.trials[first : min(first + self._n_screened, n_trials)]
                self._screening.launch(
                    "screen_trials",
                    min(n_groups, n_resident),
                    *(rows.words, rows.units, n_rows, state.limits),
                    *(*self._pack(trials, rows.frame).scored, len(trials), n_words),
                    *(masks, state.masks.strides[0], *self._needed(state, trials)),
                )
            trials = state.trials[first : min(first + TRIALS, n_trials)]
            self._program.launch(
                "total_blocks",
                n_groups,
                *(rows.rows, n_rows, self._n_features),
                *(state.weights, state.weights.strides[0], state.nearest, masks),
                *(trials, len(trials), state.totals.shape[1], state.totals[first]),
            )

    def pick_winner(self, state: SeedingState, n_trials: int) -> None:
        totals, potentials = state.totals[:n_trials], state.potentials[:n_trials]
        make_sum_kernel(totals.shape, "float64", 1, device=self._device)(totals, out=potentials)
        make_argmin_kernel(n_trials, "float64", 0, device=self._device)(
            potentials, out=state.winner
        )

    def keep_winner(self, state: SeedingState, rows: PackedRows) -> None:
        frame, triangle, unused = rows.frame, state.triangle_filter, state.trial_rows
        owning = (1, triangle.n_centres, triangle.owners) if triangle else (0, unused, unused)
        self._program.launch(
            "keep_trial",
            groups_for(self._device, len(rows.rows), 1024),
            *(rows.rows, *rows.rows.shape, rows.norms, rows.residuals),
            self._screen.format.worst_residual_ratio(self._n_features),
            *(self._screen.format.dot_error(self._n_features), frame.blur, frame.scale),
            *(state.trials, state.winner, state.masks[0], state.masks.strides[0]),
            *(state.nearest, state.limits, *owning),
        )
        if triangle:
            triangle.add_centre(state.trials, state.winner)

    def draw_trials(self, state: SeedingState, uniforms: Tensor, kept_row: Tensor) -> None:
        """Write the winner's row number to `kept_row`, and draw one trial row per uniform."""
        self._program.launch(
            "draw_trials",
            1,
            *(state.totals, state.totals.shape[1], state.winner),
            *(state.weights, state.weights.strides[0], state.nearest, len(state.nearest)),
            *(uniforms, len(uniforms), state.trial_rows, kept_row),
        )


@kernel_factory
def make_seeding_kernels(
    n_features: int,
    dtype: np.dtype,
    screen: Screen,
    n_screened: int = TRIALS,
    directions: int = 0,
    *,
    budget: Budget,
) -> Seeding:
    return Seeding(n_features, dtype, screen, n_screened, directions, budget)
