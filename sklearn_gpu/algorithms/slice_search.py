"""The nearest among one slice of rows, for one slice of queries."""

from ..kernels.basic.metrics import Metric
from ..kernels.search.direct import Top, make_direct_search_kernel
from ..kernels.search.exact import make_slice_search_kernel
from ..kernels.search.manhattan import CodedRows, make_manhattan_search_kernel
from ..runtime import Device, Tensor
from .prepared import Searched


class SliceSearch:
    """Finds the keys and indices of up to k nearest rows, for queries of at most that shape."""

    def __init__(self, metric: Metric, shape: tuple[int, int], k: int, device: Device) -> None:
        self._metric, self._shape, self._k = metric, shape, k
        self._buffers = [Tensor.empty(shape[0] * k, of, device=device) for of in ("f8", "i8")]

    def __call__(self, x: Tensor, y: Searched) -> Top:
        rows = y if isinstance(y, Tensor) else y.rows
        k = min(self._k, len(rows))
        keys, indices = (buffer[: len(x) * k].reshape((len(x), k)) for buffer in self._buffers)
        top, sizes = (keys, indices), (self._shape, rows.shape, x.dtype, rows.dtype, k)
        if isinstance(y, CodedRows):
            search = make_manhattan_search_kernel(self._shape, x.dtype, rows.dtype, device=x.device)
            search(x, y, top)
        elif self._metric.is_screened:
            make_slice_search_kernel(*sizes, device=x.device)(x, y, top)
        else:
            make_direct_search_kernel(*sizes, self._metric, device=x.device)(x, rows, top)
        return top
