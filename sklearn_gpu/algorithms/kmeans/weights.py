"""Sample weights. A GPU checks and scales them, and the host fetches them only for its own use."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import final

import numpy as np

from ...kernels.basic.elementwise import make_binary_kernel
from ...kernels.basic.extent import Extent
from ...kernels.basic.reduce import make_sum_kernel
from ...kernels.basic.rows import fill
from ...kernels.budget import Budget
from ...kernels.kmeans.update import WEIGHT_EXPONENT
from ...kernels.kmeans.weights import extremes_later, scale_weights
from ...runtime import Device, Tensor
from ..rows.output import Array

_PLAINLY_NARROW = 1300  # Weights within so many powers of two are within 1e400 times each other.


def uniform_weights(weight: float, n_rows: int, device: Device) -> Tensor:
    one = Tensor.empty(1, "float64", device=device)
    if device.has_float64:
        return fill(one, weight).broadcast_to(n_rows)
    one.upload([weight])
    return one.broadcast_to(n_rows)


def device_weights(weights: Array | None, n_rows: int, budget: Budget) -> Tensor:
    if weights is None:
        return uniform_weights(1.0, n_rows, budget.device)
    if isinstance(weights, Tensor):
        return weights
    on_device = budget.per_row(n_rows, "float64")
    on_device.upload(weights)
    return on_device


def unequal_extent(weights: np.ndarray | None) -> Extent | None:
    """Return the extent of the weights, or None if they are all equal."""
    if weights is None or weights.min() == weights.max():
        return None
    return Extent(weights.min(where=weights > 0, initial=np.inf), weights.max())


def rescaled(weights: np.ndarray, top_exponent: int, greatest: float | None = None) -> np.ndarray:
    """Multiply by the power of two that puts the greatest just below ``2**top_exponent``."""
    return np.ldexp(weights, top_exponent - math.frexp(greatest or weights.max())[1])


def queue_weighted_sum(values: Tensor, weights: Tensor, total: Tensor) -> Tensor:
    """Write the sum of the products, which replace the values, to `total`."""
    shape, device = values.shape, values.device
    make_binary_kernel(shape, shape, "f8", "multiply", device=device)(values, weights, out=values)
    return make_sum_kernel(shape, "f8", 0, device=device)(values, out=total)


def weighted_sum(values: Tensor, weights: Tensor, total: Tensor) -> float:
    return float(queue_weighted_sum(values, weights, total).numpy())


def probabilities(n_rows: int, weights: np.ndarray | None) -> np.ndarray:
    """Return each row's chance in a draw by weight."""
    if weights is None:
        return np.full(n_rows, 1 / n_rows)
    scaled = rescaled(weights, WEIGHT_EXPONENT)  # Their own sum may overflow.
    return scaled / scaled.sum()


@final
class GivenWeights:
    """A weight for each row, or such a set for each of several problems.

    With a `check`, the `values` may be any numbers, or a tensor of float64 with contiguous sets.
    It returns them on the host, as float64, or raises the error that they call for.
    """

    def __init__(self, values: Array, check: Callable[[], np.ndarray] | None = None) -> None:
        self.values = values
        self.checked = cache(check or (lambda: np.asarray(values)))

    def __getitem__(self, index: int | slice | None) -> "GivenWeights":
        return GivenWeights(self.values[index], lambda: self.checked()[index])


def _are_plainly_valid(extremes: np.ndarray) -> bool:
    lowest, least, greatest = extremes.tolist()
    spread = math.frexp(greatest)[1] - math.frexp(least)[1]
    return lowest >= 0 and 0 < greatest < math.inf and spread < _PLAINLY_NARROW


class Weights:
    """Those of a dataset's rows, as they move the centres and choose the seeds.

    They are the `given` ones, or all 1, except that on the sphere a row of zeros has none. Parts of
    one matrix that are given the whole's `extent` have sums that add.
    """

    def __init__(
        self, given: GivenWeights | np.ndarray | None, n_rows: int, device: Device
    ) -> None:
        self.given = GivenWeights(given) if isinstance(given, np.ndarray) else given
        self._n_rows, self._budget = n_rows, Budget.of(device)
        self._has_direction: Array | None = None
        self._given_extremes: Callable[[], np.ndarray] | None = None
        self._extremes_on_sphere: Callable[[], np.ndarray] | None = None

    @property
    def _extremes(self) -> Callable[[], np.ndarray] | None:
        return self._given_extremes if self._has_direction is None else self._extremes_on_sphere

    def keep_to(self, budget: Budget) -> None:
        """Free the device's copy. The next comes from this budget."""
        self._budget = budget
        vars(self).pop("as_given", None)

    @cached_property
    def as_given(self) -> Tensor:
        """Those of the inertia, in which a row of zeros counts."""
        return device_weights(self.given and self.given.values, self._n_rows, self._budget)

    def measure(self) -> None:
        """Have the device look at the given ones, so that the host needn't."""
        if self.given:
            self._given_extremes = extremes_later(self.as_given)

    def refuse_bad(self) -> None:
        if self.given and not (self._given_extremes and _are_plainly_valid(self._given_extremes())):
            self.given.checked()

    def leave_out_zero_rows(self, has_direction: Array) -> None:
        """It is above 0 for the other rows. A tensor is not waited for."""
        self._has_direction = has_direction
        if isinstance(has_direction, Tensor):
            self._extremes_on_sphere = extremes_later(self._times_power_of_two(0))

    @cached_property
    def has_direction(self) -> np.ndarray | None:
        """None if every row has one. It is fetched only if some row has no weight."""
        if self._has_direction is None or (self._extremes and self._extremes().all()):
            return None
        return None if (found := np.asarray(self._has_direction) > 0).all() else found

    @cached_property
    def on_host(self) -> np.ndarray | None:
        """None if there are none to speak of."""
        given = self.given and self.given.checked()
        if self.has_direction is None:
            return given
        return np.where(self.has_direction, 1.0 if given is None else given, 0)

    @cached_property
    def _stand_ins(self) -> np.ndarray | None:
        """The weights, or a few numbers with their range."""
        self.refuse_bad()
        weights = self._extremes() if self._extremes else self.on_host
        # Off the sphere, only a part of a matrix can be without weight, and that is no fault.
        if self._has_direction is not None and weights is not None and not weights.any():
            raise ValueError("Every row that has weight is zero, so none has a direction.")
        return weights if self.given or (weights is not None and not weights.all()) else None

    @property
    def matter(self) -> bool:
        """Whether any are given, or a row has none. Bad ones are refused."""
        return self._stand_ins is not None

    @cached_property
    def extent(self) -> Extent | None:
        """None if they are all equal."""
        return unequal_extent(self._stand_ins)

    def _times_power_of_two(self, exponent: int) -> Tensor:
        # Without directions, the weights themselves tell which rows have any.
        given, directions = self.as_given, self._has_direction
        out = self._budget.per_row(self._n_rows, "float64")
        counted = directions if isinstance(directions, Tensor) else given
        return scale_weights(given, counted, exponent, out)

    def scaled(self, top_exponent: int, greatest: float | None = None) -> Tensor:
        """Return them :func:`rescaled`, on the device."""
        if self._stand_ins is None:
            return uniform_weights(2.0**top_exponent, self._n_rows, self._budget.device)
        greatest = greatest or self._stand_ins.max()
        if self._extremes:
            return self._times_power_of_two(top_exponent - math.frexp(greatest)[1])
        weights = rescaled(self._stand_ins, top_exponent, greatest)
        return device_weights(weights, self._n_rows, self._budget)

    def for_sums(self) -> Tensor:
        if self.extent is not None:
            return self.scaled(WEIGHT_EXPONENT, self.extent.greatest)
        return (
            uniform_weights(1.0, self._n_rows, self._budget.device) if self.given else self.as_given
        )

    def without_zero_rows(self, keys: Tensor) -> Tensor:
        """On the sphere such rows are far from every centre, and yet call for none."""
        if isinstance(self._has_direction, Tensor) and self.extent is not None:
            scale_weights(keys, self._has_direction, 0, keys)
        return keys
