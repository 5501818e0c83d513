"""The loop over all pairs of sparse rows. Their distances come a block at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..kernels.budget import Budget
from ..kernels.inverted.pairs import ROW_BYTES, VALUE_BYTES, SparsePairs
from ..runtime import Tensor
from ..runtime.progress import keep_alive
from .plan import Plan
from .plan.sparse_pairs import uses_lists
from .rows import Matrix
from .rows.csr import Cut, canonical, check_values


class Block(NamedTuple):
    """The distances from some queries to some rows. They last until the next block is taken."""

    queries: slice
    rows: slice
    distances: Tensor


def distance_blocks(
    X: Matrix, Y: Matrix, plan: Plan, budget: Budget, dtype: DTypeLike = "float64"
) -> Iterator[Block]:
    """Yield the blocks of two sparse matrices. Each query of X meets the rows of Y in order."""
    queries, rows = canonical(X), canonical(Y)
    check_values(queries.data)
    check_values(rows.data)
    x_cut, y_cut = (
        Cut(side.slice_rows, budget.slice_bytes(), VALUE_BYTES, ROW_BYTES)
        for side in (plan.queries, plan.rows)
    )
    pairs = SparsePairs(plan.job.metric, X.shape[1], np.dtype(dtype), budget)
    buffer = budget.empty(x_cut.n_rows * y_cut.n_rows, dtype)
    for first_y, some_rows in y_cut.slices(rows):
        y = pairs.prepared(some_rows, uses_lists(plan.job))
        for first_x, some_queries in x_cut.slices(queries):
            distances = pairs.measure(pairs.prepared(some_queries), y, buffer)
            n_x, n_y = distances.shape
            yield Block(slice(first_x, first_x + n_x), slice(first_y, first_y + n_y), distances)
            keep_alive()
        del y
