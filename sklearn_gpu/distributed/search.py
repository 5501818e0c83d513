"""Searching every shard for each chunk of queries, and merging what they find."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import dask.array as da
import numpy as np
from distributed import Future
from numpy.typing import ArrayLike
from scipy import sparse

from ..algorithms.rows.matrix import Matrix, float_dtype
from ..algorithms.search import Index, find_neighbours, find_within
from ..estimators.arrays import MatrixLike
from ..kernels.basic.metrics import Metric
from ..kernels.budget import Budget, within_memory
from ..kernels.search.balls import Lists, merge_lists
from ..kernels.search.finish import columns_without_own
from ..kernels.search.merge import Found, make_merge_kernel
from ..runtime import Tensor, resolve_device
from .arrays import Chunk, from_chunks, read_chunk, spans_of
from .scheduling import combine_on_workers, submit
from .shards import Shard, Shards, chunk_futures
from .workers import on_worker_device

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Method:
    """How each shard is searched."""

    metric: Metric
    algorithm: str

    def index(self, shard: Shard) -> Index:
        return shard.cached(Index, self.metric, self.algorithm)

    def of_keys(self) -> "Method":
        """Rows whose distances round to one value still have an order, so lists merge by key."""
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
        cls, method: Method, k: int, with_targets: bool, shard: Shard, queries: Matrix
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
        return joined._take(within_memory(partial(_merged, parts, k), resolve_device(), 0, k))

    def finish(self, span: range, metric: Metric, drops_own: bool) -> "Nearest":
        found = self._replace(distances=metric.distances_of(self.distances))
        return found._take(columns_without_own(self.indices, span.start)) if drops_own else found

    def lists(self) -> Lists:
        n_queries, k = self.indices.shape
        flat = self.distances.ravel(), self.indices.ravel()
        return Lists(np.arange(n_queries), np.arange(n_queries + 1) * k, *flat)


def _merged(parts: Sequence[Nearest], k: int, budget: Budget) -> np.ndarray:
    """Merge the shards' lists as one device merges its segments'.

    Return the places of each query's k nearest, in the lists laid side by side.
    """

    def lists(n_columns: int) -> tuple[Tensor, Tensor]:
        shape = len(parts[0].indices), n_columns
        return budget.per_row(shape, "float64"), budget.per_row(shape, "int64")

    width, n_seen = sum(part.indices.shape[1] for part in parts), 0
    best, merge = lists(min(k, width)), make_merge_kernel(device=budget.device)
    for keys, indices, _ in parts:
        found = lists(keys.shape[1])
        found[0].upload(keys)
        # An index that carries its place still orders ties.
        found[1].upload(indices * width + n_seen + np.arange(keys.shape[1]))
        merge(best, Found(found, 0, n_seen))
        n_seen += keys.shape[1]
    return best[1].numpy() % width


def graph_of(found: Nearest | Lists, n_rows: int, mode: str) -> sparse.csr_matrix:
    lists = found.lists() if isinstance(found, Nearest) else found
    values = lists.distances if mode == "distance" else np.ones(len(lists.indices))
    return sparse.csr_matrix((values, lists.indices, lists.offsets), (len(lists.queries), n_rows))


def ragged(lists: Lists, field: str) -> np.ndarray:
    return lists.split(getattr(lists, field))


def _find_lists(method: Method, shard: Shard, queries: Matrix, radii: ArrayLike) -> Lists:
    """Return a list for every query of the chunk, empty or not."""
    distances, positions = find_within(method.index(shard), queries, radii)
    flat = np.concatenate(distances), shard.row_numbers(np.concatenate(positions))
    return Lists(np.arange(len(positions)), np.cumsum([0, *map(len, positions)]), *flat)


def _finish_lists(lists: Lists, span: range, by_distance: bool, drops_own: bool) -> Lists:
    queries = lists.owners()
    entries = np.lexsort((lists.distances, queries) if by_distance else (queries,))
    if drops_own:
        entries = entries[lists.indices[entries] != span.start + queries[entries]]
    return lists.take(entries)


def _search_chunk(
    find: Callable[[Shard, Matrix], T],
    shape: tuple[int, int],
    dtype: np.dtype,
    shard: Shard,
    chunk: MatrixLike,
) -> T:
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
        find_for: Callable[[range], Callable[[Shard, Matrix], T]],
        combine: Callable[..., T],
        finish: Callable[[T, range], T],
    ) -> None:
        client, spans, map_shards = shards.client, spans_of(queries.chunks[0]), shards.mapper()
        self._sizes = queries.chunks[0]
        self._found: list[Future | None] = [None] * len(spans)
        for i, chunk in chunk_futures(client, queries).items():
            shape = len(spans[i]), queries.shape[1]
            task = partial(_search_chunk, find_for(spans[i]), shape, float_dtype(queries))
            (found,) = combine_on_workers(client, combine, map_shards(task, chunk))
            self._found[i] = submit(client, finish, found, spans[i])

    def array(self, function: Callable[[Any], Chunk], example: Chunk) -> da.Array:
        """Return what a function makes of each chunk's findings. `example` is that for none."""
        return from_chunks([(function, found) for found in self._found], self._sizes, example)


def search_nearest(
    shards: Shards, queries: da.Array, method: Method, k: int, drops_own: bool, with_targets: bool
) -> Search:
    """With `drops_own`, the queries are the shards' rows, and none is its own neighbour."""
    n_searched = k + drops_own
    find = partial(Nearest.find, method, n_searched, with_targets)
    finish = partial(Nearest.finish, metric=method.metric, drops_own=drops_own)
    combine = on_worker_device(partial(Nearest.combine, n_searched))
    return Search(shards, queries, lambda _: find, combine, finish)


def search_within(
    shards: Shards,
    queries: da.Array,
    method: Method,
    radius: ArrayLike,
    drops_own: bool,
    by_distance: bool,
) -> Search:
    radii = np.broadcast_to(np.ravel(radius), queries.shape[:1])

    def find_for(span: range) -> Callable[[Shard, Matrix], Lists]:
        own = radii[span.start : span.stop] if np.ndim(radius) else radius
        return partial(_find_lists, method, radii=own)

    finish = partial(_finish_lists, by_distance=by_distance, drops_own=drops_own)
    return Search(shards, queries, find_for, merge_lists, finish)
