"""IEEE arithmetic on the host, whatever mode another library has left the thread in.

Loading code that was built with ``-ffast-math`` is enough to flush subnormal numbers to zero.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_ENVIRONMENT_BYTES = 64  # More than any fenv_t on Linux.
_DEFAULT_ENVIRONMENT = ctypes.c_void_p(-1)  # FE_DFL_ENV, in glibc and musl.
# In variables, so that Python's compiler doesn't work out the answers.
_LEAST_NORMAL, _NUDGE = sys.float_info.min, 2.0**-60


def _is_standard() -> bool:
    keeps_subnormals = _LEAST_NORMAL / 2 * 2 == _LEAST_NORMAL
    rounds_to_nearest = 1 - _NUDGE == 1 + _NUDGE
    return keeps_subnormals and rounds_to_nearest


@contextmanager
def standard_float_mode() -> Iterator[None]:
    """Keep subnormals and round to nearest, within a ``with`` block or a decorated function.

    Threads that start there inherit the mode. It does nothing outside Linux.
    """
    if _is_standard() or sys.platform != "linux":
        yield
        return
    python, theirs = ctypes.CDLL(None), ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    python.fegetenv(theirs)
    try:
        python.fesetenv(_DEFAULT_ENVIRONMENT)
        yield
    finally:
        python.fesetenv(theirs)
