"""The public search of whole tensors, which validates, packs and slices them itself."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..basic.elementwise import make_unary_kernel
from ..basic.extent import make_extent_kernel
from ..basic.metrics import ANGULAR
from ..basic.pairwise import checked_metric, make_directions
from ..basic.rows import take_rows
from ..basic.unit_rows import ADDED_FEATURES, GREATEST_VALUE
from ..factory import Operand, Result, kernel_factory
from ..no_float64.closures import host_search
from ..screen.frame import Frame, sample_positions
from ..screen.pack import PackedRows, make_pack_kernel
from ..screen.screens import screen_for
from ..workspace import Workspace
from .direct import Top, make_direct_search_kernel
from .exact import make_slice_search_kernel, queries_per_slice
from .screened import screening_pays


def _make_packer(
    shape: Shape, dtype: np.dtype, device: Device
) -> Callable[[Tensor, float], PackedRows]:
    """Return ``f(rows, greatest)``, which packs rows in a frame around them, in its own buffers."""
    positions, screen = sample_positions(*shape).astype(np.int32), screen_for(device, shape[1])
    pack = make_pack_kernel(
        shape, dtype, screen, "scattered", reuse_result_buffer=True, device=device
    )
    workspace = Workspace(
        device,
        positions=(len(positions), "int32"),
        sample=((len(positions), shape[1]), dtype),
        origin=(shape[1], "float64"),
    )

    def packed(rows: Tensor, greatest: float) -> PackedRows:
        work = workspace.get()
        work.positions.upload(positions)
        sample = take_rows(rows, work.positions, work.sample).numpy()
        return pack(rows, Frame.around(sample, greatest, work.origin))

    return packed


@kernel_factory
def make_search_kernel(
    x_shape: Any,
    y_shape: Any,
    dtype: Any,
    k: int,
    metric: str = "euclidean",
    *,
    metric_params: dict[str, Any] | None = None,
    reuse_result_buffer: bool = False,
    device: Any = None,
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
    if not device.has_float64:
        return host_search(x_shape, y_shape, dtype, k, resolved.name, reuse_result_buffer, device)
    (n_queries, n_features), top_shape = x_shape, (x_shape[0], k)
    find_extent = make_extent_kernel(dtype, device=device)
    operands = Operand("x", x_shape, dtype, device), Operand("y", y_shape, dtype, device)
    results = [Result(top_shape, of, device, reuse_result_buffer) for of in ("f8", "i8")]
    directions = None
    if resolved.name in ANGULAR:
        directions = make_directions(x_shape, y_shape, (dtype, dtype), resolved, device)
        n_features += ADDED_FEATURES
        y_shape, dtype = (y_shape[0], n_features), np.dtype("float64")
    capacity = queries_per_slice(device, n_queries, n_features, k)
    sizes = (capacity, n_features), y_shape, dtype, dtype, k
    search_slice: Callable[..., None] = (
        make_slice_search_kernel(*sizes, device=device)
        if resolved.is_screened
        else make_direct_search_kernel(*sizes, resolved, device=device)
    )
    is_screened = resolved.is_screened and screening_pays(y_shape[0], k)
    pack = _make_packer(y_shape, dtype, device) if is_screened else None
    of_key = resolved.distance_of_key.replace("key", "x")
    finish = None if of_key == "x" else make_unary_kernel(top_shape, "f8", of_key, device=device)

    def search(x: Tensor, y: Tensor) -> Top:
        x, y = operands[0].contiguous(x), operands[1].contiguous(y)
        find_extent(x, "x")
        greatest = find_extent(y, "y").greatest
        distances, indices = (result.get() for result in results)
        x, y = operands[0].apart(x, distances), operands[1].apart(y, distances)
        if directions:
            (x, y), greatest = directions(x, y), GREATEST_VALUE
        searched = pack(y, greatest) if pack else y
        for start in range(0, n_queries, capacity):
            queries = slice(start, start + capacity)
            search_slice(x[queries], searched, (distances[queries], indices[queries]))
        if finish:
            finish(distances, out=distances)
        return distances, indices

    return search
