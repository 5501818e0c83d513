"""Telling a user who asked for a tree that there is none."""

import warnings

from ..plan import PLANNER
from ..plan.tree import NAMED_TREES
from ..rows.matrix import is_sparse
from .index import Index

_FEWEST_ROWS = 1000  # With fewer, no one waits for all pairs.


def warn_of_all_pairs(algorithm: str, n_rows: int, why: str, stacklevel: int) -> None:
    if algorithm in NAMED_TREES and n_rows >= _FEWEST_ROWS:
        message = f"algorithm={algorithm!r} will compare all pairs instead: {why}."
        warnings.warn(message, stacklevel=stacklevel + 1)


def warn_if_no_tree(index: Index, stacklevel: int) -> None:
    """Sparse rows have scikit-learn's own warning."""
    if index.algorithm in NAMED_TREES and not is_sparse(index.X):
        plan = index.run(lambda resident: resident.plan, 0, PLANNER.quiet())
        if plan.route != "tree":
            warn_of_all_pairs(index.algorithm, index.X.shape[0], plan.why, stacklevel + 1)
