"""Sums and extremes along an axis, from one template."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ..factory import CONFIGURED, MAX_LENGTH, Operand, Result, arithmetic_factory
from ..sources import load_program
from ..tuning import ceil_div, groups_for
from ..workspace import Workspace
from .summation import COLUMN_CHUNK, ROW_CHUNK, reduction_passes, sum_on_host

_LARGEST = {"float32": "INFINITY", "float64": "INFINITY", "int32": "INT_MAX", "int64": "LONG_MAX"}
_LEAST = {"float32": "-INFINITY", "float64": "-INFINITY", "int32": "INT_MIN", "int64": "LONG_MIN"}


def _program(operation: str, dtypes: tuple[np.dtype, ...], device: Device) -> Program:
    dtype, total_dtype, result_dtype = dtypes
    is_max = operation.endswith("max")
    identity = "0" if operation == "sum" else (_LEAST if is_max else _LARGEST)[dtype.name]
    macros: dict[str, Any] = {"PREFERS(a, b)": "((a) > (b))" if is_max else "((a) < (b))"}
    return load_program(
        device,
        "basic/reduce.cl",
        group_size=None,
        value_t=dtype,
        total_t=total_dtype,
        result_t=result_dtype,
        IDENTITY=f"({identity})",
        IS_SUM=int(operation == "sum"),
        WANTS_INDEX=int(operation.startswith("arg")),
        ROW_CHUNK=ROW_CHUNK,
        COLUMN_CHUNK=COLUMN_CHUNK,
        **macros,
    )


def _dtypes(operation: str, dtype: np.dtype) -> tuple[np.dtype, ...]:
    """Return the dtypes of the input, the running total and the result."""
    wide = np.dtype(f"{dtype.kind}8")
    if operation == "sum":
        return dtype, wide, dtype if dtype.kind == "f" else wide
    return dtype, dtype, np.dtype("int64") if operation.startswith("arg") else dtype


def _host_sum(
    operand: Operand, result: Result, n_outer: int, n_inner: int
) -> Callable[..., Tensor]:
    def add_up(tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
        totals = sum_on_host(operand.contiguous(tensor).numpy(), n_outer, n_inner)
        out = result.get(out)
        with np.errstate(over="ignore", under="ignore"):
            out.upload(totals)
        return out

    return add_up


def _make_reduction(
    operation: str, shape: Shape, dtype: np.dtype, axis: int | None, reuse: bool, device: Device
) -> Callable[..., Tensor]:
    if axis is not None and not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis {axis} is out of range for shape {shape}.")
    outer, inner = ((), ()) if axis is None else (shape[:axis], shape[axis:][1:])
    n_outer, n_inner = math.prod(outer), math.prod(inner)
    length = math.prod(shape) if axis is None else shape[axis]
    if length == 0 and operation != "sum":
        raise ValueError(f"An empty axis has no {operation}.")

    dtypes = _dtypes(operation, dtype)
    operand = Operand("The tensor", shape, dtype, device)
    result = Result(outer + inner, dtypes[2], device, reuse)
    if operation == "sum" and dtype.kind == "f" and not device.has_float64:
        return _host_sum(operand, result, n_outer, n_inner)
    program = _program(operation, dtypes, device)
    passes = reduction_passes(length, n_inner)
    n_partials = n_outer * n_inner * passes[0][2] if len(passes) > 1 else 1
    work = Workspace(device, totals=((2, n_partials), dtypes[1]), indices=((2, n_partials), "i8"))
    group_size = program.group_size

    def reduce(tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
        tensor, out, buffers = operand.contiguous(tensor), result.get(out), work.get()
        tensor = operand.apart(tensor, out)
        source, target = ((buffers.totals[i], buffers.indices[i]) for i in range(2))
        for step, (kernel, before, after) in enumerate(passes):
            n_tasks = n_outer * after * n_inner
            n_groups = groups_for(device, n_tasks)
            if kernel == "reduce_columns" and group_size > 1:  # One column per item balances best.
                n_groups = min(ceil_div(n_tasks, group_size), MAX_LENGTH)
            sizes = (int(step == 0), n_outer, before, n_inner)
            program.launch(kernel, n_groups, tensor, *source, *sizes, *target, out)
            source, target = target, source
        return out

    return reduce


def _reduction_factory(operation: str, summary: str) -> Callable[..., Callable[..., Tensor]]:
    def make(
        shape: Shape,
        dtype: np.dtype,
        axis: int | None,
        *,
        reuse_result_buffer: bool = False,
        device: Device = CONFIGURED,
    ) -> Callable[..., Tensor]:
        return _make_reduction(operation, shape, dtype, axis, reuse_result_buffer, device)

    make.__name__ = make.__qualname__ = f"make_{operation}_kernel"
    make.__doc__ = (
        f"Return ``f(t)``, which reduces `axis`, or everything if that is None, {summary}"
    )
    return arithmetic_factory(make)


make_sum_kernel = _reduction_factory(
    "sum",
    "to its sum.\n\nFloats add in float64, in the same order on every device, and keep their "
    "dtype. Integers give int64.",
)
make_min_kernel = _reduction_factory("min", "to its least value, or NaN if it holds one.")
make_max_kernel = _reduction_factory("max", "to its greatest value, or NaN if it holds one.")
make_argmin_kernel = _reduction_factory("argmin", "to the first index of a NaN, else the least.")
make_argmax_kernel = _reduction_factory("argmax", "to the first index of a NaN, else the greatest.")
