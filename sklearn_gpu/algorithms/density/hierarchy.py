"""HDBSCAN's clusters from a single-linkage tree, as scikit-learn chooses and numbers them.

Its own code takes time that is quadratic in the clusters, and makes Python objects for each row.
Here whole arrays take care of the rows, and only the clusters are looped over.

A *level* is the inverse of a distance. A merge is *large* if it has ``min_cluster_size`` rows, and
a *split* if both its sides have. A cluster is a chain of large merges, from a split's side down to
the next split. Cluster 0 is the root, and split s, counted from the top, has 2s + 1 and 2s + 2.
"""

from typing import NamedTuple

import numpy as np


class Selection(NamedTuple):
    """The parameters that choose among the clusters."""

    method: str = "eom"
    allows_root: bool = False
    epsilon: float = 0.0
    max_size: int | None = None


class Condensed(NamedTuple):
    """The clusters, and where the rows leave them.

    Attributes
    ----------
    parents, sizes, births, deaths, stabilities, lengths : ndarray
        For each cluster. It is born and dies at a level, and its length counts its merges.
    last_clusters, last_levels : ndarray
        For each row.
    """

    parents: np.ndarray
    sizes: np.ndarray
    births: np.ndarray
    deaths: np.ndarray
    stabilities: np.ndarray
    lengths: np.ndarray
    last_clusters: np.ndarray
    last_levels: np.ndarray


def _ends(pointers: np.ndarray) -> np.ndarray:
    """Follow each pointer to an entry that points at itself."""
    while not np.array_equal(further := pointers[pointers], pointers):
        pointers = further
    return pointers


def condensed(sides: np.ndarray, distances: np.ndarray, sizes: np.ndarray, least: int) -> Condensed:
    """Condense merges in rising order. A side is a row, or the number of rows plus a merge's."""
    n_rows, merges = len(sides) + 1, np.arange(len(sides), dtype=np.int32)
    with np.errstate(divide="ignore", over="ignore"):
        levels = 1 / distances
    side_sizes = np.append(np.ones(n_rows, sizes.dtype), sizes)[sides]
    is_large = np.append(sizes[:-1] >= least, True)
    is_split = (side_sizes[:, 0] >= least) & (side_sizes[:, 1] >= least)
    above = np.full(2 * n_rows - 1, merges[-1])
    above[sides] = merges[:, None]

    splits = np.flatnonzero(is_split)[::-1]
    heads = np.append(merges[-1], sides[splits].ravel() - n_rows)
    upward, numbers = above[n_rows:].copy(), np.empty(len(merges), np.intp)
    upward[heads], numbers[heads] = heads, np.arange(len(heads))
    clusters = numbers[_ends(upward)]
    exits = _ends(np.where(is_large, merges, above[n_rows:]))[above[:n_rows]]

    # Each sum has scikit-learn's order, from the top down, since a last bit can decide a tie.
    births, large = np.append(0.0, levels[splits].repeat(2)), np.flatnonzero(is_large)[::-1]
    falling = large.repeat(np.bincount(exits, minlength=len(merges))[large])
    with np.errstate(invalid="ignore", over="ignore"):
        spans = levels - births[clusters]
        stabilities = np.bincount(clusters[falling], spans[falling], len(heads))
        for side in side_sizes[splits].T:
            stabilities[clusters[splits]] += spans[splits] * side
    deaths = np.zeros(len(heads))
    np.maximum.at(deaths, clusters[large], levels[large])
    return Condensed(
        np.append(0, clusters[splits].repeat(2)),
        np.append(side_sizes[splits[:1]].sum(), side_sizes[splits].ravel()),
        *(births, deaths, stabilities, np.bincount(clusters[large])),
        *(clusters[exits], levels[exits]),
    )


def _most_stable(tree: Condensed, selection: Selection) -> np.ndarray:
    """Mark the clusters that are as stable as any choice below them, unless one above is too."""
    parents, stabilities = tree.parents.tolist(), tree.stabilities.tolist()
    is_allowed = tree.sizes <= (selection.max_size or np.inf)
    is_allowed[0] &= selection.allows_root
    wins, below = is_allowed.tolist(), [0.0] * len(parents)
    for cluster in reversed(range(len(parents))):
        wins[cluster] = wins[cluster] and not below[cluster] > stabilities[cluster]
        below[parents[cluster]] += stabilities[cluster] if wins[cluster] else below[cluster]
    is_winner = np.array(wins)
    is_covered = is_winner[_nearest_marked(tree, is_winner)[tree.parents]]
    is_covered[0] = False
    return is_winner & ~is_covered


def _nearest_marked(tree: Condensed, is_marked: np.ndarray) -> np.ndarray:
    """Return, for each cluster, the first that is marked on its way up, or else the root."""
    return _ends(np.where(is_marked, np.arange(len(is_marked)), tree.parents))


def _widened(tree: Condensed, is_chosen: np.ndarray, selection: Selection) -> np.ndarray:
    """Replace each cluster that is born within epsilon by its first ancestor born beyond it."""
    with np.errstate(divide="ignore", over="ignore"):
        distances = 1 / tree.births
    is_narrow, is_stop = is_chosen & (distances < selection.epsilon), distances > selection.epsilon
    if not selection.allows_root:
        is_stop |= tree.parents == 0
    is_chosen = is_chosen & ~is_narrow
    is_chosen[_nearest_marked(tree, is_stop)[is_narrow]] = True
    return is_chosen


def _chosen(tree: Condensed, selection: Selection) -> np.ndarray:
    if selection.method == "eom":
        is_chosen = _most_stable(tree, selection)
    else:
        is_chosen = np.bincount(tree.parents, minlength=len(tree.parents)) == 0
    return _widened(tree, is_chosen, selection) if selection.epsilon else is_chosen


def _breadth_first(tree: Condensed) -> np.ndarray:
    """Return the clusters by the depth of their first merge, and then from left to right."""
    n_clusters, lengths = len(tree.parents), tree.lengths.tolist()
    left_children = dict(zip(tree.parents[1::2].tolist(), range(1, n_clusters, 2), strict=True))
    waiting, seen = [(0, 0)], []
    while waiting:
        seen.append(waiting.pop())
        cluster, depth = seen[-1]
        if left := left_children.get(cluster):
            waiting += (left + 1, depth + lengths[cluster]), (left, depth + lengths[cluster])
    clusters, depths = np.array(seen).T
    return clusters[depths.argsort(kind="stable")]


def flat_clusters(tree: Condensed, selection: Selection) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's label, or -1, and the strength of its membership."""
    is_chosen, order = _chosen(tree, selection), _breadth_first(tree)
    numbers = np.full(len(order), -1, np.intp)
    numbers[order[is_chosen[order]]] = np.arange(np.count_nonzero(is_chosen))
    clusters, levels = _nearest_marked(tree, is_chosen)[tree.last_clusters], tree.last_levels
    labels, deaths = numbers[clusters], tree.deaths[clusters]
    if is_chosen[0]:  # The root keeps only its densest rows, and only if it is the one cluster.
        least = 1 / selection.epsilon if selection.epsilon else tree.deaths[0]
        labels[(clusters == 0) & ((levels < least) | is_chosen[1:].any())] = -1
    with np.errstate(invalid="ignore", under="ignore"):
        strengths = np.minimum(levels, deaths) / deaths
    strengths[(deaths == 0) | np.isinf(levels)] = 1
    return labels, np.where(labels < 0, 0.0, strengths)
