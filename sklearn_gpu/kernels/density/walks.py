"""Running a goal on a tree."""

from functools import lru_cache

import numpy as np

from ...runtime import Device, Program
from ...runtime.progress import keep_alive
from ..basic.metrics import Metric
from ..budget import Budget
from ..factory import MAX_LENGTH
from ..pacing import items_per_launch, measuring_time
from ..spatial.search import walking_program
from ..spatial.tree import Layout, Tree
from ..tuning import ceil_div, groups_for, tuning_for
from .goals import COUNT, Goal, Kind, launch_each, placed

_BATCHES = {"vector": 16, "tiled": 1}
_THIN = 256  # Rows for each query, in a sample whose walks may each cross a whole dense region.
_STEP_PAIRS = 96  # As long as a step, which also visits its rows and judges its boxes.


@lru_cache(maxsize=64)
def _program(
    device: Device, kind: Kind, dtype: np.dtype, metric: Metric, layout: Layout, leaf_source: str
) -> Program:
    tree = device, (dtype, dtype), kind.metric or metric.of_keys, layout, leaf_source
    macros = {name: text for name, text in kind.macros().items() if name != "DISTANCE_OF_KEY"}
    paths = *kind.sources, "density/walks.cl"
    return walking_program(*tree, *paths, ADDS_BOXES=int(kind == COUNT), **macros)


class TreeVisits:
    """The visits of a tree by its own rows.

    Attributes
    ----------
    order : ndarray
        The rows' numbers, by their places in the tree.
    """

    def __init__(self, tree: Tree, metric: Metric, budget: Budget) -> None:
        self._tree, self._metric, self._budget = tree, metric, budget
        self.order = tree.numbers.numpy().ravel()[: len(tree.rows)]
        n_boxes = tree.first_rows.size
        self._boxes = budget.empty((n_boxes, 2), "int32"), budget.empty(n_boxes, "int64")

    def _describe_boxes(self, program: Program, goal: Goal) -> None:
        """Go from the leaves up. The boxes of each height lie before those of the last."""
        tree, (leaf, fan) = self._tree, self._tree.layout
        n_members, first_member = len(tree.rows), tree.first_rows.size
        for height in range(tree.height):
            n_children = ceil_div(n_members, fan if height else leaf)
            first_box = first_member - ceil_div(n_children, fan) * fan
            rows = goal.forest.components, goal.given, tree.numbers, height == 0
            members = n_members, first_member, first_box
            launch_each(program, "describe_boxes", n_members, *rows, *members, *self._boxes)
            n_members, first_member = n_children, first_box

    def __call__(self, goal: Goal, places: np.ndarray) -> int:
        """Have the rows at these places walk. Return how many leaves and nodes they measured.

        A walk's length can't be foreseen, so each launch stops at a quota, and lets Ctrl-C through.
        """
        tree, budget, device = self._tree, self._budget, self._budget.device
        source = tree.layout, tree.leaf_source
        program = _program(device, goal.kind, tree.rows.dtype, self._metric, *source)
        self._describe_boxes(program, goal)
        n_queries, batch = len(places), _BATCHES[tuning_for(device).form]
        n_groups = groups_for(device, n_queries, program.group_size)
        if device.kind == "cpu" and n_queries * _THIN <= len(tree.rows):
            n_groups = min(n_groups, device.compute_units)  # Each group takes at least one walk.
        n_items = groups_for(device, MAX_LENGTH) * program.group_size
        calls_pow = self._metric.calls_functions and self._metric.p != 2  # Sines count as steps.
        step_time = measuring_time(_STEP_PAIRS, tree.rows.shape[1], calls_pow)
        most_steps = items_per_launch(device, n_items * step_time, arithmetic="float64")
        queries = placed(places.astype(np.int32), budget), n_queries, batch, most_steps
        progress, n_taken, n_steps = placed(np.zeros(2, np.int64), budget), 0, 0
        while n_taken < n_queries:
            arguments = *goal.arguments, *queries, progress, *tree.arguments, *self._boxes
            program.launch("visit_tree", n_groups, *arguments)
            n_taken, n_steps = progress.numpy().tolist()
            keep_alive()
        return n_steps
