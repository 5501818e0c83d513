"""Votes, means and densities of each query's neighbours. See ``neighbourhoods.cl``."""

import numpy as np
from numpy.typing import DTypeLike

from ...runtime import Device, Program
from ..sources import load_program

MOST_TERMS = 128  # NumPy adds more in another order.
_USUAL_K = 64  # Room for more makes CUDA enlarge the stack of every thread that it could run.


def neighbourhood_program(
    device: Device, k: int, real: DTypeLike = "f8", table: DTypeLike = "f8", word: DTypeLike = "i8"
) -> Program:
    return load_program(
        device,
        *("basic/distance.cl", "basic/neighbourhoods.cl"),
        group_size=None,
        x_t=np.float64,
        y_t=np.float64,
        real_t=np.dtype(real),
        table_t=np.dtype(table),
        word_t=np.dtype(word),
        MOST_K=_USUAL_K if k <= _USUAL_K else MOST_TERMS,
    )
