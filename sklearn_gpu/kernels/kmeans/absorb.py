"""Moving the centres of mini-batch k-means by a labelled batch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ..basic.extent import MAX_MAGNITUDE
from ..budget import Budget
from ..factory import kernel_factory
from ..sources import load_program
from ..tuning import groups_for
from ..workspace import Workspace


class Means(NamedTuple):
    """Centres, and how many rows each has been given."""

    centres: Tensor
    counts: Tensor


@kernel_factory
def make_absorb_kernel(
    centres_shape: Shape, dtype: np.dtype, *, budget: Budget
) -> Callable[[Tensor, Tensor, Means, Means], None]:
    """Return ``f(rows, labels, before, after)``."""
    device, n_clusters = budget.device, centres_shape[0]
    program = load_program(device, "kmeans/absorb.cl", x_t=dtype, MAX_MAGNITUDE=MAX_MAGNITUDE)
    workspace = Workspace(budget, added=(n_clusters, "int32"), sums=(centres_shape, "float64"))
    # Each group reads all the labels, so a CPU has only a few.
    n_groups = groups_for(device, min(n_clusters, 2 * device.compute_units))

    def absorb(rows: Tensor, labels: Tensor, before: Means, after: Means) -> None:
        work = workspace.get()
        inputs = rows, *rows.shape, labels, n_clusters, *before
        program.launch("absorb", n_groups, *inputs, work.added, work.sums, *after)

    return absorb
