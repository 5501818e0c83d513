"""A matrix as the device sees it: a slice of dense rows at a time."""

from collections.abc import Callable, Iterator
from itertools import starmap

import numpy as np

from ..kernels.basic.extent import Extent, make_extent_kernel
from ..kernels.basic.pairwise import check_pair
from ..kernels.basic.rows import take_rows
from ..kernels.screen.frame import Frame, sample_positions
from ..kernels.screen.pack import PackedRows, make_pack_kernel
from ..kernels.screen.screens import screen_for
from ..runtime import Device, Tensor
from ..runtime.progress import Progress, keep_alive
from ..runtime.replay import Replayed
from .host_matrix import Matrix, dense, is_mapped
from .residence import may_stay, packed_row_bytes, streamed_capacity
from .staging import Staging, arrivals, comes_in_pieces, staged_row_bytes

_SLICES_READ_AT_ONCE = 4  # It spares launches. Many more would keep Ctrl-C waiting for a disk.

OnArrival = Callable[["SlicedRows", Tensor, Extent], None]


def _in_place(X: Matrix, device: Device) -> Tensor | None:
    if isinstance(X, Tensor):
        return X
    return Tensor._borrow(np.asarray(X), device) if isinstance(X, np.ndarray) else None


def packed_capacity(X: Matrix, device: Device) -> int:
    """Return the most rows in a slice, for a single pass that packs them."""
    staged = staged_row_bytes(X, device) if _in_place(X, device) is None else 0
    return streamed_capacity(X, device, staged + packed_row_bytes(device, X.shape[1]))


class SlicedRows:
    """Iterating gives each slice's first row number, and its rows as a tensor.

    Keep no iterator in a variable: an error's traceback would hold it, and its upload would go on.

    Parameters
    ----------
    X : Matrix
    device : Device
    capacity : int, optional
        Rows in a slice, for a single pass. Without it the rows stay on the device as one slice,
        if there is room for them and their packed copy.
    derived_bytes : int
        What the caller will make of each row, if it is a copy in another form that gets packed.
    stays : bool
        Whether the rows must stay, as centres must.
    on_arrival : callable, optional
        Work to do while rows that stay are uploaded in pieces. After each piece it is given this
        object, all the rows so far, and their extent.
    """

    def __init__(
        self,
        X: Matrix,
        device: Device,
        capacity: int | None = None,
        derived_bytes: int = 0,
        stays: bool = False,
        on_arrival: OnArrival | None = None,
    ) -> None:
        check_pair(X.shape, X.shape)
        self.X, self.device = X, device
        self.shape: tuple[int, int] = X.shape
        self.dtype: np.dtype = X.dtype
        self._derived_bytes = derived_bytes
        self._extent: Extent | None = None
        self.place(capacity, stays, on_arrival)

    def place(
        self, capacity: int | None = None, stays: bool = False, on_arrival: OnArrival | None = None
    ) -> None:
        """Decide how the rows reach the device, for the memory that there is now."""
        self._whole = _in_place(self.X, self.device)
        self.capacity, self.is_kept = (capacity, False) if capacity else self._plan()
        self.is_kept |= stays
        if self._whole is None:
            self._staging = Staging(self.X, self.device, min(self.capacity, self.shape[0]))
        if self.is_kept:
            self.capacity = self.shape[0]
            if self._whole is None:
                is_long = comes_in_pieces(self.X, self.device)
                self._whole = self._receive(on_arrival) if is_long else self._staging.whole()
                del self._staging

    def _receive(self, on_arrival: OnArrival | None) -> Tensor:
        """Return all the rows. Most are measured while the rest are on their way."""
        find_extent, extent = make_extent_kernel(self.dtype, device=self.device), Extent()
        for start, arrived in arrivals(self.X, self.device):
            extent = extent.union(find_extent(arrived[start:], "X"))
            if on_arrival:
                on_arrival(self, arrived, extent)
        self._extent = extent
        return arrived

    def _plan(self) -> tuple[int, bool]:
        """Return the rows that are brought at a time, and whether they all stay."""
        X, device, is_brought = self.X, self.device, self._whole is None
        made = self._derived_bytes + packed_row_bytes(device, X.shape[1])
        capacity = streamed_capacity(X, device, made + (is_brought and staged_row_bytes(X, device)))
        kept = made + is_brought * X.shape[1] * X.dtype.itemsize
        is_copied = is_brought or (self._derived_bytes > 0 and is_mapped(X))
        return capacity, X.shape[0] <= capacity or may_stay(X, device, kept, is_copied)

    @property
    def slice_shape(self) -> tuple[int, int]:
        return self.capacity, self.shape[1]

    def repeatable(self, job: Callable[[], None]) -> Callable[[], None]:
        """Make a pass over these rows cheaper to repeat, unless it has to bring them again."""
        return Replayed(job) if self.is_kept else job

    def __iter__(self) -> Iterator[tuple[int, Tensor]]:
        return self.between(0, self.shape[0])

    def between(self, start: int, stop: int) -> Iterator[tuple[int, Tensor]]:
        """Iterate over a range of the rows."""
        return self._slices(start, stop, self.capacity)

    def in_long_slices(self) -> Iterator[tuple[int, Tensor]]:
        """Iterate for a pass that only reads: rows that are in place take no room."""
        return self._slices(0, self.shape[0], _SLICES_READ_AT_ONCE * self.capacity)

    def _slices(self, start: int, stop: int, step: int) -> Iterator[tuple[int, Tensor]]:
        if self._whole is None:
            for first, rows in self._staging.slices(start, stop):
                yield first, rows
                keep_alive()
            return
        for first in range(start, stop, step):
            yield first, self._whole[first : min(first + step, stop)]
            keep_alive()

    def _pieces(self) -> Iterator[tuple[int, Tensor]]:
        for start, arrived in arrivals(self.X, self.device, self.capacity):
            yield start, arrived[start:]
            keep_alive()

    def validated(self, part: tuple[int, int] | None = None) -> Iterator[tuple[int, Tensor]]:
        """Iterate, and refuse a slice with NaN, infinity or values that are too large.

        A `part`, from its start to its stop, comes in whole slices. Otherwise rows that fit the
        buffers all at once may come in shorter pieces, so that work on them starts sooner.
        """
        find_extent = make_extent_kernel(self.dtype, device=self.device)
        is_one_upload = not part and self._whole is None and self.shape[0] <= self._staging.n_rows
        in_pieces = is_one_upload and comes_in_pieces(self.X, self.device)
        start, stop = part or (0, self.shape[0])
        for first, rows in self._pieces() if in_pieces else self.between(start, stop):
            find_extent(rows, "X")
            yield first, rows

    def extent(self) -> Extent:
        """Measure the values, and refuse NaN, infinity and those that are too large."""
        if self._extent is not None:
            return self._extent
        find_extent, extent = make_extent_kernel(self.dtype, device=self.device), Extent()
        if self.shape[0] <= self.capacity:
            ((_, rows),) = self
            return find_extent(rows, "X")
        with Progress("Validating", self.shape[0], "rows") as progress:
            for _, rows in self:
                extent = extent.union(find_extent(rows, "X"))
                progress.advance(len(rows))
        return extent

    def host_rows(self, row_numbers: np.ndarray) -> np.ndarray:
        if not isinstance(self.X, Tensor):
            return dense(self.X[row_numbers])
        numbers = Tensor.from_numpy(row_numbers.astype(np.int32), device=self.device)
        taken = Tensor.empty((len(numbers), self.shape[1]), self.dtype, device=self.device)
        return self.take(numbers, taken).numpy()

    def take(self, row_numbers: Tensor, target: Tensor) -> Tensor:
        """Copy rows that the device can read to the start of `target`, and return those."""
        assert self._whole is not None
        return take_rows(self._whole, row_numbers, target)

    def frame(self, greatest: float) -> Frame:
        """Return a frame around these rows that holds magnitudes up to `greatest`."""
        origin = Tensor.empty(self.shape[1], "float64", device=self.device)
        return Frame.around(self.host_rows(sample_positions(*self.shape)), greatest, origin)


class PackedSlices:
    """Iterating gives each slice's first row number, and its rows packed for the screen.

    `whole` is the result for rows that stay, if they were packed as they arrived.
    """

    def __init__(
        self, rows: SlicedRows, frame: Frame, role: str, whole: PackedRows | None = None
    ) -> None:
        self.rows, self.frame, self.screen = rows, frame, screen_for(rows.device, rows.shape[1])
        self._pack = make_pack_kernel(
            *(rows.slice_shape, rows.dtype, self.screen, role),
            reuse_result_buffer=not rows.is_kept,
            device=rows.device,
        )
        self._kept = None
        if rows.is_kept:
            self._kept = [(0, whole)] if whole else [*self._packed(iter(rows))]

    def _packed(self, slices: Iterator[tuple[int, Tensor]]) -> Iterator[tuple[int, PackedRows]]:
        return starmap(lambda start, rows: (start, self._pack(rows, self.frame)), slices)

    def __iter__(self) -> Iterator[tuple[int, PackedRows]]:
        return self._packed(iter(self.rows)) if self._kept is None else iter(self._kept)

    def validated(self) -> Iterator[tuple[int, PackedRows]]:
        return self._packed(self.rows.validated())
