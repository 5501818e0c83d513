"""Guesses of what work takes. None changes a result.

Work is in nanoseconds of one CPU core. A *step* of a walk measures one leaf, or one node's boxes.
"""

from functools import cache
from typing import NamedTuple

from ...kernels.basic.metrics import Metric
from ...kernels.codecs import FLOAT64, Codec, ladder_for
from ...kernels.spatial.tree import layout_for
from ...runtime import Device
from ..rows import Storage

LAUNCHES = 1e6  # Those of a search, or of a pass over the rows, with the Python that chooses them.
_LEAST_SAVING = 5e5  # With a tree, a call takes a few more launches.
_MEASURED_UNIT_SPEED = 250
_WITHOUT_TENSOR_CORES = 0.25
_POWERS_IN_A_STEP = 80  # The work of one feature, if each of its terms calls pow.
_OPERATIONS_PER_TERM = 4  # Widening, subtracting, squaring and adding.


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


@cache
def pace_of(device: Device) -> Pace:
    """Scale the GPU's figures, which are an H100's, to this one."""
    pace = PACES[device.kind]
    if device.kind == "cpu":
        return pace
    speed = device.unit_speed / _MEASURED_UNIT_SPEED
    products = 1 if device.compute_capability >= 80 else _WITHOUT_TENSOR_CORES
    return pace._replace(
        comparing=pace.comparing * speed * products,
        walking=pace.walking * speed,
        building=pace.building * speed,
    )


def arithmetic_time(work: float, device: Device) -> float:
    return work / (pace_of(device).comparing * device.compute_units)


def float64_time(n_terms: float, device: Device) -> float:
    """Return the least time in which a GPU adds up so many terms of distances."""
    if device.kind == "cpu":
        return 0
    rate = device.compute_units * device.unit_speed / device.float64_slowdown
    return _OPERATIONS_PER_TERM * n_terms / rate


def reading_time(X: Storage) -> float:
    """One pass that brings and reads the rows, which are first made dense. A GPU is no faster."""
    return X.n_rows * (10 + X.n_features * (2 if X.layout == "sparse" else 1))


class Costs(NamedTuple):
    """Nanoseconds of searching rows of a shape, with a tree and without one."""

    n_rows: int
    n_features: int
    metric: Metric
    device: Device
    fitted: Codec | None = None  # What takes the place of the usual ladder's first.

    @property
    def pace(self) -> Pace:
        return pace_of(self.device)

    @property
    def n_walkers(self) -> int:
        return self.pace.walkers * self.device.compute_units

    @property
    def all_steps(self) -> float:
        return 2 + self.n_rows / 14

    @property
    def rescoring_steps(self) -> float:
        """What a walk adds to those if it re-scores every row, as ``walk.cl`` counts it."""
        if self.metric.matrix:
            return self.n_rows * (1 + self.n_features // 16)
        return (
            self.n_rows
            * self.metric.walks_by_stand_ins
            / (1 if self.metric.name == "haversine" else 4)
        )

    def usual_steps(self, k: float) -> float:
        """A walk's steps in Gaussian rows. Data with fewer dimensions than features needs fewer."""
        steps = (5 + k / 8 + 0.7 * k**0.45 * 1.9**self.n_features) * self.pace.detours
        return float(1 / (1 / steps + 1 / self.all_steps))

    def building(self) -> float:
        speed = self.pace.building * min(self.device.compute_units, 128)
        return self.pace.launches + self.n_rows * (100 + 5 * self.n_features) / speed

    def walking(self, n_queries: int, k: float, steps: float) -> float:
        feature = _POWERS_IN_A_STEP if self.metric.calls_functions and self.metric.p != 2 else 3
        work = 100 + steps * (35 + feature * self.n_features) + k * (25 + min(k, 200) / 2)
        if self.metric.walks_by_stand_ins:
            work += (k + 4) * FLOAT64.pair_time(self.metric, self.n_features)
        speed = self.pace.walking * self.device.compute_units
        n_walking = max(n_queries, self.n_walkers)
        n_terms = n_walking * steps * layout_for(self.device).leaf * self.n_features
        return max(n_walking * work / speed, float64_time(n_terms, self.device))

    def comparing(self, n_queries: int, k: int) -> float:
        """Without a tree."""
        shape = self.n_rows, self.n_features
        codec = self.fitted or ladder_for(self.metric, self.device, shape, max(1, k))[0]
        pairs = self.n_rows * codec.pair_time(self.metric, self.n_features)
        selecting = min(self.pace.selecting, 4 * self.n_rows) + 150 * k
        n_measured = self.n_rows if codec is FLOAT64 else 2 * k
        measuring = float64_time(n_queries * n_measured * self.n_features, self.device)
        return max(arithmetic_time(n_queries * (pairs + selecting), self.device), measuring)

    def walking_pays(self, n_queries: int, k: int, steps: float) -> bool:
        return self.walking(n_queries, k, steps) + _LEAST_SAVING < self.comparing(n_queries, k)

    def most_steps(self, k: int) -> int:
        """The steps after which a query on trial has clearly lost."""
        n = self.n_walkers
        worth = int(self.comparing(n, k) / (self.walking(n, k, 1) - self.walking(n, k, 0)))
        return 1 + int(2 * min(self.all_steps, worth))
