"""The memory limit that an error advises for sparse rows."""

import numpy as np

from ....kernels.budget import Budget
from ....kernels.kmeans.seeding import usual_trials
from ....kernels.sparse_kmeans.columns import WORD, Columns, used_columns
from ....kernels.tuning import round_up
from ....runtime import Device
from ...plan import Facts, Job, Planner
from ...plan.sparse_kmeans import least_turn
from ...rows import Matrix
from ...rows.matrix import is_sparse
from .rows import SparseRows, as_csr

_SLICES_BYTES = 2**20
_DRAW_BYTES = 256  # For each seed.
# For each place: what a row and tables of leaps take, and a centre's lists and their copies.
_SHARED_BYTES, _CENTRE_BYTES = 80, 50


def enough_memory(
    X: Matrix,
    job: Job,
    planner: Planner,
    device: Device,
    centres: Matrix | None = None,
    placed: SparseRows | None = None,
    n_limbs: int = 0,
) -> int | None:
    """Return a limit under which the job's smallest slices fit, if its route is ``sparse``.

    A fit has no `centres`. If it has `placed` its rows, they know the last that it brought.
    """
    if not is_sparse(X) or (job.task == "distances" and job.rows.layout == "sparse"):
        return None
    if planner.decide(job, Budget.of(device), Facts(0)).route != "sparse":
        return None
    is_used, n_asked = used_columns(X.shape[1], X.indices), 0
    if centres is not None:
        is_used[as_csr(centres).indices] = True
    if placed is not None and placed.asked is not None:
        is_used, n_asked = placed.asked
    n_turn = least_turn(job, int(np.count_nonzero(is_used)))
    n_held = max(n_turn, n_asked, usual_trials(job.k) if job.seeds else 0)
    sums = 8 * n_limbs * n_turn
    each = _SHARED_BYTES + 4 * round_up(n_held, 16) + _CENTRE_BYTES * n_held + sums
    n_places = Columns(is_used).n_words * WORD
    return _SLICES_BYTES + 4 * X.shape[1] + n_places * each + _DRAW_BYTES * job.k
