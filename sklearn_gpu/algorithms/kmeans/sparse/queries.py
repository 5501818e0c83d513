"""What is asked of centres about sparse rows: their labels, and their distances."""

import numpy as np
from scipy import sparse

from ....kernels.basic.rows import fill
from ....kernels.budget import Budget
from ....kernels.sparse_kmeans.keys import SparseKeys
from ....kernels.sparse_kmeans.screen import SparseScreen
from ....runtime import Tensor
from ....runtime.progress import Progress
from ...plan import Plan, Planner
from ...rows import Matrix
from .rows import SparseRows, as_csr, greatest_in
from .turns import Turns


def label_sparse_rows(
    X: sparse.csr_array,
    centres: Matrix,
    keys: Tensor | None,
    plan: Plan,
    planner: Planner,
    budget: Budget,
) -> np.ndarray:
    """Return each row's nearest centre, and write its key to `keys`, if given."""
    rows = SparseRows(X, plan.queries, plan.job.metric.directions, budget)
    centres, greatest = as_csr(centres), greatest_in(rows.X, "X")
    if size := rows.centres_per_turn(centres, plan.job, planner):
        found, least = Turns(rows, centres, greatest, size).nearest(centres)
        if keys is not None:
            keys.upload(least)
        return found
    listed = rows.listed(centres, greatest)
    labels, unread = fill(budget.per_row(X.shape[0], "int32"), -1), budget.empty(1, "int32")
    screen = SparseScreen(listed, rows.slice_rows)
    with Progress("Labelling", X.shape[0], "rows") as progress:
        for x in rows:
            screen.assign(x, labels, unread)
            progress.advance(x.n_rows)
        if keys is not None:
            rows.own_keys(listed, labels, keys)
    return np.array(labels)


def sparse_distances(X: sparse.csr_array, Y: Matrix, plan: Plan, budget: Budget) -> np.ndarray:
    """Return the distances from sparse rows to dense ones, ``plan.rows.slice_rows`` at a time."""
    metric, step = plan.job.metric, plan.rows.slice_rows
    rows = SparseRows(X, plan.queries, metric.directions, budget)
    greatest = greatest_in(rows.X, "X")
    distances = np.empty((X.shape[0], Y.shape[0]), np.result_type(X.dtype, Y.dtype))
    block = budget.empty(step * budget.rows_per_slice(rows.slice_rows, 64 * step), "float64")
    for_roots = metric.name == "euclidean" and distances.dtype == np.float32

    def measure(centres: sparse.csr_array, target: np.ndarray, progress: Progress) -> None:
        greatest_in(centres, "X")
        listed = rows.listed(centres, greatest)
        finder = SparseKeys(listed, metric.directions, X.shape[0], for_roots)
        for part in finder.parts():
            for x in rows:
                for some, keys in finder.every(x, part, block):
                    with np.errstate(over="ignore", under="ignore"):
                        found = metric.distances_of(keys.numpy().T)
                        target[some.start : some.stop, part.start : part.stop] = found
                    progress.advance(keys.size)

    with Progress("Distances", distances.size, "pairs") as progress:
        for first in range(0, Y.shape[0], step):
            measure(as_csr(Y[first : first + step]), distances[:, first : first + step], progress)
    return distances
