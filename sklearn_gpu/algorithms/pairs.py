"""The one loop over pairs of a query and a row."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, TypeVar

from ..kernels.codecs import Segment
from ..runtime.progress import Progress
from .rows import Rows

Kept = TypeVar("Kept")
Limit = TypeVar("Limit")
Found = TypeVar("Found")


class Reduction(ABC, Generic[Kept, Limit, Found]):
    """What is kept of the pairs of a slice of queries, `x`, while the segments of rows pass by."""

    @abstractmethod
    def start(self, x: Segment) -> Kept:
        """Return what is kept before any row has been seen."""

    @abstractmethod
    def limit(self, kept: Kept, x: Segment) -> Limit:
        """Return what rules out the pairs that can no longer matter."""

    @abstractmethod
    def insert(self, x: Segment, y: Segment, limit: Limit, /) -> Iterable[Found]:
        """Search one segment. Each finding is merged before the next is made."""

    @abstractmethod
    def merge(self, kept: Kept, found: Found) -> Kept:
        """Join a finding to those from other rows, or for other queries."""

    @abstractmethod
    def finish(self, kept: Kept, x: Segment) -> None:
        """Write the slice's part of the result."""


class OneSegment(Reduction[Kept, Kept, Kept]):
    """A reduction over rows that are one segment, so that its first finding is all there is.

    Its kernel tightens the limit as it goes, in the place where it keeps its result.
    """

    def limit(self, kept: Kept, x: Segment) -> Kept:
        return kept

    def merge(self, kept: Kept, found: Kept) -> Kept:
        return found


def reduce_pairs(
    queries: Rows,
    rows: Rows,
    reduction: Reduction[Kept, Limit, Found],
    progress: Progress | None = None,
    per_pass: int | None = None,
) -> None:
    """Run a reduction over all the pairs, and count them in `progress`.

    Each segment of rows is brought and encoded once for `per_pass` queries, by default all of them.
    """
    n_queries, step = queries.shape[0], per_pass or queries.shape[0]
    for first in range(0, n_queries, step):
        part = range(first, min(first + step, n_queries))
        waiting: dict[int, Kept] = {}
        with rows.segments() as segments:
            for y in segments:
                with queries.segments(part) as slices:
                    for x in slices:
                        kept = waiting.pop(x.start) if x.start in waiting else reduction.start(x)
                        for found in reduction.insert(x, y, reduction.limit(kept, x)):
                            kept = reduction.merge(kept, found)
                        if y.stop < rows.shape[0]:
                            waiting[x.start] = kept
                        else:
                            reduction.finish(kept, x)
                        if progress:
                            progress.advance(len(x.rows) * len(y.rows))
