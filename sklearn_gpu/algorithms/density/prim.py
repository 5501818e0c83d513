"""The spanning tree that scikit-learn's Prim's algorithm finds, of all that weigh the least.

An edge that ties with others weighs one of its rows' core distances, unless distances tie too. So
it is in that row's list of the nearest, and the lists with any one minimum tree hold all that Prim
can choose from. The walk is sequential, so it runs on the host.
"""

from heapq import heappop, heappush

import numpy as np

from ...kernels.density.boruvka import Edges
from .lists import NearestLists

_REACHED, _UNSEEN = -1, 2**63


def _with_ties(tree: Edges, lists: NearestLists, cores: np.ndarray, alpha: float) -> Edges:
    """Add the listed edges that weigh their rows' own core distances."""
    parts = [tree]
    for rank in range(lists.top[0].shape[1]):
        keys, others = lists.keys_at(rank), lists.indices_at(rank)
        with np.errstate(over="ignore", under="ignore"):
            is_within = lists.metric.distances_of(keys) / alpha <= cores
        if not is_within.any():
            break
        rows = np.flatnonzero(is_within & (cores[others] <= cores))
        parts.append(Edges(rows, others[rows], cores[rows], keys[rows]))
    return Edges(*map(np.concatenate, zip(*parts, strict=True)))


def _walk(graph: Edges, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows as they are reached from row 0, and the edge that reaches each.

    Of equally near rows the lowest is next, by the edge that first brought it so near.
    """
    ends = np.column_stack([graph.first, graph.second]).astype(np.int32).ravel()
    halves = ends.argsort()  # Edge e has the halves 2e and 2e + 1.
    starts = np.append(0, np.bincount(ends).cumsum()).data
    # The weights' bits have their order, and leave room above an infinite one.
    others, weights = ends[halves ^ 1].data, graph.weights.view(np.int64)[halves >> 1].data
    gaps, arrivals, reached, waiting = [_UNSEEN] * n_rows, [0] * n_rows, [], [(0, 0)]
    while waiting:
        _, row = heappop(waiting)
        if gaps[row] == _REACHED:
            continue
        gaps[row] = _REACHED
        reached.append(row)
        for half in range(starts[row], starts[row + 1]):
            if (weight := weights[half]) < gaps[other := others[half]]:
                gaps[other], arrivals[other] = weight, half
                heappush(waiting, (weight, other))
    rows = np.array(reached[1:])
    return rows, halves[np.array(arrivals)[rows]] >> 1


def as_prim_finds(tree: Edges, lists: NearestLists, cores: np.ndarray, alpha: float) -> Edges:
    """Return a minimum tree's edges as they are added, each pointing at the row that it adds."""
    graph = _with_ties(tree, lists, cores, alpha)
    rows, taken = _walk(graph, len(cores))
    sources = graph.first[taken] + graph.second[taken] - rows
    return Edges(sources, rows, graph.weights[taken], graph.keys[taken])
