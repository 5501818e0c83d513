"""The look at a sample of the rows, which a plan asks for before it picks their codec."""

import numpy as np

from ...kernels.basic.direction import points_of
from ...kernels.basic.metrics import Metric
from ...kernels.blocks.look import Look, Structure, look_at
from ...kernels.blocks.trial import fastest_form
from ...kernels.islands.look import has_islands
from ...kernels.screen.frame import sample_positions
from ...kernels.screen.screens import screen_for
from ..plan import Facts
from ..rows import Rows


def looked_at(rows: Rows, metric: Metric, facts: Facts) -> tuple[Facts, Look | None]:
    """Return the facts with what the look showed, and what a CPU's blocks are fitted to."""

    def take(n_rows: int | None = None) -> np.ndarray:
        return points_of(rows.host_rows(sample_positions(*rows.shape, n_rows)), metric.directions)

    if screen_for(rows.device).form != "vector":
        is_clustered = has_islands(take(), 1.0 if metric.directions else facts.greatest)
        return facts._replace(structure=Structure(is_clustered=is_clustered)), None
    look = look_at(take, rows.shape, rows.budget.slice_bytes() // 16)
    return facts._replace(structure=look.structure, byte_form=fastest_form(rows.device)), look
