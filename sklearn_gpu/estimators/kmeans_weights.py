"""Reading the `sample_weight` of k-means: at once on the host, or for a GPU to check."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..algorithms.kmeans.weights import GivenWeights
from ..algorithms.rows.matrix import Shaped
from ..runtime import Device
from . import private
from .arrays import ValuesLike, as_numbers_for, on_host


def stand_in(X: Shaped) -> np.ndarray:
    """Return an array as long as X, for scikit-learn's checks, which can't read a tensor."""
    return np.ndarray((X.shape[0], 1), np.float32, bytes(4), strides=(0, 0))


def for_each(values: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    """Return one item for each problem, given those or one for them all."""
    if values.shape not in (shape, shape[1:]):
        raise ValueError(f"{name} must have shape {shape} or {shape[1:]}. Got {values.shape}.")
    return np.broadcast_to(values, shape)


def read_weights(sample_weight: ValuesLike | None, X: Shaped) -> np.ndarray | None:
    return None if sample_weight is None else _checked(sample_weight, X)


def _checked(sample_weight: ValuesLike, X: Shaped) -> np.ndarray:
    weights = private.check_sample_weight(
        on_host(sample_weight), stand_in(X), dtype=np.float64, ensure_non_negative=True
    )
    if not np.isfinite(weights).all():
        raise ValueError("Input sample_weight contains NaN or infinity.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    if np.log10(weights.max()) - np.log10(weights.min(where=weights > 0, initial=np.inf)) > 400:
        raise ValueError("Sample weights other than zero must be within 1e400 times each other.")
    return np.asarray(weights)


def _checked_sets(sample_weight: ValuesLike, shape: tuple[int, ...]) -> np.ndarray:
    weights = np.asarray(on_host(sample_weight), np.float64)
    weights = np.full(shape[1], weights) if weights.ndim == 0 else weights
    weights = for_each(weights, shape, "sample_weight")
    for i, own in enumerate(weights if weights.strides[0] else weights[:1]):
        try:
            _checked(own, own)
        except ValueError as error:
            raise ValueError(f"In the sample_weight of problem {i}: {error}") from None
    return weights


def _given(
    sample_weight: ValuesLike,
    shape: tuple[int, ...],
    device: Device,
    check: Callable[[], np.ndarray],
) -> GivenWeights:
    """A GPU looks at the values itself, and the `check` is then only for those that it doubts."""
    goes_ahead = device.kind == "gpu" and device.has_float64
    values = as_numbers_for(device, sample_weight, (shape, shape[-1:])) if goes_ahead else None
    if values is None:
        return GivenWeights(check())
    if isinstance(values, np.ndarray):
        return GivenWeights(np.broadcast_to(values, shape), check)
    return GivenWeights(values.broadcast_to(shape), check)


def weights_of_rows(
    sample_weight: ValuesLike | None, X: Shaped, device: Device
) -> GivenWeights | None:
    if sample_weight is None:
        return None
    return _given(sample_weight, X.shape[:1], device, partial(_checked, sample_weight, X))


def weights_of_problems(
    sample_weight: ValuesLike | None, shape: tuple[int, ...], device: Device
) -> GivenWeights | None:
    """`shape` has the number of problems, and that of each one's rows."""
    if sample_weight is None:
        return None
    return _given(sample_weight, shape, device, partial(_checked_sets, sample_weight, shape))
