"""Running a call on the device, or else on scikit-learn's code, and recording which."""

import warnings
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from time import perf_counter
from typing import Generic, TypeVar

from ..algorithms.plan import PLANNER, Plan, Planner
from ..kernels.basic.extent import MagnitudeError
from ..runtime import Device, DeviceError, OutOfMemoryError, resolve_device
from ..runtime.float_mode import standard_float_mode
from .costs import Estimate
from .reporting import STOCK, record

Result = TypeVar("Result")


class FallbackError(RuntimeError):
    """A call would have fallen back to scikit-learn's code, and the plugin is strict."""


class UnsupportedError(Exception):
    """The kernels can't run this call. The message is the reason to report."""


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of one :func:`enable`. Equal ones stay distinct, as layers.

    A hook may add an `objection`: a reason why none of its calls can be served.
    """

    force: bool
    strict: bool
    verify: bool
    profile: bool = False
    objection: str = ""


# One entry for each time that the plugin was switched on. The last is in force.
layers: list[Settings] = []

# scikit-learn's code reaches other hooks, which must not route the same call again.
_is_falling_back = ContextVar("is_falling_back", default=False)
_n_routed = ContextVar("n_routed", default=0)


def settings_in_force() -> Settings | None:
    return None if _is_falling_back.get() else next(reversed(layers), None)


@dataclass(slots=True)
class Call(Generic[Result]):
    """A call to a replaced method.

    Attributes
    ----------
    settings : Settings
    operation, shape : str
        For the report.
    run_stock : callable
        Makes the call as it would be made without the plugin.
    has_searches : bool
        Whether that may make searches, which are then routed and reported in its place.
    """

    settings: Settings
    operation: str
    shape: str
    run_stock: Callable[[], Result]
    has_searches: bool = False

    def choose_device(self, estimate: Callable[[], Estimate]) -> Device | str:
        """Return the device to run on, or the reason to fall back."""
        if self.settings.objection:
            return self.settings.objection
        try:
            costs = estimate()
        except UnsupportedError as error:
            return str(error)
        force = self.settings.force
        # Finding a device loads its driver, which a script of small calls is spared.
        if not force and not costs.kinds:
            return costs.objection
        try:
            device = resolve_device()
        except DeviceError as error:
            return self._device_failed(error, " `python -m sklearn_gpu --info` lists the devices.")
        if not force and not device.has_float64:
            return "scikit-learn is faster than a device without float64"
        return device if force or device.kind in costs.kinds else costs.objection

    def _device_failed(self, error: Exception, hint: str = "") -> str:
        reason = str(error).partition("\n")[0]
        if not self.settings.strict:
            message = f"sklearn_gpu leaves a call to {STOCK}: {reason}{hint}"
            warnings.warn(message, RuntimeWarning, 1)
        return reason

    def fall_back(self, reason: str) -> Result:
        if self.settings.strict and not self.has_searches:
            record(self.operation, self.shape, STOCK, reason, 0.0)  # The caller may hide the error.
            raise FallbackError(f"{self.operation} on {self.shape} would fall back: {reason}")
        was_falling_back, start, n_before = _is_falling_back.get(), perf_counter(), _n_routed.get()
        try:  # Ctrl-C may come as soon as it is set.
            _is_falling_back.set(not self.has_searches)
            result = self.run_stock()
        finally:
            _is_falling_back.set(was_falling_back)
        if not self.has_searches or _n_routed.get() == n_before:
            record(self.operation, self.shape, STOCK, reason, perf_counter() - start)
        return result

    def route(
        self, estimate: Callable[[], Estimate], serve: Callable[[Device, Planner], Result]
    ) -> Result:
        """Serve the call if that is possible and pays. Either callable may find it unsupported."""
        _n_routed.set(_n_routed.get() + 1)
        device = self.choose_device(estimate)
        if isinstance(device, str):
            return self.fall_back(device)
        start, plans = perf_counter(), []

        def announce(plan: Plan) -> None:
            PLANNER.announce(plan)
            plans.append(plan)

        try:
            with standard_float_mode():
                result = serve(device, PLANNER._replace(announce=announce))
        except (UnsupportedError, MagnitudeError) as error:
            reason = str(error)
        except (DeviceError, OutOfMemoryError) as error:
            reason = self._device_failed(error)
        else:
            name = f"{device.backend}:{device.index} ({device.kind})"
            seconds = perf_counter() - start
            outline = plans[-1].outline if plans else "there is nothing to compute"
            record(self.operation, self.shape, name, None, seconds, outline)
            return result
        return self.fall_back(reason)
