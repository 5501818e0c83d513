"""When to copy the rows that a mask keeps, and when to join added rows to the others."""

import math

from ...runtime import Device
from .costs import LAUNCHES, Costs, arithmetic_time

_SPARE_FETCHED = 1.5
_FEWEST_QUERIES = 8  # Fewer are bound by reading the rows, and take as long.
_MOST_COPIED_SHARE = 0.75  # A larger copy saves too little for its memory.
_LONGEST_TAIL = 1 / 8
_INDEXING_PASSES = 3  # Copying, validating and encoding.
_MERGING = 100  # Nanoseconds for each neighbour.


def n_to_fetch(n_rows: int, n_kept: int, k: int) -> int:
    """Return how many of the nearest rows are likely to hold k that a mask keeps."""
    n_likely = math.ceil(_SPARE_FETCHED * k * n_rows / n_kept) + 4
    return min(n_likely, k + n_rows - n_kept)


def indexing_time(n_rows: int, n_features: int, device: Device) -> float:
    """Return the time to make an index of rows that are on the device."""
    return LAUNCHES + arithmetic_time(_INDEXING_PASSES * n_rows * (10 + n_features), device)


def saved_by_subset(costs: Costs, n_kept: int, n_queries: int, k: int) -> float:
    """Return how much faster a search of the kept rows alone is than sifting one of them all."""
    if n_kept > _MOST_COPIED_SHARE * costs.n_rows:
        return 0
    n_fetched = n_to_fetch(costs.n_rows, n_kept, k)
    n_passing = max(n_queries, _FEWEST_QUERIES)
    sifting = costs.comparing(n_passing, n_fetched) + _MERGING * n_queries * n_fetched
    return sifting - costs._replace(n_rows=n_kept).comparing(n_passing, k)


def lost_to_tail(n_queries: int, k: int) -> float:
    """Return what a search loses by taking the added rows apart from the others."""
    return LAUNCHES + _MERGING * n_queries * k


def joining_pays(n_first: int, n_added: int, n_features: int, lost: float) -> bool:
    """A long tail pays for the copy by itself. A short one waits until searches have `lost` it."""
    joining = LAUNCHES + _INDEXING_PASSES * (n_first + n_added) * (10 + n_features)
    return n_added >= _LONGEST_TAIL * n_first or lost >= joining
