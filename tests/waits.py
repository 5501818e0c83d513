"""What passes between the host and a device, and what the device has to do while the host waits."""

import numpy as np

from sklearn_gpu.runtime import Program
from sklearn_gpu.runtime.replay import Replayed
from tests.tools import stat


def traffic():
    return np.array([stat("bytes_uploaded"), stat("bytes_downloaded")])


def waits_of(job, queue, monkeypatch):
    """List the launches' names. Among them, a wait is the names of those queued behind its read."""
    log, launch, read, read_later = [], Program.launch, queue.read, queue.read_later

    def later(source, array):
        with monkeypatch.context() as patch:  # Some queues read at once.
            patch.setattr(queue, "read", read)
            finish, n_before = read_later(source, array), len(log)
        return lambda: (
            log.append([name for name in log[n_before:] if isinstance(name, str)]) or finish()
        )

    with monkeypatch.context() as patch:
        patch.setattr(Replayed, "__call__", lambda replayed: replayed.job())
        patch.setattr(Program, "launch", lambda *call: log.append(call[1]) or launch(*call))
        patch.setattr(queue, "read", lambda *call: log.append([]) or read(*call))
        patch.setattr(queue, "read_later", later)
        job()
    return log


def idle_waits(log, last_kernel):
    """Count the waits that have nothing queued behind them, up to that kernel's last launch."""
    return log[: len(log) - log[::-1].index(last_kernel)].count([])
