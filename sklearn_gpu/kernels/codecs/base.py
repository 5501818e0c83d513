"""What a codec is, and what it works on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..basic.metrics import Metric
from ..basic.rows import take_rows
from ..budget import Budget
from ..screen.frame import Sample
from ..search.balls import Balls, Lists
from ..search.direct import Top
from ..search.screened import Overflow, list_capacity

Codes = TypeVar("Codes")

# It yields lists, and returns the places of the queries that it leaves to the next codec.
RadiusSearch = Generator[Lists, None, np.ndarray]
NO_QUERIES = np.empty(0, np.intp)


class Segment(NamedTuple):
    """Consecutive rows on a device, from row number `start`, and their codes by codec."""

    start: int
    rows: Tensor
    codes: Mapping["Codec", Any] = MappingProxyType({})

    @property
    def stop(self) -> int:
        return self.start + len(self.rows)


class Search(NamedTuple):
    """The sizes of a search of one segment. There may be fewer queries than `x_shape` has."""

    x_shape: Shape
    y_shape: Shape
    dtype: np.dtype
    y_dtype: np.dtype
    k: int
    metric: Metric


class Rung(NamedTuple):
    """A way to write the keys and indices of the k nearest, for up to `n_queries` at a time.

    ``run(x, segment, top)`` returns the queries that it leaves out, unless it never leaves any.
    """

    n_queries: int
    run: Callable[[Tensor, Segment, Top], Overflow | None]


class Codec(ABC, Generic[Codes]):
    """The base of the codecs. Sizes and times are guesses for the plan, and change no result."""

    name: str
    encodes = True
    reads_host = False  # Its encoder takes an array too, which spares it a copy.

    def __repr__(self) -> str:
        return self.name

    def bounds(self, metric: Metric, device: Device) -> bool:
        """Tell whether it has a bound on the metric's key, and a form that the device runs."""
        return True

    def pays(self, n_rows: int, k: int) -> bool:
        """Tell whether it beats the next codec, for k neighbours or, if that is 0, a radius."""
        return True

    def row_bytes(self, device: Device, n_features: int) -> int:
        """Return what a row's codes take, with the numbers that its kernels add."""
        return 0

    def narrow_row_bytes(self, device: Device, n_features: int, itemsize: int) -> int:
        """The same for a narrow row, whose values take `itemsize` bytes."""
        return self.row_bytes(device, n_features)

    def query_bytes(self, n_rows: int, k: int, budget: Budget) -> int:
        """Return the work memory for each query."""
        return 8 * n_rows

    def query_entries(self, n_features: int, k: int, budget: Budget) -> int:
        """Return a query's share of the largest work buffer, by which the queries are sliced."""
        return max(n_features, list_capacity(k, budget))

    @abstractmethod
    def pair_time(self, metric: Metric, n_features: int) -> float:
        """Return the nanoseconds of one CPU core."""

    def encoder(
        self, shape: Shape, dtype: np.dtype, sample: Sample, reuses: bool, budget: Budget
    ) -> Callable[[Tensor], Codes]:
        """Return what encodes up to ``shape[0]`` rows, for a codec that :attr:`encodes`.

        If it `reuses` its buffers, each call overwrites the last one's codes.
        """
        raise NotImplementedError(f"The {self} codec reads rows as they are.")

    @abstractmethod
    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        """Return its rungs, cheapest first. None may compile anything until it runs."""

    def improves(self, k: int) -> bool:
        """Tell whether it has :meth:`improve`."""
        return False

    def improve(
        self, search: Search, x: Tensor, segment: Segment, best: Top, budget: Budget
    ) -> Overflow:
        """Insert the rows that beat the k-th of `best`. Return the queries that it leaves out."""
        raise NotImplementedError(f"The {self} codec takes no limit.")

    def halves(self, device: Device, n_rows: int, k: int) -> bool:
        """Tell whether it has :meth:`mutual`, and that beats a search of each row in turn."""
        return False

    def mutual(self, search: Search, segment: Segment, top: Top, budget: Budget) -> Overflow | None:
        """Write the k nearest of each of the segment's own rows, itself included.

        Each pair is scored once, for both its rows. Return the rows that it leaves out.
        """
        raise NotImplementedError(f"The {self} codec scores a pair for its query alone.")

    def within(
        self, x: Tensor, segment: Segment, balls: Balls, metric: Metric, budget: Budget
    ) -> RadiusSearch:
        """Find the rows within the queries' balls. By default it leaves them all."""
        yield from ()
        return np.arange(len(x))


def gathered(x: Tensor, places: np.ndarray | Tensor, budget: Budget) -> Tensor:
    """Return those rows. A tensor of `places` is int32."""
    if not isinstance(places, Tensor):
        places = Tensor.from_numpy(places.astype(np.int32), device=x.device)
    return take_rows(x, places, budget.empty((len(places), x.shape[1]), x.dtype))
