"""The progress bar of long work."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar

from .config import setting
from .device import Device

Item = TypeVar("Item")

_DELAY_SECONDS = 2.0
_MOST_WAITS = 100
_LEAST_STEPS_PER_WAIT = 8


class _Bar(Protocol):
    """What is used of tqdm's class."""

    n: int
    start_t: float
    last_print_t: float

    def update(self, n: int) -> object: ...

    def close(self) -> None: ...


class _State(threading.local):
    outermost: "Progress | None" = None


_state = _State()


def _is_watched() -> bool:
    """Tell whether this runs on a terminal or in a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    try:
        return hasattr(shell, "kernel") or sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is no stderr, or it is closed.
        return False


class Progress:
    """Counts work within a ``with`` block. Work inside other work only keeps that one's bar alive.

    Nothing is imported or drawn until the bar is due, so short work costs next to nothing.
    """

    def __init__(self, label: str, total: int, unit: str, device: Device | None = None) -> None:
        self._label, self._total, self._unit, self._device = label, total, unit, device
        self._done = self._n_steps = self._waited_at = 0
        self._bar: _Bar | None = None

    def __enter__(self) -> "Progress":
        wanted = setting("progress")
        if _state.outermost is None and wanted and (wanted != "auto" or _is_watched()):
            self._start, self._delay = time.time(), _DELAY_SECONDS if wanted == "auto" else 0
            self._show()
            _state.outermost = self  # Last, since an interrupted entry has no exit.
        return self

    def __exit__(self, *exception: object) -> None:
        if _state.outermost is self:
            _state.outermost = None
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if _state.outermost is not None:
            self._keep_pace()
            keep_alive()

    def _keep_pace(self) -> None:
        """Wait for the device now and then, or the bar would count what is only queued."""
        self._n_steps += 1
        is_due = (self._done - self._waited_at) * _MOST_WAITS >= self._total
        if self._device and is_due and self._n_steps >= _LEAST_STEPS_PER_WAIT:
            self._device.queue.wait()
            self._n_steps, self._waited_at = 0, self._done

    def _show(self) -> None:
        if self._bar is None:
            if time.time() - self._start < self._delay:
                return
            from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                unit=f" {self._unit}",
                unit_scale=self._total >= 10_000,
                leave=False,
                miniters=0,
            )
            self._bar.start_t = self._bar.last_print_t = self._start
        self._bar.update(self._done - self._bar.n)


def keep_alive() -> None:
    """Show or refresh the bar of the enclosing work, in the middle of one of its steps."""
    if _state.outermost is not None:
        _state.outermost._show()


def tracked(
    items: Sequence[Item], label: str, unit: str, device: Device | None = None
) -> Iterator[Item]:
    """Iterate, with a progress bar if that takes long. `device` is where the work is queued."""
    with Progress(label, len(items), unit, device) as progress:
        for item in items:
            yield item
            progress.advance()
