"""Search through a screen: screen, certify, re-score.

The packed rows are in scattered order, so each prefix is an even sample of them. They are screened
in phases, each a few times as long as all before it. Between phases, a query's limit falls to what
its k best scores so far allow. A phase therefore adds only a few times k candidates to a query's
list, whatever the number of rows. On a CPU, where a candidate costs as much as a hundred scores, a
survey of a long prefix sets the first limit, in place of the first few phases.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ..basic.arange import make_arange_kernel
from ..basic.rows import fill
from ..budget import Budget
from ..factory import kernel_factory
from ..pacing import screening_time
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..tuning import ceil_div, power_of_two_above
from .certify import Certifier, rescoring_buffers
from .direct import Top
from .lists import CandidateLists

_FEW_QUERIES = {"vector": 32, "tiled": 1024, "tensor": 1024}
_RUNS_PER_NEIGHBOUR = 3
_SURVEYED_BYTES = 256 * 2**10  # Each tile of queries reads them all, so they should stay in L2.
_CANDIDATE_NANOSECONDS = 40
_SHORTEST_LIST, _LIST, _LONGEST_LIST = 512, 2048, 2**17
# The pairs that the next codec goes through in the time of one candidate.
_PAIRS_PER_CANDIDATE = {"vector": 64, "tiled": 4, "tensor": 4}
_SPARE_BYTES, _LONGEST_SPARE_LIST = 32 * 2**20, 2**14
_BYTES_PER_PLACE = 8 * 256  # In the lists of enough queries for launches to cost little.


class Overflow(NamedTuple):
    """Where a search lists the queries that had more candidates than room, in any order."""

    listed: Tensor
    n_listed: Tensor

    @classmethod
    def of_all(cls, n_queries: int, budget: Budget) -> "Overflow":
        listed, n_listed = budget.per_row(n_queries, "int32"), budget.empty(1, "int32")
        make_arange_kernel(n_queries, "int32", device=budget.device)(out=listed)
        return cls(listed, fill(n_listed, n_queries))

    def queries(self) -> Tensor:
        """Wait for the search, and return their numbers."""
        n_listed = int(self.n_listed.numpy()[0])
        return self.listed[:n_listed]


def list_capacity(k: int, budget: Budget) -> int:
    """Return the room for a query's candidates: for a phase's new ones, and for near-ties.

    In little memory, it pays more to take many queries at once than to escalate few of them.
    """
    affordable = budget.buffer_bytes(_LIST * _BYTES_PER_PLACE) // _BYTES_PER_PLACE
    return power_of_two_above(max(_SHORTEST_LIST, affordable // 2 + 1, 8 * k))


def list_capacities(
    n_queries: int, n_rows: int, k: int, screen: Screen, budget: Budget
) -> list[int]:
    """Return the room in the first lists and, if longer ones would pay, in an escalated query's.

    On a GPU, escalating takes longer than a search of few queries. So those get room to spare.
    """
    first = list_capacity(k, budget)
    long = min(_LONGEST_LIST, power_of_two_above(n_rows // _PAIRS_PER_CANDIDATE[screen.form]))
    if screen.form != "vector":
        spare = budget.buffer_bytes(_SPARE_BYTES) // (8 * power_of_two_above(n_queries))
        first = max(first, min(long, _LONGEST_SPARE_LIST, power_of_two_above(spare // 2 + 1)))
    return [first, long] if long >= 4 * first else [first]


def _panels_per_run(screen: Screen, shape: tuple[int, ...], n_queries: int, k: int) -> int:
    """Return the length of a survey's runs, or 0 for no survey.

    Surveying m of n rows costs m scores, and leaves about k n / m candidates.
    """
    if screen.form != "vector" or n_queries <= _FEW_QUERIES[screen.form]:
        return 0
    n_rows, n_features = shape
    balanced = math.sqrt(k * n_rows * _CANDIDATE_NANOSECONDS / screening_time(1, n_features))
    n_surveyed = min(n_rows, int(balanced), _SURVEYED_BYTES // (4 * screen.n_words(n_features)))
    return n_surveyed // (_RUNS_PER_NEIGHBOUR * k * screen.panel_rows)


def _phases(
    screen: Screen, n_rows: int, n_queries: int, k: int, n_surveyed: int, room: int
) -> Iterator[tuple[int, int]]:
    """Yield ranges of panels. With few queries, launches cost more than candidates do."""
    first_rows, growth = max(4 * k, 3 * n_surveyed), 4
    if n_queries <= _FEW_QUERIES[screen.form]:
        first_rows, growth = room // 2, max(4, min(32, room // (6 * k)))
    start, stop = 0, ceil_div(first_rows, screen.panel_rows)
    n_panels = ceil_div(n_rows, screen.panel_rows)
    while 3 * stop < 2 * n_panels:
        yield start, stop
        start, stop = stop, stop * growth
    yield start, n_panels


@kernel_factory
def make_screened_search_kernel(
    x_shape: Shape,
    dtype: np.dtype,
    y_dtype: np.dtype,
    k: int,
    screen: Screen,
    capacity: int,
    directions: int = 0,
    *,
    budget: Budget,
) -> Callable[[Tensor, PackedRows, Top], Overflow]:
    """Return ``f(x, y, top)``, which writes the keys and indices of the k nearest.

    It leaves out the queries with more than `capacity` candidates, and doesn't wait for the device.
    """
    lists_shape = x_shape[0], capacity
    certifier = Certifier(lists_shape, (dtype, y_dtype), k, directions, budget.device)
    buffers = rescoring_buffers(lists_shape)
    lists = CandidateLists(x_shape, dtype, capacity, screen, budget, **buffers)
    short_room = list_capacity(k, budget)

    def search(x: Tensor, y: PackedRows, top: Top) -> Overflow:
        (work, queries), n_queries = lists.begin(x, y), len(x)
        certifier.start(work, queries)
        n_runs = _RUNS_PER_NEIGHBOUR * k
        if panels_per_run := _panels_per_run(screen, (len(y.rows), x_shape[1]), n_queries, k):
            lists.survey(work, queries, y, n_runs, panels_per_run)
            certifier.certify(work, queries, y)
            lists.empty(work, n_queries)
        n_surveyed = n_runs * panels_per_run * screen.panel_rows
        for panels in _phases(screen, len(y.rows), n_queries, k, n_surveyed, short_room):
            lists.fill(work, queries, y, panels)
            certifier.certify(work, queries, y)
        certifier.rescore(work, x, y, top)
        return Overflow(work.overflowed, work.n_overflowed)

    return search
