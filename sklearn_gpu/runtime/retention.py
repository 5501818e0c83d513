"""How much idle memory a device keeps for the calls to come.

Allocating a gigabyte on a GPU takes as long as computing on it, so a GPU keeps much. That is a
waste if no fit is like an earlier one. So after a run of new shapes a device is *sparing*, and
keeps as little as a CPU, until a fit or a block that it let go comes again.
"""

from collections import deque
from collections.abc import Hashable

from .attempts import current_attempt
from .device import Device

SPARING_BYTES = 192 * 2**20
_RECENT_FITS = 32
_NEW_FITS_TO_SPARE = 24
_SMALL_SHARE = 64  # Of SPARING_BYTES. Smaller blocks cost little to allocate again.


def _ample_bytes(device: Device) -> int:
    return SPARING_BYTES if device.kind == "cpu" else device.total_memory // 16


class Retention:
    """One device's recent fits, and while it is sparing, the sizes allocated since the last."""

    def __init__(self) -> None:
        self.is_sparing = False
        self._shapes: deque[Hashable] = deque(maxlen=_RECENT_FITS)
        self._were_new: deque[bool] = deque(maxlen=_RECENT_FITS)
        self._allocated: set[int] = set()
        self._let_go: set[int] = set()

    def allowed(self, device: Device) -> int:
        """Return how much the pool, or the idle closures, may hold on to."""
        ample = _ample_bytes(device)
        # Within a job, a loop may be about to take the block again.
        if self.is_sparing and current_attempt() is None:
            return min(ample, SPARING_BYTES)
        return ample

    def note_fit(self, shape: Hashable) -> None:
        is_new = shape not in self._shapes
        self._shapes.append(shape)
        self._were_new.append(is_new)
        self._allocated, self._let_go = set(), set()
        self.is_sparing = is_new and self._were_new.count(True) >= _NEW_FITS_TO_SPARE

    def note_allocated(self, n_bytes: int) -> None:
        if n_bytes in self._let_go:
            self.is_sparing = False
        elif self.is_sparing and n_bytes >= SPARING_BYTES // _SMALL_SHARE:
            self._allocated.add(n_bytes)

    def note_freed(self, n_bytes: int) -> None:
        if n_bytes in self._allocated:
            self._let_go.add(n_bytes)
