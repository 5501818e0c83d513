"""Elementwise operations on strided and broadcast tensors, and their gradients."""

from collections.abc import Callable, Mapping

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape, merge_axes
from ..factory import CONFIGURED, Operand, Result, arithmetic_factory
from ..sources import load_program
from ..tuning import ceil_div, groups_for, tuning_for
from ..workspace import Workspace
from .reduce import make_sum_kernel

# Each operation's expression, then its derivative by each input.
UNARY_OPERATIONS = {
    "negative": ("-x", "-1"),
    "abs": ("x < 0 ? -x : x + 0", "(x > 0) - (x < 0)"),
    "square": ("x * x", "2 * x"),
    "relu": ("x < 0 ? 0 : x", "x > 0"),
    "reciprocal": ("1 / x", "-1 / (x * x)"),
    "sqrt": ("sqrt(x)", "1 / (2 * sqrt(x))"),
    "exp": ("exp(x)", "exp(x)"),
    "log": ("log(x)", "1 / x"),
    "sin": ("sin(x)", "cos(x)"),
    "cos": ("cos(x)", "-sin(x)"),
    "tanh": ("tanh(x)", "1 / (cosh(x) * cosh(x))"),
    "sigmoid": ("1 / (1 + exp(-x))", "1 / (2 + 2 * cosh(x))"),
}
BINARY_OPERATIONS = {
    "add": ("x + y", "1", "1"),
    "subtract": ("x - y", "1", "-1"),
    "multiply": ("x * y", "y", "x"),
    "minimum": ("x <= y || x != x ? x : y", "x <= y", "x > y"),
    "maximum": ("x >= y || x != x ? x : y", "x >= y", "x < y"),
    "divide": ("x / y", "1 / y", "-x / y / y"),
    "power": ("pow(x, y)", "y == 0 ? 0 : y * pow(x, y - 1)", "x == 0 ? 0 : pow(x, y) * log(x)"),
}
_FOR_INTEGERS = {"negative", "abs", "square", "relu", "add", "subtract", "multiply"}
_FOR_INTEGERS |= {"minimum", "maximum"}


def _expressions(
    operation: str, known: Mapping[str, tuple[str, ...]], dtype: np.dtype
) -> tuple[str, ...]:
    if not isinstance(operation, str):
        raise TypeError(f"operation must be a name or a C expression. Got {operation!r}.")
    if operation in known:
        if dtype.kind != "f" and operation not in _FOR_INTEGERS:
            raise ValueError(f"{operation!r} needs float32 or float64. Got {dtype}.")
        return known[operation]
    if operation.isidentifier() and operation not in ("x", "y"):
        raise ValueError(
            f"operation must be one of {list(known)}, or a C expression. Got {operation!r}."
        )
    return (operation,)


def _derivatives(
    operation: str,
    given: tuple[str | None, ...],
    known: Mapping[str, tuple[str, ...]],
    dtype: np.dtype,
) -> list[str]:
    if dtype.kind != "f":
        raise ValueError(f"Gradients need float32 or float64. Got {dtype}.")
    found = given if None not in given else _expressions(operation, known, dtype)[1:]
    if not found:
        raise ValueError(f"Give the derivative of the expression {operation!r} by each input.")
    return [f"g * (T)({derivative})" for derivative in found]


def _make_map(
    expression: str, n_inputs: int, dtype: np.dtype, device: Device
) -> Callable[..., Tensor]:
    """Return ``f(out, *inputs)``. In the expression the inputs are x, y and g."""
    program = load_program(
        device,
        "basic/elementwise.cl",
        group_size=None,
        T=dtype,
        N_INPUTS=n_inputs,
        EXPRESSION=" ".join(expression.splitlines()),
    )

    def apply(out: Tensor, *inputs: Tensor) -> Tensor:
        views = [t if t.shape == out.shape else t.broadcast_to(out.shape) for t in inputs]
        views += views[:1] * (3 - n_inputs)
        n_groups = groups_for(device, out.size, 8192)
        if tuning_for(device).form == "tiled":
            n_groups = min(ceil_div(out.size, 4 * program.group_size), 2**30)
        if all(view.is_contiguous for view in views):
            program.launch("map_contiguous", n_groups, *views, out.size, out)
        else:
            axes = merge_axes(out.shape, *(view.strides for view in views))
            program.launch("map_strided", n_groups, *views, out.size, len(axes[0]), *axes, out)
        return out

    return apply


@arithmetic_factory
def make_unary_kernel(
    shape: Shape,
    dtype: np.dtype,
    operation: str,
    *,
    reuse_result_buffer: bool = False,
    device: Device = CONFIGURED,
) -> Callable[..., Tensor]:
    """Return ``f(x)``, which applies `operation` to each element. The result is contiguous.

    `operation` is a name in ``UNARY_OPERATIONS``, or code: an OpenCL C expression in ``x``, whose
    type is ``T``. With ``partial=True``, ``f`` takes a tensor whose first axis is shorter.

    Examples
    --------
    >>> make_unary_kernel((2,), "float64", "x * x + 1")(Tensor.from_numpy([2.0, 3.0])).numpy()
    array([ 5., 10.])
    """
    apply = _make_map(_expressions(operation, UNARY_OPERATIONS, dtype)[0], 1, dtype, device)
    operand = Operand("x", shape, dtype, device)
    result = Result(shape, dtype, device, reuse_result_buffer)

    def unary(x: Tensor, *, out: Tensor | None = None, partial: bool = False) -> Tensor:
        operand.check(x, partial)
        out = result.get(out, len(x) if shape else None)
        return apply(out, operand.apart_or_same(x, out))

    return unary


@arithmetic_factory
def make_binary_kernel(
    x_shape: Shape,
    y_shape: Shape,
    dtype: np.dtype,
    operation: str,
    *,
    reuse_result_buffer: bool = False,
    device: Device = CONFIGURED,
) -> Callable[..., Tensor]:
    """Return ``f(x, y)``, which applies `operation` to broadcast pairs. The result is contiguous.

    `operation` is a name in ``BINARY_OPERATIONS``, or code: an expression in ``x`` and ``y``.
    """
    apply = _make_map(_expressions(operation, BINARY_OPERATIONS, dtype)[0], 2, dtype, device)
    operands = Operand("x", x_shape, dtype, device), Operand("y", y_shape, dtype, device)
    result = Result(np.broadcast_shapes(x_shape, y_shape), dtype, device, reuse_result_buffer)

    def binary(x: Tensor, y: Tensor, *, out: Tensor | None = None) -> Tensor:
        x, y, out = operands[0].check(x), operands[1].check(y), result.get(out)
        return apply(out, operands[0].apart_or_same(x, out), operands[1].apart_or_same(y, out))

    return binary


@arithmetic_factory
def make_unary_backward_kernel(
    shape: Shape,
    dtype: np.dtype,
    operation: str,
    *,
    derivative: str | None = None,
    reuse_result_buffer: bool = False,
    device: Device = CONFIGURED,
) -> Callable[..., Tensor]:
    """Return ``f(x, gradient)``, which turns the gradient of a unary result into that of x.

    An `operation` that is an expression needs its `derivative`, as another.
    """
    (expression,) = _derivatives(operation, (derivative,), UNARY_OPERATIONS, dtype)
    apply = _make_map(expression, 3, dtype, device)
    operands = Operand("x", shape, dtype, device), Operand("gradient", shape, dtype, device)
    result = Result(shape, dtype, device, reuse_result_buffer)

    def backward(x: Tensor, gradient: Tensor, *, out: Tensor | None = None) -> Tensor:
        x, gradient, out = operands[0].check(x), operands[1].check(gradient), result.get(out)
        x, gradient = operands[0].apart_or_same(x, out), operands[1].apart_or_same(gradient, out)
        return apply(out, x, x, gradient)

    return backward


def _make_input_gradient(
    expression: str, shape: Shape, input_shape: Shape, dtype: np.dtype, device: Device
) -> Callable[..., Tensor]:
    """Return ``f(out, x, y, gradient)``: the expression, summed over the broadcast axes."""
    apply = _make_map(expression, 3, dtype, device)
    padded = (1,) * (len(shape) - len(input_shape)) + input_shape
    summed = [axis for axis, size in enumerate(shape) if padded[axis] != size]
    if not summed:

        def gradient_in_place(out: Tensor, *inputs: Tensor) -> Tensor:
            apply(out.reshape(shape), *inputs)
            return out

        return gradient_in_place

    # With the summed axes first, one reduction takes them all.
    order = summed + [axis for axis in range(len(shape)) if axis not in summed]
    flat_shape = (int(np.prod([shape[axis] for axis in summed])), int(np.prod(input_shape)))
    work = Workspace(device, terms=([shape[axis] for axis in order], dtype))
    add_up = make_sum_kernel(flat_shape, dtype, 0, device=device)

    def summed_gradient(out: Tensor, *inputs: Tensor) -> Tensor:
        views = [tensor.broadcast_to(shape).transpose(order) for tensor in inputs]
        terms = apply(work.get().terms, *views)
        add_up(terms.reshape(flat_shape), out=out.reshape(flat_shape[1]))
        return out

    return summed_gradient


@arithmetic_factory
def make_binary_backward_kernel(
    x_shape: Shape,
    y_shape: Shape,
    dtype: np.dtype,
    operation: str,
    *,
    x_derivative: str | None = None,
    y_derivative: str | None = None,
    reuse_result_buffer: bool = False,
    device: Device = CONFIGURED,
) -> Callable[..., tuple[Tensor, Tensor]]:
    """Return ``f(x, y, gradient)``, which gives the gradients of x and of y, in their shapes.

    An `operation` that is an expression needs both its derivatives.
    """
    shape = np.broadcast_shapes(x_shape, y_shape)
    expressions = _derivatives(operation, (x_derivative, y_derivative), BINARY_OPERATIONS, dtype)
    by_x, by_y = (
        _make_input_gradient(expression, shape, input_shape, dtype, device)
        for expression, input_shape in zip(expressions, (x_shape, y_shape), strict=True)
    )
    named_shapes = {"x": x_shape, "y": y_shape, "gradient": shape}
    operands = [Operand(name, size, dtype, device) for name, size in named_shapes.items()]
    results = [Result(size, dtype, device, reuse_result_buffer) for size in (x_shape, y_shape)]

    def backward(x: Tensor, y: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        outs = results[0].get(), results[1].get()
        pairs = zip(operands, (x, y, gradient), strict=True)
        inputs = [operand.apart(operand.check(tensor), *outs) for operand, tensor in pairs]
        return by_x(outs[0], *inputs), by_y(outs[1], *inputs)

    return backward
