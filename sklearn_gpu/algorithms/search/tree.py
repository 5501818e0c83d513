"""An index's tree of boxes, built when a plan wants it, and the trials that plans ask for."""

import numpy as np

from ...kernels.basic.metrics import Metric
from ...kernels.search.balls import Balls
from ...kernels.spatial.search import TreeSearch
from ...kernels.spatial.tree import Tree, build_tree
from ...runtime import Tensor
from ..plan import Facts, Job
from ..plan.search import costs_of
from ..plan.tree import TRIED_QUERIES, USUAL_BALL, sample_sizes, steps_on_trial
from ..rows import Matrix, Placement, Rows


def _spread(size: int, n_wanted: int) -> np.ndarray:
    """Return numbers below `size`, evenly spread but in no step that data could share."""
    if size <= n_wanted:
        return np.arange(size)
    return np.sort((np.arange(n_wanted) * 0.6180339887498949 % 1 * size).astype(np.int64))


def _radius(balls: Balls | None) -> float:
    return 0.0 if balls is None else float(balls.radii.max())


class LazyTree:
    """The tree of rows that are one segment, and what searches have shown of it."""

    def __init__(self, rows: Rows, metric: Metric) -> None:
        self._rows, self._metric, self._budget = rows, metric, rows.budget
        self._tree: Tree | None = None
        self._forgone = 0.0
        self._has_few_dimensions: bool | None = None
        # By k: the last one's radius and steps, and what had been forgone before it.
        self._trials: dict[int, tuple[float, float, float]] = {}

    def facts(self, others: Facts, k: int, balls: Balls | None) -> Facts:
        radius, steps, before = self._trials.get(k, (None, None, 0.0))
        return others._replace(
            has_tree=self._tree is not None,
            forgone=self._forgone - before,
            has_few_dimensions=self._has_few_dimensions,
            steps=steps if steps and radius == _radius(balls) else None,
        )

    def forgo(self, nanoseconds: float) -> None:
        self._forgone += nanoseconds

    def build(self) -> None:
        (segment,) = self._rows.kept
        self._tree = build_tree(segment.rows, self._budget, self._metric)

    @property
    def built(self) -> Tree:
        assert self._tree is not None
        return self._tree

    def search(self, x: Tensor, metric: Metric | None = None) -> TreeSearch:
        """The metric may be that of the keys, in place of the index's own."""
        return TreeSearch(self.built, x, metric or self._metric, self._budget)

    def _on_device(self, rows: Rows, numbers: np.ndarray) -> Tensor:
        values = np.ascontiguousarray(rows.host_rows(numbers))
        return Tensor.from_numpy(values, device=rows.device)

    def _queries(self, X: Matrix, numbers: np.ndarray) -> Tensor:
        return self._on_device(Rows(X, Placement(False, 1), self._budget), numbers)

    def try_sample(self, X: Matrix, job: Job, facts: Facts) -> None:
        """See whether queries skip much of a small tree, and so would skip more of the whole."""
        n_sampled, most_steps = sample_sizes(costs_of(job, self._budget, facts))
        sample = self._on_device(self._rows, _spread(self._rows.shape[0], n_sampled))
        x = self._queries(X, _spread(X.shape[0], TRIED_QUERIES))
        tree = build_tree(sample, self._budget, self._metric)
        search = TreeSearch(tree, x, self._metric, self._budget)
        steps = search.try_nearest(min(2, n_sampled), most_steps)
        self._has_few_dimensions = bool(steps.mean() < 0.8 * most_steps)

    def try_queries(self, X: Matrix, job: Job, facts: Facts, balls: Balls | None) -> None:
        """Count the steps that a few of the queries take."""
        costs, k = costs_of(job, self._budget, facts), job.k or USUAL_BALL
        numbers = _spread(X.shape[0], self._budget.rows_per_slice(TRIED_QUERIES, 16 * job.k))
        search, most_steps = self.search(self._queries(X, numbers)), steps_on_trial(job, costs)
        if balls is None:
            steps = search.try_nearest(k, most_steps)
        else:
            steps = search.try_within(balls.take(numbers), most_steps)
        # A query that gave up might have gone on for long, and outweigh many easy ones.
        unfinished = np.maximum(2 * steps, costs.usual_steps(k))
        mean = float(np.where(steps > most_steps, unfinished, steps).mean())
        self._trials[job.k] = _radius(balls), max(mean, 1.0), self._forgone
