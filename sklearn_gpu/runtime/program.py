"""Compiled programs, and their cache."""

import ctypes
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .backends import Pointer, Scalar
from .device import Device
from .dialects import Parameter, kernel_signatures
from .driver_calls import driver_call
from .errors import WORK_ITEMS, CompileError, DeviceError, check_limit
from .narrow import BFLOAT16
from .replay import Command, submit
from .view import StridedView

C_TYPES = {"float32": "float", "float64": "double", "int32": "int", "int64": "long"}
C_TYPES |= {"bool": "uchar", "int8": "schar", "uint8": "uchar", "float16": "half"}
WORD_TYPES = {1: "char", 2: "short", 4: "int", 8: "long"}  # What copies move, by size.
_POINTEES = {np.dtype(name): (c_type, f"u{c_type}") for name, c_type in C_TYPES.items()}
_POINTEES |= {np.dtype(f"i{size}"): (word, f"u{word}") for size, word in WORD_TYPES.items()}
_POINTEES[BFLOAT16] = "bfloat", "ushort"
_SCALARS: dict[str, Callable[..., Scalar]] = {
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "int": ctypes.c_int32,
    "uint": ctypes.c_uint32,
    "long": ctypes.c_int64,
    "ulong": ctypes.c_uint64,
}


# With these, a device whose float64 is switched off refuses what one without it would.
_NO_FLOAT64 = "missing_float64"
_WITHOUT_FLOAT64 = "".join(f"#define double{n} {_NO_FLOAT64}\n" for n in ("", 2, 4, 8, 16))


@driver_call()
def _compile(device: Device, source: str, group_size: int) -> dict[str, object]:
    if device.has_float64:
        return device.queue.compile(source, group_size)
    try:
        return device.queue.compile(f"{_WITHOUT_FLOAT64}#line 1\n{source}", group_size)
    except CompileError as error:
        if _NO_FLOAT64 not in str(error):
            raise
        raise DeviceError(
            f"This kernel computes in float64, which {device} lacks. Use float32, or another "
            "device, such as device='cpu'."
        ) from None


class Program:
    """The kernels of one source, compiled for one device. :func:`build_program` makes it."""

    def __init__(self, device: Device, source: str, group_size: int) -> None:
        if group_size < 1:
            raise ValueError(f"group_size must be at least 1. Got {group_size}.")
        check_limit(device.name, "A kernel", WORK_ITEMS, group_size, device.max_group_size)
        self.device = device
        self.group_size = group_size
        self._signatures = kernel_signatures(source)
        self._kernels = _compile(device, source, group_size)

    def launch(self, name: str, n_groups: int, /, *arguments: Any) -> None:
        """Queue a kernel on `n_groups` work-groups.

        A pointer parameter takes a tensor, and points at its first element. The others take
        numbers. Both are checked against the kernel's signature.
        """
        if name not in self._kernels:
            raise ValueError(f"There is no kernel {name!r}, only {sorted(self._kernels)}.")
        parameters = self._signatures[name]
        if len(arguments) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise TypeError(f"{name} takes ({names}). Got {len(arguments)} arguments.")
        values: list[Pointer | Scalar] = []
        writes_shared = False
        for parameter, argument in zip(parameters, arguments, strict=True):
            if parameter.is_pointer:
                values.append(self._pointer(parameter, argument))
                writes_shared |= argument._memory.is_shared and not parameter.is_const
            elif parameter.length:
                if len(argument) > parameter.length:
                    raise ValueError(f"{parameter.name} takes at most {parameter.length} numbers.")
                padded = [*argument, *[0] * (parameter.length - len(argument))]
                values += [_scalar(parameter, item) for item in padded]
            else:
                values.append(_scalar(parameter, argument))
        if n_groups > 0:
            launch = self._kernels[name], int(n_groups), self.group_size, values
            submit(Command(self.device.queue, "launch", launch, arguments))
        if writes_shared:  # The other library reads on a queue of its own.
            self.device.queue.wait()

    def n_resident(self, name: str) -> int:
        """Return how many of a kernel's work-groups the whole device holds at once."""
        ask = getattr(self.device.queue, "resident_groups", None)
        per_unit = ask(self._kernels[name], self.group_size) if ask else 1
        return max(1, per_unit) * self.device.compute_units

    def _pointer(self, parameter: Parameter, tensor: StridedView) -> Pointer:
        pointer = getattr(tensor, "_pointer", None)
        if pointer is None:
            raise TypeError(f"{parameter.name} must be a Tensor. Got {type(tensor).__name__}.")
        if parameter.type not in _POINTEES[tensor.dtype]:
            raise TypeError(f"{parameter.name} points at {parameter.type}. Got {tensor.dtype}.")
        if tensor.device is not self.device and tensor.device != self.device:
            raise ValueError(f"{parameter.name} must be on {self.device}. Got {tensor.device}.")
        if tensor.read_only and not parameter.is_const:
            raise ValueError(f"{parameter.name} is not const, and the tensor is read-only.")
        return pointer


def _scalar(parameter: Parameter, number: float) -> Scalar:
    if parameter.type not in _SCALARS:
        raise TypeError(f"{parameter.name} must have one of the types {', '.join(_SCALARS)}.")
    scalar = _SCALARS[parameter.type](number)
    if isinstance(scalar.value, int) and scalar.value != number:
        raise ValueError(f"{parameter.name} is an {parameter.type}, which can't hold {number}.")
    return scalar


@lru_cache(maxsize=256)
def _cached_program(device: Device, source: str, group_size: int) -> Program:
    return Program(device, source, group_size)


def build_program(device: Device, source: str, group_size: int = 1) -> Program:
    """Compile OpenCL C for any device, once per process.

    Its kernels run in one dimension, in work-groups of `group_size` items. A multiplication and
    an addition are never fused unless the source calls ``fma``.
    """
    return _cached_program(device, source, group_size)
