"""Condensing and selection give what scikit-learn's give for the same single-linkage tree."""

from itertools import product

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from sklearn.cluster._hdbscan._tree import HIERARCHY_dtype, _condense_tree, tree_to_labels

from sklearn_gpu.algorithms.density.hierarchy import Selection, condensed, flat_clusters
from tests.density.common import blobs
from tests.reference import assert_same


def merges_of(X):
    found = linkage(X, "single")
    return np.rec.fromarrays(found.T, dtype=HIERARCHY_dtype).view(np.ndarray)


def ours(merges, least, selection):
    sides = np.column_stack([merges["left_node"], merges["right_node"]])
    return flat_clusters(
        condensed(sides, merges["value"], merges["cluster_size"], least), selection
    )


@pytest.mark.parametrize("seed", range(12))
def test_labels_and_probabilities_have_the_same_bits(seed):
    X = blobs([2, 9, 80, 300][seed % 4], 2, n_blobs=1 + seed // 2, seed=seed)
    merges, n_compared = merges_of(X.round(seed % 3)), 0
    for least, method, allows_root, max_size in product(
        [2, 5, 40], ["eom", "leaf"], [False, True], [None, 30]
    ):
        try:
            expected = tree_to_labels(merges, least, method, allows_root, 0.0, max_size)
        except KeyError:  # It looks up the root's label, though another cluster was chosen.
            continue
        assert_same(ours(merges, least, Selection(method, allows_root, 0.0, max_size)), expected)
        n_compared += 1
    assert n_compared >= 18


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("epsilon", [0.05, 0.55, 1.05, 2.05, 50.0])
def test_epsilon_takes_each_cluster_up_to_one_that_is_born_beyond_it(epsilon, method):
    """scikit-learn's own climb raises a TypeError with today's NumPy, so its tree is read here."""
    merges = merges_of(blobs(300, 2).round(1))
    tree, root = _condense_tree(merges, 4), len(merges) + 1
    parents = dict(zip(tree["child"], tree["parent"], strict=True))
    levels = dict(zip(tree["child"], tree["value"], strict=True))

    def way_up(node):
        return [] if node == root else [node, *way_up(parents[node])]

    narrow, chosen = tree_to_labels(merges, 4, method)[0], set()
    for label in range(narrow.max() + 1):
        ways = [way_up(parents[row]) for row in np.flatnonzero(narrow == label)]
        way = min(ways, key=len)
        chosen.add(next((node for node in way if 1 / levels[node] > epsilon), way[-1]))
    numbers = {node: label for label, node in enumerate(sorted(chosen))}
    expected = [max(numbers.get(node, -1) for node in way_up(row)) for row in range(root)]
    assert ours(merges, 4, Selection(method, False, epsilon))[0].tolist() == expected


def test_an_epsilon_beyond_every_split_chooses_the_root_if_it_may():
    merges = merges_of(np.array([[0.0], [1], [10], [11], [99]]))
    assert ours(merges, 2, Selection("eom", True, 20.0))[0].tolist() == [0, 0, 0, 0, -1]
    assert ours(merges, 2, Selection("eom", False, 20.0))[0].tolist() == [0, 0, 1, 1, -1]
