"""All distances between two sets of rows, by direct differences in float64."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ..factory import CONFIGURED, MAX_LENGTH, Operand, Result, arithmetic_factory, kernel_factory
from ..no_float64.closures import host_pairwise
from ..pacing import items_per_launch, measuring_time, paced
from ..sources import load_program
from ..tuning import groups_for, tuning_for
from .direction import KEY_SOURCES
from .metrics import NAMES, Metric, Parameters

METRICS = tuple(name for name in NAMES if name != "precomputed")
MAX_FEATURES = 2**21  # Beyond this, the screens' error bounds no longer hold.

_PAIRS_PER_GROUP = 1024
_QUADRATIC_SOURCES = "quadratic", "pairwise_quadratic"


def check_pair(x_shape: Shape, y_shape: Shape) -> None:
    """Refuse two sets of rows that can't be compared."""
    if len(x_shape) != 2 or len(y_shape) != 2 or x_shape[1] != y_shape[1]:
        raise ValueError(f"x and y must be matrices of one width. Got {x_shape} and {y_shape}.")
    if x_shape[1] > MAX_FEATURES or max(x_shape[0], y_shape[0]) > MAX_LENGTH:
        raise ValueError(
            f"The limits are {MAX_LENGTH:,} rows and {MAX_FEATURES:,} features. "
            f"Got {x_shape} and {y_shape}."
        )


def checked_metric(
    x_shape: Shape, y_shape: Shape, metric: str | Metric, parameters: Parameters | None
) -> Metric:
    """Return the metric, and refuse two sets of rows that it can't compare."""
    if not isinstance(metric, Metric):
        if metric not in METRICS:
            raise ValueError(f"metric must be one of {METRICS}. Got {metric!r}.")
        metric = Metric.named(metric, parameters)
    check_pair(x_shape, y_shape)
    if metric.directions and not x_shape[1]:
        raise ValueError(f"The {metric.name} distance needs at least one feature.")
    metric.check_features(x_shape[1])
    return metric


def _program(
    metric: Metric, dtype: np.dtype, y_dtype: np.dtype, result_dtype: np.dtype, device: Device
) -> Program:
    form, lanes = tuning_for(device).form, min(8, max(2, device.vector_width // 2))
    names = "team_distance", "pairwise_metric", f"pairwise_{form}"
    return load_program(
        device,
        *KEY_SOURCES,
        *(f"basic/{name}.cl" for name in (_QUADRATIC_SOURCES if metric.matrix else names)),
        real=f"double{lanes}" if form == "vector" else "double",
        weight_t=y_dtype if metric.weights is None else np.float64,
        x_t=dtype,
        y_t=y_dtype,
        result_t=result_dtype,
        DIRECTIONS=metric.directions,
        TILE_X=32,
        TILE_Y=lanes,
        **metric.macros(),
    )


@arithmetic_factory
def make_pairwise_distance_kernel(
    x_shape: Shape,
    y_shape: Shape,
    dtype: np.dtype,
    metric: str | Metric = "euclidean",
    *,
    metric_params: Parameters | None = None,
    y_dtype: np.dtype | None = None,
    result_dtype: np.dtype | None = None,
    reuse_result_buffer: bool = False,
    device: Device = CONFIGURED,
) -> Callable[..., Tensor]:
    """Return ``f(x, y)``, which gives the distance from each row of x to each row of y.

    `metric` and `metric_params` are those of the estimators, but for ``"precomputed"``. The
    arithmetic is float64, whatever the input. `y_dtype` defaults to `dtype`, and so does
    `result_dtype` (to float64 for integers).
    With ``partial=True``, ``f`` takes an x with fewer rows.

    Examples
    --------
    >>> distances = make_pairwise_distance_kernel((1, 2), (2, 2), "float64", "euclidean")
    >>> x, y = Tensor.from_numpy([[0.0, 0.0]]), Tensor.from_numpy([[3.0, 4.0], [0.0, 1.0]])
    >>> distances(x, y).numpy()
    array([[5., 1.]])
    """
    metric = checked_metric(x_shape, y_shape, metric, metric_params)
    y_dtype = dtype if y_dtype is None else y_dtype
    if result_dtype is None:
        result_dtype = dtype if dtype.kind == "f" else np.dtype("float64")
    if result_dtype.kind != "f":
        raise ValueError(f"result_dtype must be float32 or float64. Got {result_dtype}.")
    sizes = x_shape, y_shape, dtype, y_dtype, result_dtype
    return make_measuring_kernel(*sizes, metric, reuse_result_buffer, device=device)


@kernel_factory
def make_measuring_kernel(
    x_shape: Shape,
    y_shape: Shape,
    dtype: np.dtype,
    y_dtype: np.dtype,
    result_dtype: np.dtype,
    metric: Metric,
    reuse_result_buffer: bool = False,
    *,
    device: Device,
) -> Callable[..., Tensor]:
    """The same for arguments that have been checked. It takes narrow rows too."""
    x_operand = Operand("x", x_shape, dtype, device)
    y_operand = Operand("y", y_shape, y_dtype, device)
    result = Result((x_shape[0], y_shape[0]), result_dtype, device, reuse_result_buffer)
    if not device.has_float64:
        return host_pairwise(x_operand, y_operand, result, metric, device)
    values = metric.kernel_weights
    weights = Tensor.from_numpy(values, device=device) if values.size else None
    program = _program(metric, dtype, y_dtype, result_dtype, device)
    n_terms = y_shape[1] * (y_shape[1] if metric.matrix else 1)
    pair_time = measuring_time(1, n_terms, metric.calls_functions)
    n_fitting = items_per_launch(device, pair_time, arithmetic="float64")
    step = items_per_launch(device, y_shape[0] * pair_time, arithmetic="float64")

    def pairwise(
        x: Tensor, y: Tensor, *, out: Tensor | None = None, partial: bool = False
    ) -> Tensor:
        x, y = x_operand.contiguous(x, partial), y_operand.contiguous(y)
        out = result.get(out, len(x))
        x, y = x_operand.apart(x, out), y_operand.apart(y, out)
        w = y if weights is None else weights  # Without weights, the kernel reads none.

        def launch(x: Tensor, y: Tensor, target: Tensor) -> None:
            n_groups = groups_for(device, target.size, _PAIRS_PER_GROUP)
            program.launch(
                "pairwise", n_groups, x, len(x), y, len(y), x.shape[1], w, metric.p, target
            )

        for start in paced(device, range(0, len(x), step)):
            part, target = x[start : start + step], out[start : start + step]
            if len(y) <= n_fitting:
                launch(part, y, target)
                continue
            for first in paced(device, range(0, len(y), n_fitting)):  # One query takes too long.
                launch(part, y[first : first + n_fitting], target[0][first : first + n_fitting])
        return out

    return pairwise
