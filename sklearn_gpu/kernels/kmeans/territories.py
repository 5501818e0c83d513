"""What lets k-means++ skip the rows that a trial centre can't win. Only the vector form has it."""

from typing import Any

from ...runtime import Program, Tensor
from ...runtime.budget import per_row
from ..basic.rows import full, full_per_row
from ..tuning import ceil_div, groups_for

TRIALS = 8  # Trial centres that a launch takes.


class Territories:
    """The centres so far, and which of them is nearest to each row. `program` is the seeding's."""

    def __init__(
        self, program: Program, shape: tuple[int, int], dtype: Any, n_centres: int, panel_rows: int
    ) -> None:
        (n_rows, n_features), device = shape, program.device
        self._program = program
        self.owners = full_per_row(n_rows, 0, "int32", device)
        self.n_centres = full(1, 0, "int32", device)
        self._centres = Tensor.empty((n_centres, n_features), dtype, device=device)
        self._territories = full((n_centres, TRIALS), 0, "float64", device)
        self._contested = per_row(ceil_div(n_rows, panel_rows), "int32", device)

    def contested(self, trials: Tensor, nearest: Tensor) -> Tensor:
        """For each panel of rows, return a bit per trial that may win a row."""
        device, n_rows = self._program.device, len(nearest)
        self._program.launch(
            "measure_territories",
            groups_for(device, self._centres.size, 4096),
            *(self._centres, self.n_centres, trials, *trials.shape, self._territories),
        )
        self._program.launch(
            "find_contested",
            groups_for(device, n_rows, 4096),
            *(
                nearest,
                self.owners,
                n_rows,
                self._territories,
                self._contested,
                len(trials),
            ),
        )
        return self._contested

    def add_centre(self, trials: Tensor, winner: Tensor) -> None:
        """Call it once the winner has taken its rows."""
        self._program.launch(
            "add_centre", 1, trials, winner, trials.shape[1], self._centres, self.n_centres
        )
