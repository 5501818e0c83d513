"""Searching one segment for one slice of queries, down a ladder of codecs."""

from collections.abc import Iterator, Sequence

from ...runtime import Tensor
from ..basic.metrics import Metric
from ..basic.rows import put_rows, take_rows
from ..budget import Budget
from ..factory import kernel_factory
from ..search.balls import Balls, Lists
from ..search.direct import Top
from ..search.screened import list_capacity
from ..workspace import Workspace
from .base import Codec, Rung, Search, Segment, gathered


def queries_per_slice(n_queries: int, n_features: int, k: int, budget: Budget) -> int:
    """Return how many queries a ladder should be given at a time."""
    return budget.rows_per_slice(n_queries, 8 * max(n_features, list_capacity(k, budget)))


class Ladder:
    """Writes the keys and indices of the k nearest. Each rung hands on the queries that it leaves.

    Attributes
    ----------
    first : Rung
        It doesn't wait for the device, so it can be recorded, with :meth:`hand_on` called after.
    """

    def __init__(self, rungs: Sequence[Rung], search: Search, budget: Budget) -> None:
        self.first, *rest = rungs
        self._rest = Ladder(rest, search, budget) if rest else None
        top_shape = self.first.n_queries, search.k
        self._work = Workspace(
            budget,
            queries=((self.first.n_queries, search.x_shape[1]), search.dtype),
            keys=(top_shape, "f8"),
            indices=(top_shape, "i8"),
        )

    def hand_on(self, x: Tensor, segment: Segment, top: Top, left: Tensor) -> None:
        """Search the other rungs for the queries that the first has left."""
        assert self._rest is not None
        work = self._work.get()
        found = work.keys[: len(left)], work.indices[: len(left)]
        self._rest(take_rows(x, left, work.queries), segment, found)
        for source, target in zip(found, top, strict=True):
            put_rows(source, left, target)

    def __call__(self, x: Tensor, segment: Segment, top: Top) -> None:
        for start in range(0, len(x), self.first.n_queries):
            part = slice(start, start + self.first.n_queries)
            arguments = x[part], segment, (top[0][part], top[1][part])
            if (overflow := self.first.run(*arguments)) and len(left := overflow.queries()):
                self.hand_on(*arguments, left)


@kernel_factory
def make_ladder(search: Search, codecs: tuple[Codec, ...], *, budget: Budget) -> Ladder:
    """Return ``f(x, segment, top)``, for valid and contiguous queries."""
    rungs = [rung for codec in codecs for rung in codec.nearest(search, budget)]
    return Ladder(rungs, search, budget)


def lists_within(
    x: Tensor,
    segment: Segment,
    balls: Balls,
    metric: Metric,
    codecs: tuple[Codec, ...],
    budget: Budget,
) -> Iterator[Lists]:
    """Yield the rows within the balls. A query's list is empty in all of these but one."""
    for codec in codecs:
        left = yield from codec.within(x, segment, balls, metric, budget)
        if len(left) == 0:
            return
        if len(left) < len(x):
            x, balls = gathered(x, left, budget), balls.take(left)
