"""What k-means‖ keeps for each row, on a device."""

import numpy as np

from ...runtime import Tensor
from ..basic.rows import fill
from ..budget import Budget
from ..sources import load_program
from ..tuning import groups_for


class Standings:
    """Each row's nearest candidate, and its score: its chance times its key to that one."""

    def __init__(self, chances: np.ndarray, budget: Budget) -> None:
        self._chances, self._nearest, self.scores = (
            budget.per_row(len(chances), "float64") for _ in range(3)
        )
        self._chances.upload(chances)
        fill(self._nearest, np.inf)
        self.owners = budget.per_row(len(chances), "int32")

    def add(self, first_label: int, labels: Tensor, keys: Tensor) -> None:
        """Take each row's nearest among more candidates. Doing so twice changes nothing."""
        load_program(labels.device, "kmeans/race.cl").launch(
            "take_nearer",
            groups_for(labels.device, len(labels), 4096),
            *(labels, keys, len(labels), first_label),
            *(self._chances, self._nearest, self.owners, self.scores),
        )
