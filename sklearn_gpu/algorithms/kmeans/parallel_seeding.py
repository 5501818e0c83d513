"""k-means‖: a few passes draw more candidates than centres, and these are merged.

Merging goes by Ward's cost, along the cheapest edges of a graph of neighbours. Unlike k-means++ on
the candidates, it takes a few searches for any number of centres.
"""

import math
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...kernels.basic.extent import MAX_MAGNITUDE
from ...runtime import Device
from ..plan import PLANNER
from ..search.index import Index
from ..search.nearest import find_neighbours
from .dataset import Dataset
from .lloyd import start_run
from .race import Race, greatest_positions
from .sphere import on_sphere

_ROUNDS = 5
_PER_CENTRE, _FEWEST = 0.5, 64  # Candidates in each round.
_NEIGHBOURS = 4


class Candidates(Protocol):
    """Rows that candidates are drawn from: on a device, or on a cluster."""

    def draw(self, n: int) -> np.ndarray:
        """Add up to n candidates, and return them. There are fewer if no more have a chance."""

    def totals(self) -> np.ndarray:
        """Return the weight of the rows that are nearest to each."""


def draw_candidates(rows: Candidates, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Return distinct rows and their weights: `n_clusters` or more, if there are so many."""
    n = _FEWEST + int(_PER_CENTRE * n_clusters)
    drawn = [rows.draw(n)]
    while len(drawn[-1]) and len(drawn) < _ROUNDS:
        drawn.append(rows.draw(n))
    # Copies of one row may have taken most of the draws.
    while np.count_nonzero(totals := rows.totals()) < n_clusters and len(drawn[-1]):
        drawn.append(rows.draw(n))
    return np.concatenate(drawn)[totals > 0], totals[totals > 0].astype(np.float64)


def _groups(rows: np.ndarray, weights: np.ndarray, n_merges: int, device: Device) -> np.ndarray:
    """Return each row's group, after that many of the cheapest merges of neighbours."""
    n_rows, planner = len(rows), PLANNER.quiet()
    k, index = min(_NEIGHBOURS, n_rows - 1), Index(rows, device, algorithm="brute", planner=planner)
    distances, others = find_neighbours(index, None, k, planner)
    with np.errstate(under="ignore"):
        costs = distances / np.sqrt(1 / weights[:, None] + 1 / weights[others])
    ranks = np.empty(costs.size)  # They have no ties, which SciPy might break otherwise elsewhere.
    ranks[np.argsort(costs, axis=None, kind="stable")] = np.arange(1, costs.size + 1)
    edges = others.ravel().astype(np.int32), k * np.arange(n_rows + 1, dtype=np.int32)
    graph = sparse.csr_array((ranks, *edges), (n_rows, n_rows))
    tree = csgraph.minimum_spanning_tree(graph, overwrite=True)
    tree.data[tree.data > np.partition(tree.data, n_merges - 1)[n_merges - 1]] = 0
    tree.eliminate_zeros()
    return csgraph.connected_components(tree, directed=False)[1]


def merged(rows: np.ndarray, weights: np.ndarray, n_clusters: int, device: Device) -> np.ndarray:
    """Return the means of `n_clusters` groups of the rows. If there are fewer, some repeat."""
    greatest = min(MAX_MAGNITUDE, float(np.finfo(rows.dtype).max))
    while (excess := len(rows) - n_clusters) > 0:
        # The graph may lack one in five of the merges that a distant group needs within itself.
        n_merges = min(len(rows) // 3 or 1, math.ceil(excess * _NEIGHBOURS / (_NEIGHBOURS + 1)))
        groups = _groups(rows, weights, n_merges, device)
        totals = np.bincount(groups, weights)
        shares = (weights / totals[groups]).astype(rows.dtype), groups, np.arange(len(rows) + 1)
        rows, weights = (sparse.csc_array(shares) @ rows).clip(-greatest, greatest), totals
    return rows[np.arange(n_clusters) % len(rows)]


class _OnDevice:
    def __init__(self, data: Dataset, seed: int) -> None:
        (n_rows, n_features), self._data = data.rows.shape, data
        weighing = data.weights, data.weight_extent
        self._race = Race([range(n_rows)], n_features, data.point_extent, *weighing, seed)
        self.totals = self._race.totals

    def _nearest(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        run = start_run(self._data, candidates, iterates=False)
        run.assign(counts_rows=False)
        return run.labels.numpy(), run.own_distances()

    def draw(self, n: int) -> np.ndarray:
        positions = greatest_positions(scores := self._race.scores(), n)
        candidates = self._data.rows.host_rows(positions[scores[positions] > 0])
        if n := len(candidates):
            self._race.add(n, *self._data.within_memory(lambda: self._nearest(candidates), n))
        return candidates


def new_seed(random_state: np.random.RandomState) -> int:
    return int(random_state.randint(2**32, dtype=np.uint32))


def parallel_seeds(data: Dataset, n_clusters: int, seed: int) -> np.ndarray:
    """Return initial centres."""
    rows, weights = draw_candidates(_OnDevice(data, seed), n_clusters)
    return merged(on_sphere(rows) if data.directions else rows, weights, n_clusters, data.device)
