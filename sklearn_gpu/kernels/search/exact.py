"""The search of one slice of queries: the screen where it pays, and float64 for what it leaves."""

from collections.abc import Callable
from typing import Any

from ...runtime import Device, Tensor
from ..factory import kernel_factory
from ..screen.pack import PackedRows
from ..tuning import rows_per_slice
from .direct import Top, make_direct_search_kernel
from .escalation import escalating_search
from .screened import list_capacity, screening_pays


def queries_per_slice(device: Device, n_queries: int, n_features: int, k: int) -> int:
    return rows_per_slice(device, n_queries, max(8 * n_features, 8 * list_capacity(k)))


@kernel_factory
def make_slice_search_kernel(
    x_shape: Any, y_shape: Any, dtype: Any, y_dtype: Any, k: int, *, device: Any = None
) -> Callable[[Tensor, Tensor | PackedRows, Top], None]:
    """Return ``f(x, y, top)``, which writes the squared distances and indices of the k nearest.

    x is a slice of valid, contiguous queries. y is screened if it is packed, and if that pays.
    Queries with many near-ties are screened again with longer lists, and last searched directly.
    """
    pays = screening_pays(y_shape[0], k)
    screened = escalating_search(x_shape, y_shape, dtype, y_dtype, k, device) if pays else None

    def search(x: Tensor, y: Tensor | PackedRows, top: Top) -> None:
        if screened and isinstance(y, PackedRows):
            screened(x, y, top)
        else:
            direct = make_direct_search_kernel(x_shape, y_shape, dtype, y_dtype, k, device=device)
            direct(x, y if isinstance(y, Tensor) else y.rows, top)

    return search
