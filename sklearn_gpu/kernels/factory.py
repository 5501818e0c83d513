"""What all factories share: the cache of closures, and the checks on a closure's arguments."""

import inspect
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Device, Tensor, resolve_device
from ..runtime.layout import NARROW_DTYPES, Shape, checked_dtype, checked_shape
from ..runtime.memory import empty_pools, memory_limit
from ..runtime.threads import thread_limit
from ..runtime.transfer import may_overlap
from .budget import Budget
from .workspace import Workspace, allocator, release_all

Closure = TypeVar("Closure")

# The default of a factory's `device`. The decorator puts the configured device in its place.
CONFIGURED = cast(Device, None)

MAX_LENGTH = 2**31 - 2**16  # Kernels count rows in 32 bits, with room to pad them.

_CLOSURES_PER_FACTORY = 64
_cache_clearers: list[Callable[[], None]] = []


class _Parameters(dict[str, object]):
    """A metric's parameters, as a key of the cache."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(sorted(self)))


def _normalised(name: str, value: Any) -> object:
    if name == "device":
        return resolve_device(value)
    if name == "metric_params" and value is not None:
        return _Parameters({key: np.asarray(v).tolist() for key, v in dict(value).items()})
    if name.endswith("shape"):
        return checked_shape(value)
    if name == "dtype" or (name.endswith("_dtype") and value is not None):
        return checked_dtype(value)
    if name in ("k", "n") or name.startswith("n_") or (name == "axis" and value is not None):
        return operator.index(value)
    return value


def kernel_factory(make: Callable[..., Closure]) -> Callable[..., Closure]:
    """Cache a factory's closures, under arguments that are normalised first.

    Parameters are known by name. ``device`` becomes a :class:`Device`, by default the configured
    one. ``shape`` and ``*_shape`` become tuples, ``dtype`` and ``*_dtype`` NumPy dtypes, and ``k``,
    ``n``, ``n_*`` and ``axis`` integers. So ``"f4"`` and ``np.float32`` give the same closure.
    ``metric_params`` becomes a dictionary of numbers and lists. The limits on memory and threads
    are part of the key, since they size a closure's buffers.
    """
    signature = inspect.signature(make)

    @lru_cache(maxsize=_CLOSURES_PER_FACTORY)
    def cached(_limits: object, /, **arguments: object) -> Closure:
        return make(**arguments)

    _cache_clearers.append(cached.cache_clear)

    def normalise(*args: object, **kwargs: object) -> dict[str, object]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return {name: _normalised(name, value) for name, value in bound.arguments.items()}

    remembered = lru_cache(maxsize=_CLOSURES_PER_FACTORY, typed=True)(normalise)

    def arguments_of(args: tuple, kwargs: dict[str, Any]) -> dict[str, object]:
        # Normalising costs as much as a launch. With the device given, it is the same each time.
        if isinstance(kwargs.get("device"), Device) or "budget" in kwargs:
            with suppress(TypeError):  # A list has no hash.
                return remembered(*args, **kwargs)
        return normalise(*args, **kwargs)

    @wraps(make)
    def factory(*args: object, **kwargs: object) -> Closure:
        return cached((memory_limit(), thread_limit()), **arguments_of(args, kwargs))

    factory.__dict__.update(cache_info=cached.cache_info, cache_clear=cached.cache_clear)
    return factory


def arithmetic_factory(make: Callable[..., Closure]) -> Callable[..., Closure]:
    """A :func:`kernel_factory` whose kernels compute in their dtypes, so none may be narrow."""

    @wraps(make)
    def checked(**arguments: object) -> Closure:
        for name, value in arguments.items():
            if isinstance(value, np.dtype) and value in NARROW_DTYPES:
                raise TypeError(
                    f"{name} must be float32, float64, int32 or int64. Got {value}: cast it with "
                    "make_astype_kernel."
                )
        return make(**arguments)

    return kernel_factory(checked)


def clear_caches() -> None:
    """Release the cached closures, their buffers and the pools, and reset ``peak``."""
    for clear in _cache_clearers:
        clear()
    release_all()
    empty_pools()


class Operand:
    """What a closure expects of one of its tensors."""

    def __init__(self, name: str, shape: Shape, dtype: DTypeLike, device: Device) -> None:
        self._name, self._shape, self._dtype, self._device = name, shape, np.dtype(dtype), device
        self._copy = Workspace(device, values=(shape, dtype))

    def check(self, tensor: Tensor, partial: bool = False) -> Tensor:
        """Refuse another shape, dtype or device. If `partial`, the first axis may be shorter."""
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"{self._name} must be a Tensor: see Tensor.from_numpy. "
                f"Got {type(tensor).__name__}."
            )
        shape = tensor.shape
        if partial and shape and self._shape and shape[0] <= self._shape[0]:
            shape = (self._shape[0], *shape[1:])
        if shape != self._shape:
            raise ValueError(f"{self._name} must have shape {self._shape}. Got {tensor.shape}.")
        if tensor.dtype != self._dtype:
            raise ValueError(f"{self._name} must have dtype {self._dtype}. Got {tensor.dtype}.")
        if tensor.device != self._device:
            raise ValueError(f"{self._name} must be on device {self._device}. Got {tensor.device}.")
        return tensor

    def contiguous(self, tensor: Tensor, partial: bool = False) -> Tensor:
        """Check the tensor, and if it is strided, copy it to a buffer that the closure keeps."""
        if self.check(tensor, partial).is_contiguous:
            return tensor
        return self._copied(tensor)

    def apart(self, tensor: Tensor, *results: Tensor) -> Tensor:
        """Return a checked tensor, or its copy if writing the results could change it."""
        for result in results:
            if may_overlap(tensor, result):
                return self._copied(tensor)
        return tensor

    def apart_or_same(self, tensor: Tensor, result: Tensor) -> Tensor:
        """Like :meth:`apart`, for a kernel that reads each element just before it writes it."""
        is_same = tensor is result or (
            tensor._memory is result._memory
            and tensor._pointer.offset == result._pointer.offset
            and tensor.is_contiguous
            and tensor.size == result.size
        )
        return tensor if is_same else self.apart(tensor, result)

    def _copied(self, tensor: Tensor) -> Tensor:
        copy: Tensor = self._copy.get().values
        copy = copy[: len(tensor)] if tensor.shape else copy
        tensor.copy_to(copy)
        return copy


class Result:
    """Where a closure puts one of its results: in the caller's tensor, a kept one or a new one."""

    def __init__(self, shape: Shape, dtype: DTypeLike, place: Device | Budget, reuse: bool) -> None:
        self._shape, self._dtype = shape, np.dtype(dtype)
        device, self._allocate = allocator(place)
        self._operand = Operand("out", shape, dtype, device)
        self._kept = Workspace(place, holds_results=True, values=(shape, dtype)) if reuse else None

    def get(self, out: Tensor | None = None, n_rows: int | None = None) -> Tensor:
        """Return the tensor to write. `n_rows` shortens its first axis."""
        shape = self._shape if n_rows is None else (n_rows, *self._shape[1:])
        if out is not None:
            if self._operand.check(out, partial=True).shape != shape or not out.is_contiguous:
                raise ValueError(f"out must be contiguous, with shape {shape}. Got {out}.")
            return out
        if self._kept is None:
            return self._allocate(shape, self._dtype)
        kept: Tensor = self._kept.get().values
        return kept if shape == self._shape else kept[:n_rows]
