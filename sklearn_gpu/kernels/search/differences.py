"""A CPU's search by rough distances, whose error is a share of the distance itself."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ...runtime.narrow import wide_dtype
from ...runtime.threads import within_thread_limit
from ..basic.direction import KEY_SOURCES, key_blur
from ..basic.topk import make_ragged_topk_kernel
from ..budget import Budget
from ..factory import kernel_factory
from ..pacing import items_per_launch, screening_time
from ..screen.pack import scattering_step
from ..sources import load_program
from ..tuning import ceil_div, groups_for, round_up
from ..workspace import Workspace
from .direct import Top

_RUN = 60  # Whole tiles of either height, in one word of flags.
_MOST_PANELS = 8
_QUERY_BYTES_IN_L2 = 192 * 2**10
_TASKS_PER_CORE = 4
_ROWS_PER_NEIGHBOUR = 256  # In a part, which re-scores several rows for each neighbour.


def panel_bytes(device: Device, n_features: int) -> int:
    """Return what a panel of queries takes: two vector registers for each feature."""
    return 2 * 4 * min(16, max(4, device.vector_width)) * n_features


@kernel_factory
def make_difference_search_kernel(
    x_shape: Shape,
    y_shape: Shape,
    dtype: np.dtype,
    y_dtype: np.dtype,
    k: int,
    directions: int = 0,
    *,
    budget: Budget,
) -> Callable[[Tensor, Tensor, Top], None]:
    """Return ``f(x, y, top)``, which writes the keys and indices of the k nearest."""
    device, n_features = budget.device, x_shape[1]
    real = np.result_type(wide_dtype(dtype), wide_dtype(y_dtype))
    panel = panel_bytes(device, 1) // real.itemsize
    program = load_program(
        device,
        *(*KEY_SOURCES, "basic/topk_keys.cl", "basic/heap.cl"),
        *(
            "basic/hash_vector.cl",
            "search/copies_vector.cl",
            "search/differences_vector.cl",
        ),
        x_t=dtype,
        y_t=y_dtype,
        real_t=real,
        flag_t=np.dtype(f"i{real.itemsize}"),
        value_t="double",
        key_t="ulong",
        IS_FLOAT=1,
        LARGEST=0,
        LANES=panel // 2,
        TILE=6 if device.vector_width >= 16 else 5,
        RUN=_RUN,
        DIRECTIONS=directions,
        MOST_PANELS=_MOST_PANELS,
    )
    rounding_of_points = 4 * float(np.finfo(real).epsneg)
    blur = key_blur(directions, n_features) + rounding_of_points
    in_cache = _QUERY_BYTES_IN_L2 // panel_bytes(device, max(1, n_features))
    panels_per_task = min(_MOST_PANELS, max(1, in_cache))
    block, n_tasks = panels_per_task * panel, _TASKS_PER_CORE * device.compute_units
    n_heaps = max(x_shape[0], budget.rows_per_slice(min(x_shape[0], block) * n_tasks, 12 * k))
    select = make_ragged_topk_kernel((x_shape[0], k), "float64", k, device=device)
    workspace = Workspace(
        budget,
        panels=(round_up(x_shape[0], panel) * n_features, real),
        needed=(ceil_div(y_shape[0], _RUN), "int64"),
        distances=(n_heaps * k, "float64"),
        indices=(n_heaps * k, "int32"),
    )

    def search_part(x: Tensor, y: Tensor, needed: Tensor, top: Top) -> None:
        work, n_blocks = workspace.get(), ceil_div(len(x), block)
        most_parts = min(n_heaps // len(x), len(y) // (_ROWS_PER_NEIGHBOUR * k))
        n_parts = max(1, min(ceil_div(n_tasks, n_blocks), most_parts))
        n_groups = groups_for(device, len(x), block)
        program.launch("transpose_queries", n_groups, x, *x.shape, work.panels)
        found = [
            heaps[: len(x) * n_parts * k].reshape((len(x), n_parts * k))
            for heaps in (work.distances, work.indices)
        ]
        program.launch(
            "search_differences",
            within_thread_limit(device, n_blocks * n_parts),
            *(x, len(x), work.panels, panels_per_task, y, *y.shape),
            *(needed, scattering_step(ceil_div(len(y), _RUN)), n_parts, k, blur, *found),
        )
        select(*found, None, top)

    def search(x: Tensor, y: Tensor, top: Top) -> None:
        needed = workspace.get().needed
        n_groups = groups_for(device, min(device.compute_units, ceil_div(len(y), 4096)))
        program.launch("flag_needed_rows", n_groups, y, *y.shape, k, needed)
        step = items_per_launch(device, real.itemsize / 2 * screening_time(*y.shape), panel)
        for start in range(0, len(x), step):
            part = slice(start, start + step)
            search_part(x[part], y, needed, (top[0][part], top[1][part]))

    return search
