"""Guesses of what a search takes with a tree and without one. None changes a result.

Work is in nanoseconds of one CPU core. A *step* of a walk measures one leaf, or one node's boxes.
"""

from typing import NamedTuple

from ..kernels.basic.metrics import Metric
from ..kernels.search.screened import screening_pays

LEAST_SAVING = 5e5  # With a tree, a call takes a few more launches.


class Pace(NamedTuple):
    """How fast a kind of device is. A speed is the work of a compute unit in a nanosecond.

    Attributes
    ----------
    comparing, walking, building : float
        Speeds.
    walkers : int
        Queries that keep a compute unit busy. Fewer take as long.
    detours : float
        Steps in its layout of the tree, for each in a CPU's.
    launches : float
        Nanoseconds of building a tree, however small.
    selecting : float
        The work of a query's candidates in a screen, beside what grows with k.
    """

    comparing: float
    walking: float
    building: float
    walkers: int
    detours: float
    launches: float
    selecting: float


PACES = {
    "cpu": Pace(
        comparing=1, walking=1, building=1, walkers=1, detours=1, launches=5e5, selecting=4000
    ),
    "gpu": Pace(
        comparing=7,
        walking=0.6,
        building=0.2,
        walkers=192,
        detours=1.5,
        launches=2e6,
        selecting=8000,
    ),
}


class Costs(NamedTuple):
    """Nanoseconds of searching rows of a shape, on that many compute units."""

    n_rows: int
    n_features: int
    metric: Metric
    kind: str
    n_units: int

    @property
    def n_walkers(self) -> int:
        return PACES[self.kind].walkers * self.n_units

    @property
    def all_steps(self) -> float:
        return 2 + self.n_rows / 14

    def usual_steps(self, k: float) -> float:
        """A walk's steps in Gaussian rows. Data with fewer dimensions than features needs fewer."""
        steps = (5 + k / 8 + 0.7 * k**0.45 * 1.9**self.n_features) * PACES[self.kind].detours
        return float(1 / (1 / steps + 1 / self.all_steps))

    def building(self) -> float:
        pace = PACES[self.kind]
        work = self.n_rows * (100 + 5 * self.n_features)
        return pace.launches + work / (pace.building * min(self.n_units, 128))

    def walking(self, n_queries: int, k: float, steps: float) -> float:
        work = 100 + steps * (35 + 3 * self.n_features) + k * (25 + min(k, 200) / 2)
        return max(n_queries, self.n_walkers) * work / (PACES[self.kind].walking * self.n_units)

    def comparing(self, n_queries: int, k: float) -> float:
        """Without a tree."""
        n_rows, d, pace = self.n_rows, self.n_features, PACES[self.kind]
        pair = 3 + 0.2 * d
        if self.metric.is_screened and screening_pays(n_rows, max(1, int(k))):
            pair = 0.26 + 0.012 * d
        elif self.metric.name == "manhattan" and self.kind == "cpu":
            pair = 0.3 + 0.01 * d if screening_pays(n_rows, max(1, 8 * int(k))) else pair
        work = n_rows * pair + min(pace.selecting, 4 * n_rows) + 150 * k
        return n_queries * work / (pace.comparing * self.n_units)

    def is_tree_worth_building(self, n_queries: int, k: float) -> bool:
        """Tell whether one such search pays for a tree, even of Gaussian rows."""
        without = self.comparing(n_queries, k)
        walking = self.walking(n_queries, k, self.usual_steps(k))
        return without > max(2 * self.building(), walking + LEAST_SAVING)

    def steps_worth(self, k: float) -> int:
        """The steps that take as long as a query does without a tree."""
        n = self.n_walkers
        return int(self.comparing(n, k) / (self.walking(n, k, 1) - self.walking(n, k, 0)))
