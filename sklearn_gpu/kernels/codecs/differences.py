"""The codec for rows that a product can't tell apart: distant groups, outlying columns, copies."""

from ...runtime import Device, Tensor
from ..basic.metrics import Metric
from ..budget import Budget
from ..search.differences import make_difference_search_kernel, panel_bytes
from ..search.direct import Top
from ..tuning import tuning_for
from .base import Codec, Rung, Search, Segment

_FEWEST_ROWS = 256


class _Differences(Codec[None]):
    """It reads rows as they are, and its bound doesn't depend on where they lie."""

    name = "differences"
    encodes = False

    def bounds(self, metric: Metric, device: Device) -> bool:
        return metric.is_screened and tuning_for(device).form == "vector"

    def pays(self, n_rows: int, k: int) -> bool:
        """Each neighbour costs several re-scorings, and more in a deep heap."""
        return n_rows >= _FEWEST_ROWS and 0 < k <= n_rows // (32 if k <= 32 else 64)

    def query_bytes(self, n_rows: int, k: int, budget: Budget) -> int:
        return 12 * k

    def pair_time(self, metric: Metric, n_features: int) -> float:
        return 3 + 0.09 * n_features

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        """It leaves no query, unless rows are so wide that it has no room for a panel."""

        def run(x: Tensor, segment: Segment, top: Top) -> None:
            sizes = search.x_shape, search.y_shape, search.dtype, search.y_dtype, search.k
            kernel = make_difference_search_kernel(*sizes, search.metric.directions, budget=budget)
            kernel(x, segment.rows, top)

        has_room = panel_bytes(budget.device, search.x_shape[1]) <= budget.slice_bytes()
        return [Rung(search.x_shape[0], run)] if has_room else []


DIFFERENCES = _Differences()
