"""The record of what ran where."""

import os
import threading
from dataclasses import dataclass
from typing import NamedTuple, cast

from .profile import Profile, Sampler

STOCK = "scikit-learn"

_MOST_ENTRIES = 1000
_SLOWEST_SHOWN = 5


class _Fields(NamedTuple):
    operation: str
    shape: str
    device: str
    reason: str | None
    n_calls: int
    seconds: float


class Entry(_Fields):
    """Calls that were alike. They have a `reason` if they fell back, and else a `plan`."""

    plan: str | None = None  # Not a field, so that an entry unpacks to six.


@dataclass(frozen=True, repr=False)
class Report:
    """The calls that the plugin has seen. It prints as a table.

    Attributes
    ----------
    calls : tuple
        The last 1,000 kinds of call, each with an ``operation``, a ``shape``, a ``device``, the
        ``reason`` for a fallback or None, ``n_calls`` and their total ``seconds``. The ``plan`` of
        a served call names its route, and says why.
    n_served, n_fallbacks : int
        Counts of all calls, listed or not.
    profile : tuple or None
        With ``profile=True``, where the time went: ``seconds`` in all, ``served_seconds`` in our
        calls, and ``unserved``, the name and seconds of each of scikit-learn's, the slowest first.
    """

    calls: tuple[Entry, ...]
    n_served: int
    n_fallbacks: int
    profile = cast(Profile | None, None)  # Not a field, so that there are still three.

    def __repr__(self) -> str:
        n_unlisted = self.n_served + self.n_fallbacks - sum(call.n_calls for call in self.calls)
        title = f"sklearn_gpu: {self.n_served:,} served, {self.n_fallbacks:,} left to {STOCK}"
        lines = [title + (f" ({n_unlisted:,} earlier calls not listed)" if n_unlisted else "")]
        table = [("operation", "shape", "device", "calls", "seconds", "plan, or reason")]
        table *= bool(self.calls)
        for call in self.calls:
            figures = f"{call.n_calls:,}", f"{call.seconds:.4f}"
            table.append((*call[:3], *figures, call.reason or call.plan or ""))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for row in table:
            cells = zip(row, "<<<>><", widths, strict=True)
            lines.append("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())
        return "\n".join(lines + (_time_lines(self.profile) if self.profile else []))


def _time_lines(profile: Profile) -> list[str]:
    total, served, unserved = profile
    stock = sum(seconds for _, seconds in unserved)
    parts = [
        ("in sklearn_gpu", served),
        (f"in {STOCK}", stock),
        *((f"  {name}", seconds) for name, seconds in unserved[:_SLOWEST_SHOWN]),
        ("elsewhere, imports included", max(0.0, total - served - stock)),
    ]
    lines = (f"{seconds:9.2f} s {seconds / total:5.0%}  {name}" for name, seconds in parts)
    return [f"Of {total:.2f} s in all:", *lines]


class _Log:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.totals: dict[tuple, list] = {}  # For each kind of call, its count and its time.
        self.n_served = self.n_fallbacks = 0

    def add(self, kind: tuple, n_calls: int, seconds: float) -> None:
        totals = self.totals.get(kind)
        if totals is None:
            if len(self.totals) == _MOST_ENTRIES:
                del self.totals[next(iter(self.totals))]
            totals = self.totals[kind] = [0, 0.0]
        totals[0] += n_calls
        totals[1] += seconds


_log, sampler = _Log(), Sampler()
if hasattr(os, "register_at_fork"):
    # A worker sends its calls to its parent, which must not get its own back.
    os.register_at_fork(after_in_child=_log.reset)
    os.register_at_fork(after_in_child=sampler.reset)


def record(
    operation: str,
    shape: str,
    device: str,
    reason: str | None,
    seconds: float,
    plan: str | None = None,
) -> None:
    with _log.lock:
        _log.add((operation, shape, device, reason, plan), 1, seconds)
        _log.n_served += reason is None
        _log.n_fallbacks += reason is not None


def merge(other: Report) -> None:
    """Add another process's calls."""
    with _log.lock:
        for call in other.calls:
            _log.add((*call[:4], call.plan), call.n_calls, call.seconds)
        _log.n_served += other.n_served
        _log.n_fallbacks += other.n_fallbacks


def report(*, clear: bool = False) -> Report:
    """Return the calls so far, those in joblib's workers included. `clear` then starts afresh."""
    with _log.lock:
        calls = []
        for (*fields, plan), totals in _log.totals.items():
            calls.append(Entry(*fields, *totals))
            calls[-1].plan = plan
        result = Report(tuple(calls), _log.n_served, _log.n_fallbacks)
        if profile := sampler.profile(clear):
            vars(result)["profile"] = profile
        if clear:
            _log.totals.clear()
            _log.n_served = _log.n_fallbacks = 0
        return result
