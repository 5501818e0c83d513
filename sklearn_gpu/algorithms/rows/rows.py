"""A matrix as the device sees it: a segment of valid, dense rows at a time."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from ...kernels.basic.direction import points_of
from ...kernels.basic.extent import Extent, QueuedExtent, make_extent_kernel
from ...kernels.basic.pairwise import check_pair
from ...kernels.blocks.look import Look, look_at
from ...kernels.budget import Budget
from ...kernels.codecs.base import Codec, Segment, gathered
from ...kernels.screen.frame import Sample, origin_size, sample_positions
from ...runtime import Tensor
from ...runtime.narrow import widened
from ...runtime.progress import Progress, keep_alive
from ...runtime.transfer import write_in_pieces
from .matrix import Matrix, dense
from .placement import Placement, in_place
from .staging import Staging

Slices = Generator[tuple[int, Tensor], None, None]
Encoders = Mapping[Codec, Callable[..., object]]

_SLICES_READ_AT_ONCE = 4  # It spares launches. Many more would keep Ctrl-C waiting for a disk.


class Rows:
    """A matrix, placed on a device as a plan says.

    The first pass over the rows refuses NaN, infinity and values that are too large, unless their
    `extent` is given. For rows that stay, that pass is made here. If it is `deferred`, it is
    only queued once `queued` is asked for, and nothing but :meth:`extent` refuses.
    """

    def __init__(
        self,
        X: Matrix,
        placement: Placement,
        budget: Budget,
        extent: Extent | None = None,
        deferred: bool = False,
    ) -> None:
        check_pair(X.shape, X.shape)
        self.X, self.placement, self.budget, self.device = X, placement, budget, budget.device
        self.shape: tuple[int, int] = X.shape[0], X.shape[1]
        self.dtype: np.dtype = X.dtype
        self._extent, self._n_valid = extent or Extent(), X.shape[0] if extent else 0
        self._encoders: Encoders = {}
        self._whole = in_place(X, self.device)
        self.is_on_device = isinstance(X, Tensor)  # Then their results belong there too.
        self.kept: tuple[Segment, ...] = ()  # The segments, if the rows stay.
        if self._whole is None:
            self._staging = Staging(X, min(placement.slice_rows, X.shape[0]), budget)
        self.is_deferred = deferred and placement.stays and not extent
        if placement.stays:
            self._keep()

    def _keep(self) -> None:
        if self.is_deferred:
            self._n_valid = self.shape[0]
        if self._whole is None:
            whole = self.budget.empty(self.shape, self.dtype)
            if self.placement.piece_rows and not self.is_deferred:
                with closing(self._pieces(whole)) as pieces:
                    for start, piece in pieces:
                        self._validate(start, piece)
            else:
                self._staging.fill(whole)
            self._whole = whole
            del self._staging
        self._validate(0, self._whole)
        self.kept = tuple(self._segments(range(self.shape[0]), self.placement.slice_rows))

    @property
    def whole(self) -> Tensor:
        """All the rows, if they stay."""
        assert self._whole is not None
        return self._whole

    @cached_property
    def queued(self) -> QueuedExtent:
        return QueuedExtent(self.whole, "X")

    @property
    def slice_shape(self) -> tuple[int, int]:
        return self.placement.slice_rows, self.shape[1]

    def segments(self, part: range | None = None) -> AbstractContextManager[Iterable[Segment]]:
        """Iterate over the rows, or a range of them, within a ``with`` block.

        A segment lasts until the next is taken. Any upload ends with the block, also on an error.
        """
        if self.kept and (part is None or len(part) == self.shape[0]):
            return nullcontext(self.kept)
        return closing(self._segments(part or range(self.shape[0]), self.placement.slice_rows))

    def long_segments(self) -> AbstractContextManager[Iterable[Segment]]:
        """The same for a pass that only reads: rows that are in place take no room."""
        step = _SLICES_READ_AT_ONCE * self.placement.slice_rows
        return closing(self._segments(range(self.shape[0]), step))

    def _segments(self, part: range, step: int) -> Generator[Segment, None, None]:
        with closing(self._slices(part, step)) as slices:
            for start, rows in slices:
                self._validate(start, rows)
                yield self._encoded(Segment(start, rows))
                keep_alive()

    def _slices(self, part: range, step: int) -> Slices:
        if (whole := self._whole) is not None:
            return ((first, whole[first : min(first + step, part.stop)]) for first in part[::step])
        if self.placement.piece_rows and len(part) == self.shape[0]:
            return self._pieces(self.budget.empty(self.X.shape, self.X.dtype))
        return self._staging.slices(part)

    def _pieces(self, whole: Tensor) -> Slices:
        start = 0
        with closing(write_in_pieces(whole, dense(self.X), self.placement.piece_rows)) as stops:
            for stop in stops:
                yield start, whole[start:stop]
                start = stop

    def _validate(self, start: int, rows: Tensor) -> None:
        if start + len(rows) > self._n_valid:
            measure = make_extent_kernel(rows.dtype, self.placement.allows_gaps, device=self.device)
            found = measure(rows, "X")
            self._extent = self._extent.union(found)
            if start <= self._n_valid:
                self._n_valid = start + len(rows)

    def _encoded(self, y: Segment) -> Segment:
        codes = dict(y.codes)
        for codec, encode in self._encoders.items():
            if codec not in codes:
                rows = dense(self.X[y.start : y.stop]) if codec.reads_host else y.rows
                codes[codec] = encode(rows)
        return Segment(y.start, y.rows, codes)

    def encoded(self, encoders: Encoders) -> Self:
        """Return the same rows, with these codes in each segment, beside any that it has kept."""
        other = copy(self)
        other._encoders = encoders
        other.kept = tuple(map(other._encoded, self.kept))
        return other

    def extent(self) -> Extent:
        """Return the range of the magnitudes, which takes a pass unless there has been one."""
        if self.is_deferred:
            return self.queued.checked()
        if self._n_valid < self.shape[0]:
            with Progress("Validating", self.shape[0], "rows") as progress, self.segments() as each:
                for segment in each:
                    progress.advance(len(segment.rows))
        return self._extent

    def host_rows(self, row_numbers: np.ndarray) -> np.ndarray:
        """Return some of the rows, as float32 or float64."""
        if isinstance(self.X, Tensor):
            return widened(gathered(self.X, row_numbers, self.budget).numpy())
        return widened(dense(self.X[row_numbers]))

    def sample(self, greatest: float, directions: int = 0, n_rows: int | None = None) -> Sample:
        """Return what to fit codes to, if they must hold magnitudes up to `greatest`."""
        origin = self.budget.empty(origin_size(self.shape[1]), "float64")
        rows = self.host_rows(sample_positions(*self.shape, n_rows))
        return Sample.of(rows, greatest, origin, directions)

    def look(self, n_queries: int, directions: int = 0, n_centres: int = 0) -> Look:
        """Return what a sample shows a CPU of the rows' structure."""

        def take(n_rows: int) -> np.ndarray:
            return points_of(self.host_rows(sample_positions(*self.shape, n_rows)), directions)

        return look_at(take, self.shape, n_queries, self.budget.slice_bytes() // 16, n_centres)
