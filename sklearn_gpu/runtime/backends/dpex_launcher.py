"""Running a ``numba_dpex.kernel`` on tensors."""

from collections.abc import Sequence

import dpctl.tensor
import numba_dpex


def launch(
    kernel: object, n_items: int, group_size: int | None, arguments: Sequence[object]
) -> None:
    """Run the kernel to its end. Viewing a tensor waits for the work that is queued on it."""
    values = [
        dpctl.tensor.asarray(value, copy=False) if hasattr(value, "_pointer") else value
        for value in arguments
    ]
    items = numba_dpex.Range(n_items)
    if group_size is not None:
        n_padded = -(-n_items // group_size) * group_size
        items = numba_dpex.NdRange(numba_dpex.Range(n_padded), numba_dpex.Range(group_size))
    if n_items:
        numba_dpex.call_kernel(kernel, items, *values)
