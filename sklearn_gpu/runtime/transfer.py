"""Copies between the host and tensors, and between tensors, whatever their strides."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import cache
from importlib.resources import files
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .layout import merge_axes, span
from .memory import ForeignMemory, pool_of
from .program import WORD_TYPES, build_program
from .regions import CopyRegion, Regions, checked_regions
from .replay import Command, is_recording, submit
from .threads import within_thread_limit
from .view import StridedView


@cache
def _copy_source(itemsize: int) -> str:
    source = files(__package__).joinpath("strided_copy.cl").read_text()
    return f"#define word_t {WORD_TYPES[itemsize]}\n{source}"


def _as_words(tensor: StridedView, start: int) -> list[StridedView | int | list[int]]:
    shape, strides = merge_axes(tensor.shape, tensor.strides)
    return [tensor._reinterpret(f"i{tensor.dtype.itemsize}"), start, len(shape), shape, strides]


def _copy_region(source: StridedView, target: StridedView, region: CopyRegion) -> None:
    source_start, target_start, size = region
    device, itemsize = source.device, source.dtype.itemsize
    if source.is_contiguous and target.is_contiguous:
        places = source._at(source_start), target._at(target_start)
        submit(Command(device.queue, "copy", (*places, size * itemsize), (source, target)))
        if target._memory.is_shared:
            device.queue.wait()
        return
    program = build_program(device, _copy_source(itemsize), min(256, device.max_group_size))
    program.launch(
        "copy_strided",
        within_thread_limit(device, -(-size // program.group_size)),
        *_as_words(source, source_start),
        *_as_words(target, target_start),
        size,
    )


def _staging(like: StridedView, size: int) -> StridedView:
    return like._allocate(size, like.dtype, "C", like.device, on_host=False)


def _check_target(target: StridedView) -> None:
    repeats = any(n > 1 and not step for n, step in zip(target.shape, target.strides, strict=True))
    if target.read_only or (repeats and target.size):
        raise ValueError("Can't write to a tensor that is read-only or broadcast.")


def _host_range(host: np.ndarray, start: int, size: int) -> np.ndarray:
    if host.flags.c_contiguous or size == host.size:
        return host.reshape(-1)[start : start + size]
    return host.flat[start : start + size]


def may_overlap(first: StridedView, second: StridedView) -> bool:
    """Tell whether writing to one tensor could change the other."""
    if first._memory is not second._memory:
        # Each view of another library's array is a Memory of its own, whatever it points at.
        memories = first._memory, second._memory
        both_shared = first._memory.is_shared and second._memory.is_shared
        return both_shared and any(isinstance(memory, ForeignMemory) for memory in memories)
    if not first.size or not second.size:
        return False
    a, b = (span(t.shape, t.strides, t._pointer.offset) for t in (first, second))
    return a[0] <= b[1] and b[0] <= a[1]


def _is_view_of(host: np.ndarray, tensor: StridedView) -> bool:
    return tensor._memory.host_visible and np.may_share_memory(
        host, tensor.device.queue.host_view(tensor._pointer.block)
    )


def _check_fits(values: np.ndarray, dtype: np.dtype) -> None:
    """Refuse integers that a cast would wrap around."""
    if dtype.kind in "iu" and values.dtype != dtype and not np.can_cast(values.dtype, dtype):
        for extreme in int(values.min()), int(values.max()):
            if not np.iinfo(dtype).min <= extreme <= np.iinfo(dtype).max:
                raise ValueError(f"{extreme} does not fit {dtype}.")


def upload(host: ArrayLike, target: StridedView, regions: Regions) -> None:
    host = np.asarray(host)
    if not np.can_cast(host.dtype, target.dtype, "same_kind"):
        raise TypeError(f"Can't upload {host.dtype} values to a tensor of {target.dtype}.")
    _check_target(target)
    queue = target.device.queue
    checked, overlaps = checked_regions(regions, host.size, target.size), _is_view_of(host, target)
    if host.dtype != target.dtype and target.dtype.kind in "iu":
        for source_start, _, size in checked:
            _check_fits(_host_range(host, source_start, size), target.dtype)
    for source_start, target_start, size in checked:
        if overlaps:
            queue.wait()  # Queued work may still be writing what is read next.
            values = np.array(_host_range(host, source_start, size), target.dtype)
        else:
            values = np.ascontiguousarray(_host_range(host, source_start, size), target.dtype)
        if target.is_contiguous:
            write(target, target_start, values)
        else:
            staging = _staging(target, size)
            write(staging, 0, values)
            _copy_region(staging, target, CopyRegion(0, target_start, size))


def write(target: StridedView, start: int, values: np.ndarray) -> None:
    """Copy a flat array's bytes into a contiguous tensor."""
    target.device.queue.write(target._at(start), values)
    pool_of(target.device).count(bytes_uploaded=values.nbytes)


def write_in_pieces(target: StridedView, rows: np.ndarray, step: int) -> Generator[int, None, None]:
    """Copy a contiguous matrix into a tensor like it, and yield how many rows have arrived.

    Work on those may be queued at once. Where the back end can, the others follow meanwhile.
    """
    queue, stops = target.device.queue, [*range(step, len(rows), step), len(rows)]
    if not hasattr(queue, "write_in_pieces"):
        for start, stop in pairwise([0, *stops]):
            write(target, start * rows.shape[1], rows[start:stop].reshape(-1))
            yield stop
        return
    row_bytes = rows[0].nbytes
    ends = [stop * row_bytes for stop in stops]
    # The copying must stop while the target and the rows are still held.
    with closing(queue.write_in_pieces(target._pointer, rows.reshape(-1), ends)) as arrived:
        yield from (end // row_bytes for end in arrived)
    pool_of(target.device).count(bytes_uploaded=rows.nbytes)


def read(source: StridedView, start: int, values: np.ndarray) -> None:
    """Fill a flat array from a contiguous tensor of its dtype."""
    assert not is_recording(), "A replay would act on what was read the first time."
    source.device.queue.read(source._at(start), values)
    pool_of(source.device).count(bytes_downloaded=values.nbytes)


def download(source: StridedView, host: np.ndarray, regions: Regions) -> None:
    if not isinstance(host, np.ndarray):
        raise TypeError(f"Can only download to a NumPy array. Got {type(host).__name__}.")
    if not np.can_cast(source.dtype, host.dtype, "same_kind"):
        raise TypeError(f"Can't download {source.dtype} values to an array of {host.dtype}.")
    if not host.flags.writeable:
        raise ValueError("Can't download to a read-only array.")
    host = np.asarray(host)
    in_place = (
        host.flags.c_contiguous and host.dtype == source.dtype and not _is_view_of(host, source)
    )
    for source_start, target_start, size in checked_regions(regions, source.size, host.size):
        values = _host_range(host, target_start, size) if in_place else np.empty(size, source.dtype)
        if source.is_contiguous:
            read(source, source_start, values)
        else:
            staging = _staging(source, size)
            _copy_region(source, staging, CopyRegion(source_start, 0, size))
            read(staging, 0, values)
        if not in_place:
            _check_fits(values, host.dtype)
            host.flat[target_start : target_start + size] = values


def download_later(source: StridedView) -> Callable[[], np.ndarray]:
    """Start reading a few contiguous numbers, so that more work can be queued behind them."""
    values = np.empty(source.shape, source.dtype)
    finish = source.device.queue.read_later(source._pointer, values.reshape(-1))
    pool_of(source.device).count(bytes_downloaded=values.nbytes)

    def result() -> np.ndarray:
        finish()
        return values

    return result


def copy(source: StridedView, target: StridedView, regions: Regions) -> None:
    if not isinstance(target, StridedView):
        raise TypeError(f"Can only copy to a Tensor: see download. Got {type(target).__name__}.")
    if source.dtype != target.dtype:
        raise TypeError(f"Can't copy a tensor of {source.dtype} to one of {target.dtype}.")
    _check_target(target)
    for source_start, target_start, size in checked_regions(regions, source.size, target.size):
        taken, placed = CopyRegion(source_start, 0, size), CopyRegion(0, target_start, size)
        if source.device != target.device:
            values = np.empty(size, source.dtype)
            download(source, values, taken)
            upload(values, target, placed)
        elif may_overlap(source, target):
            staging = _staging(source, size)
            _copy_region(source, staging, taken)
            _copy_region(staging, target, placed)
        else:
            _copy_region(source, target, CopyRegion(source_start, target_start, size))


def copy_whole(source: StridedView, target: StridedView) -> None:
    """Copy between separate contiguous tensors that are alike. It isn't checked, or recorded."""
    source.device.queue.copy(source._pointer, target._pointer, source.nbytes)
