"""The triangle filter: k-means++ on a CPU skips the rows that a trial centre can't win."""

import numpy as np

from ...runtime import Program, Tensor
from ..basic.rows import fill, full
from ..budget import Budget
from ..tuning import ceil_div, groups_for

TRIALS = 8  # Trial centres in a batch.


class TriangleFilter:
    """The centres so far, and which of them is nearest to each row. `program` is the seeding's."""

    def __init__(
        self,
        program: Program,
        shape: tuple[int, int],
        dtype: np.dtype,
        n_centres: int,
        panel_rows: int,
        budget: Budget,
    ) -> None:
        (n_rows, n_features), device = shape, program.device
        self._program = program
        self.owners = fill(budget.per_row(n_rows, "int32"), 0)
        self.n_centres = full(1, 0, "int32", device)
        self._centres = Tensor.empty((n_centres, n_features), dtype, device=device)
        self._safe_radii = full((n_centres, TRIALS), 0, "float64", device)
        self._panels = budget.per_row(ceil_div(n_rows, panel_rows), "int32")

    def needed_trials(self, trials: Tensor, nearest: Tensor) -> Tensor:
        """For each panel of rows, return a bit per trial that may win a row."""
        for first in range(0, len(trials), TRIALS):
            batch = trials[first : first + TRIALS]
            self._program.launch(
                "measure_safe_radii",
                groups_for(self._program.device, len(self._centres), 4),
                *(self._centres, self.n_centres, batch, *batch.shape, self._safe_radii),
            )
            self._program.launch(
                "find_needed",
                groups_for(self._program.device, len(nearest), 4096),
                *(nearest, self.owners, len(nearest), self._safe_radii),
                *(self._panels, len(batch), first),
            )
        return self._panels

    def add_centre(self, trials: Tensor, winner: Tensor) -> None:
        """Call it once the winner has taken its rows."""
        self._program.launch(
            "add_centre", 1, trials, winner, trials.shape[1], self._centres, self.n_centres
        )
