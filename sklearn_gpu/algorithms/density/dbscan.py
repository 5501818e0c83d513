"""DBSCAN without lists of neighbours: count, unite the core rows, and attach the others."""

from bisect import bisect_left
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from ...kernels.basic.metrics import Metric
from ...kernels.density.goals import BORDER, COUNT, LINK, Forest, Goal, placed
from ...runtime import Device
from ...runtime.progress import Progress
from ..plan import PLANNER, Planner
from ..rows import Matrix
from .lists import NearestLists
from .scans import Pairs, Scan
from .weights import UNREACHED, Tally, digits_of

_NO_COMPONENT = np.iinfo(np.int32).max
_INFINITY_BITS = int(np.float64(np.inf).view(np.int64))
_STRIDES = 32**4, 32**3, 32**2, 32, 1
_LEAST_SAMPLE = 4


class _Radius(NamedTuple):
    """The greatest key within it, and the rows whose lists may miss a row that is within it."""

    key: float
    lists: NearestLists | None
    is_open: np.ndarray


def greatest_key_within(eps: float, metric: Metric) -> float:
    def is_beyond(bits: int) -> bool:
        return not metric.distances_of(np.array([bits]).view(np.float64))[0] <= eps

    bits = bisect_left(range(_INFINITY_BITS), True, key=is_beyond)
    return float(np.int64(bits - 1).view(np.float64))


def _radius(pairs: Pairs, eps: float) -> _Radius:
    """A walk of a tree is quicker than a list. Without one, the lists decide most rows."""
    key = greatest_key_within(eps, pairs.metric)
    if pairs.plan().route == "tree" or pairs.n_rows == 1:
        return _Radius(key, None, np.ones(pairs.n_rows, bool))
    lists = pairs.lists()
    return _Radius(key, lists, lists.keys_at(-1) <= key)


def _count(radius: _Radius, units: np.ndarray, quota: int, scan: Scan) -> np.ndarray:
    """Return each row's sum within the radius, or a part of it that reaches the quota."""
    budget, is_open = scan.budget, radius.is_open
    given, sums = placed(units, budget), placed(units, budget)
    goal = Goal(COUNT, Forest.of(is_open, budget), given, sums, radius.key, quota)
    if radius.lists:
        radius.lists.visit(goal)
        listed = sums.numpy()
        is_open = is_open & (listed < quota)
        sums.upload(np.where(is_open, units, listed))
    scan.run(goal, is_open)
    return sums.numpy()


def _exact_sums(
    pairs: Pairs, radius: _Radius, weights: np.ndarray, is_wanted: np.ndarray
) -> list[float]:
    """Return the marked rows' sums with one rounding, by a count for each digit of the weights."""
    radius = radius._replace(is_open=radius.is_open & is_wanted)
    totals, unit = np.zeros(np.count_nonzero(is_wanted), object), Fraction(0)
    for digits, finer_unit in digits_of(weights):
        sums = pairs.run(partial(_count, radius, digits, UNREACHED))[is_wanted]
        totals, unit = totals * int(unit / finer_unit) + sums.astype(object), finer_unit
    return [float(total * unit) for total in totals]


def _link(goal: Goal, is_waiting: np.ndarray, scan: Scan) -> None:
    """Samples of the rows go first. They unite dense regions, which later rows then skip whole.

    The largest component's rows needn't search: each edge that leaves it has another end.
    """
    n_components = 0
    for stride in _STRIDES:
        if np.count_nonzero(is_waiting) < (_LEAST_SAMPLE * stride if stride > 1 else 1):
            continue
        components = goal.forest.components.numpy()
        sizes = np.bincount(components + 1)[1:]
        n_before, n_components = n_components, int(np.count_nonzero(sizes))
        # The last sample united nothing. A thinner one may only have missed a dense region.
        if stride == _STRIDES[-2] and n_components == n_before:
            continue
        is_waiting[scan.run(goal, is_waiting & (components != sizes.argmax()), stride)] = False
        goal.forest.rename()


def _components(radius: _Radius, is_core: np.ndarray, scan: Scan) -> np.ndarray:
    """Return the lowest core row of each row's cluster."""
    forest = Forest.of(is_core, scan.budget)
    lowest = placed(np.full(len(is_core), _NO_COMPONENT, np.int64), scan.budget)
    link, border = (Goal(kind, forest, lowest, lowest, radius.key) for kind in (LINK, BORDER))
    is_waiting = is_core & radius.is_open
    if radius.lists:
        radius.lists.visit(link)
        forest.rename()
        is_waiting &= ~radius.lists.are_copies()
    _link(link, is_waiting, scan)
    if radius.lists:
        radius.lists.visit(border)
    scan.run(border, ~is_core & radius.is_open)
    return np.where(is_core, forest.components.numpy(), lowest.numpy())


def dbscan(
    X: Matrix,
    device: Device,
    metric: Metric,
    eps: float,
    min_samples: int,
    weights: np.ndarray | None = None,
    algorithm: str = "auto",
    planner: Planner = PLANNER,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the core rows' numbers, and each row's label. `weights` are finite float64."""
    pairs = Pairs("dbscan", X, device, metric, min_samples, algorithm, planner)
    radius, tally = _radius(pairs, eps), Tally.of(weights, pairs.n_rows, min_samples)
    labels = np.full(pairs.n_rows, -1, np.intp)
    with Progress("Clustering", 2, "steps") as progress:
        sums = pairs.run(partial(_count, radius, tally.units, tally.quota))
        is_core = sums >= tally.enough
        if weights is not None and (is_close := ~is_core & (sums >= tally.too_few)).any():
            exact = _exact_sums(pairs, radius, weights, is_close)
            is_core[is_close] = [total >= min_samples for total in exact]
        progress.advance()
        if is_core.any():
            roots = pairs.run(partial(_components, radius, is_core))
            numbers = np.cumsum(roots == np.arange(pairs.n_rows)) - 1
            labels = np.append(numbers, -1)[np.minimum(roots, pairs.n_rows)].astype(np.intp)
    return np.flatnonzero(is_core), labels
