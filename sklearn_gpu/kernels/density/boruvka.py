"""A spanning tree of mutual reachability as it grows, and the steps of a round."""

from typing import NamedTuple

import numpy as np

from ...runtime import Tensor
from ..basic.metrics import Metric
from ..budget import Budget
from ..search.direct import Top
from ..sources import load_program
from .goals import Forest, Goal, Kind, edge_macros, launch_each, placed

_EDGE_WORDS, _RECORD_WORDS = 3, 7


class Edges(NamedTuple):
    """Pairs of rows, with the weights and the keys of their edges."""

    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray
    keys: np.ndarray


class GrowingTree:
    """The rows' components and records. `lists` has each row's nearest others, by key and index.

    Attributes
    ----------
    goal : Goal
        Finds rows' lightest edges.
    n_components : int
    """

    def __init__(
        self, lists: Top, cores: np.ndarray, metric: Metric, alpha: float, budget: Budget
    ) -> None:
        self._n_rows = self.n_components = n_rows = len(cores)
        self._budget = budget
        sources = (f"density/{name}.cl" for name in ("forest", "edges", "boruvka"))
        self._program = load_program(
            budget.device, *sources, group_size=None, **edge_macros(metric)
        )
        self._forest, bits = Forest.of(np.ones(n_rows, bool), budget), cores.view(np.int64)
        self._records = budget.result((n_rows, _RECORD_WORDS), "int64")
        self._winners, self._unsettled = (budget.result(n_rows, "int32") for _ in range(2))
        self._tree = budget.result((n_rows, _EDGE_WORDS), "int64")
        self._n_edges = placed(np.zeros(1, np.int32), budget)
        kind, given = Kind("lightest", metric), placed(bits, budget)
        self.goal = Goal(kind, self._forest, given, self._records, alpha)
        self._launch("start_records", *lists, *lists[0].shape, given, alpha, self._records)

    def _launch(self, kernel: str, *arguments: Tensor | float) -> None:
        launch_each(self._program, kernel, self._n_rows, *arguments)

    def _launch_on_components(self, kernel: str, *arguments: Tensor | float) -> None:
        self._launch(kernel, self._forest.components, self._n_rows, *arguments)

    def _launch_on(self, rows: np.ndarray, kernel: str, target: Tensor) -> None:
        if len(rows):
            numbers = placed(rows.astype(np.int32), self._budget)
            launch_each(self._program, kernel, len(rows), numbers, len(rows), target)

    def start_round(self) -> None:
        self._forest.rename()
        self._launch_on_components("start_round", self._records, self._winners)

    def unsettled(self, slack: float) -> np.ndarray:
        """Return the component of each row that may beat its component's best edge, and else -1."""
        self._launch_on_components("elect", self._records, self._winners)
        written = self._records, self._unsettled
        self._launch_on_components("find_unsettled", self._winners, slack, *written)
        return self._unsettled.numpy()

    def join(self, searched: np.ndarray, postponed: np.ndarray) -> None:
        """Add each component's lightest edge, but for those whose unsettled rows must wait."""
        if len(searched):
            self._launch_on(searched, "raise_floors", self._records)
            self._launch_on_components("elect", self._records, self._winners)
        self._launch_on(postponed, "postpone", self._winners)
        written = self._forest.parents, self._tree, self._n_edges
        self._launch("join", self._winners, self._n_rows, self._records, *written)
        self.n_components = self._n_rows - int(self._n_edges.numpy()[0])

    def edges(self) -> Edges:
        """Return the finished tree's edges, lower end first, in no repeatable order."""
        weights, keys, ends = self._tree[1:].numpy().T
        return Edges(ends >> 32, ends & 0xFFFFFFFF, weights.view("f8"), keys.view("f8"))
