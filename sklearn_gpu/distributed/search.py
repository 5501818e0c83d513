"""Searching every shard for each chunk of queries, and merging what they find."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from distributed import Future
from scipy import sparse

from ..algorithms.host_matrix import float_dtype
from ..algorithms.radius import find_within
from ..algorithms.search import SearchIndex, find_neighbours
from ..kernels.basic.metrics import ANGULAR, Metric
from .arrays import from_chunks, read_chunk, spans_of
from .scheduling import combine_on_workers, submit
from .shards import Shard, Shards, chunk_futures


@dataclasses.dataclass(frozen=True)
class Method:
    """How each shard is searched."""

    metric: Metric
    algorithm: str

    def index(self, shard: Shard) -> SearchIndex:
        return shard.cached(SearchIndex, self.metric, self.algorithm)

    def of_keys(self) -> "Method":
        """Rows whose distances round to one value still have an order, so lists merge by key."""
        if self.metric.name in ANGULAR:
            return Method(dataclasses.replace(self.metric, reports_keys=True), self.algorithm)
        return Method(self.metric.of_keys, self.algorithm)


def prepare(shard: Shard, method: Method) -> None:
    """Validate the shard's rows, and put them on the device."""
    method.of_keys().index(shard)


class Nearest(NamedTuple):
    """Each query's nearest rows: their keys or distances, their numbers, and maybe targets."""

    distances: np.ndarray
    indices: np.ndarray
    targets: np.ndarray

    @classmethod
    def find(
        cls, method: Method, k: int, with_targets: bool, shard: Shard, queries: Any
    ) -> "Nearest":
        index = method.of_keys().index(shard)
        keys, positions = find_neighbours(index, queries, min(k, shard.rows.shape[0]))
        targets = np.empty((*keys.shape, 0))
        if with_targets and shard.column is not None:
            targets = shard.column[positions]
        return cls(keys, shard.row_numbers(positions), targets)

    def _take(self, columns: np.ndarray) -> "Nearest":
        queries = np.arange(len(columns))[:, None]
        return Nearest(*(field[queries, columns] for field in self))

    @classmethod
    def combine(cls, k: int, *parts: "Nearest") -> "Nearest":
        joined = cls(*(np.concatenate(field, axis=1) for field in zip(*parts, strict=True)))
        return joined._take(np.lexsort((joined.indices, joined.distances))[:, :k])

    def finish(self, span: range, metric: Metric, drops_own: bool) -> "Nearest":
        """If duplicates pushed a row out of its own list, the last goes."""
        found = self._replace(distances=metric.distances_of(self.distances))
        if not drops_own:
            return found
        is_own = self.indices == np.arange(span.start, span.stop)[:, None]
        return found._take(np.argsort(is_own, axis=1, kind="stable")[:, :-1])

    def graph(self, n_rows: int, mode: str) -> sparse.csr_matrix:
        n_queries, k = self.indices.shape
        flat = Within(np.arange(n_queries + 1) * k, self.distances.ravel(), self.indices.ravel())
        return flat.graph(n_rows, mode)


class Within(NamedTuple):
    """The rows within each query's radius. Those of query i are from ``starts[i]`` on."""

    starts: np.ndarray
    distances: np.ndarray
    indices: np.ndarray

    @classmethod
    def find(cls, method: Method, shard: Shard, queries: Any, radii: Any) -> "Within":
        distances, positions = find_within(method.index(shard), queries, radii)
        starts = np.cumsum([0, *map(len, positions)])
        return cls(starts, np.concatenate(distances), shard.row_numbers(np.concatenate(positions)))

    def _queries(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def _take(self, queries: np.ndarray, entries: np.ndarray) -> "Within":
        starts = queries[entries].searchsorted(np.arange(len(self.starts)))
        return Within(starts, self.distances[entries], self.indices[entries])

    @classmethod
    def combine(cls, *parts: "Within") -> "Within":
        queries = np.concatenate([part._queries() for part in parts])
        _, distances, indices = map(np.concatenate, zip(*parts, strict=True))
        joined = cls(parts[0].starts, distances, indices)
        return joined._take(queries, np.lexsort((indices, queries)))

    def finish(self, span: range, by_distance: bool, drops_own: bool) -> "Within":
        queries = self._queries()
        entries = np.lexsort((self.distances, queries) if by_distance else (queries,))
        if drops_own:
            entries = entries[self.indices[entries] != span.start + queries[entries]]
        return self._take(queries, entries)

    def ragged(self, field: str) -> np.ndarray:
        pieces = np.split(getattr(self, field), self.starts[1:-1])
        return np.fromiter(pieces, object, len(pieces))

    def graph(self, n_rows: int, mode: str) -> sparse.csr_matrix:
        values = self.distances if mode == "distance" else np.ones(len(self.indices))
        return sparse.csr_matrix(
            (values, self.indices, self.starts), (len(self.starts) - 1, n_rows)
        )


def _search_chunk(
    find: Callable[[Shard, Any], Any],
    shape: tuple[int, int],
    dtype: np.dtype,
    shard: Shard,
    chunk: Any,
) -> Any:
    return find(shard, read_chunk(chunk, shape, dtype))


class Search:
    """A search that the cluster has started.

    Each chunk of queries goes to ``find_for(span)(shard, chunk)``. What the shards find is
    combined, and then given to ``finish(found, span)``.
    """

    def __init__(
        self,
        shards: Shards,
        queries: da.Array,
        find_for: Callable[[range], Callable[[Shard, Any], Any]],
        combine: Callable[..., Any],
        finish: Callable[[Any, range], Any],
    ) -> None:
        client, spans, map_shards = shards.client, spans_of(queries.chunks[0]), shards.mapper()
        self._sizes = queries.chunks[0]
        self._found: list[Future | None] = [None] * len(spans)
        for i, chunk in chunk_futures(client, queries).items():
            shape = len(spans[i]), queries.shape[1]
            task = partial(_search_chunk, find_for(spans[i]), shape, float_dtype(queries))
            (found,) = combine_on_workers(client, combine, map_shards(task, chunk))
            self._found[i] = submit(client, finish, found, spans[i])

    def array(self, function: Callable[[Any], Any], example: Any) -> da.Array:
        """Return what a function makes of each chunk's findings. `example` is that for none."""
        return from_chunks([(function, found) for found in self._found], self._sizes, example)


def search_nearest(
    shards: Shards, queries: da.Array, method: Method, k: int, drops_own: bool, with_targets: bool
) -> Search:
    """With `drops_own`, the queries are the shards' rows, and none is its own neighbour."""
    n_searched = k + drops_own
    find = partial(Nearest.find, method, n_searched, with_targets)
    finish = partial(Nearest.finish, metric=method.metric, drops_own=drops_own)
    return Search(shards, queries, lambda _: find, partial(Nearest.combine, n_searched), finish)


def search_within(
    shards: Shards,
    queries: da.Array,
    method: Method,
    radius: Any,
    drops_own: bool,
    by_distance: bool,
) -> Search:
    radii = np.broadcast_to(radius, queries.shape[:1])

    def find_for(span: range) -> Callable[[Shard, Any], Within]:
        own = radii[span.start : span.stop] if np.ndim(radius) else radius
        return partial(Within.find, method, radii=own)

    finish = partial(Within.finish, by_distance=by_distance, drops_own=drops_own)
    return Search(shards, queries, find_for, Within.combine, finish)
