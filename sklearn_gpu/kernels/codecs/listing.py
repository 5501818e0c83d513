"""A radius search through any screen that lists candidates."""

from collections.abc import Callable, Iterator

import numpy as np

from ...runtime import Tensor
from ..basic.metrics import Metric
from ..budget import Budget
from ..search.balls import Balls, Lists
from ..search.radius import LEAST_ROOM, Candidates
from ..search.within import make_within_kernel
from ..tuning import power_of_two_above
from .base import RadiusSearch, Segment, gathered

# Given the most queries and the room for each, it returns ``f(x, Euclidean radii)``.
Lister = Callable[[int, int], Callable[[Tensor, np.ndarray], Candidates]]

_N_PROBES = 16
_MOST_SCREENED_SHARE = 0.3  # Measuring a listed row costs about three pairs of a direct search.


def screened_within(
    lister: Lister, x: Tensor, segment: Segment, balls: Balls, metric: Metric, budget: Budget
) -> RadiusSearch:
    """The screen also counts the candidates that it has no room for.

    So a query whose list overflows is screened once more, with the room that it needs. A query
    near many rows gains nothing from a screen, and is left.
    """

    def screen(x: Tensor, balls: Balls, room: int) -> Iterator[tuple[Lists, np.ndarray]]:
        """Yield lists, and the numbers of candidates. A query with over `room` finds nothing."""
        capacity = budget.rows_per_slice(len(x), 8 * room)
        list_candidates = lister(capacity, room)
        within = make_within_kernel((capacity, room), "float64", metric, budget=budget)
        for start in range(0, len(x), capacity):
            own = balls.take(part := slice(start, start + capacity))
            keys, rows, counts = list_candidates(x[part], metric.euclidean_radii(own.radii))
            yield within(keys, own, segment.start, (rows, counts)), counts.numpy()

    most, typical = len(segment.rows) * _MOST_SCREENED_SHARE, 0
    if len(x) >= 16 * _N_PROBES:
        probes = next(screen(x[:_N_PROBES], balls.take(slice(_N_PROBES)), LEAST_ROOM))
        typical = int(np.median(probes[1]))
    if typical > most:
        return np.arange(len(x))
    room, counted = max(LEAST_ROOM, power_of_two_above(int(1.5 * typical))), []
    for lists, counts in screen(x, balls, room):
        counted.append(counts)
        yield lists
    counts = np.concatenate(counted)
    if len(again := np.flatnonzero((counts > room) & (counts <= most))):
        needed = power_of_two_above(int(counts[again].max()))
        for lists, _ in screen(gathered(x, again, budget), balls.take(again), needed):
            yield lists
    return np.flatnonzero(counts > max(room, most))
