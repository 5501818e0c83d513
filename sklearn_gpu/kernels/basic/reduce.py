"""Sums and extremes along an axis, from one template."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ..factory import Operand, Result, kernel_factory
from ..sources import load_program
from ..tuning import ceil_div, groups_for
from ..workspace import Workspace

# These fix the order of summation, so they are the same on every device.
_ROW_CHUNK = 16384
_COLUMN_CHUNK = 128
_SHORTEST_ROW = 129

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
        ROW_CHUNK=_ROW_CHUNK,
        COLUMN_CHUNK=_COLUMN_CHUNK,
        **macros,
    )


def _dtypes(operation: str, dtype: np.dtype) -> tuple[np.dtype, ...]:
    """Return the dtypes of the input, the running total and the result."""
    wide = np.dtype(f"{dtype.kind}8")
    if operation == "sum":
        return dtype, wide, dtype if dtype.kind == "f" else wide
    return dtype, dtype, np.dtype("int64") if operation.startswith("arg") else dtype


def _passes(length: int, n_inner: int) -> list[tuple[str, int, int]]:
    """List each pass's kernel, and the length of the axis before and after it."""
    along_rows = n_inner == 1 and length >= _SHORTEST_ROW
    n_chunks = max(1, ceil_div(length, _ROW_CHUNK if along_rows else _COLUMN_CHUNK))
    first = ("reduce_rows" if along_rows else "reduce_columns", length, n_chunks)
    return [first] if n_chunks == 1 else [first, *_passes(n_chunks, n_inner)]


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
    program = _program(operation, dtypes, device)
    passes = _passes(length, n_inner)
    n_partials = n_outer * n_inner * passes[0][2] if len(passes) > 1 else 1
    work = Workspace(device, totals=((2, n_partials), dtypes[1]), indices=((2, n_partials), "i8"))
    operand = Operand("The tensor", shape, dtype, device)
    result = Result(outer + inner, dtypes[2], device, reuse)
    group_size = program.group_size

    def reduce(tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
        tensor, out, buffers = operand.contiguous(tensor), result.get(out), work.get()
        source, target = ((buffers.totals[i], buffers.indices[i]) for i in range(2))
        for step, (kernel, before, after) in enumerate(passes):
            n_tasks = n_outer * after * n_inner
            n_groups = groups_for(device, n_tasks, 1 if kernel == "reduce_rows" else group_size)
            sizes = (int(step == 0), n_outer, before, n_inner)
            program.launch(kernel, n_groups, tensor, *source, *sizes, *target, out)
            source, target = target, source
        return out

    return reduce


def _reduction_factory(operation: str, summary: str) -> Callable[..., Callable[..., Tensor]]:
    def make(
        shape: Any,
        dtype: Any,
        axis: int | None,
        *,
        reuse_result_buffer: bool = False,
        device: Any = None,
    ) -> Callable[..., Tensor]:
        return _make_reduction(operation, shape, dtype, axis, reuse_result_buffer, device)

    make.__name__ = make.__qualname__ = f"make_{operation}_kernel"
    make.__doc__ = (
        f"Return ``f(t)``, which reduces `axis`, or everything if that is None, {summary}"
    )
    return kernel_factory(make)


make_sum_kernel = _reduction_factory(
    "sum",
    "to its sum.\n\nFloats add in float64, in the same order on every device, and keep their "
    "dtype. Integers give int64.",
)
make_min_kernel = _reduction_factory("min", "to its least value, or NaN if it holds one.")
make_max_kernel = _reduction_factory("max", "to its greatest value, or NaN if it holds one.")
make_argmin_kernel = _reduction_factory("argmin", "to the first index of a NaN, else the least.")
make_argmax_kernel = _reduction_factory("argmax", "to the first index of a NaN, else the greatest.")
