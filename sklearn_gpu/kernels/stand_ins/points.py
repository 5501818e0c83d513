"""Making stand-ins, and the constants of their bounds, which ``docs/metrics.md`` derives."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ..basic.metrics import Metric, padded
from ..basic.quadratic import whitening_of
from ..pacing import items_per_launch, paced
from ..screen.pack import Measure
from ..sources import Macros, load_program
from ..tuning import groups_for

POINT_SOURCES = "basic/quadratic.cl", "stand_ins/points.cl"

_KINDS = {"mahalanobis": "WHITENED", "haversine": "ON_SPHERE", "inner_product": "EXTENDED"}
# By the bytes of a coordinate: its rounding, its underflow, and the most that it is let reach.
_RANGES = {4: (2.0**-24, 2.0**-110, 2.0**120), 8: (2.0**-53, 2.0**-400, 2.0**490)}
_GREATEST_WITH_GAPS = 2.0**50  # Their squares are added in float32.


class _Constants(NamedTuple):
    """In the order of ``points.cl``."""

    rows_margin: float
    stretch: float
    least_reach: float
    rows_share: float
    rounding: float
    blur: float
    greatest_coordinate: float
    p: float
    greatest_gap: float


def stand_in_macros(metric: Metric) -> Macros:
    return {"STAND_IN": _KINDS.get(metric.name, "SCALED")}


def n_coordinates(metric: Metric, n_features: int) -> int:
    return n_features + (metric.name in ("haversine", "inner_product"))


def point_dtype(metric: Metric, dtype: np.dtype) -> np.dtype:
    """Return the dtype in which a screen gets the stand-ins of such rows."""
    is_short = metric.allows_gaps or (dtype.itemsize <= 4 and metric.name != "haversine")
    return np.dtype("float32" if is_short else "float64")


def _scales(metric: Metric, n_features: int) -> np.ndarray:
    weights = np.ones(n_features) if metric.weights is None else np.array(metric.weights)
    if metric.name == "chebyshev":
        return np.sign(weights)
    return weights ** (-0.5 if metric.name == "seuclidean" else 1 / metric.p)


def constants_of(
    metric: Metric,
    n_features: int,
    dtype: np.dtype,
    origin: np.ndarray | float = 0,
    scale: float = 1,
) -> np.ndarray:
    """Return what ``points.cl`` reads, for stand-ins of a dtype. Only rows with gaps are scaled."""
    unit, least, greatest = _RANGES[dtype.itemsize]
    summing = (n_features + 2**16) * 2.0**-50
    c = _Constants(
        *(0, 1 + summing + 8 * unit, least, metric.name == "haversine", 4 * unit, 0, greatest),
        *(metric.p, 2 ** (1000 / max(metric.p, 1))),
    )
    scales, matrix = _scales(metric, n_features), []
    if metric.name == "inner_product":
        c = c._replace(least_reach=32 * unit + (n_features + 16) * 2.0**-48)
    elif metric.allows_gaps:
        stretch = scale / math.sqrt(n_features) * (1 + 2.0**-23) ** (n_features + 16)
        least = 2.0**-60 + 2.0**-500 * scale
        c = c._replace(stretch=stretch, least_reach=least, greatest_coordinate=_GREATEST_WITH_GAPS)
        scales *= scale
    elif whitening := metric.matrix and whitening_of(metric.matrix):
        scales, factor, error, least = whitening
        matrix, blur = [factor], (n_features + 4) * 2.0**-52 * float(np.linalg.norm(factor))
        if least:
            more = error / least + blur / math.sqrt(least)
            c = c._replace(blur=blur, stretch=c.stretch * (1 + more))
        else:
            c = c._replace(blur=blur + 2 * math.sqrt(error), rows_share=1)
    vectors = [np.broadcast_to(origin, n_features), scales, *matrix]
    return np.concatenate([c, *map(padded, vectors), metric.kernel_weights])


@lru_cache(maxsize=64)
def _program(device: Device, kind: str, dtype: np.dtype, stored: np.dtype) -> Program:
    return load_program(
        device,
        *("basic/distance.cl", *POINT_SOURCES, "stand_ins/place.cl"),
        group_size=None,
        x_t=dtype,
        y_t=dtype,
        point_t=stored,
        STAND_IN=kind,
    )


def _rows_per_launch(device: Device, metric: Metric, n_features: int) -> int:
    row_time = 100 + n_features * (3 + 0.3 * n_features * bool(metric.matrix))
    return items_per_launch(device, row_time, arithmetic="float64")


def place(
    rows: Tensor, metric: Metric, constants: Tensor, points: Tensor, margins: Tensor | None = None
) -> Tensor:
    """Write stand-ins, and return them. Queries have `margins`, and must follow the fitted rows."""
    device, n_features, points = rows.device, rows.shape[1], points[: len(rows)]
    program = _program(device, stand_in_macros(metric)["STAND_IN"], rows.dtype, points.dtype)
    step = _rows_per_launch(device, metric, n_features)
    starts = range(0, len(rows), step)
    if margins is None and metric.name == "inner_product":
        for part in (rows[start : start + step] for start in paced(device, starts)):
            n_groups = groups_for(device, len(part), 256)
            program.launch("find_longest", n_groups, part, *part.shape, constants)
    for start in paced(device, starts):
        part, kept = rows[start : start + step], constants if margins is None else margins[start:]
        arguments = part, *part.shape, constants, margins is not None, points[start:], kept
        program.launch(
            "place", groups_for(device, len(part), max(16, program.group_size)), *arguments
        )
    return points


def measure_of(rows: Tensor, metric: Metric, constants: Tensor) -> Measure:
    """Return what makes and measures listed rows' stand-ins, for a screen that doesn't keep any."""
    device, n_features = rows.device, rows.shape[1]

    def measure(x: Tensor, counts: Tensor, listed: Tensor, keys: Tensor) -> None:
        program = _program(device, stand_in_macros(metric)["STAND_IN"], rows.dtype, x.dtype)
        lengths, capacity = counts.numpy(), listed.shape[1]
        stops = np.where(lengths > capacity, 0, lengths).cumsum(dtype=np.int64)
        queries = x, Tensor.from_numpy(stops, device=device), len(x)
        starts = range(0, stops[-1], _rows_per_launch(device, metric, n_features))
        for first in paced(device, starts):
            n_pairs = min(starts.step, starts.stop - first)
            program.launch(
                "measure_listed",
                groups_for(device, n_pairs, max(16, program.group_size)),
                *(rows, n_features, constants, *queries, first, n_pairs, listed, capacity, keys),
            )

    return measure
