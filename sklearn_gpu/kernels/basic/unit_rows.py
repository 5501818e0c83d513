"""Rows of length 1, between which cosine and correlation are half the squared distance."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ..factory import CONFIGURED, kernel_factory
from ..sources import load_program
from ..tuning import groups_for
from .metrics import Metric

ADDED_FEATURES = 2
GREATEST_VALUE = 4.0  # Of the rows that are searched, their marks included.

# A row without a direction goes on an added axis: for cosine at right angles to every query, and
# for correlation beyond every other row. Such a query goes so far along the other axis that all
# rows tie. Keys above 8 therefore mean that one of the pair has no direction.
_ROW_MARKS = {"cosine": 1.0, "correlation": 4.0}
_QUERY_MARK = 2.0**100


@kernel_factory
def make_unit_rows_kernel(
    dtype: np.dtype, metric: Metric, are_queries: bool, *, device: Device = CONFIGURED
) -> Callable[[Tensor, Tensor], Tensor]:
    """Return ``f(rows, out)``, which writes the first rows of `out`, and returns those."""
    program = load_program(
        device,
        *("basic/distance.cl", "basic/unit_rows.cl"),
        x_t=dtype,
        y_t=dtype,
        CENTRES=int(metric.name == "correlation"),
    )
    marks = (0.0, _QUERY_MARK) if are_queries else (_ROW_MARKS[metric.name], 0.0)

    def unit_rows(rows: Tensor, out: Tensor) -> Tensor:
        n_groups = groups_for(device, len(rows), 256)
        program.launch("unit_rows", n_groups, rows, *rows.shape, *marks, out)
        return out[: len(rows)]

    return unit_rows
