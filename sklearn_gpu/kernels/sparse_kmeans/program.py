"""The program of sparse k-means, and rows as it takes them."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Program, Tensor
from ..basic.direction import KEY_SOURCES
from ..basic.extent import MAX_MAGNITUDE
from ..factory import MAX_LENGTH
from ..kmeans.seeding import BLOCK
from ..pacing import items_per_launch, paced
from ..sources import load_program
from ..tuning import groups_for, tuning_for

STEP, BINADES = 16, 64  # See leaps.cl.
RUNS = {"vector": 8, "tiled": 1}  # See means.cl.

_TASKS_PER_GROUP = 256
_ZEROED_BYTES = 2**26


@cache
def sparse_program(dtype: np.dtype, directions: int, device: Device) -> Program:
    form = tuning_for(device).form
    summing = "kmeans/limbs.cl", *["kmeans/means_vector.cl"] * (form == "vector")
    stems = "lists", "leaps", "keys", "scores", f"scores_{form}", "decide", "centres", "means"
    return load_program(
        device,
        *(*KEY_SOURCES, *summing, *(f"sparse_kmeans/{stem}.cl" for stem in stems)),
        x_t=dtype,
        y_t=dtype,
        DIRECTIONS=directions,
        STEP=STEP,
        BINADES=BINADES,
        RUN=RUNS[form],
        BLOCK=BLOCK,
        MAX_MAGNITUDE=MAX_MAGNITUDE,
    )


def groups_of(program: Program, n_tasks: int) -> int:
    """Return the work-groups for small tasks."""
    return groups_for(program.device, n_tasks, _TASKS_PER_GROUP)


def zeroed(tensor: Tensor) -> Tensor:
    """Go in parts, since fresh pages are slow to touch, and Ctrl-C is seen only between them."""
    flat, step = tensor.reshape(tensor.size), _ZEROED_BYTES // tensor.dtype.itemsize
    for first in range(0, len(flat), step):
        flat[first : first + step]._zero()
    return tensor


class SparseSlice(NamedTuple):
    """Consecutive rows on a device, from row number `start`.

    `starts`, which has one more than there are rows, indexes `columns` and `values`. `lengths` has
    each row's scale and squared length. `mean_stored` is a guess of a row's entries.
    """

    start: int
    starts: Tensor
    columns: Tensor
    values: Tensor
    lengths: Tensor
    mean_stored: float

    @property
    def n_rows(self) -> int:
        return len(self.lengths)

    @property
    def stop(self) -> int:
        return self.start + self.n_rows

    @property
    def arguments(self) -> tuple[Tensor | int, ...]:
        return self.starts, self.columns, self.values, self.lengths, self.n_rows

    def measure(self, program: Program, n_features: int) -> None:
        """Write the `lengths`."""
        for part in self.launches(5 * self.mean_stored):
            n_groups = groups_of(program, part.n_rows)
            program.launch("measure_rows", n_groups, *part.arguments, n_features)

    def launches(self, row_nanoseconds: float, most: int = MAX_LENGTH) -> Iterator["SparseSlice"]:
        """Cut the rows into parts that are short enough for a launch."""
        device = self.values.device
        n_fitting = items_per_launch(device, row_nanoseconds, arithmetic="float64")
        step = min(n_fitting, most)
        for first in paced(device, range(0, self.n_rows, step), n_fitting):
            starts, lengths = self.starts[first:], self.lengths[first : first + step]
            yield self._replace(start=self.start + first, starts=starts, lengths=lengths)
