"""The buffers that closures hold: one set per thread, and a cap on what idle ones pin."""

import itertools
import threading
import weakref
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

from numpy.typing import DTypeLike

from ..runtime import Device, Tensor
from ..runtime.layout import ShapeLike
from ..runtime.locks import lasting_lock
from ..runtime.memory import Pool, open_pools, pool_of
from .budget import Budget

Buffer = tuple[ShapeLike, DTypeLike]

_clock = itertools.count()
_pinning_lock = lasting_lock()


def allocator(place: Device | Budget) -> tuple[Device, Callable[[ShapeLike, DTypeLike], Tensor]]:
    """Return the device, and what allocates there: for a job, or as for a user's own tensor."""
    if isinstance(place, Budget):
        return place.device, place.empty
    return place, partial(Tensor.empty, device=place)


class _Holder:
    """One thread's buffers for one workspace. A call in progress has references of its own."""

    is_costly = False

    def __init__(self, holds_results: bool) -> None:
        self.holds_results = holds_results
        self.buffers: SimpleNamespace | None = None
        self.n_bytes = 0
        self.last_use = 0
        self.lent: dict[str, weakref.ref[Tensor]] = {}

    def release(self) -> None:
        """Drop the buffers. Results that a caller still holds can be taken back."""
        buffers = self.buffers
        if self.holds_results and buffers is not None:
            held = vars(buffers).copy()  # Their own thread may be adding to them.
            self.lent = {name: weakref.ref(tensor) for name, tensor in held.items()}
        self.buffers = None


class Workspace:
    """Named buffers for a closure, allocated when a thread first asks for them.

    Their contents are undefined at the start of each call: they are released when idle closures
    pin too much, or when memory runs out.

    Parameters
    ----------
    device : Device
        The package's own jobs pass their budget instead, whose limit may refuse the buffers.
    holds_results : bool
        Whether the closure returns these buffers, so that its caller may still be reading them.
        One that the caller holds stays the closure's buffer.
    **buffers : (shape, dtype)
    """

    def __init__(
        self, device: Device | Budget, holds_results: bool = False, **buffers: Buffer
    ) -> None:
        self._device, self._allocate = allocator(device)
        self._holds_results = holds_results
        self._specifications = buffers
        self._local = threading.local()

    def get(self) -> SimpleNamespace:
        """Return this thread's tensors, as attributes."""
        holder = getattr(self._local, "holder", None)
        if holder is None:
            holder = self._local.holder = _Holder(self._holds_results)
            # Only a newcomer evicts others, so that a loop over large closures settles.
            _release_oldest(pool_of(self._device))
            pool_of(self._device).add_cache(holder)
        holder.last_use = next(_clock)
        buffers = holder.buffers
        if buffers is None:
            tensors = {}
            for name, (shape, dtype) in self._specifications.items():
                held = holder.lent[name]() if holder.lent else None
                tensors[name] = self._allocate(shape, dtype) if held is None else held
            holder.n_bytes = sum(tensor.nbytes for tensor in tensors.values())
            buffers = holder.buffers = SimpleNamespace(**tensors)
            _note_pinned(pool_of(self._device), holder.n_bytes)
        return buffers


def _filled_holders(*pools: Pool) -> list[_Holder]:
    caches = (cache for pool in pools for cache in pool.caches())
    return [cache for cache in caches if isinstance(cache, _Holder) and cache.buffers is not None]


def _release_oldest(pool: Pool) -> None:
    """Look through the holders only if they may pin too much: there can be thousands."""
    with _pinning_lock:
        if pool.pinned_at_most <= pool.idle_bytes:
            return
        pool.pinned_at_most = 0
    room, kept = pool.idle_bytes - pool.idle_bytes // 8, 0  # The slack puts off the next look.
    for holder in sorted(_filled_holders(pool), key=lambda holder: -holder.last_use):
        room -= holder.n_bytes
        if room < 0:
            holder.release()
        else:
            kept += holder.n_bytes
    _note_pinned(pool, kept)


def _note_pinned(pool: Pool, n_bytes: int) -> None:
    with _pinning_lock:
        pool.pinned_at_most += n_bytes


def release_all() -> None:
    for holder in _filled_holders(*open_pools()):
        holder.release()


def work_buffers() -> list[Tensor]:
    """List the buffers whose contents no one may rely on. Tests poison them."""
    scratch = [each.buffers for each in _filled_holders(*open_pools()) if not each.holds_results]
    return [tensor for buffers in scratch if buffers for tensor in vars(buffers).values()]
