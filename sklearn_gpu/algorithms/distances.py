"""What is made from all the distances between two sets of rows, a block at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels.basic.pairwise import make_pairwise_distance_kernel
from ..kernels.tuning import rows_per_slice
from ..runtime import Device, Tensor
from ..runtime.budget import for_results
from ..runtime.progress import Progress
from .host_matrix import Matrix
from .residence import within_memory
from .slices import SlicedRows


def _distance_blocks(X: Matrix, rows: SlicedRows, dtype: Any) -> Iterator[tuple[int, int, Tensor]]:
    """Yield blocks of the distance matrix, after their first row and their first column."""
    device = rows.device
    capacity = rows_per_slice(device, X.shape[0], 8 * max(rows.capacity, X.shape[1]))
    buffer = Tensor.empty(capacity * rows.capacity, dtype, device=device)
    for start, x in SlicedRows(X, device, capacity).validated():
        for first_column, y in rows:
            pairwise = make_pairwise_distance_kernel(
                *((capacity, X.shape[1]), y.shape, X.dtype, "euclidean"),
                y_dtype=y.dtype,
                result_dtype=dtype,
                device=device,
            )
            block = buffer[: len(x) * len(y)].reshape((len(x), len(y)))
            yield start, first_column, pairwise(x, y, out=block, partial=True)


def all_distances(X: Matrix, Y: Matrix, device: Device) -> Any:
    """Return the Euclidean distances from the rows of X to those of Y, in float32 if both are."""
    return within_memory(lambda: _all_distances(X, SlicedRows(Y, device)), device, X.shape[1], 0)


def _all_distances(X: Matrix, rows: SlicedRows) -> Any:
    shape, dtype = (X.shape[0], rows.shape[0]), np.result_type(X.dtype, rows.dtype)
    on_device = isinstance(X, Tensor)
    distances = for_results(shape, dtype, X.device) if on_device else np.empty(shape, dtype)
    with Progress("Distances", shape[0] * shape[1], "pairs") as progress:
        for start, column, block in _distance_blocks(X, rows, dtype):
            target = distances[start : start + len(block), column : column + block.shape[1]]
            if isinstance(target, Tensor):
                block.copy_to(target)
            else:
                block.download(target)
            progress.advance(block.size)
    return distances
