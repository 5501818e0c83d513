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


class _Action(NamedTuple):
    whole: bytes
    handler: int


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
        actions[number] = _Action(found.raw, ctypes.c_size_t.from_buffer(found).value)
    return actions


def _library_at(address: int) -> int | None:
    name_and_base = (ctypes.c_void_p * 4)()  # A Dl_info.
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), name_and_base)
    return name_and_base[1]


def _is_pythons(action: _Action) -> bool:
    """Tell whether ``signal`` or ``faulthandler`` may have set it: in another thread, say."""
    python = ctypes.cast(ctypes.pythonapi.Py_Initialize, ctypes.c_void_p).value or 0
    return _library_at(action.handler) in (None, _library_at(python))


def _restore() -> None:
    for number, now in _actions().items():
        before = _saved[number]
        # PoCL needs its handler to survive a kernel that divides an integer by zero.
        is_needed = number == signal.SIGFPE and before.handler == signal.SIG_DFL
        if now.handler != before.handler and not (is_needed or _is_pythons(now)):
            ctypes.CDLL(None).sigaction(number, before.whole, None)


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
