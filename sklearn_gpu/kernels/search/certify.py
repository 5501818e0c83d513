"""The steps of a screened search that go query by query."""

from types import SimpleNamespace

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..basic.direction import KEY_SOURCES
from ..basic.topk import make_ragged_topk_kernel
from ..screen.pack import PackedRows
from ..sources import load_program
from ..tuning import groups_for, tuning_for
from ..workspace import Buffer
from .direct import Top

_SMALL_GROUP = 64
_MOST_PARTS = 128  # Of a list, that a GPU's groups re-score side by side.
_GREATEST_K_IN_SMALL_GROUPS = 128


def rescoring_buffers(lists_shape: Shape) -> dict[str, Buffer]:
    per_query = dict.fromkeys(["lengths", "overflowed"], (lists_shape[0], "int32"))
    return {"distances": (lists_shape, "float64"), "n_overflowed": (1, "int32"), **per_query}


class Certifier:
    """Starts lists of candidates, thins them between screenings, and re-scores what is left.

    `work` holds the lists: ``limits``, ``counts``, ``scores`` and ``positions``. Re-scoring also
    needs the buffers of :func:`rescoring_buffers`.
    """

    def __init__(
        self,
        lists_shape: Shape,
        dtypes: tuple[np.dtype, np.dtype],
        k: int,
        directions: int,
        device: Device,
    ) -> None:
        self.lists_shape, self._k, self._device = lists_shape, k, device
        group_size = tuned = tuning_for(device).group_size
        # A group takes one list at a time, and a short one would leave most of its items waiting.
        if k <= _GREATEST_K_IN_SMALL_GROUPS and lists_shape[0] > 4 * device.compute_units:
            group_size = min(tuned, _SMALL_GROUP)
        self._groups_per_tuned = tuned // group_size
        self._most_parts = _MOST_PARTS if group_size > 1 else 1
        self._program = load_program(
            device,
            *(*KEY_SOURCES, "basic/team_distance.cl", "screen/bound.cl", "search/certify.cl"),
            group_size=group_size,
            x_t=dtypes[0],
            y_t=dtypes[1],
            BOUND_LANES=1,
            DIRECTIONS=directions,
        )
        self._select = make_ragged_topk_kernel(lists_shape, "float64", k, device=device)

    def _n_groups(self, n_queries: int) -> int:
        return min(n_queries, self._groups_per_tuned * groups_for(self._device, n_queries))

    def start(self, work: SimpleNamespace, queries: PackedRows) -> None:
        n_queries, n_padded = len(queries.rows), len(work.limits)
        self._program.launch(
            "start_lists",
            groups_for(self._device, n_padded, 1024),
            *(queries.norms, n_queries, n_padded, work.limits, work.counts, work.n_overflowed),
        )

    def certify(self, work: SimpleNamespace, queries: PackedRows, y: PackedRows) -> None:
        n_queries, n_features = queries.rows.shape
        self._program.launch(
            "certify",
            self._n_groups(n_queries),
            *(queries.norms, queries.residuals, n_queries, n_features, self._k, *y.errors),
            *(work.limits, work.counts, work.scores, work.positions, work.positions.shape[1]),
        )

    def rescore(self, work: SimpleNamespace, x: Tensor, y: PackedRows, top: Top) -> None:
        """Write the keys and indices of the k nearest, unless a query's list has overflowed."""
        n_parts = max(self._groups_per_tuned, self._n_groups(len(x) * self._most_parts) // len(x))
        self._program.launch(
            "rescore",
            self._n_groups(len(x) * n_parts),
            *(x, len(x), n_parts, y.rows, *y.rows.shape, y.step, self._k),
            *(work.counts, work.positions, work.positions.shape[1], work.distances, work.lengths),
            *(work.overflowed, work.n_overflowed),
        )
        if y.measure:
            y.measure(x, work.counts[: len(x)], work.positions, work.distances)
        self._select(work.distances[: len(x)], work.positions, work.lengths, top)
