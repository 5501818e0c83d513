"""What the sweeps share."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from ...kernels.basic.metrics import Metric
from ...kernels.budget import Budget
from ...kernels.codecs import Segment
from ...kernels.sweep.panels import PANELS, packer
from ...runtime.progress import Progress
from ..pairs import Kept, OneSegment, reduce_pairs
from ..plan import Facts, Job, Plan, Planner
from ..rows import Rows


class InOrder(OneSegment[Kept]):
    """Kernels take each segment straight into what is kept, so there is nothing to merge."""

    _progress: Progress

    @abstractmethod
    def launches(self, x: Segment, y: Segment, kept: Kept) -> Iterator[int]:
        """Pass a segment by the queries, and yield the number of pairs in each launch."""

    def insert(self, x: Segment, y: Segment, kept: Kept) -> Iterator[Kept]:
        for n_pairs in self.launches(x, y, kept):
            self._progress.advance(n_pairs)
        yield kept

    def run(self, queries: Rows, rows: Rows, label: str, per_pass: int | None = None) -> None:
        n_pairs = queries.shape[0] * rows.shape[0]
        with Progress(label, n_pairs, "pairs", rows.device) as self._progress:
            reduce_pairs(queries, rows, self, per_pass=per_pass)


def announced_plan(job: Job, budget: Budget, planner: Planner) -> Plan:
    plan = planner.decide(job, budget, Facts(budget.room(job.rows.most_bytes())))
    planner.announce(plan)
    return plan


def packed(rows: Rows, metric: Metric, origin: np.ndarray) -> Rows:
    return rows.encoded({PANELS: packer(rows.slice_shape, rows.dtype, metric, origin, rows.budget)})
