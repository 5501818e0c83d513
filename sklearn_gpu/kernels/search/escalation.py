"""The levels of a screened search: short lists, long lists for what overflows, then float64."""

from collections.abc import Callable
from typing import Any

from ...runtime import Device, Tensor
from ..basic.rows import put_rows, take_rows
from ..screen.pack import PackedRows
from ..tuning import rows_per_slice
from ..workspace import Workspace
from .direct import Top, make_direct_search_kernel
from .screened import Overflow, list_capacity, long_list_capacity, make_screened_search_kernel


class Level:
    """A search with lists of one capacity, which hands on the queries that overflow."""

    def __init__(
        self,
        x_shape: Any,
        dtype: Any,
        k: int,
        capacity: int,
        escalate: Callable[[Tensor, PackedRows, Top], None],
        device: Device,
    ) -> None:
        self.n_queries = min(x_shape[0], rows_per_slice(device, x_shape[0], 8 * capacity))
        self._shape, self._k, self._capacity = (self.n_queries, x_shape[1]), k, capacity
        self._escalate, top_shape = escalate, (self.n_queries, k)
        self._escalated = Workspace(
            device,
            queries=(self._shape, dtype),
            distances=(top_shape, "f8"),
            indices=(top_shape, "i8"),
        )

    def queue(self, x: Tensor, y: PackedRows, top: Top) -> Overflow:
        """Search at most `n_queries`, without waiting for the device."""
        assert len(x) <= self.n_queries
        return make_screened_search_kernel(
            self._shape, x.dtype, y.rows.dtype, self._k, y.screen, self._capacity, device=x.device
        )(x, y, top)

    def settle(self, x: Tensor, y: PackedRows, top: Top, unsettled: Tensor) -> None:
        work = self._escalated.get()
        found = work.distances[: len(unsettled)], work.indices[: len(unsettled)]
        self._escalate(take_rows(x, unsettled, work.queries), y, found)
        for source, target in zip(found, top, strict=True):
            put_rows(source, unsettled, target)

    def __call__(self, x: Tensor, y: PackedRows, top: Top) -> None:
        for start in range(0, len(x), self.n_queries):
            part = slice(start, start + self.n_queries)
            arguments = x[part], y, (top[0][part], top[1][part])
            if len(unsettled := self.queue(*arguments).queries()):
                self.settle(*arguments, unsettled)


def escalating_search(
    x_shape: Any, y_shape: Any, dtype: Any, y_dtype: Any, k: int, device: Device
) -> Level:
    def search_directly(x: Tensor, y: PackedRows, top: Top) -> None:
        search = make_direct_search_kernel(x_shape, y_shape, dtype, y_dtype, k, device=device)
        search(x, y.rows, top)

    escalate: Callable[[Tensor, PackedRows, Top], None] = search_directly
    if capacity := long_list_capacity(y_shape[0], k):
        escalate = Level(x_shape, dtype, k, capacity, escalate, device)
    return Level(x_shape, dtype, k, list_capacity(k), escalate, device)
