"""What k-means‖ keeps for each row on a device, and the merging of its candidates."""

import numpy as np
from scipy import sparse

from ...runtime import Device, Program, Tensor
from ..basic.rows import fill
from ..budget import Budget
from ..factory import kernel_factory
from ..sources import load_program
from ..tuning import groups_for
from .score_record import optional


@kernel_factory
def race_program(dtype: np.dtype, *, device: Device) -> Program:
    return load_program(device, "kmeans/race.cl", x_t=dtype)


class Standings:
    """Each row's nearest candidate, and its score: its chance times its key to that one."""

    def __init__(self, chances: np.ndarray, budget: Budget) -> None:
        self._chances, self._nearest, self.scores = (
            budget.per_row(len(chances), "float64") for _ in range(3)
        )
        self._chances.upload(chances)
        fill(self._nearest, np.inf)
        self._owners, self._budget = budget.per_row(len(chances), "int32"), budget
        self._program = race_program("float32", device=budget.device)
        self._n_groups = groups_for(budget.device, len(chances), 4096)

    def add(self, first_label: int, labels: Tensor, keys: Tensor) -> None:
        """Take each row's nearest among more candidates. Doing so twice changes nothing."""
        self._program.launch(
            "take_nearer",
            self._n_groups,
            *(labels, keys, len(labels), first_label),
            *(self._chances, self._nearest, self._owners, self.scores),
        )

    def reaching(self, least: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that score at least so much, in any order, and their scores."""
        budget, n_rows = self._budget, len(self.scores)
        rows, scores = budget.per_row(n_rows, "int32"), budget.per_row(n_rows, "float64")
        (count := budget.result(1, "int32"))._zero()
        self._program.launch(
            "list_reaching", self._n_groups, self.scores, n_rows, least, rows, scores, count
        )
        n_listed = int(count.numpy()[0])
        return rows[:n_listed].numpy().astype(np.int64), scores[:n_listed].numpy()

    def totals(self, n_candidates: int, weights: np.ndarray | None) -> np.ndarray:
        """Return the sum of the int64 weights, or the number, of each candidate's rows."""
        (totals := self._budget.result(n_candidates, "int64"))._zero()
        if weights is not None:
            (on_device := self._budget.per_row(len(weights), "int64")).upload(weights)
        weighing = optional(None if weights is None else on_device, totals)
        self._program.launch(
            "total_weights", self._n_groups, self._owners, len(self._owners), *weighing, totals
        )
        return totals.numpy()


def mix_rows(
    groups: sparse.csr_array, shares: np.ndarray, rows: Tensor, greatest: float, budget: Budget
) -> Tensor:
    """Return each group's sum of rows times their shares, clipped to that magnitude."""
    mixed = budget.empty((groups.shape[0], rows.shape[1]), rows.dtype)
    parts = groups.indptr.astype(np.int32), groups.indices.astype(np.int32), shares
    race_program(rows.dtype, device=rows.device).launch(
        "mix_rows",
        groups_for(rows.device, mixed.size, 256),
        *(Tensor.from_numpy(part, device=rows.device) for part in parts),
        *(rows, *mixed.shape, greatest, mixed),
    )
    return mixed
