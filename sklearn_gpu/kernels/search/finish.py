"""The last step of a search: distances from keys, and no row among its own neighbours."""

from collections.abc import Callable
from typing import Any

from ..basic.metrics import Metric
from ..factory import kernel_factory
from ..sources import load_program
from ..tuning import groups_for
from .direct import Top


@kernel_factory
def make_finish_kernel(
    metric: Metric, dtype: Any = "float64", *, device: Any = None
) -> Callable[[Top, int, Top], None]:
    """Return ``f(found, first_row, out)``, which turns the metric's keys into distances.

    If `found` has a column more than `out`, its queries are the rows from `first_row` on.
    """
    program = load_program(
        device, "search/finish.cl", key_t=dtype, DISTANCE_OF_KEY=metric.distance_of_key
    )

    def finish(found: Top, first_row: int, out: Top) -> None:
        (n_queries, n_found), k = found[0].shape, out[0].shape[1]
        n_groups = groups_for(device, n_queries)
        program.launch("finish", n_groups, *found, n_queries, n_found, k, first_row, *out)

    return finish
