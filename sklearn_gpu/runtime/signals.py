"""Keeping the process's signal handlers, which LLVM replaces when an OpenCL driver starts it.

Its own swallow ``SIGUSR1``, and at any other signal put back all that they found, which undoes
whatever the program has set since.
"""

import ctypes
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .locks import lasting_lock

_TAKEN = "HUP INT QUIT ILL TRAP ABRT BUS FPE USR1 SEGV USR2 PIPE TERM XCPU XFSZ SYS"
_ACTION_BYTES = 256  # More than any system's struct sigaction, which starts with the handler.
_HANDLER_BYTES = ctypes.sizeof(ctypes.c_void_p)
_DEFAULT_HANDLER = bytes(_HANDLER_BYTES)


class _Action(NamedTuple):
    in_c: bytes
    in_python: object

    @property
    def handler(self) -> bytes:
        return self.in_c[:_HANDLER_BYTES]


_lock = lasting_lock()
_saved: dict[int, _Action] = {}
_n_inside = 0


def _actions() -> dict[int, _Action]:
    if sys.platform == "win32":
        return {}
    sigaction, actions = ctypes.CDLL(None).sigaction, dict[int, _Action]()
    for name in _TAKEN.split():
        number = signal.Signals[f"SIG{name}"]
        found = ctypes.create_string_buffer(_ACTION_BYTES)
        sigaction(number, None, found)
        actions[number] = _Action(found.raw, signal.getsignal(number))
    return actions


def _restore() -> None:
    for number, now in _actions().items():
        before = _saved[number]
        is_programs_own = now.in_python is not before.in_python  # Set meanwhile, in another thread.
        # PoCL needs its handler to survive a kernel that divides an integer by zero.
        is_needed = number == signal.SIGFPE and before.handler == _DEFAULT_HANDLER
        if now.handler != before.handler and not (is_programs_own or is_needed):
            ctypes.CDLL(None).sigaction(number, before.in_c, None)


@contextmanager
def signal_handlers_kept() -> Iterator[None]:
    """Undo what native code does to the handlers within a ``with`` block, in any thread."""
    global _n_inside
    with _lock:
        if not _n_inside:  # Or another thread's driver may have replaced them already.
            _saved.update(_actions())
        _n_inside += 1
    try:
        yield
    finally:
        with _lock:
            _n_inside -= 1
            _restore()
