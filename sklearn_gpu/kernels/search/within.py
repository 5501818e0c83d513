"""Selecting, on the device, the rows that lie within each query's radius."""

from collections.abc import Callable

import numpy as np

from ...runtime import Tensor
from ...runtime.layout import Shape
from ..basic.metrics import Metric
from ..budget import Budget
from ..factory import kernel_factory
from ..sources import load_program
from ..tuning import ceil_div, groups_for, tuning_for
from ..workspace import Workspace
from .balls import Balls, Lists

_SEGMENTS = {"vector": 2048, "tiled": 128}


@kernel_factory
def make_within_kernel(
    shape: Shape, dtype: np.dtype, metric: Metric, *, budget: Budget
) -> Callable[..., Lists]:
    """Return ``f(keys, balls, first_row, lists=None)``, for up to ``shape[0]`` rows of keys.

    Column j stands for row ``first_row + j``, unless `lists` gives ``(ids, lengths)``.
    """
    device = budget.device
    segment = _SEGMENTS[tuning_for(device).form]
    program = load_program(
        device,
        "search/within.cl",
        key_t=dtype,
        SEGMENT=segment,
        DISTANCE_OF_KEY=metric.distance_of_key,
    )
    n_segments, size = ceil_div(shape[1], segment), shape[0] * shape[1]
    workspace = Workspace(
        budget,
        radii=(shape[0], "f8"),
        own_rows=(shape[0], "i8"),
        tallies=(shape[0] * n_segments + 1, "i8"),
        distances=(size, "f8"),
        indices=(size, "i8"),
        unused=(1, "i4"),
    )

    def within(
        keys: Tensor, balls: Balls, first_row: int, lists: tuple[Tensor, Tensor] | None = None
    ) -> Lists:
        work, n_queries, n_tasks = workspace.get(), len(keys), len(keys) * n_segments
        work.radii[:n_queries].upload(balls.radii)
        work.own_rows[:n_queries].upload(balls.own_rows)

        def launch(copies: bool) -> None:
            program.launch(
                "select_within",
                groups_for(device, n_tasks, program.group_size),
                *(keys, *keys.shape, lists is not None, *(lists or [work.unused] * 2), first_row),
                *(work.radii, work.own_rows, copies, work.tallies, work.distances, work.indices),
            )

        launch(copies=False)
        offsets = np.concatenate([[0], np.cumsum(work.tallies[:n_tasks].numpy())])
        work.tallies[: n_tasks + 1].upload(offsets)
        launch(copies=True)
        distances, indices = (t[: offsets[-1]].numpy() for t in (work.distances, work.indices))
        return Lists(balls.queries, offsets[::n_segments], distances, indices)

    return within
