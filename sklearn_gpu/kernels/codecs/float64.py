"""The end of every ladder, which measures each pair, and its stand-in for given distances."""

from ...runtime import Tensor
from ...runtime.layout import Shape
from ..basic.metrics import Metric
from ..basic.pairwise import make_measuring_kernel
from ..basic.topk import make_topk_kernel
from ..budget import Budget
from ..factory import kernel_factory
from ..search.balls import Balls
from ..search.direct import Top, make_direct_search_kernel
from ..search.within import make_within_kernel
from ..tuning import power_of_two_above
from ..workspace import Workspace
from .base import NO_QUERIES, Codec, RadiusSearch, Rung, Search, Segment


@kernel_factory
def _make_matrix(shape: Shape, *, budget: Budget) -> Workspace:
    return Workspace(budget, keys=(shape, "float64"))


class _Float64(Codec[None]):
    name = "float64"
    encodes = False

    def pair_time(self, metric: Metric, n_features: int) -> float:
        if metric.name == "haversine":
            return 30
        if metric.matrix:
            return 10 + 0.2 * n_features**2
        if metric.name == "minkowski":
            return 3 + 5 * n_features
        return 3 + (0.2 if metric.has_box_bound else 0.6) * n_features

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        def run(x: Tensor, segment: Segment, top: Top) -> None:
            of_keys = search._replace(metric=search.metric.of_keys)
            make_direct_search_kernel(*of_keys, budget=budget)(x, segment.rows, top)

        return [Rung(search.x_shape[0], run)]

    def within(
        self, x: Tensor, segment: Segment, balls: Balls, metric: Metric, budget: Budget
    ) -> RadiusSearch:
        y = segment.rows
        capacity = budget.rows_per_slice(len(x), 8 * len(y))
        sizes = (capacity, x.shape[1]), y.shape, x.dtype, y.dtype, "float64"
        pairwise = make_measuring_kernel(*sizes, metric.of_keys, device=budget.device)
        within = make_within_kernel((capacity, len(y)), "float64", metric, budget=budget)
        matrix = _make_matrix((capacity, len(y)), budget=budget).get().keys
        for start in range(0, len(x), capacity):
            part = slice(start, start + capacity)
            keys = pairwise(x[part], y, out=matrix[: len(x[part])], partial=True)
            yield within(keys, balls.take(part), segment.start)
        return NO_QUERIES


class _Precomputed(Codec[None]):
    """Each query is its distances to all the rows, so the one segment has no features."""

    name = "precomputed"
    encodes = False

    def pair_time(self, metric: Metric, n_features: int) -> float:
        return 2

    def nearest(self, search: Search, budget: Budget) -> list[Rung]:
        def run(x: Tensor, segment: Segment, top: Top) -> None:
            topk = make_topk_kernel(search.x_shape, x.dtype, search.k, device=budget.device)
            topk(x, out=top, partial=True)

        return [Rung(search.x_shape[0], run)]

    def within(
        self, x: Tensor, segment: Segment, balls: Balls, metric: Metric, budget: Budget
    ) -> RadiusSearch:
        shape = power_of_two_above(len(x)), x.shape[1]
        yield make_within_kernel(shape, x.dtype, metric, budget=budget)(x, balls, 0)
        return NO_QUERIES


FLOAT64, PRECOMPUTED = _Float64(), _Precomputed()
