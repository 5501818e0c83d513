"""The public search of whole tensors: the estimators' ladder, with buffers of its own."""

from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..basic.extent import make_extent_kernel
from ..basic.metrics import Parameters
from ..basic.pairwise import checked_metric
from ..basic.rows import take_rows
from ..budget import Budget
from ..factory import CONFIGURED, Operand, Result, arithmetic_factory
from ..no_float64.closures import check_metric
from ..screen.frame import Sample, origin_size, sample_positions
from ..search.direct import Top
from ..search.finish import make_finish_kernel
from ..workspace import Workspace
from . import ladder_for
from .base import Search, Segment
from .ladder import make_ladder, queries_per_slice


@arithmetic_factory
def make_search_kernel(
    x_shape: Shape,
    y_shape: Shape,
    dtype: np.dtype,
    k: int,
    metric: str = "euclidean",
    *,
    metric_params: Parameters | None = None,
    reuse_result_buffer: bool = False,
    device: Device = CONFIGURED,
) -> Callable[[Tensor, Tensor], Top]:
    """Return ``f(x, y)``, which finds the k rows of y that are nearest to each row of x.

    It gives float64 distances and int64 indices, exactly as top-k of the pairwise distances in
    float64 would, but without storing those. NaN and infinity are refused. It takes the metrics of
    :func:`make_pairwise_distance_kernel`.

    Examples
    --------
    >>> search = make_search_kernel((1, 1), (3, 1), "float64", 2)
    >>> distances, indices = search(*map(Tensor.from_numpy, [[[2.5]], [[0.0], [1.0], [3.0]]]))
    >>> indices.numpy()
    array([[2, 1]])
    """
    resolved = checked_metric(x_shape, y_shape, metric, metric_params)
    if dtype.kind != "f" or not 1 <= k <= y_shape[0] or x_shape[1] == 0:
        raise ValueError(
            "A search needs float32 or float64, at least one feature, and k from 1 to the rows of "
            f"y. Got {dtype}, y of shape {y_shape} and k={k}."
        )
    check_metric(resolved, device)
    (n_queries, n_features), budget = x_shape, Budget.of(device)._replace(can_shrink=False)
    find_extent = make_extent_kernel(dtype, device=device)
    operands = Operand("x", x_shape, dtype, device), Operand("y", y_shape, dtype, device)
    results = [Result((n_queries, k), of, device, reuse_result_buffer) for of in ("f8", "i8")]
    codecs = ladder_for(resolved, device, y_shape, k, n_queries)
    capacity = queries_per_slice(n_queries, n_features, k, budget)
    sizes = Search((capacity, n_features), y_shape, dtype, dtype, k, resolved)
    ladder = make_ladder(sizes, codecs, budget=budget)
    finish = make_finish_kernel(resolved, "float64", device=device)
    positions = sample_positions(*y_shape).astype(np.int32)
    workspace = Workspace(
        device,
        positions=(len(positions), "int32"),
        sample=((len(positions), n_features), dtype),
        origins=((len(codecs), origin_size(n_features)), "float64"),
        keys=((capacity, k), "float64"),
        indices=((capacity, k), "int64"),
    )

    def search(x: Tensor, y: Tensor) -> Top:
        x, y = operands[0].contiguous(x), operands[1].contiguous(y)
        find_extent(x, "x")
        greatest = find_extent(y, "y").greatest
        distances, indices = (result.get() for result in results)
        x, y = operands[0].apart(x, distances), operands[1].apart(y, distances)
        work, codes = workspace.get(), {}
        work.positions.upload(positions)
        sampled = take_rows(y, work.positions, work.sample).numpy()
        for number, codec in enumerate(codecs):
            if codec.encodes:
                sample = Sample.of(sampled, greatest, work.origins[number], resolved.directions)
                codes[codec] = codec.encoder(y_shape, dtype, sample, True, budget)(y)
        for start in range(0, n_queries, capacity):
            part, size = slice(start, start + capacity), min(capacity, n_queries - start)
            top = work.keys[:size], work.indices[:size]
            ladder(x[part], Segment(0, y, codes), top)
            finish(top, start, (distances[part], indices[part]))
        return distances, indices

    return search
