"""The minimum spanning tree of mutual reachability, by Boruvka's rounds."""

from functools import partial

import numpy as np
from scipy.sparse import coo_array, csgraph

from ...kernels.basic.metrics import Metric
from ...kernels.density.boruvka import Edges, GrowingTree
from ...runtime import Device
from ...runtime.progress import Progress, tracked
from ..plan import PLANNER, Planner
from ..rows import Matrix
from ..search import find_neighbours
from .lists import NearestLists
from .prim import as_prim_finds
from .scans import Pairs, Scan

_MOST_FOUND_AT_ONCE = {"cpu": 2**21, "gpu": 2**25}
_COSTLY = 8  # Times the median component's unsettled rows.


def _core_keys(pairs: Pairs, lists: NearestLists, min_samples: int) -> np.ndarray:
    """Return each row's key to its `min_samples`-th nearest, where it is itself the first."""
    if min_samples == 1:
        return np.zeros(pairs.n_rows)
    if min_samples - 1 <= lists.top[0].shape[1]:
        return lists.keys_at(min_samples - 2)
    index, keys = pairs.index, np.empty(pairs.n_rows)
    step = max(1, _MOST_FOUND_AT_ONCE[index.device.kind] // max(min_samples, index.width))
    for first in tracked(range(0, pairs.n_rows, step), "Core distances", "slices"):
        part = slice(first, first + step)
        found, _ = find_neighbours(index, index.X[part], min_samples, pairs.planner.quiet())
        keys[part] = np.asarray(found[:, -1])
    return keys


def _postponed(unsettled: np.ndarray, n_components: int) -> np.ndarray:
    """Return the components that don't search in this round. At least half of all do, or needn't.

    Others will join a costly one, and its lists may then settle it. One never has to search.
    """
    costs = np.bincount(unsettled)
    roots = np.flatnonzero(costs)
    n_settled, costs = n_components - len(roots), costs[roots]
    if n_settled >= len(roots):
        return roots
    middle = (n_components - 1) // 2 - n_settled
    is_costly = costs > _COSTLY * np.partition(costs, middle)[middle]
    is_costly[costs.argmax()] = True
    return roots[is_costly]


def _slack(n_features: int) -> float:
    """Return how much farther than it must a row looks: far enough for 20 times the volume."""
    return 1 + 3 / min(n_features, 16)


def _grow(lists: NearestLists, cores: np.ndarray, alpha: float, slack: float, scan: Scan) -> Edges:
    tree = GrowingTree(lists.top, cores, lists.metric, alpha, scan.budget)
    is_original = ~lists.are_copies()
    with Progress("Spanning", len(cores) - 1, "edges") as progress:
        while (n_components := tree.n_components) > 1:
            tree.start_round()
            lists.visit(tree.goal)
            unsettled = tree.unsettled(slack)
            is_query = (unsettled >= 0) & is_original
            postponed = _postponed(unsettled[is_query], n_components)
            waits = np.zeros(len(cores), bool)
            waits[postponed] = True
            is_query[is_query] = ~waits[unsettled[is_query]]
            tree.join(scan.run(tree.goal, is_query), postponed)
            assert tree.n_components < n_components
            progress.advance(n_components - tree.n_components)
    return tree.edges()


def _rising(edges: Edges) -> np.ndarray:
    """Return the order of ``edges.cl``. Only ties pay for a sort by several keys, which is slow."""
    order = edges.weights.argsort()
    weights = edges.weights[order]
    is_repeat = weights[1:] == weights[:-1]
    places = np.flatnonzero(np.append(is_repeat, False) | np.append(False, is_repeat))
    tied = order[places]
    ends = edges.first[tied] << 32 | edges.second[tied]
    order[places] = tied[np.lexsort((ends, edges.keys[tied], weights[places]))]
    return order


def _in_order(edges: Edges) -> Edges:
    """Sort the edges, and point them away from row 0.

    Prim's algorithm gives those directions, and scikit-learn's labels are numbered by them.
    """
    n_rows, ends = len(edges.first) + 1, tuple(end.astype(np.int32) for end in edges[:2])
    graph = coo_array((np.ones(n_rows - 1), ends), (n_rows, n_rows)).tocsr()
    _, sources = csgraph.breadth_first_order(graph, 0, directed=False)
    order = _rising(edges)
    targets = np.where(sources[ends[1]] == ends[0], ends[1], ends[0])[order]
    return Edges(sources[targets], targets, edges.weights[order], edges.keys[order])


def spanning_tree(
    X: Matrix,
    device: Device,
    metric: Metric,
    min_samples: int,
    alpha: float = 1.0,
    algorithm: str = "auto",
    planner: Planner = PLANNER,
    follows_prim: bool = False,
) -> Edges:
    """Return the tree's edges by rising weight, for two rows or more, and `min_samples` at least.

    An edge weighs the greatest of its rows' core distances and their distance over `alpha`. With
    `follows_prim`, tied edges are chosen as Prim's algorithm would, and all come in its order.
    """
    pairs = Pairs("hdbscan", X, device, metric, min_samples, algorithm, planner)
    pairs.plan()
    lists = pairs.lists()
    if metric.name == "correlation" and np.isnan(metric.distances_of(lists.keys_at(0))).any():
        raise ValueError("A constant row has no correlation distance, so no tree can reach it.")
    cores = pairs.metric.distances_of(_core_keys(pairs, lists, min_samples))
    edges = pairs.run(partial(_grow, lists, cores, alpha, _slack(X.shape[1])))
    return as_prim_finds(edges, lists, cores, alpha) if follows_prim else _in_order(edges)
