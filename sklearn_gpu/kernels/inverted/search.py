"""Taking a slice of sparse queries through a segment's inverted index."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ...runtime import Tensor
from ...runtime.progress import keep_alive
from ..basic.metrics import Metric
from ..budget import Budget, uploaded
from ..pacing import LAUNCH_NANOSECONDS, cores_worth
from ..tuning import groups_for
from .lists import InvertedSegment
from .program import FIRST_TILE, TILE, Csr, make_program

NO_ROW = 2**31 - 1  # It follows every row that has the same key.

_TERM_INTS, _QUERY_DOUBLES = 5, 5  # The sizes of the structs in queries.cl.
_MATCH_BYTES = 16
_MEASURING = 3  # Nanoseconds for each value.
_LEAST_MATCHES = 2**16  # In a launch, so that its cost is small beside theirs.
QUERY_VALUE_BYTES = 12 + 4 * _TERM_INTS


def query_bytes(k: int) -> int:
    """Return what a query takes beside its values."""
    return 4 + 8 * _QUERY_DOUBLES + 12 * max(k, 1)


def _tile_of(n_rows: int) -> int:
    return min(TILE, max(FIRST_TILE, n_rows - n_rows % FIRST_TILE))


class SliceSearch:
    """One search of a segment. If query 0 is the row `first_own_row`, each skips its own."""

    def __init__(
        self,
        X: sparse.csr_array,
        first_own_row: int | None,
        y: InvertedSegment,
        metric: Metric,
        budget: Budget,
    ) -> None:
        self._y, self._budget, self._n_queries = y, budget, X.shape[0]
        self._program = program = make_program(metric, device=budget.device)
        x, terms = Csr.of(X, budget), budget.empty((X.nnz, _TERM_INTS), "int32")
        queries = budget.empty((X.shape[0], _QUERY_DOUBLES), "float64")
        program.launch(
            "start_queries",
            groups_for(budget.device, X.shape[0], program.group_size),
            *(*x, *X.shape, y.scale, y.list_features, y.list_starts, y.list_columns),
            *(len(y.list_features), terms, queries),
        )
        self._longest = int(np.diff(X.indptr).max())
        self._x = *x, X.shape[0], -1 if first_own_row is None else first_own_row, terms, queries

    def _launches(
        self,
        heaps: tuple[Tensor, Tensor],
        n_groups: int,
        tile: int = TILE,
        matches: tuple[Tensor, Tensor] | None = None,
    ) -> Iterator[int]:
        """Launch until no query is left, and yield the number of matches after each time."""
        y, counts = self._y, self._budget.empty(2, "int32")
        share = min(1, cores_worth(self._budget.device, "float64") / n_groups)
        quota = int(LAUNCH_NANOSECONDS * share) + 1
        enough = len(matches[1]) - n_groups * tile if matches else 0
        # A group finishes its tile, and ties may have it measure every row there.
        tile = min(tile, _tile_of(quota // (_MEASURING * self._longest + 1)))
        n_unfinished = n_groups
        while n_unfinished:
            counts._zero()
            self._program.launch(
                "search",
                n_groups,
                *(*self._x, *y.rows, y.lengths, y.offsets, y.head_norms, y.columns),
                *(y.listed_rows, y.listed_codes, y.first_row, y.n_features, y.columns.shape[1]),
                *(y.longest, y.n_rows, y.least_length, tile, quota),
                *(*heaps, heaps[0].shape[1], counts, *(matches or (counts, heaps[0])), enough),
            )
            n_matches, n_unfinished = counts.numpy().tolist()
            keep_alive()
            yield n_matches

    def improve(self, keys: np.ndarray, rows: np.ndarray, sorts: bool) -> None:
        """Update the queries' heaps of their nearest rows, and at the end sort them."""
        budget, device = self._budget, self._budget.device
        heaps = uploaded(keys, "float64", budget), uploaded(rows, "int32", budget)
        for _ in self._launches(heaps, groups_for(device, self._n_queries)):
            pass
        if sorts:
            n_groups = groups_for(device, self._n_queries, self._program.group_size)
            self._program.launch("sort_heaps", n_groups, *heaps, *keys.shape)
        keys[:], rows[:] = heaps[0].numpy(), heaps[1].numpy()

    def matches(self, limits: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the queries, rows and keys of the pairs within each query's limit, in no order."""
        budget = self._budget
        spare = budget.slice_bytes() // (2 * _MATCH_BYTES)
        tile = _tile_of(spare)
        n_groups = min(groups_for(budget.device, self._n_queries), max(1, spare // tile))
        capacity = n_groups * tile + max(n_groups * tile, min(spare, _LEAST_MATCHES))
        pairs, keys = budget.empty((capacity, 2), "int32"), budget.empty(capacity, "float64")
        last = np.full((len(limits), 1), NO_ROW)
        heaps = uploaded(limits[:, None], "float64", budget), uploaded(last, "int32", budget)
        for n_matches in self._launches(heaps, n_groups, tile, (pairs, keys)):
            found = pairs[:n_matches].numpy()
            yield found[:, 0], found[:, 1], keys[:n_matches].numpy()
