"""Reading input as Dask arrays of whole rows, and making results from their chunks."""

import itertools
import numbers
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from distributed import get_client
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ..algorithms.rows.matrix import Converted, Matrix, float_dtype, is_sparse, unconverted
from ..estimators.arrays import MatrixLike, on_host, read_matrix
from ..estimators.base import VersionedPickleMixin
from ..kernels.tuning import ceil_div
from .scheduling import pinned_name

_CHUNK_BYTES = 2**27

Chunk: TypeAlias = np.ndarray | sparse.csr_matrix | sparse.csr_array


def spans_of(sizes: Sequence[int]) -> list[range]:
    """Return the row numbers of each chunk."""
    return [range(*ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def from_chunks(
    chunks: Sequence[object], sizes: Sequence[int], example: Chunk, *sources: da.Array
) -> da.Array:
    """Stack arrays, futures, or tasks that read `sources`. `example` stands for an empty chunk."""
    name, rest = pinned_name(), example.shape[1:]
    layer = {
        (name, i, *[0] * len(rest)): chunk if size else example
        for i, (chunk, size) in enumerate(zip(chunks, sizes, strict=True))
    }
    graph = HighLevelGraph.from_collections(name, layer, sources)
    return da.Array(graph, name, (tuple(sizes), *((length,) for length in rest)), meta=example)


def split(array: Chunk, sizes: Sequence[int] | None = None) -> da.Array:
    """Cut a host array into chunks: by default at least one for each worker."""
    if sizes is None:
        try:
            n_workers = max(1, len(get_client().nthreads()))
        except ValueError:
            n_workers = 1
        n_rows, n_bytes = array.shape[0], array.size * array.dtype.itemsize
        n_chunks = min(n_rows, max(n_workers, ceil_div(n_bytes, _CHUNK_BYTES)))
        sizes = np.diff(np.arange(n_chunks + 1) * n_rows // n_chunks).tolist()
    return from_chunks([array[s.start : s.stop] for s in spans_of(sizes)], sizes, array[:0])


def _sized_array(collection: Any) -> da.Array:
    array = collection.to_dask_array() if hasattr(collection, "to_dask_array") else collection
    if not isinstance(array, da.Array):
        raise TypeError(f"Expected a Dask array or data frame. Got {type(collection).__name__}.")
    # Persisted, so that the chunks which are measured are those which are used.
    return array.persist().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def is_narrow(X: object) -> bool:
    """Tell whether X is dense, and would grow if it were converted to the dtype it is read in."""
    if not isinstance(X, np.ndarray) or X.ndim != 2:
        return False
    return X.dtype.kind in "biuf" and X.dtype.itemsize < float_dtype(X).itemsize


def read_rows(X: Any, estimator: BaseEstimator, reset: bool = False) -> da.Array:
    """Return X in chunks of whole rows, and record or check its features."""
    if not dask.is_dask_collection(X):
        rows = read_matrix(on_host(X), estimator, reset=reset, copy=True)
        return split(unconverted(rows))
    rows = _sized_array(X)
    if rows.ndim != 2 or rows.size == 0:
        raise ValueError(f"Expected a 2D array that is not empty. Got shape {rows.shape}.")
    if rows.dtype.kind == "c":
        raise ValueError(f"Complex data not supported. Got {rows.dtype}.")
    described = X._meta if hasattr(X, "columns") else rows
    validate_data(estimator, described, reset=reset, skip_check_array=True)
    return rows if rows.numblocks[1] == 1 else rows.rechunk({1: -1})


def read_chunk(chunk: MatrixLike, shape: tuple[int, int], dtype: np.dtype) -> Matrix:
    """Return a chunk as the algorithms take it. Dask doesn't check what an array claims to hold."""
    chunk = on_host(chunk)
    rows: Matrix = Converted(np.asarray(chunk)) if is_narrow(chunk) else read_matrix(chunk)
    if rows.shape != shape or not np.can_cast(rows.dtype, dtype):
        raise ValueError(
            f"The Dask array declares a chunk of shape {shape} in {dtype}, and holds one of shape "
            f"{rows.shape} in {rows.dtype}."
        )
    if is_narrow(chunk):
        return rows
    return rows.astype(dtype, copy=False) if is_sparse(rows) else np.asarray(rows, dtype)


def read_column(values: Any, name: str, X: da.Array) -> da.Array:
    """Return weights or targets, in chunks like those of X that have rows."""
    if isinstance(values, numbers.Real):
        values = da.full(X.shape[0], values, chunks=X.chunks[:1])
    if dask.is_dask_collection(values):
        values = _sized_array(values)
    elif sparse.issparse(values):
        raise TypeError(f"{name} must be dense: use {name}.toarray().")
    else:
        rules = {"ensure_2d": False, "dtype": None, "copy": True}
        values = check_array(on_host(values), input_name=name, **rules)
    if values.ndim not in (1, 2) or values.shape[0] != X.shape[0]:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {X.shape[0]}, and "
            f"{name} has shape {values.shape}."
        )
    sizes = tuple(filter(None, X.chunks[0]))
    if isinstance(values, da.Array):
        return values.rechunk((sizes, *values.shape[1:]))
    return split(values, sizes)


def _apply_to_chunk(
    function: Callable[[Matrix], np.ndarray],
    shape: tuple[int, int],
    dtype: np.dtype,
    chunk: MatrixLike,
) -> np.ndarray:
    return function(read_chunk(chunk, shape, dtype))


def map_rows(
    function: Callable[[Matrix], np.ndarray], X: da.Array, example: np.ndarray
) -> da.Array:
    """Apply a function to each chunk that has rows, lazily. `example` is its result for none."""
    apply, dtype = partial(_apply_to_chunk, function), float_dtype(X)
    tasks = [
        (partial(apply, (size, X.shape[1]), dtype), (X.name, i, 0))
        for i, size in enumerate(X.chunks[0])
    ]
    return from_chunks(tasks, X.chunks[0], example, X)


def gathered(value: Any) -> Any:
    """Compute a Dask collection. Return anything else as it is."""
    return value.compute() if dask.is_dask_collection(value) else value


class GatheringPickleMixin(VersionedPickleMixin):
    """Makes a pickle hold its Dask arrays' values, since it must outlive the cluster."""

    _dask_attributes: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {name: gathered(value) for name, value in super().__getstate__().items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for name in self._dask_attributes:
            if state.get(name) is not None:
                setattr(self, name, split(state[name]))
