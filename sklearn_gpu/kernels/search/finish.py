"""The last step of a search: distances from keys, and no row among its own neighbours."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...runtime import Device
from ..basic.metrics import Metric
from ..factory import CONFIGURED, kernel_factory
from ..sources import load_program
from ..tuning import groups_for
from .direct import Top


def columns_without_own(indices: np.ndarray, first_row: int) -> np.ndarray:
    """Return each list's columns but that of its own row, as ``finish.cl`` picks them."""
    is_own = indices == first_row + np.arange(len(indices))[:, None]
    return np.argsort(is_own, axis=1, kind="stable")[:, :-1]


def _finish_on_host(metric: Metric, found: Top, first_row: int, out: Top) -> None:
    keys, indices = found[0].numpy(), found[1].numpy()
    if keys.shape != out[0].shape:
        columns = columns_without_own(indices, first_row)
        keys, indices = (np.take_along_axis(each, columns, 1) for each in (keys, indices))
    out[0].upload(metric.distances_of(keys))
    out[1].upload(indices)


@kernel_factory
def make_finish_kernel(
    metric: Metric, dtype: np.dtype, *, device: Device = CONFIGURED
) -> Callable[[Top, int, Top], None]:
    """Return ``f(found, first_row, out)``, which turns the metric's keys into distances.

    If `found` has a column more than `out`, its queries are the rows from `first_row` on.
    """
    if not device.has_float64:
        return partial(_finish_on_host, metric)
    program = load_program(
        device, "search/finish.cl", key_t=dtype, DISTANCE_OF_KEY=metric.distance_of_key
    )

    def finish(found: Top, first_row: int, out: Top) -> None:
        (n_queries, n_found), k = found[0].shape, out[0].shape[1]
        n_groups = groups_for(device, n_queries)
        program.launch("finish", n_groups, *found, n_queries, n_found, k, first_row, *out)

    return finish
