"""The memory of a batch's problems, as ``problem.cl`` reads it."""

from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...runtime import Device
from ..basic.summation import ROW_CHUNK, SHORTEST_ROW
from ..kmeans.seeding import BLOCK
from ..kmeans.triangle import TRIALS
from ..tuning import ceil_div, round_up, tuning_for

LONGEST_SUM = (SHORTEST_ROW - 1) * ROW_CHUNK  # Of the rows, and of the centres' values.
MOST_FEATURES, MOST_CLUSTERS = 4096, 2**17
LIKELY_LIMBS = 6  # Of the sums. The dead features of embeddings reach float32's least values.

STATE = np.dtype(
    [
        *((name, "f8") for name in ("tolerance", "inertia", "scale", "first_uniform")),
        ("last_step", "i8"),
        *((name, "i4", 3) for name in ("weighted", "plain")),
        ("seeding_exponent", "i4"),
        *((name, "i4") for name in ("n_changed", "n_open", "n_found", "first_row", "winner")),
    ],
    align=True,
)

_ALIGNMENT = 64
_TENSOR_RUN = 32


class Sizes(NamedTuple):
    """Those of each problem. Without trials, there is no seeding."""

    n_rows: int
    n_features: int
    n_clusters: int
    n_trials: int
    n_limbs: int
    itemsize: int


def form_of(device: Device) -> str:
    """Return how rows are labelled."""
    return "tensor" if device.compute_capability >= 80 else tuning_for(device).form


def labelling_bytes(sizes: Sizes, device: Device) -> tuple[int, int, int]:
    """Return what the form keeps for the rows, the centres and the features."""
    n_rows, n_features, k = sizes[:3]
    if form_of(device) != "tensor":
        shifted = (k + 1) * (n_features + 1) * sizes.itemsize * (form_of(device) == "vector")
        return 4 * n_rows, 4 * k, n_features * 8 * max(device.vector_width, 4) + shifted
    packed = _TENSOR_RUN * (2 * round_up(n_features, 16) + 8)
    n_runs = ceil_div(n_rows, _TENSOR_RUN), ceil_div(k, _TENSOR_RUN)
    return packed * n_runs[0], packed * n_runs[1], n_features * sizes.itemsize


@lru_cache(maxsize=64)
def work_places(sizes: Sizes, device: Device) -> tuple[int, ...]:
    """Return where each array starts in a problem's work memory, in words, and last its size."""
    n_rows, n_features, k, n_trials, n_limbs, itemsize = sizes
    sum_bytes, n_batches = 8 * n_limbs * (n_features + 1), ceil_div(n_trials, TRIALS)
    n_bytes = (
        *(k * sum_bytes, 16 * k, 8 * k * n_features, 8 * n_rows, 4 * n_rows, 4 * k),
        *(8 * SHORTEST_ROW, sum_bytes, n_features * itemsize),
        *(4 * n_batches * n_rows, 8 * n_trials * ceil_div(n_rows, BLOCK)),
        *(n_trials * n_features * itemsize, n_batches * TRIALS * (n_features + 1) * itemsize),
        *labelling_bytes(sizes, device),
    )
    return tuple(accumulate((round_up(each, _ALIGNMENT) // 8 for each in n_bytes), initial=0))
