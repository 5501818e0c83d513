"""Lloyd's assignment: the exact search with k = 1, for many queries among few rows."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Program, Tensor
from ...runtime.layout import Shape
from ..basic.direction import KEY_SOURCES
from ..budget import Budget
from ..factory import CONFIGURED, MAX_LENGTH, kernel_factory
from ..pacing import items_per_launch, screening_time
from ..screen.pack import PackedRows
from ..screen.screens import Screen
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up
from ..workspace import Workspace
from .assign_tensor import tensor_assign
from .score_record import Assign, ScoreRecord, in_parts, optional, sizing

_SCRATCH_SHARE = 4  # To use every core, the scratch may take one part in so many of the memory.


def assign_program(
    dtype: np.dtype,
    centres_dtype: np.dtype,
    screen: Screen,
    directions: int,
    device: Device,
    entry: str = "kmeans/assign",
) -> Program:
    """The vector form's has the pruning kernels too, so that `fit` and `predict` compile once."""
    pruning = ("kmeans/drift", "kmeans/prune") if screen.form == "vector" else ()
    return load_program(
        device,
        *(*KEY_SOURCES, "screen/bound.cl", "kmeans/rough.cl", *screen.product_sources),
        *map(screen.source, ("kmeans/label", entry, *pruning)),
        x_t=dtype,
        y_t=centres_dtype,
        rough_t=np.result_type(dtype, centres_dtype),
        DIRECTIONS=directions,
        BOUND_LANES=max(1, screen.lanes // 2),
        **screen.macros(),
    )


@kernel_factory
def make_assign_kernel(
    centres_shape: Shape,
    dtype: np.dtype,
    centres_dtype: np.dtype,
    screen: Screen,
    directions: int = 0,
    *,
    budget: Budget,
) -> Assign:
    """Return ``f(rows, centres, labels, n_changed, record=None, n_measured=None)``.

    It overwrites the int32 labels, and adds to ``n_changed[0]`` how many of them changed. Only
    a GPU can keep a `record`, or add to the int64 `n_measured` the pairs that its screen left.
    """
    make = tensor_assign if screen.form == "tensor" else _fused_assign
    assign = make(centres_shape, dtype, centres_dtype, screen, directions, budget)
    row_time = screening_time(*centres_shape)
    step = items_per_launch(budget.device, row_time, screen.panel_rows, screen.arithmetic)
    return in_parts(assign, step, budget.device)


def _fused_assign(
    centres_shape: Shape,
    dtype: np.dtype,
    centres_dtype: np.dtype,
    screen: Screen,
    directions: int,
    budget: Budget,
) -> Assign:
    device = budget.device
    program = assign_program(dtype, centres_dtype, screen, directions, device)
    n_centres, n_features = centres_shape
    most_groups, scratch_size = MAX_LENGTH, 1
    if screen.form == "vector":
        per_group = round_up(n_centres, screen.tile_rows) * screen.panel_rows
        fitting = budget.rows_per_slice(MAX_LENGTH, 4 * per_group)
        wanted = _SCRATCH_SHARE * 4 * per_group * device.compute_units
        if wanted <= budget.room(wanted):
            fitting = max(fitting, device.compute_units)
        most_groups = groups_for(device, fitting)
        scratch_size = most_groups * per_group
    work = Workspace(budget, scratch=(scratch_size, "float32"), unread=(1, "int64"))

    def assign(
        rows: PackedRows,
        centres: PackedRows,
        labels: Tensor,
        n_changed: Tensor,
        record: ScoreRecord | None = None,
        n_measured: Tensor | None = None,
    ) -> None:
        scores, origins = (record.scores, record.origins) if record else (None, None)
        own = work.get()
        scratch, counter = own.scratch, own.unread if n_measured is None else n_measured
        recording = (
            *(*sizing(record, labels), scratch if scores is None else scores),
            *(record is None or record.rescores, *optional(origins, labels), counter),
        )
        program.launch(
            "assign",
            min(most_groups, ceil_div(len(labels), screen.panel_rows)),
            *(rows.rows, len(labels), *rows.scored, rows.residuals),
            *(centres.rows, n_centres, *centres.scored, *centres.errors),
            *(n_features, screen.n_words(n_features), scratch),
            *(recording if screen.form == "tiled" else ()),
            *(labels, n_changed),
        )

    return assign


@kernel_factory
def make_own_distances_kernel(
    dtype: np.dtype, centres_dtype: np.dtype, directions: int = 0, *, device: Device = CONFIGURED
) -> Callable[[Tensor, Tensor, Tensor, Tensor], None]:
    """Return ``f(rows, centres, labels, out)``: each row's key to its own centre."""
    paths = (*KEY_SOURCES, "basic/team_distance.cl", "kmeans/own_distances.cl")
    program = load_program(device, *paths, x_t=dtype, y_t=centres_dtype, DIRECTIONS=directions)

    def own_distances(rows: Tensor, centres: Tensor, labels: Tensor, out: Tensor) -> None:
        n_groups = groups_for(device, len(rows), 32)
        program.launch(
            "own_distances", n_groups, rows, len(rows), centres, rows.shape[1], labels, out
        )

    return own_distances
