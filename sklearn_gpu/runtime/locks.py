"""Locks that a forked child can take."""

import os
import threading
from contextlib import AbstractContextManager
from typing import Any


def lasting_lock() -> AbstractContextManager[bool]:
    """Return a reentrant lock for the life of the process, which is free after a fork.

    The thread that held it doesn't exist in the child, and would never release it.
    """
    lock: Any = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lock._at_fork_reinit)  # As logging does.
    return lock
