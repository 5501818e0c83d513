"""What a plan knows of a matrix, and how it has the rows reach the device."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from ...kernels.basic.widen import NARROW_TYPES
from ...kernels.budget import BUFFERS_PER_LIMIT, Budget
from ...kernels.tuning import ceil_div, power_of_two_above
from ...runtime import Device, Tensor
from .matrix import Matrix, Reordered, is_mapped, is_plain, unconverted

Layout = Literal["in place", "plain", "narrow", "converted", "sparse"]

_WORK_BUFFERS = 6  # What a job needs beside rows that stay.
_KEPT_SPARSE_SLICES = 4
_SPARE_HOST_BYTES = 64 * 2**20
_ROW_MULTIPLE = 256  # Whole panels of every screen, and whole blocks of k-means++.
_PIECES_PER_SLICE = 8


def in_place(X: Matrix, device: Device) -> Tensor | None:
    """Return the matrix as a tensor, if the device reads it where it lies."""
    if isinstance(X, Tensor):
        return X
    return Tensor._borrow(np.asarray(X), device) if isinstance(X, np.ndarray) else None


def layout_on_host(X: Matrix, device: Device) -> Layout:
    """Tell what a matrix needs on its way: see :class:`Storage`."""
    if sparse.issparse(X):
        return "sparse"
    if isinstance(X, Reordered):
        return "converted"
    if is_plain(X):
        return "plain"
    source = unconverted(X)
    is_narrow = source.dtype in NARROW_TYPES and source.flags.c_contiguous and device.has_float64
    return "narrow" if is_narrow else "converted"


def n_buffers(device: Device) -> int:
    """A GPU fills one buffer while its kernels read the other. A CPU has no cores to spare."""
    return 2 if device.kind == "gpu" else 1


class Storage(NamedTuple):
    """A matrix, without its values.

    The layout ``in place`` is read where it lies, ``plain`` uploaded as it is, and ``narrow``
    widened on the device. ``converted`` and ``sparse`` become dense floats on the host.
    """

    n_rows: int
    n_features: int
    layout: Layout = "plain"
    itemsize: int = 4  # As it is read.
    stored_itemsize: int = 4
    is_mapped: bool = False
    n_stored: int = 0  # The entries of a sparse matrix.

    @classmethod
    def of(cls, X: Matrix, device: Device) -> "Storage":
        # Not `in_place`, whose view would wait for the device as it is dropped.
        is_borrowed = isinstance(X, np.ndarray) and X.flags.aligned and is_plain(X)
        is_borrowed = is_borrowed and device.queue.borrow(np.ravel(X)) is not None
        layout = "in place" if is_borrowed or isinstance(X, Tensor) else layout_on_host(X, device)
        sizes = X.dtype.itemsize, unconverted(X).dtype.itemsize
        return cls(X.shape[0], X.shape[1], layout, *sizes, is_mapped(X), getattr(X, "nnz", 0))

    @property
    def row_bytes(self) -> int:
        return self.n_features * self.itemsize

    def staged_bytes(self, device: Device) -> int:
        """Return what the buffers of an upload take for each row of a slice."""
        narrow = self.n_features * self.stored_itemsize if self.layout == "narrow" else 0
        return 0 if self.layout == "in place" else n_buffers(device) * (self.row_bytes + narrow)

    def most_bytes(self) -> int:
        """Return more than a plan could want for these rows, in all their forms."""
        return self.n_rows * (48 * self.n_features + 256)


class Placement(NamedTuple):
    """How rows reach the device."""

    stays: bool  # They are brought and encoded once, and not again at each pass.
    slice_rows: int  # The most in a segment.
    piece_rows: int = 0  # If they are one upload, kernels get so many at a time while it goes on.
    n_bytes: int = 0  # What they and their codes take there.
    allows_gaps: bool = False  # NaN passes their validation.


def leaves_room_to_work(n_bytes: int, budget: Budget, room: int) -> bool:
    """Tell whether that much may stay on the device, beside a job's work buffers."""
    # Where little is free, buffers get no more of it than they would of a limit that is set.
    their_share = n_bytes * _WORK_BUFFERS // (BUFFERS_PER_LIMIT - _WORK_BUFFERS)
    return n_bytes + min(_WORK_BUFFERS * budget.slice_bytes(), their_share) <= room


def streamed_rows(X: Storage, coded_bytes: int, budget: Budget) -> int:
    """Return the rows in a slice, if the codes of each take that much."""
    row_bytes = max(1, coded_bytes + X.staged_bytes(budget.device))
    fitting = BUFFERS_PER_LIMIT // 2 * budget.slice_bytes() // row_bytes
    fitting = min(fitting, budget.full_slice // X.row_bytes)
    if fitting < _ROW_MULTIPLE:
        return power_of_two_above(fitting // 2 + 1)
    return fitting - fitting % _ROW_MULTIPLE


def _may_copy(X: Storage, n_bytes: int, budget: Budget) -> bool:
    """Tell whether a dense copy, of `n_bytes` with its codes, is in proportion to X."""
    if X.layout == "sparse":
        return X.n_rows * X.row_bytes <= _KEPT_SPARSE_SLICES * budget.full_slice
    if budget.device.kind == "gpu" and budget.device.has_float64:  # The copy isn't on the host.
        return True
    # Narrow rows have codes as large as those of float32.
    for_codes = max(X.itemsize, 4) if X.stored_itemsize >= X.itemsize else 0
    allowed = X.n_rows * X.n_features * (X.stored_itemsize + for_codes)
    spare = min(_SPARE_HOST_BYTES, 2 * budget.full_slice)
    return not X.is_mapped and n_bytes <= allowed + spare


def _piece_rows(X: Storage, budget: Budget) -> int:
    """Return 0 unless the upload is long enough to work on its first rows meanwhile.

    Rows that need converting come whole: beside the conversion, there is little to gain.
    """
    rows = ceil_div(budget.full_slice // _PIECES_PER_SLICE, X.row_bytes)
    return rows if budget.device.kind == "gpu" and X.layout == "plain" and X.n_rows > rows else 0


def place_rows(X: Storage, coded_bytes: int, budget: Budget, room: int) -> Placement:
    """Place rows that are read again and again."""
    n_streamed, is_brought = streamed_rows(X, coded_bytes, budget), X.layout != "in place"
    n_bytes = X.n_rows * (coded_bytes + (X.row_bytes if is_brought else 0))
    if X.n_rows <= n_streamed or (
        (not is_brought or _may_copy(X, n_bytes, budget))
        and leaves_room_to_work(n_bytes, budget, room)
    ):
        # Only validating can overlap, and each piece slows the uploading threads: two are best.
        piece_rows = X.n_rows * 3 // 4 if _piece_rows(X, budget) else 0
        return Placement(True, X.n_rows, piece_rows, n_bytes)
    return Placement(
        False, n_streamed, 0, n_streamed * (coded_bytes + X.staged_bytes(budget.device))
    )


def place_queries(X: Storage, slice_rows: int, budget: Budget) -> Placement:
    """Place rows that pass by in slices. They come in pieces if the buffers could hold them all."""
    is_one_upload = X.n_rows <= n_buffers(budget.device) * slice_rows
    piece_rows = min(slice_rows, _piece_rows(X, budget)) if is_one_upload else 0
    n_bytes = min(X.n_rows, slice_rows) * X.staged_bytes(budget.device)
    return Placement(False, slice_rows, piece_rows, n_bytes)
