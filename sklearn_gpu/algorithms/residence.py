"""Whether a matrix stays on the device, how large its slices are if not, and the least room."""

from collections.abc import Callable
from typing import TypeVar

from scipy import sparse

from ..kernels.screen.screens import screen_for
from ..kernels.tuning import power_of_two_above, slice_bytes, tuning_for
from ..runtime import Device
from ..runtime.budget import BUFFERS_PER_LIMIT, fits, in_smaller_slices
from .host_matrix import Matrix, is_mapped, unconverted

Outcome = TypeVar("Outcome")

_WORK_BUFFERS = 6  # What a job needs beside rows that stay.
_KEPT_SPARSE_SLICES = 4
_SPARE_HOST_BYTES = 64 * 2**20
_ROW_MULTIPLE = 256  # Whole panels of every screen, and whole blocks of k-means++.


def packed_row_bytes(device: Device, n_features: int) -> int:
    """Return what a row takes once packed, with the numbers that a screen's kernels add."""
    return 4 * screen_for(device, n_features).n_words(n_features) + 28


def streamed_capacity(X: Matrix, device: Device, row_bytes: int) -> int:
    """Return the rows in a slice, if each takes that much on the device in all its forms."""
    fitting = min(
        BUFFERS_PER_LIMIT // 2 * slice_bytes(device) // row_bytes,
        tuning_for(device).slice_bytes // (X.shape[1] * X.dtype.itemsize),
    )
    if fitting < _ROW_MULTIPLE:
        return power_of_two_above(fitting // 2 + 1)
    return int(fitting - fitting % _ROW_MULTIPLE)


def _may_copy(X: Matrix, device: Device, n_bytes: int) -> bool:
    """Tell whether a dense copy, of `n_bytes` with the packed one, is in proportion to X."""
    if sparse.issparse(X):
        dense_bytes = X.shape[0] * X.shape[1] * X.dtype.itemsize
        return bool(dense_bytes <= _KEPT_SPARSE_SLICES * tuning_for(device).slice_bytes)
    if device.kind == "gpu" and device.has_float64:  # The copy isn't on the host.
        return True
    source = unconverted(X)
    n_copies = 2 if source.dtype.itemsize >= X.dtype.itemsize else 1
    return not is_mapped(X) and n_bytes <= n_copies * source.nbytes + _SPARE_HOST_BYTES


def leaves_room_to_work(n_bytes: int, device: Device) -> bool:
    """Tell whether that much may stay on the device, beside a job's work buffers."""
    # Where little is free, buffers get no more of it than they would of a limit that is set.
    their_share = n_bytes * _WORK_BUFFERS // (BUFFERS_PER_LIMIT - _WORK_BUFFERS)
    return fits(n_bytes + min(_WORK_BUFFERS * slice_bytes(device), their_share), device)


def may_stay(X: Matrix, device: Device, row_bytes: int, is_copied: bool) -> bool:
    """Tell whether all the rows may stay on the device, at `row_bytes` each."""
    n_bytes = X.shape[0] * row_bytes
    if is_copied and not _may_copy(X, device, n_bytes):
        return False
    return leaves_room_to_work(n_bytes, device)


def within_memory(
    job: Callable[[], Outcome], device: Device, n_features: int, n_held: int, n_limbs: int = 0
) -> Outcome:
    """Run a job that may be repeated, in smaller slices each time that memory runs out.

    No slicing shrinks its `n_held` centres or neighbours, nor the limbs of the centres' sums.
    """

    def least_needed() -> int:
        each = n_features * (32 + 9 * n_limbs) + 512
        return 2**20 + 2**13 * n_features + n_held * each

    return in_smaller_slices(job, device, tuning_for(device).slice_bytes, least_needed)
