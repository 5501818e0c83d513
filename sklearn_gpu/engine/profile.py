"""Where a script's time goes: a thread looks at another's stack, a hundred times a second."""

import _thread
import sys
import threading
from collections import defaultdict
from time import perf_counter
from types import FrameType
from typing import NamedTuple

_INTERVAL_SECONDS = 0.01
_OURS, _ELSEWHERE = "sklearn_gpu", ""
# These run other estimators, which say more about the time than they do.
_DRIVERS = (
    *("sklearn.pipeline", "sklearn.model_selection", "sklearn.compose"),
    *("sklearn.multiclass", "sklearn.multioutput", "sklearn.calibration"),
)
_PLUMBING = "sklearn.utils", "sklearn.externals", "sklearn.base", "sklearn._"
_COMPUTING = "sklearn_gpu.algorithms", "sklearn_gpu.kernels", "sklearn_gpu.runtime"


class Profile(NamedTuple):
    """Seconds of one thread: in all, in our calls, and in scikit-learn's, the slowest first."""

    seconds: float
    served_seconds: float
    unserved: tuple[tuple[str, float], ...]


def _call_in(frame: FrameType | None) -> FrameType | str:
    """Return the outermost public call of scikit-learn's but a driver's, if its code is running."""
    found: FrameType | str = _ELSEWHERE
    is_falling_back = False
    while frame is not None:
        module, name = str(frame.f_globals.get("__name__")), frame.f_code.co_name
        if module == "sklearn_gpu.engine.routing":
            is_falling_back |= name == "fall_back"
        is_served = module == "sklearn_gpu.engine.routing" and name == "route"
        if (is_served and not is_falling_back) or module.startswith(_COMPUTING):
            return _OURS
        is_public = module.startswith("sklearn.") and name[0] not in "_<"
        if is_public and "<locals>" not in frame.f_code.co_qualname:
            if module.startswith(_DRIVERS):
                found = found or frame
            elif not module.startswith(_PLUMBING):
                found = frame
        elif name == "<module>" and module.startswith("sklearn"):
            return _ELSEWHERE  # An import.
        frame = frame.f_back
    return found


def _name_of(call: FrameType) -> str:
    code = call.f_code
    if "." in code.co_qualname and (owner := call.f_locals.get("self")) is not None:
        return f"{type(owner).__name__}.{code.co_name}"
    return code.co_qualname


class Sampler:
    """Watches the thread that starts it. What it has seen lasts until it is cleared."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._seconds = defaultdict[str, float](float)
        self._stop: threading.Event | None = None

    def start(self) -> None:
        if self._stop is None:
            self._stop, watched = threading.Event(), threading.get_ident()
            # `threading` doesn't list this thread, so a script that joins all of its own can end.
            _thread.start_new_thread(self._watch, (watched, self._stop, perf_counter()))

    def stop(self) -> None:
        if self._stop is not None:
            self._stop.set()
            self._stop = None

    def _watch(self, watched: int, stop: threading.Event, last: float) -> None:
        """Code that holds the interpreter's lock delays a look, so each stands for all its wait."""
        while not stop.wait(_INTERVAL_SECONDS):
            call = _call_in(sys._current_frames().get(watched))
            name = call if isinstance(call, str) else _name_of(call)
            del call  # A frame would keep its arrays alive.
            now = perf_counter()
            self._seconds[name] += now - last
            last = now

    def profile(self, clear: bool) -> Profile | None:
        seconds = self._seconds.copy()
        if clear:
            self._seconds.clear()
        if not seconds:
            return None
        total, served = sum(seconds.values()), seconds.pop(_OURS, 0.0)
        seconds.pop(_ELSEWHERE, None)
        return Profile(total, served, tuple(sorted(seconds.items(), key=lambda call: -call[1])))
