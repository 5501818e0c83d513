"""Re-scoring the rows that a search of stand-ins has found, and telling whether they are enough."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ...runtime import Device, Program, Tensor
from ..basic.direction import KEY_SOURCES
from ..basic.metrics import Metric
from ..basic.rows import fill
from ..basic.topk import make_ragged_topk_kernel
from ..budget import Budget
from ..factory import kernel_factory
from ..pacing import items_per_launch, paced
from ..search.direct import Top
from ..search.screened import Overflow
from ..sources import load_program
from ..tuning import groups_for, tuning_for
from ..workspace import Workspace
from .points import POINT_SOURCES, stand_in_macros


@lru_cache(maxsize=64)
def _program(device: Device, metric: Metric, dtype: np.dtype, y_dtype: np.dtype) -> Program:
    # As the pairwise kernel does: a CPU's sines of vectors differ from scalars' in their last bits.
    in_vectors = tuning_for(device).form == "vector"
    return load_program(
        device,
        *(*KEY_SOURCES, "basic/pairwise_metric.cl", *POINT_SOURCES),
        *("stand_ins/keys.cl", "stand_ins/candidates.cl"),
        group_size=None,
        x_t=dtype,
        y_t=y_dtype,
        weight_t=np.float64,
        point_key_t=np.float32 if metric.allows_gaps else np.float64,
        real="double8" if in_vectors else "double",
        LANES=8 if in_vectors else 1,
        DIRECTIONS=0,
        **metric.macros(),
        **stand_in_macros(metric),
    )


class Rescorer:
    """For a slice of queries and a segment of rows, which have stand-ins."""

    def __init__(
        self, x: Tensor, margins: Tensor, y: Tensor, metric: Metric, constants: Tensor
    ) -> None:
        self._x, self._y, self._metric, self._constants = x, y, metric, constants
        self._program, self._margins = _program(x.device, metric, x.dtype, y.dtype), margins

    def for_each_query(self, kernel: str, *arguments: Tensor | int) -> None:
        n_groups = groups_for(self._x.device, len(self._x), 256)
        queries = self._constants, self._margins, len(self._x)
        self._program.launch(kernel, n_groups, *queries, *arguments)

    def rescore(
        self, rows: Tensor, keys: Tensor, ids: Tensor, owners: Tensor | None = None
    ) -> None:
        """Write the pairs' keys, and their rows as int32. Without `owners`, `rows` is a matrix."""
        device, n_features = rows.device, self._x.shape[1]
        pair_time = 50 + n_features * (1 + 0.3 * n_features * bool(self._metric.matrix))
        step = items_per_launch(device, pair_time, arithmetic="float64")
        whose = (rows.shape[1], ids) if owners is None else (0, owners)
        for first in paced(device, range(0, rows.size, step)):
            n_pairs = min(step, rows.size - first)
            self._program.launch(
                "rescore",
                groups_for(device, n_pairs, max(64, self._program.group_size)),
                *(self._constants, self._x, self._y, n_features, first, n_pairs, *whose),
                *(rows, keys, ids),
            )

    def keys_of(self, owners: np.ndarray, rows: np.ndarray, budget: Budget) -> np.ndarray:
        """Return the keys of pairs that are listed on the host."""
        found, step = np.empty(len(rows)), budget.rows_per_slice(len(rows), 8)
        buffers = [budget.empty(step, dtype) for dtype in ("i8", "f8", "i4", "i4")]
        for part in (slice(first, first + step) for first in range(0, len(rows), step)):
            listed, keys, ids, whose = (buffer[: len(rows[part])] for buffer in buffers)
            listed.upload(rows[part])
            whose.upload(owners[part].astype(np.int32))
            self.rescore(listed, keys, ids, whose)
            keys.download(found[part])
        return found

    def widened(self, radii: np.ndarray, budget: Budget) -> np.ndarray:
        """Return the greatest key of stand-ins that a row within each radius can have."""
        tensor = budget.empty(len(radii), "float64")
        tensor.upload(radii)
        self.for_each_query("widen_radii", tensor)
        return np.array(tensor.numpy())


@kernel_factory
def make_choosing_kernel(
    n_queries: int, n_candidates: int, k: int, *, budget: Budget
) -> Callable[[Rescorer, Top, Top], Overflow]:
    """Return ``f(rescorer, candidates, top)``, which keeps the k nearest of the candidates.

    It returns the queries for which a row that isn't among those might be nearer.
    """
    shape = n_queries, n_candidates
    select = make_ragged_topk_kernel(shape, "float64", k, device=budget.device)
    per_query = dict.fromkeys(["lengths", "left"], (n_queries, "i4"))
    workspace = Workspace(
        budget, False, keys=(shape, "f8"), ids=(shape, "i4"), n_left=(1, "i4"), **per_query
    )

    def choose(rescorer: Rescorer, candidates: Top, top: Top) -> Overflow:
        work, (point_keys, rows) = workspace.get(), candidates
        rescorer.rescore(rows, work.keys, work.ids)
        select(work.keys[: len(rows)], work.ids, fill(work.lengths, n_candidates), top)
        left = Overflow(work.left, fill(work.n_left, 0))
        rescorer.for_each_query("certify", point_keys, n_candidates, top[0], k, *left)
        return left

    return choose
