"""Owned blocks of device memory, and the pool that they come from."""

import _thread
import atexit
import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from .backends import is_forked
from .config import setting
from .device import Device
from .discovery import resolve_device
from .errors import OutOfMemoryError
from .free_memory import AutomaticLimit
from .locks import lasting_lock

_SMALLEST_BLOCK = 256
_BUCKETS_PER_DOUBLING = 8
_IDLE_HOST_BYTES = 192 * 2**20
_REPEAT_SECONDS = 0.02  # Until a Ctrl-C that arrived in a destructor is raised again.
_STATS = ("in_use", "pooled", "peak", "n_allocations", "bytes_uploaded", "bytes_downloaded")

_pools: dict[tuple[str, int], "Pool"] = {}
_inherited: list[object] = []
_exiting = threading.Event()
atexit.register(_exiting.set)


def round_up_to_bucket(size: int) -> int:
    """Round up to one of a few sizes per doubling, so that similar requests share a cache entry."""
    step = max(1, (1 << max(size - 1, 1).bit_length()) // (2 * _BUCKETS_PER_DOUBLING))
    return -(-size // step) * step


def memory_limit() -> int | None:
    """Return the cap on a device's ``in_use``, unless it is the automatic one."""
    limit = setting("memory_limit")
    return None if limit == "auto" else limit


class Cache(Protocol):
    """Holds memory whose contents it can make again. Those that are `is_costly` go last."""

    is_costly: bool

    def release(self) -> None: ...


class Pool:
    """A device's idle blocks, the caches that hold its other blocks, and its statistics.

    Attributes
    ----------
    idle_bytes : int
        What the pool, and likewise the idle closures, may hold on to. Allocating a gigabyte on a
        GPU takes as long as computing on it, so a GPU keeps much.
    pinned_at_most : int
        By the closures. What was released since the last look at them still counts.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self.stats: Counter[str] = Counter()
        self.automatic = AutomaticLimit()
        self.idle_bytes = _IDLE_HOST_BYTES if device.uses_host_memory else device.total_memory // 16
        self.pinned_at_most = 0
        self._caches: weakref.WeakSet[Cache] = weakref.WeakSet()
        self._idle: list[tuple[tuple[int, bool], object]] = []
        self._n_shared = 0  # Blocks that other libraries have given back since the last wait.
        self._promised = 0  # Bytes within the limit that threads are about to take.
        # Reentrant, because the garbage collector may return a block in the middle of a method.
        self._lock = lasting_lock()

    def count(self, **changes: int) -> None:
        with self._lock:
            for name, change in changes.items():
                self.stats[name] += change
            self.stats["peak"] = max(self.stats["peak"], self.stats["in_use"])

    def add_cache(self, cache: Cache) -> None:
        """Have the cache released whenever memory runs short, for as long as it lives."""
        with self._lock:
            self._caches.add(cache)

    def caches(self) -> list[Cache]:
        with self._lock:
            return list(self._caches)

    def make_room(self, n_bytes: int, limit: int) -> None:
        """Drop what is only cached, until that many more bytes are within the limit."""
        for is_costly in (False, True):
            if self._has_room(n_bytes, limit):
                return
            for cache in self.caches():
                if cache.is_costly == is_costly:
                    cache.release()

    def release_caches(self) -> None:
        self.make_room(1, limit=0)

    def measure_limit(self) -> int:
        """Return the automatic limit, from what is free now."""
        return self.automatic.measure(self.device, self.stats["in_use"], self.stats["pooled"])

    def _has_room(self, n_bytes: int, limit: int) -> bool:
        return self.stats["in_use"] + self._promised + n_bytes <= limit

    def _limit_for_growth(self, n_bytes: int) -> int:
        automatic = self.automatic
        if limit := memory_limit():
            automatic.expire()
            return limit
        if automatic.is_stale_after(n_bytes) or not self._has_room(n_bytes, automatic.n_bytes):
            return self.measure_limit()
        return automatic.n_bytes

    def _promise(self, n_bytes: int, limit: int) -> None:
        self.make_room(n_bytes, limit)
        with self._lock:
            if not self._has_room(n_bytes, limit):
                raise OutOfMemoryError(self._refusal(n_bytes, limit))
            self._promised += n_bytes

    def _refusal(self, n_bytes: int, limit: int) -> str:
        needed = self.stats["in_use"] + self._promised + n_bytes
        shortage = f"at least {needed:,} bytes are needed on {self.device}"
        if memory_limit():
            return f"memory_limit is too small: {shortage}, and the limit is {limit:,} bytes."
        explanation = self.automatic.explained(needed)
        return f"Could not allocate {n_bytes:,} bytes: {shortage}, and {explanation}"

    def wait_for_others(self) -> None:
        """Make the idle blocks safe to write to, whatever other libraries have queued on them.

        This can't be done when they come back: the user may then be capturing a CUDA graph.
        """
        with self._lock:
            if n_returned := self._n_shared:
                self.device.queue.wait_for_device()
                self._n_shared -= n_returned

    def take(self, n_bytes: int, host_visible: bool, pooled: bool, counted: bool = True) -> object:
        """Return a block. An idle one that is within the last limit costs no measuring."""
        with self._lock:
            limit = memory_limit() or self.automatic.n_bytes
            may_reuse = pooled and (not counted or self._has_room(n_bytes, limit))
            if may_reuse and (block := self._take_idle((n_bytes, host_visible))) is not None:
                self.count(in_use=n_bytes * counted, n_allocations=1)
                return block
        if counted:
            return self._take_within_limit(n_bytes, host_visible, pooled)
        block = self._allocate(n_bytes, host_visible)
        self.automatic.expire()
        self.count(n_allocations=1)
        return block

    def _take_within_limit(self, n_bytes: int, host_visible: bool, pooled: bool) -> object:
        limit, block = self._limit_for_growth(n_bytes), None
        self._promise(n_bytes, limit)
        try:
            # Making room may have left such a block idle.
            block = self._take_idle((n_bytes, host_visible)) if pooled else None
            if block is None:
                self.shrink(limit - self.stats["in_use"] - self._promised)
                block = self._allocate(n_bytes, host_visible)
        finally:
            with self._lock:
                self._promised -= n_bytes
                if block is not None:
                    self.count(in_use=n_bytes, n_allocations=1)
        return block

    @contextmanager
    def counting(self, n_bytes: int) -> Iterator[None]:
        """Count a host work buffer as in use, within a ``with`` block."""
        self._promise(n_bytes, self._limit_for_growth(n_bytes))
        with self._lock:
            self._promised -= n_bytes
            self.count(in_use=n_bytes)
        try:
            yield
        finally:
            self.count(in_use=-n_bytes)

    def give_back(
        self,
        block: object,
        n_bytes: int,
        host_visible: bool,
        pooled: bool,
        counted: bool,
        is_shared: bool,
    ) -> None:
        self.count(in_use=-n_bytes * counted)
        if not pooled or n_bytes > self.idle_bytes:
            self.device.queue.free(block)
            return
        with self._lock:
            self._n_shared += is_shared
            self._idle.append(((n_bytes, host_visible), block))
            self.stats["pooled"] += n_bytes
        self.shrink(self.idle_bytes)

    def shrink(self, allowed: int) -> None:
        """Free the blocks that have been idle longest, until at most `allowed` bytes are left."""
        with self._lock:
            while self._idle and self.stats["pooled"] > allowed:
                (n_bytes, _), block = self._idle.pop(0)
                self.stats["pooled"] -= n_bytes
                self.device.queue.free(block)

    def _take_idle(self, key: tuple[int, bool]) -> object | None:
        with self._lock:
            position = len(self._idle)
            while (position := min(position, len(self._idle)) - 1) >= 0:
                if self._idle[position][0] == key:
                    self.stats["pooled"] -= key[0]
                    _, block = self._idle.pop(position)
                    self.wait_for_others()
                    return block
        return None

    def _allocate(self, n_bytes: int, host_visible: bool) -> object:
        queue = self.device.queue
        try:
            return queue.allocate(n_bytes, host_visible)
        except MemoryError:
            self.release_caches()
            self.shrink(0)
        try:
            return queue.allocate(n_bytes, host_visible)
        except MemoryError:
            raise OutOfMemoryError(
                f"Could not allocate {n_bytes:,} bytes on {self.device}, where sklearn_gpu is "
                f"using {self.stats['in_use']:,} of {self.device.total_memory:,} bytes."
            ) from None


def pool_of(device: Device) -> Pool:
    key = (device.backend, device.index)
    return _pools.get(key) or _pools.setdefault(key, Pool(device))


def open_pools() -> list[Pool]:
    return [] if is_forked() else list(_pools.values())  # A fork's blocks are the parent's.


def empty_pools() -> None:
    for pool in open_pools():
        if limit := memory_limit():
            pool.make_room(0, limit)
        pool.shrink(0)
        pool.automatic.expire()
        pool.stats["peak"] = pool.stats["in_use"]


class _Figures(dict[str, int]):
    def __getattr__(self, name: str) -> int:
        if name not in self:
            raise AttributeError(f"memory_stats() has {', '.join(self)}, and no {name!r}.")
        return self[name]


def memory_stats(device: str | Device | None = None) -> _Figures:
    """Return a device's memory figures, by default the configured device's.

    ``in_use``, ``pooled`` (idle, kept for reuse) and ``peak`` (of ``in_use``) are bytes.
    ``n_allocations`` counts requests, whether or not the pool met them. ``bytes_uploaded`` and
    ``bytes_downloaded`` count copies; an array that a CPU reads in place adds nothing. Each
    is both a key of the dictionary and an attribute.
    """
    stats = pool_of(resolve_device(device)).stats
    return _Figures({name: stats[name] for name in _STATS})


class Memory:
    """A block that tensors view. It stays valid until the work queued on it is done."""

    block: object = None
    host_visible = False
    read_only = False
    is_shared = False  # Another library has a view, and may have queued work on it elsewhere.

    def __init__(self, device: Device) -> None:
        self.device = device

    def _release(self) -> None:
        self.device.queue.wait()

    def __del__(self, _exiting: threading.Event = _exiting) -> None:
        if self.block is None or _exiting.is_set():  # At exit, the driver may be gone.
            return
        if is_forked():  # The block's own destructor would call the driver.
            _inherited.append(self.block)
            return
        try:
            self._release()
        except KeyboardInterrupt:
            # Releasing often waits, and Python would discard an exception from here.
            self.device.queue.wait()
            threading.Timer(_REPEAT_SECONDS, _thread.interrupt_main).start()


class OwnedMemory(Memory):
    """A block from the pool. One that isn't `counted` lives outside the limit and ``in_use``.

    With None it is counted, unless the automatic limit has no room: a job's buffers can shrink,
    but a result or a user's own tensor can't, and no one set that limit.
    """

    def __init__(
        self,
        device: Device,
        n_bytes: int,
        host_visible: bool,
        fast: bool | None,
        counted: bool | None,
    ) -> None:
        super().__init__(device)
        self.host_visible, self._counted = host_visible, counted is not False
        self.pooled = setting("fast_alloc") if fast is None else fast
        self.n_bytes = (
            round_up_to_bucket(max(n_bytes, _SMALLEST_BLOCK)) if self.pooled else max(n_bytes, 1)
        )
        pool = pool_of(device)
        try:
            self.block = pool.take(self.n_bytes, host_visible, self.pooled, self._counted)
        except OutOfMemoryError:
            if counted is not None or memory_limit():
                raise
            self._counted = False
            self.block = pool.take(self.n_bytes, host_visible, self.pooled, counted=False)

    def _release(self) -> None:
        pool_of(self.device).give_back(
            self.block, self.n_bytes, self.host_visible, self.pooled, self._counted, self.is_shared
        )


def writes_to_host(device: Device) -> bool:
    """Tell whether the device's kernels can write to a NumPy array."""
    return bool(getattr(device.queue, "writes_to_borrowed", False))


class BorrowedMemory(Memory):
    """A host array that a CPU's kernels use in place. `block` is None where they can't."""

    def __init__(self, device: Device, array: np.ndarray, read_only: bool = True) -> None:
        super().__init__(device)
        self.read_only = read_only
        if read_only or writes_to_host(device):
            self.block = device.queue.borrow(array)


class ForeignMemory(Memory):
    """Another library's device array. `owner` keeps it alive."""

    is_shared = True

    def __init__(self, device: Device, block: object, owner: object, read_only: bool) -> None:
        super().__init__(device)
        self.block, self.owner, self.read_only = block, owner, read_only
