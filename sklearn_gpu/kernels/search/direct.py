"""Search without a screen: float64 distances, then top-k, a few queries at a time."""

from collections.abc import Callable

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ..basic.metrics import Metric
from ..basic.pairwise import make_measuring_kernel
from ..basic.topk import make_topk_kernel
from ..budget import Budget
from ..factory import kernel_factory
from ..workspace import Workspace

Top = tuple[Tensor, Tensor]


@kernel_factory
def make_direct_search_kernel(
    x_shape: Shape,
    y_shape: Shape,
    dtype: np.dtype,
    y_dtype: np.dtype,
    k: int,
    metric: Metric,
    *,
    budget: Budget,
) -> Callable[[Tensor, Tensor, Top], None]:
    """Return ``f(x, y, top)``, which writes the distances and indices of the k nearest."""
    device = budget.device
    capacity = budget.rows_per_slice(x_shape[0], 8 * y_shape[0])
    matrix_shape = (capacity, y_shape[0])
    pairwise = make_measuring_kernel(
        (capacity, x_shape[1]), y_shape, dtype, y_dtype, "float64", metric, device=device
    )
    topk = make_topk_kernel(matrix_shape, "float64", k, device=device)
    work = Workspace(budget, matrix=(matrix_shape, "float64"))

    def search(x: Tensor, y: Tensor, top: Top) -> None:
        matrix = work.get().matrix
        for start in range(0, len(x), capacity):
            if start and device.kind == "gpu":  # Minutes of queued work would outlast Ctrl-C.
                device.queue.wait()
            queries = slice(start, start + capacity)
            distances = pairwise(x[queries], y, out=matrix[: len(x[queries])], partial=True)
            topk(distances, out=(top[0][queries], top[1][queries]), partial=True)

    return search
