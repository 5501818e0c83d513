"""The k nearest of all the rows at once, where each pair is scored for both its rows."""

from ...kernels.basic.rows import put_rows, take_rows
from ...kernels.budget import Budget
from ...kernels.codecs import Codec, Search, Segment, make_ladder, queries_per_slice
from ...kernels.search.direct import Top
from ...kernels.search.finish import make_finish_kernel
from ...runtime import Tensor
from ...runtime.progress import tracked
from ..plan import Plan
from ..rows import Placement, Rows
from ..rows.output import Output


def _search_in_turn(
    search: Search, y: Segment, top: Top, left: Tensor, codecs: tuple[Codec, ...], budget: Budget
) -> None:
    """Send the rows with these numbers down the ladder, as queries."""
    n_features = search.x_shape[1]
    step = queries_per_slice(len(left), n_features, search.k, budget)
    ladder = make_ladder(search._replace(x_shape=(step, n_features)), codecs, budget=budget)
    gathered = budget.empty((step, n_features), search.dtype)
    keys, indices = (budget.empty((step, search.k), each.dtype) for each in top)
    for first in tracked(range(0, len(left), step), "Searching", "slices", budget.device):
        numbers = left[first : first + step]
        found = keys[: len(numbers)], indices[: len(numbers)]
        ladder(take_rows(y.rows, numbers, gathered), y, found)
        for source, target in zip(found, top, strict=True):
            put_rows(source, numbers, target)


def nearest_of_all(rows: Rows, plan: Plan, stays_on_device: bool) -> list[Output]:
    """Return the distances and indices, for rows that are one kept segment and their own queries.

    Only the first codec knows how far its ``mutual`` has come, so the progress bar is its own.
    """
    (y,), job, budget = rows.kept, plan.job, rows.budget
    n_rows, k, dtype = len(y.rows), job.k + job.skips_own, y.rows.dtype
    search = Search(y.rows.shape, y.rows.shape, dtype, dtype, k, job.metric)
    top = budget.per_row((n_rows, k), "float64"), budget.per_row((n_rows, k), "int64")
    overflow = plan.codecs[0].mutual(search, y, top, budget)
    if overflow and len(left := overflow.queries()):
        _search_in_turn(search, y, top, left, plan.codecs, budget)

    step = min(n_rows, budget.rows_per_slice(n_rows, 8 * k))
    queries = Rows(y.rows, Placement(False, step), budget, rows.extent())
    queries.is_on_device = stays_on_device
    outputs = [Output(queries, (job.k,), dtype, in_place=True) for dtype in ("float64", "int64")]
    finish = make_finish_kernel(job.metric, "float64", device=budget.device)
    with queries.segments() as slices:
        for x in slices:
            found = top[0][x.start : x.stop], top[1][x.start : x.stop]
            finish(found, x.start, (outputs[0].place_for(x), outputs[1].place_for(x)))
            for output in outputs:
                output.collect(x)
    return outputs
