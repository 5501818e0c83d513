"""Searches of a few queries at a time, as a server makes them.

Choosing a search's launches takes longer than a GPU needs to run them. So they are recorded once
for each shape of queries, on buffers of their own, and replayed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...kernels.basic.extent import make_extent_kernel
from ...kernels.basic.metrics import Metric
from ...kernels.budget import Budget
from ...kernels.codecs import Search, Segment, make_ladder
from ...kernels.search.direct import Top
from ...kernels.search.finish import make_finish_kernel
from ...kernels.workspace import Workspace
from ...runtime import Tensor
from ...runtime.exchange import copy_if_dense, dtype_name, in_library_of
from ...runtime.memory import pool_of
from ...runtime.replay import Replayed
from ...runtime.threads import thread_limit
from ...runtime.transfer import copy_whole
from ..plan import Plan, Planner
from ..rows import Matrix
from ..rows.matrix import Shaped

_KEPT_SHAPES = 4
_FLOAT64 = np.dtype("float64")

Export = Callable[[Tensor], object]  # It may be given a tensor that the device is still writing.
Neighbours = tuple[Any, Any]  # Distances and indices: arrays, tensors, or what an export gives.


def _parts(found: Tensor) -> Top:
    """View the distances and the indices, which share a block so that one copy moves both."""
    shape, strides = found.shape[1:], found.strides[1:]
    distances = Tensor(found._memory, _FLOAT64, shape, strides)
    return distances, Tensor(found._memory, found.dtype, shape, strides, found.strides[0])


class _Steps:
    """One thread's search for one shape of queries, which are put in `queries`."""

    def __init__(self, y: Segment, X: Matrix, plan: Plan, budget: Budget) -> None:
        k, metric, device = plan.job.k, plan.job.metric, budget.device
        self.queries = budget.empty(X.shape, X.dtype)
        self.found = budget.empty((2, X.shape[0], k), "int64")
        self._top, self._y = _parts(budget.empty(self.found.shape, "int64")), y
        self._n_left = Tensor.empty(1, "int32", memory="host", device=device)
        self._n_left_view = self._n_left.numpy()
        search = Search(X.shape, y.rows.shape, X.dtype, y.rows.dtype, k, metric)
        self._ladder = make_ladder(search, plan.codecs, budget=budget)
        self._finish = make_finish_kernel(metric, "float64", device=device)

    def queue(self) -> None:
        overflow = self._ladder.first.run(self.queries, self._y, self._top)
        assert overflow is not None
        self._overflow = overflow
        self._finish(self._top, 0, _parts(self.found))
        overflow.n_listed.copy_to(self._n_left)

    def mend(self) -> bool:
        """Wait, and search again for the queries that overflowed. Tell whether any did."""
        self.queries.device.queue.wait()
        if not self._n_left_view[0]:
            return False
        make_extent_kernel(self.queries.dtype, device=self.queries.device)(self.queries, "X")
        self._ladder.hand_on(self.queries, self._y, self._top, self._overflow.queries())
        self._finish(self._top, 0, _parts(self.found))
        return True


class _Recording:
    def __init__(self, y: Segment, X: Matrix, plan: Plan, budget: Budget) -> None:
        self.plan, self._budget, self._steps = plan, budget, _Steps(y, X, plan, budget)
        self._queue, self._thread_limit = Replayed(self._steps.queue), thread_limit()

    def search(self, X: Matrix, export: Export | None) -> Neighbours:
        steps = self._steps
        if isinstance(X, Tensor):
            copy_whole(X, steps.queries)
            return self._search_on_device(export)
        steps.queries.upload(X)
        self._queue()
        steps.mend()
        distances, indices = steps.found.numpy()
        return distances.view(np.float64).copy(), indices.copy()

    def again(self, array: Shaped, k: int) -> Neighbours | None:
        """Search a NumPy or device array that needs no converting. For any other, return None."""
        alike = self._steps.queries
        if k != self.plan.job.k or self._thread_limit != thread_limit():
            return None
        if array.shape != alike.shape or dtype_name(array.dtype) != dtype_name(alike.dtype):
            return None
        if isinstance(array, np.ndarray):
            return self.search(array, None) if array.dtype == alike.dtype else None
        held = copy_if_dense(array, alike)
        if held is None:
            return None
        return self._search_on_device(partial(in_library_of, array, waits=False))

    def _search_on_device(self, export: Export | None) -> Neighbours:
        pool_of(self._budget.device).wait_for_others()  # Later, it would wait for the search too.
        self._queue()
        steps = self._steps
        found = self._budget.result(steps.found.shape, steps.found.dtype)
        copy_whole(steps.found, found)
        distances, indices = map(export, _parts(found)) if export else _parts(found)
        if steps.mend():
            steps.found.copy_to(found)
        return distances, indices


class Recordings:
    """The recorded searches of one segment."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        # Like buffers, recordings belong to one thread, and go when memory is short.
        self._held = Workspace(budget, holds_results=True)

    def nearest(self, y: Segment, X: Matrix, plan: Plan, export: Export | None) -> Neighbours:
        # A recording holds its launches' sizes, which the limit on threads bounds.
        asked = X.shape[0], X.dtype.char, plan.job.k, hash(plan.job.metric)
        key = f"{asked} {plan.codecs} {thread_limit()}"
        held = vars(self._held.get())
        recording = held[key] = held.pop(key, None) or _Recording(y, X, plan, self._budget)
        recording.plan = plan
        if len(held) > _KEPT_SHAPES:
            del held[next(iter(held))]
        return recording.search(X, export)

    def again(self, array: Shaped, k: int, metric: Metric, planner: Planner) -> Neighbours | None:
        """Repeat this thread's last search, unless facts about the tree could change its plan."""
        last = next(reversed(vars(self._held.get()).values()), None)
        if last is None or last.plan.forgone or last.plan.job.metric != metric:
            return None
        if (found := last.again(array, k)) is None:
            return None
        planner.announce(last.plan)
        return found
