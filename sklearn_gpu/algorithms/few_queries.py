"""Searches of a few queries at a time, as a server makes them.

Choosing a search's launches takes longer than a GPU needs to run them. So they are recorded once
for each shape of queries, on buffers of their own, and replayed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.basic.extent import MAX_MAGNITUDE, make_extent_kernel
from ..kernels.basic.metrics import Metric
from ..kernels.screen.pack import PackedRows
from ..kernels.search.escalation import escalating_search
from ..kernels.search.exact import queries_per_slice
from ..kernels.search.finish import make_finish_kernel
from ..kernels.search.screened import Overflow, list_capacity, screening_pays
from ..kernels.workspace import Workspace
from ..runtime import Tensor
from ..runtime.replay import Replayed

_MOST_ENTRIES = 2**19  # In the lists of all queries, and in the queries themselves.
_KEPT_SHAPES = 4
_OUT_OF_RANGE = 2.0**64  # In the frame's units.

Deliver = Callable[[Tensor], Any]


class _Recording:
    """One thread's search for one shape of queries."""

    def __init__(self, rows: PackedRows, metric: Metric, queries: Any, k: int) -> None:
        device, shape, dtype = rows.rows.device, queries.shape, queries.dtype
        self._rows, self._queries = rows, Tensor.empty(shape, dtype, device=device)
        self._top_shape = shape[0], k
        self._top = self._new_top()
        self._search = escalating_search(shape, rows.rows.shape, dtype, rows.rows.dtype, k, device)
        self._finish = make_finish_kernel(metric, device=device)
        # Not a method: a cycle through self would hold the device's memory until a collection.
        queue, arguments = self._search.queue, (self._queries, rows, self._top)
        overflows: list[Overflow] = []
        self._overflows = overflows
        self._queue = Replayed(lambda: overflows.append(queue(*arguments)))

    def _new_top(self) -> tuple[Tensor, Tensor]:
        shape, device = self._top_shape, self._queries.device
        return Tensor.empty(shape, "f8", device=device), Tensor.empty(shape, "i8", device=device)

    def __call__(self, queries: Any, deliver: Deliver) -> tuple[Any, Any]:
        if isinstance(queries, Tensor):
            queries.copy_to(self._queries)
        else:
            self._queries.upload(queries)
        self._queue()
        distances, indices = results = self._new_top()
        self._finish(self._top, 0, results)
        delivered = deliver(distances), deliver(indices)
        unsettled = self._overflows[-1].queries()
        if not len(unsettled):
            return delivered
        make_extent_kernel(queries.dtype, device=self._queries.device)(self._queries, "X")
        self._search.settle(self._queries, self._rows, self._top, unsettled)
        self._finish(self._top, 0, results)
        return deliver(distances), deliver(indices)


class FewQueries:
    """The recorded searches of some packed rows."""

    def __init__(self, rows: PackedRows, metric: Metric) -> None:
        self._rows, self._metric = rows, metric
        # Like buffers, recordings belong to one thread, and go when memory is short.
        self._recordings = Workspace(rows.rows.device, holds_results=True)

    def suits(self, queries: Any, k: int) -> bool:
        """Queries aren't validated ahead, so this also tells that a bad one would overflow."""
        (n_rows, width), capacity = self._rows.rows.shape, list_capacity(k)
        return (
            isinstance(queries, Tensor | np.ndarray)
            and queries.dtype.kind == "f"
            and len(queries) * max(capacity, width) <= _MOST_ENTRIES
            and len(queries) <= queries_per_slice(self._rows.rows.device, len(queries), width, k)
            and screening_pays(n_rows, k)
            and n_rows > capacity
            and MAX_MAGNITUDE * self._rows.frame.scale > _OUT_OF_RANGE
        )

    def nearest(self, queries: Any, k: int, deliver: Deliver) -> tuple[Any, Any]:
        """Return what `deliver` makes of the distances and the indices, while the device works."""
        recordings = vars(self._recordings.get())
        key = f"{len(queries)} {queries.dtype.char} {k}"
        recording = recordings.pop(key, None) or _Recording(self._rows, self._metric, queries, k)
        recordings[key] = recording
        if len(recordings) > _KEPT_SHAPES:
            del recordings[next(iter(recordings))]
        return recording(queries, deliver)
