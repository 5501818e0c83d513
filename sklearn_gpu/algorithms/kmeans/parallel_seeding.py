"""k-means‖: a few passes draw more candidates than centres, and these are clustered.

For few centres that is the best of some runs of k-means. For many, k-means++ would take a step for
each. So candidates are merged by Ward's cost, along the cheapest edges of a graph of neighbours.
"""

import math
from contextlib import suppress
from functools import partial
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...kernels.basic.extent import MAX_MAGNITUDE
from ...kernels.budget import Budget
from ...kernels.kmeans.race import mix_rows
from ...kernels.kmeans.sphere import put_on_sphere
from ...kernels.tuning import ceil_div, power_of_two_above
from ...runtime import Device, OutOfMemoryError, Tensor
from ..plan import PLANNER
from ..rows.matrix import Converted, Matrix, is_sparse
from ..rows.output import Array
from ..search.index import Index
from ..search.nearest import find_neighbours
from .dataset import CheckedRows, Dataset
from .lloyd import start_run
from .problems import Problems, fit_problems
from .race import DeviceRace
from .run import Run
from .seeding import Draws
from .sparse.rows import columns_of
from .sphere import on_sphere
from .weights import GivenWeights

_ROUNDS = 4
_PER_CENTRE, _FEWEST = 0.5, 64  # Candidates in each round.
_MANY_CENTRES, _RUNS, _ITERATIONS = 48, 4, 20
_NEIGHBOURS = 4
_CHEAP = 1.5
_LEAST_SHARE, _GREATEST_SHARE = 0.08, 0.5  # Of the rows, that one graph merges.
_NEARLY_ALL, _GRAPHS_IF_SHORT = 0.98, 8
_BITS_PAST_FLOAT64 = 10  # Without them, the bits of a cost make an integer that float64 holds.


class Candidates(Protocol):
    """Rows that candidates are drawn from: on a device, or on a cluster."""

    def draw(self, n: int) -> np.ndarray:
        """Add up to n candidates, and return an array of them, or of their row numbers.

        There are fewer if no more have a chance.
        """

    def totals(self) -> np.ndarray:
        """Return the weight of the rows that are nearest to each."""


def _per_round(n_clusters: int) -> int:
    return _FEWEST + int(_PER_CENTRE * n_clusters)


def draw_candidates(rows: Candidates, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Return distinct rows and their weights: `n_clusters` or more, if there are so many."""
    n = _per_round(n_clusters)
    drawn = [rows.draw(n)]
    while drawn[-1].shape[0] and len(drawn) < _ROUNDS:
        drawn.append(rows.draw(n))
    # Copies of one row may have taken most of the draws. On the sphere, rounding can leave the rows
    # that were drawn a chance, so a round that finds nothing new is the last.
    totals, n_before = rows.totals(), 0
    while n_before < (n_found := int(np.count_nonzero(totals))) < n_clusters:
        drawn.append(rows.draw(n))
        totals, n_before = rows.totals(), n_found
    candidates, owns = np.concatenate(drawn), totals > 0
    return candidates if owns.all() else candidates[owns], totals[owns].astype(np.float64)


def _spanning_tree(
    distances: np.ndarray, others: np.ndarray, weights: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the cheapest forest of neighbours, and the root of each edge's cost by Ward."""
    n_rows, k = others.shape
    with np.errstate(under="ignore"):
        costs = (distances / np.sqrt(1 / weights[:, None] + 1 / weights[others])).ravel()
    # Each edge's number replaces its cost's last bits, so that SciPy has no ties to break.
    numbers, mask = np.arange(1, len(costs) + 1), power_of_two_above(len(costs) + 1) - 1
    keys = costs.view(np.int64) >> _BITS_PAST_FLOAT64 & ~mask | numbers
    edges = others.ravel().astype(np.int32), k * np.arange(n_rows + 1, dtype=np.int32)
    graph = sparse.csr_array((keys.astype(np.float64), *edges), (n_rows, n_rows))
    tree = csgraph.minimum_spanning_tree(graph, overwrite=True)
    return tree, costs[(tree.data.astype(np.int64) & mask) - 1]


def _groups(rows: Array, weights: np.ndarray, excess: int, device: Device) -> np.ndarray:
    """Return each row's group, after up to `excess` of the cheapest merges."""
    index = Index(rows, device, algorithm="brute", planner=(planner := PLANNER.quiet()))
    found = find_neighbours(index, None, min(_NEIGHBOURS, len(rows) - 1), planner)
    distances, others = map(np.asarray, found)
    tree, costs = _spanning_tree(distances, others, weights)
    order = np.argsort(tree.data)
    # Merges that don't see each other make chains. Those are long only in few dimensions, where a
    # row's first neighbour is much nearer than its last.
    evenness = np.median(distances[:, 0] / distances[:, -1].clip(min=np.finfo(float).tiny))
    share = _LEAST_SHARE + (_GREATEST_SHARE - _LEAST_SHARE) * evenness * evenness * evenness
    # The graph may lack one in five of the merges that a distant group needs within itself. So the
    # last fifth waits for the next graph, unless it costs about as little.
    n_most = min(max(1, int(share * len(rows))), excess)
    n_sure = min(n_most, math.ceil(excess * _NEIGHBOURS / (_NEIGHBOURS + 1)))
    is_cheap = costs[order[n_most - 1]] <= _CHEAP * costs[order[n_sure - 1]]
    tree.data[order[n_most if is_cheap else n_sure :]] = 0
    tree.eliminate_zeros()
    return csgraph.connected_components(tree, directed=False)[1]


def _means(rows: Array, groups: np.ndarray, shares: np.ndarray) -> Array:
    """Add up each group's rows times their shares. A tensor and an array give the same bits."""
    greatest = min(MAX_MAGNITUDE, float(np.finfo(rows.dtype).max))
    members = sparse.csc_array((np.ones_like(shares), groups, np.arange(len(rows) + 1))).tocsr()
    if isinstance(rows, Tensor):
        with suppress(OutOfMemoryError):
            return mix_rows(members, shares, rows, greatest, Budget.of(rows.device))
    with np.errstate(under="ignore"):  # On Arm, SciPy would fuse these products with their sums.
        means = members @ (shares[:, None] * np.asarray(rows))
    return means.clip(-greatest, greatest, out=means)


def _merged(rows: Array, weights: np.ndarray, n_clusters: int, device: Device) -> Array:
    """Return the means of `n_clusters` groups of the rows. If there are fewer, some repeat."""
    # If the draws ran out of rows, clusters are so small that Lloyd's algorithm can't undo a chain.
    is_short = len(rows) < _NEARLY_ALL * _ROUNDS * _per_round(n_clusters)
    n_per_graph = ceil_div(len(rows) - n_clusters, _GRAPHS_IF_SHORT if is_short else 1)
    while (excess := len(rows) - n_clusters) > 0:
        groups = _groups(rows, weights, min(excess, n_per_graph), device)
        totals = np.bincount(groups, weights)
        shares = (weights / totals[groups]).astype(rows.dtype)
        rows, weights = _means(rows, groups, shares), totals
    return rows if excess == 0 else np.asarray(rows)[np.arange(n_clusters) % len(rows)]


def clustered(
    rows: Array, weights: np.ndarray, n_clusters: int, seed: int, device: Device
) -> Array:
    """Return the centres of weighted candidates. They may be a tensor if those are."""
    if n_clusters >= min(len(rows), _MANY_CENTRES):
        return _merged(rows, weights, n_clusters, device)
    random_state = np.random.RandomState(seed)
    starts = [Draws.of(n_clusters, random_state) for _ in range(_RUNS)]
    copies, each = (
        np.broadcast_to(one, (_RUNS, *one.shape)) for one in (np.asarray(rows), weights)
    )
    problems = Problems(Converted(copies), GivenWeights(each), device)
    runs = fit_problems(problems, n_clusters, starts, _ITERATIONS, 0, PLANNER.quiet())
    return np.asarray(runs.centres[int(runs.inertia.argmin())])


class _OnDevice:
    def __init__(self, data: Dataset, seed: int) -> None:
        (n_rows, n_features), self._data = data.rows.shape, data
        weighing = data.weights.on_host, data.weights.extent
        self._race = DeviceRace([range(n_rows)], n_features, data.point_extent, *weighing, seed)
        self.totals = self._race.totals

    def _add(self, row_numbers: np.ndarray) -> None:
        candidates, n = self._data.taken_rows(row_numbers), len(row_numbers)
        run = start_run(self._data, candidates, iterates=False)
        run.assign(counts_rows=False)
        if isinstance(run, Run):
            self._race.add_tensors(n, run.labels, run.own_keys(), self._data.budget)
        else:
            self._race.add(n, run.labels.numpy(), run.own_distances())

    def draw(self, n: int) -> np.ndarray:
        if len(row_numbers := self._race.leaders(n)):
            self._data.within_memory(partial(self._add, row_numbers), len(row_numbers))
        return row_numbers


def new_seed(random_state: np.random.RandomState) -> int:
    return int(random_state.randint(2**32, dtype=np.uint32))


def parallel_seeds(data: Dataset, n_clusters: int, seed: int) -> Matrix:
    """Return initial centres."""
    row_numbers, weights = draw_candidates(_OnDevice(data, seed), n_clusters)
    if isinstance(rows := data.taken_rows(row_numbers), CheckedRows):
        points = put_on_sphere(rows.values) if data.directions else rows.values
        return clustered(points, weights, n_clusters, seed, data.device)
    columns = columns_of(rows) if is_sparse(rows) else None
    rows = np.asarray(columns.narrowed(rows) if columns else rows)
    rows = on_sphere(rows) if data.directions else rows
    centres = np.asarray(clustered(rows, weights, n_clusters, seed, data.device))
    return columns.widened(centres) if columns else centres
