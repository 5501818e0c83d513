"""The rows that each worker holds, and running tasks beside them."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future, futures_of, wait
from scipy import sparse

from ..algorithms.rows.matrix import Converted, Matrix, dense, float_dtype, unconverted
from ..estimators.arrays import MatrixLike, on_host
from ..runtime import resolve_device
from .arrays import Chunk, from_chunks, is_narrow, read_chunk, spans_of
from .scheduling import combine_on_workers, explaining_loss, submit_all
from .workers import on_worker_device

T = TypeVar("T")

# A dead worker's shards are rebuilt whole, so they must be a size that others can take.
SHARD_BYTES = 2**33
_LEAST_ROW_BYTES = 8  # Keeps a shard within a device's limit on rows.
_GATHERED_PARTS = 4  # Up to this many, another round of tasks costs more than it saves.


class Shard:
    """Chunks of one worker, joined in their order.

    Attributes
    ----------
    spans : list of range
        The chunks' row numbers in the whole matrix.
    rows : Matrix
        Narrow numbers stay narrow, and are converted a slice at a time.
    column : ndarray or None
        The rows' weights or targets.
    notes : dict
        What a task leaves to spare the next some work. Like the cache, it may be gone by then.
    """

    def __init__(self, spans: list[range], rows: Matrix, column: np.ndarray | None) -> None:
        self.spans, self.rows, self.column = spans, rows, column
        self.notes: dict[str, Any] = {}
        self._cache: tuple[object, Any] = None, None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Shard, (self.spans, self.rows, self.column)

    def __sizeof__(self) -> int:
        return sizeof(unconverted(self.rows)) + sizeof(self.column)

    def cached(self, build: Callable[..., T], *arguments: object) -> T:
        """Return ``build(rows, device, *arguments)``, which is kept until another is asked for."""
        key = build, resolve_device(), arguments
        if self._cache[0] != key:
            self._cache = None, None  # Frees the old one first.
            self._cache = key, build(self.rows, resolve_device(), *arguments)
        return self._cache[1]

    def by_chunk(self, values: np.ndarray) -> Iterator[tuple[range, np.ndarray]]:
        """Yield each chunk's row numbers, and its part of values that go with the shard's rows."""
        for span, own in zip(self.spans, spans_of([*map(len, self.spans)]), strict=True):
            yield span, values[own.start : own.stop]

    def row_numbers(self, positions: np.ndarray) -> np.ndarray:
        """Turn positions in the shard into row numbers in the whole matrix."""
        stops = np.cumsum([len(span) for span in self.spans])
        offsets = np.array([span.stop for span in self.spans]) - stops
        return positions + offsets[stops.searchsorted(positions, side="right")]

    def locate(self, row_numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which of these rows the shard has, and their positions in it."""
        starts, lengths = np.array([(span.start, len(span)) for span in self.spans]).T
        chunks = starts.searchsorted(row_numbers, side="right") - 1
        within = row_numbers - starts[chunks]
        found = np.flatnonzero((chunks >= 0) & (within < lengths[chunks]))
        return found, ((np.cumsum(lengths) - lengths)[chunks] + within)[found]


def _stack(chunks: Sequence[Matrix]) -> Matrix:
    if len(chunks) == 1:
        return chunks[0]
    if any(map(sparse.issparse, chunks)):
        blocks = [chunk if sparse.issparse(chunk) else dense(chunk) for chunk in chunks]
        return sparse.vstack([*map(sparse.csr_array, blocks)], format="csr")
    if all(isinstance(chunk, Converted) for chunk in chunks):
        sources = [*map(unconverted, chunks)]
        if len({source.dtype for source in sources}) == 1:
            return Converted(np.concatenate(sources, dtype=sources[0].dtype))
    return np.concatenate(chunks)


def _join(n_features: int, dtype: np.dtype, spans: list[range], *chunks: MatrixLike) -> Shard:
    """Make a shard from the chunks of the rows, which those of the column may follow."""
    rows = [
        read_chunk(chunk, (len(span), n_features), dtype)
        for span, chunk in zip(spans, chunks, strict=False)
    ]
    column = [np.asarray(on_host(chunk)) for chunk in chunks[len(spans) :]]
    if column and [*map(len, column)] != [*map(len, spans)]:
        raise ValueError("The weights or targets have chunks of other lengths than they declare.")
    return Shard(spans, _stack(rows), np.concatenate(column) if column else None)


def _slice(name: str | None, start: int, stop: int, whole: Any) -> Chunk:
    return unconverted(whole if name is None else getattr(whole, name))[start:stop]


def chunk_futures(client: Client, array: da.Array) -> dict[int, Future]:
    """Start computing an array of whole rows. Return the chunks that have any, by number."""
    array = client.persist(array)
    futures, rest = {future.key: future for future in futures_of(array)}, [0] * (array.ndim - 1)
    return {i: futures[array.name, i, *rest] for i, size in enumerate(array.chunks[0]) if size}


def group_chunks(
    holders: dict[int, Sequence[str]], sizes: Sequence[int], most_rows: int
) -> list[tuple[str | None, list[int]]]:
    """Group chunks by worker. One that has copies goes to the holder with the fewest rows."""
    groups: dict[tuple[str | None, int], list[int]] = {}
    n_rows: Counter[str | None] = Counter()
    for chunk, workers in holders.items():
        worker = min(sorted(workers), key=n_rows.__getitem__, default=None)
        groups.setdefault((worker, n_rows[worker] // most_rows), []).append(chunk)
        n_rows[worker] += sizes[chunk]
    return [(worker, chunks) for (worker, _), chunks in groups.items()]


class Shards:
    """A matrix on the cluster. The workers free it, and its device copies, when this goes.

    `X` is from ``read_rows``, and `column` from ``read_column``. `no_rows` has the width and the
    dtype in which the shards store X.
    """

    def __init__(self, client: Client, X: da.Array, column: da.Array | None = None) -> None:
        self.client, self.shape, self.dtype = client, X.shape, float_dtype(X)
        self.no_rows = np.empty((0, X.shape[1]), X.dtype if is_narrow(X._meta) else self.dtype)
        self._sizes, spans = X.chunks[0], spans_of(X.chunks[0])
        chunks = chunk_futures(client, X)
        sources = [chunks]
        if column is not None:
            sources += [dict(zip(chunks, chunk_futures(client, column).values(), strict=True))]
        most_rows = SHARD_BYTES // max(X.shape[1] * self.dtype.itemsize, _LEAST_ROW_BYTES)
        holders = dict(zip(chunks, self._holders([*chunks.values()]), strict=True))
        workers, self._members = zip(*group_chunks(holders, self._sizes, most_rows), strict=True)
        calls = [
            [[spans[i] for i in members], *(source[i] for source in sources for i in members)]
            for members in self._members
        ]
        self._futures = submit_all(client, partial(_join, X.shape[1], self.dtype), calls, workers)

    def _wait(self, futures: list[Future]) -> None:
        with self.client.as_current(), explaining_loss():
            wait(futures)

    def _holders(self, futures: list[Future]) -> list[Sequence[str]]:
        self._wait(futures)
        holders = self.client.who_has(futures)
        return [holders.get(future.key, ()) for future in futures]

    def _workers(self, futures: list[Future]) -> list[str | None]:
        return [min(holders, default=None) for holders in self._holders(futures)]

    def mapper(self) -> Callable[..., list[Future]]:
        """Return :meth:`map` for many calls in a row, which need not each locate the shards."""
        workers = self._workers(self._futures)

        def map_shards(function: Callable[..., object], *arguments: object) -> list[Future]:
            calls = [(shard, *arguments) for shard in self._futures]
            return submit_all(self.client, on_worker_device(function), calls, workers)

        return map_shards

    def map(self, function: Callable[..., object], *arguments: object) -> list[Future]:
        """Start ``function(shard, *arguments)`` for each shard, on its worker's device."""
        return self.mapper()(function, *arguments)

    def reduce(
        self, combine: Callable[..., T], function: Callable[..., T], *arguments: object
    ) -> T:
        """Map, and return the results as combined by ``combine(*parts)``, in any grouping."""
        with explaining_loss():
            parts = self.map(function, *arguments)
            parts = combine_on_workers(self.client, combine, parts, _GATHERED_PARTS)
            return combine(*self.client.gather(parts))

    def _slices(
        self, parts: list[Future], name: str | None
    ) -> Iterator[tuple[int, Callable[..., Chunk], Future]]:
        """Yield each chunk's number, what cuts it out of its shard's part, and that part."""
        for members, part in zip(self._members, parts, strict=True):
            for i, own in zip(members, spans_of([self._sizes[i] for i in members]), strict=True):
                yield i, partial(_slice, name, own.start, own.stop), part

    def _array(self, chunks: Mapping[int, object], example: Chunk) -> da.Array:
        return from_chunks([*map(chunks.get, range(len(self._sizes)))], self._sizes, example)

    def _cut(self, parts: list[Future], name: str | None, example: Chunk) -> da.Array:
        places = dict(zip(parts, self._workers(parts), strict=True))
        numbers, cuts, owners = zip(*self._slices(parts, name), strict=True)
        calls, workers = [*zip(cuts, owners, strict=True)], [*map(places.get, owners)]
        chunks = submit_all(self.client, operator.call, calls, workers)
        return self._array(dict(zip(numbers, chunks, strict=True)), example)

    def per_row(
        self, example: Chunk, function: Callable[..., object], *arguments: object
    ) -> da.Array:
        """Map a function that gives a value for each row. Chunk the values like the matrix."""
        values = self._cut(self.map(function, *arguments), None, example)
        self._wait(futures_of(values))
        return values

    def rows(self) -> da.Array:
        """Return the matrix, cut into its chunks by the workers that hold them."""
        return self._cut(self._futures, "rows", self.no_rows)

    def view(self, name: str, example: Chunk) -> da.Array:
        """View the shards' ``rows`` or ``column`` lazily, which takes no memory."""
        slices = self._slices(self._futures, name)
        return self._array({i: (cut, shard) for i, cut, shard in slices}, example)
