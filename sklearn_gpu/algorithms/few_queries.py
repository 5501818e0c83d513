"""Searches of a few queries at a time, as a server makes them.

Choosing a search's launches takes longer than a GPU needs to run them. So they are recorded once
for each shape of queries, on buffers of their own, and replayed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..kernels.basic.extent import MAX_MAGNITUDE, make_extent_kernel
from ..kernels.basic.metrics import Metric
from ..kernels.screen.pack import PackedRows
from ..kernels.search.direct import Top
from ..kernels.search.escalation import escalating_search
from ..kernels.search.exact import queries_per_slice
from ..kernels.search.finish import make_finish_kernel
from ..kernels.search.screened import list_capacity, screening_pays
from ..kernels.workspace import Workspace
from ..runtime import Tensor
from ..runtime.budget import for_results
from ..runtime.exchange import copy_if_dense, dtype_name, in_library_of
from ..runtime.replay import Replayed
from ..runtime.threads import thread_limit
from ..runtime.transfer import copy_whole

_MOST_ENTRIES = 2**19  # In the lists of all queries, and in the queries themselves.
_KEPT_SHAPES = 4
_OUT_OF_RANGE = 2.0**64  # In the frame's units.
_FLOAT64 = np.dtype("float64")

Export = Callable[[Tensor], Any]


def _parts(found: Tensor) -> Top:
    """View the distances and the indices, which share a block so that one copy moves both."""
    shape, strides = found.shape[1:], found.strides[1:]
    distances = Tensor(found._memory, _FLOAT64, shape, strides)
    return distances, Tensor(found._memory, found.dtype, shape, strides, found.strides[0])


class _Steps:
    """One thread's search for one shape of queries, which are put in `queries`."""

    def __init__(self, rows: PackedRows, metric: Metric, shape: Any, dtype: Any, k: int) -> None:
        device = rows.rows.device
        self.queries = Tensor.empty(shape, dtype, device=device)
        self.found = Tensor.empty((2, shape[0], k), "int64", device=device)
        self._top = _parts(Tensor.empty(self.found.shape, "int64", device=device))
        self._n_overflowed = Tensor.empty(1, "int32", memory="host", device=device)
        self._n_overflowed_view = self._n_overflowed.numpy()
        self._rows = rows
        self._search = escalating_search(shape, rows.rows.shape, dtype, rows.rows.dtype, k, device)
        self._finish = make_finish_kernel(metric, device=device)

    def queue(self) -> None:
        self._overflow = self._search.queue(self.queries, self._rows, self._top)
        self._finish(self._top, 0, _parts(self.found))
        self._overflow.n_listed.copy_to(self._n_overflowed)

    def has_overflowed(self) -> bool:
        self.queries.device.queue.wait()
        return bool(self._n_overflowed_view[0])

    def settle(self) -> None:
        make_extent_kernel(self.queries.dtype, device=self.queries.device)(self.queries, "X")
        self._search.settle(self.queries, self._rows, self._top, self._overflow.queries())
        self._finish(self._top, 0, _parts(self.found))


class _Recording:
    def __init__(self, steps: _Steps) -> None:
        self._steps, self._queue = steps, Replayed(steps.queue)
        self._thread_limit = thread_limit()

    def on_host(self, queries: Any) -> tuple[Any, Any]:
        steps = self._steps
        if isinstance(queries, Tensor):
            copy_whole(queries, steps.queries)
        else:
            steps.queries.upload(queries)
        self._queue()
        if steps.has_overflowed():
            steps.settle()
        distances, indices = steps.found.numpy()
        return distances.view(np.float64).copy(), indices.copy()

    def on_device(self, queries: Tensor, export: Export) -> tuple[Any, Any]:
        copy_whole(queries, self._steps.queries)
        return self._search_and_export(export)

    def again(self, array: Any, k: int) -> tuple[Any, Any] | None:
        """Search a NumPy or device array that needs no converting. For any other, return None."""
        alike = self._steps.queries
        if k != self._steps.found.shape[2] or array.shape != alike.shape:
            return None
        if self._thread_limit != thread_limit():
            return None
        if dtype_name(array.dtype) != dtype_name(alike.dtype):
            return None
        if isinstance(array, np.ndarray):
            return self.on_host(array)
        held = copy_if_dense(array, alike)
        if held is None:
            return None
        return self._search_and_export(partial(in_library_of, array, waits=False))

    def _search_and_export(self, export: Export) -> tuple[Any, Any]:
        self._queue()
        steps = self._steps
        found = for_results(steps.found.shape, steps.found.dtype, steps.found.device)
        copy_whole(steps.found, found)
        distances, indices = map(export, _parts(found))
        if steps.has_overflowed():
            steps.settle()
            steps.found.copy_to(found)
        return distances, indices


def _key(queries: Any, k: int) -> str:
    """A recording holds its launches' sizes, which the limit on threads bounds."""
    return f"{queries.shape[0]} {queries.dtype.char} {k} {thread_limit()}"


class FewQueries:
    """The recorded searches of some packed rows."""

    def __init__(self, rows: PackedRows, metric: Metric) -> None:
        self._rows, self._metric = rows, metric
        # Like buffers, recordings belong to one thread, and go when memory is short.
        self._recordings = Workspace(rows.rows.device, holds_results=True)

    def _suits(self, queries: Any, k: int) -> bool:
        """Queries aren't validated ahead, so this also tells that a bad one would overflow."""
        (n_rows, width), capacity = self._rows.rows.shape, list_capacity(k)
        return (
            len(queries) * max(capacity, width) <= _MOST_ENTRIES
            and len(queries) <= queries_per_slice(self._rows.rows.device, len(queries), width, k)
            and screening_pays(n_rows, k)
            and n_rows > capacity
            and MAX_MAGNITUDE * self._rows.frame.scale > _OUT_OF_RANGE
        )

    def takes(self, queries: Any, k: int) -> bool:
        """Tell whether a search is of this kind."""
        return isinstance(queries, Tensor | np.ndarray) and (
            _key(queries, k) in vars(self._recordings.get()) or self._suits(queries, k)
        )

    def nearest(self, queries: Any, k: int, export: Export | None) -> tuple[Any, Any]:
        """Return the distances and indices, for a search that it :meth:`takes`.

        They are arrays, or what `export` makes of tensors that the device is still writing.
        """
        recordings, shape = vars(self._recordings.get()), queries.shape
        key = _key(queries, k)
        recording = recordings.pop(key, None)
        if recording is None:
            recording = _Recording(_Steps(self._rows, self._metric, shape, queries.dtype, k))
        recordings[key] = recording
        if len(recordings) > _KEPT_SHAPES:
            del recordings[next(iter(recordings))]
        return recording.on_device(queries, export) if export else recording.on_host(queries)

    def again(self, array: Any, k: int) -> tuple[Any, Any] | None:
        """Repeat this thread's last search on an array like its queries, or return None."""
        last = next(reversed(vars(self._recordings.get()).values()), None)
        return None if last is None else last.again(array, k)
