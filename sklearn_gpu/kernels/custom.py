"""Factories for users' own kernels, in OpenCL C or in numba-dpex's Python."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Device, DeviceError, Tensor
from ..runtime.backends import load_dpex_launcher
from ..runtime.dialects import kernel_signatures
from ..runtime.layout import Shape, ShapeLike, checked_dtype, checked_shape
from .factory import Operand, Result, kernel_factory
from .sources import load_program
from .tuning import ceil_div
from .workspace import Workspace

Number = float | np.number
Buffers = Mapping[str, tuple[ShapeLike, DTypeLike]]
_Closure = Callable[..., Any]  # The Launch decides whether it returns a tensor or a tuple.
# The names of a kernel's parameters, and a function that launches it with their values.
_Compiled = tuple[list[str], Callable[[list[Tensor | Number]], None]]

_OPTIONS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
    for name, default in {"reuse_result_buffer": False, "device": None}.items()
]


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How to run a kernel for one set of a factory's arguments. Names are the kernel's own.

    Attributes
    ----------
    n_items : int
        Work-items, in one dimension. They are rounded up to whole work-groups.
    inputs, results, work : dict of (shape, dtype)
        The tensors that the closure takes, returns and keeps for itself. The kernel sees them all
        contiguous, and finds results and work buffers uninitialised.
    constants : dict of numbers
        Any parameter that is named nowhere is a number that each call gives by keyword.
    macros : dict
        Defined before OpenCL C source. A NumPy dtype or scalar type stands for its C type.
    group_size : int, optional
        Items in a work-group. By default 1 on a CPU and up to 256 on a GPU. A numba-dpex kernel
        runs on an ``NdRange`` if this is given, else on a ``Range``.
    """

    n_items: int
    inputs: Buffers = field(default_factory=dict)
    results: Buffers = field(default_factory=dict)
    work: Buffers = field(default_factory=dict)
    constants: Mapping[str, Number] = field(default_factory=dict)
    macros: Mapping[str, object] = field(default_factory=dict)
    group_size: int | None = None


class _DpexKernel(Protocol):
    @property
    def py_func(self) -> Callable[..., None]: ...


def _from_source(source: str, plan: Launch, device: Device) -> _Compiled:
    program = load_program(device, code=source, group_size=plan.group_size or None, **plan.macros)
    signatures = kernel_signatures(source)
    if len(signatures) != 1:
        raise ValueError(f"The source must have one `kernel void`. Got {list(signatures)}.")
    ((name, parameters),) = signatures.items()
    n_groups = ceil_div(plan.n_items, program.group_size)
    return [p.name for p in parameters], lambda values: program.launch(name, n_groups, *values)


def _from_dpex(kernel: _DpexKernel, plan: Launch, device: Device) -> _Compiled:
    if device.backend != "dpctl":
        raise DeviceError(f"numba-dpex kernels run on dpctl's devices only. Got {device}.")
    if plan.macros:
        raise ValueError("Macros are for OpenCL C. Give a numba-dpex kernel constants.")
    launch = load_dpex_launcher().launch
    _, *names = inspect.signature(kernel.py_func).parameters  # The first is the work-item.
    return names, lambda values: launch(kernel, plan.n_items, plan.group_size, values)


def _make_closure(kernel: str | _DpexKernel, plan: Launch, reuse: bool, device: Device) -> _Closure:
    if not isinstance(plan, Launch):
        raise TypeError(f"The function must return a Launch. Got {type(plan).__name__}.")
    if plan.n_items < 0:
        raise ValueError(f"n_items must be at least 0. Got {plan.n_items}.")
    if isinstance(kernel, str):
        names, launch = _from_source(kernel, plan, device)
    else:
        names, launch = _from_dpex(kernel, plan, device)
    planned = [*plan.inputs, *plan.results, *plan.work, *plan.constants]
    if wrong := {name for name in planned if name not in names or planned.count(name) > 1}:
        raise ValueError(f"{sorted(wrong)} must each name one of the kernel's {names}, once.")
    left_open = sorted(set(names) - set(planned))

    def checked(buffers: Buffers) -> list[tuple[str, Shape, np.dtype]]:
        return [(name, checked_shape(s), checked_dtype(t)) for name, (s, t) in buffers.items()]

    operands = {name: Operand(name, s, t, device) for name, s, t in checked(plan.inputs)}
    results = {name: Result(s, t, device, reuse) for name, s, t in checked(plan.results)}
    # The prefix lets a buffer have the name of one of Workspace's own parameters.
    work = Workspace(device, False, **{f"_{name}": (s, t) for name, s, t in checked(plan.work)})

    def closure(*tensors: Tensor, **numbers: Number) -> Tensor | tuple[Tensor, ...]:
        if len(tensors) != len(operands) or sorted(numbers) != left_open:
            raise TypeError(
                f"The closure takes the tensors {list(operands)}, and {left_open} by keyword. "
                f"Got {len(tensors)} tensors and {sorted(numbers)}."
            )
        values: dict[str, Tensor | Number] = {**plan.constants, **numbers}
        outputs = tuple(result.get() for result in results.values())
        for (name, operand), tensor in zip(operands.items(), tensors, strict=True):
            values[name] = operand.apart(operand.contiguous(tensor), *outputs)
        values |= {name[1:]: tensor for name, tensor in vars(work.get()).items()}
        values.update(zip(results, outputs, strict=True))
        launch([values[name] for name in names])
        return outputs[0] if len(outputs) == 1 else outputs

    return closure


def custom_factory(
    kernel: str | _DpexKernel,
) -> Callable[[Callable[..., Launch]], Callable[..., _Closure]]:
    """Turn a function that returns a :class:`Launch` into a cached factory for `kernel`.

    `kernel` is OpenCL C source with one kernel, or a ``numba_dpex.kernel``. The factory takes the
    function's arguments, normalised as by :func:`kernel_factory`, and `reuse_result_buffer` and
    `device`. Its closure takes the inputs in order, and returns the result, or a tuple of them.

    Examples
    --------
    >>> @custom_factory('''
    ...     kernel void reverse(global const T* x, long n, global T* y) {
    ...         const long i = get_global_id(0);
    ...         if (i < n) y[i] = x[n - 1 - i];
    ...     }''')
    ... def make_reverse_kernel(n, dtype):
    ...     return Launch(n_items=n, inputs={"x": (n, dtype)}, results={"y": (n, dtype)},
    ...                   constants={"n": n}, macros={"T": dtype})
    >>> make_reverse_kernel(3, "int64")(Tensor.from_numpy([1, 2, 3])).numpy()
    array([3, 2, 1])
    """
    if not isinstance(kernel, str) and not type(kernel).__module__.startswith("numba_dpex"):
        raise TypeError(f"kernel must be OpenCL C source or a numba_dpex.kernel. Got {kernel!r}.")

    def decorate(describe: Callable[..., Launch]) -> Callable[..., _Closure]:
        own = inspect.signature(describe).parameters

        @wraps(describe)
        def make(*, reuse_result_buffer: bool, device: Device, **arguments: object) -> _Closure:
            plan = describe(**arguments, **({"device": device} if "device" in own else {}))
            return _make_closure(kernel, plan, reuse_result_buffer, device)

        parameters = [parameter for name, parameter in own.items() if name != "device"]
        vars(make)["__signature__"] = inspect.Signature(parameters + _OPTIONS)
        return kernel_factory(make)

    return decorate
