"""The k least or greatest values of each row."""

import math
from collections.abc import Callable

import numpy as np

from ...runtime import Device, Tensor
from ...runtime.layout import Shape
from ..budget import Budget
from ..factory import CONFIGURED, MAX_LENGTH, Operand, Result, arithmetic_factory
from ..sources import load_program
from ..tuning import groups_for, power_of_two_above, tuning_for
from ..workspace import Workspace

_ROUND = 1024
_MOST_IN_A_HEAP = 100
_SHORTEST_PART = 8192
_MOST_LOCAL_BYTES = 40 * 2**10
_SOURCES = {
    "vector": ("basic/heap.cl", "basic/topk_vector.cl"),
    "long vector": ("basic/topk_long_vector.cl",),
    "tiled": ("basic/topk_tiled.cl",),
}


class _Selection:
    """One launch of the kernel, which selects from each of a row's `n_parts` parts."""

    def __init__(
        self,
        n_tasks: int,
        dtype: np.dtype,
        index_dtype: str,
        k: int,
        largest: bool,
        device: Device,
    ) -> None:
        form, entry_bytes = tuning_for(device).form, dtype.itemsize + 4
        self._k, self._capacity, local_capacity = k, k, 0
        if form == "vector" and k > _MOST_IN_A_HEAP:
            form, self._capacity = "long vector", min(2 * k, MAX_LENGTH) + 16
        if form == "tiled":
            self._capacity = max(2 * _ROUND, power_of_two_above(2 * k + _ROUND))
            if self._capacity * entry_bytes < min(_MOST_LOCAL_BYTES, device.local_memory):
                local_capacity = self._capacity
        self._program = load_program(
            device,
            "basic/topk_keys.cl",
            *_SOURCES[form],
            group_size=None,
            value_t=dtype,
            key_t="uint" if dtype.itemsize == 4 else "ulong",
            index_t=np.dtype(index_dtype),
            IS_FLOAT=int(dtype.kind == "f"),
            LARGEST=int(largest),
            LOCAL_CAPACITY=local_capacity,
            ROUND=_ROUND,
        )
        self._n_groups = groups_for(device, n_tasks)
        if not local_capacity:
            fitting = Budget.of(device).rows_per_slice(n_tasks, self._capacity * entry_bytes)
            self._n_groups = min(self._n_groups, max(fitting, min(device.compute_units, 8)))
        n_entries = 1 if local_capacity else self._n_groups * self._capacity
        self._work = Workspace(
            device, keys=(n_entries, f"i{dtype.itemsize}"), ids=(n_entries, "i4")
        )

    def __call__(
        self,
        values: Tensor,
        ids: Tensor | None,
        lengths: Tensor | None,
        n_parts: int,
        top: tuple[Tensor, Tensor],
    ) -> None:
        work, n_rows = self._work.get(), math.prod(values.shape[:-1])
        self._program.launch(
            "select_top",
            min(self._n_groups, n_rows * n_parts),
            values,
            *((work.ids, 0) if ids is None else (ids, 1)),
            *((work.ids, 0) if lengths is None else (lengths, 1)),
            *(n_rows, values.shape[-1], n_parts, self._k),
            *(work.keys, work.ids, self._capacity),
            *top,
        )


@arithmetic_factory
def make_topk_kernel(
    shape: Shape,
    dtype: np.dtype,
    k: int,
    *,
    largest: bool = False,
    reuse_result_buffer: bool = False,
    device: Device = CONFIGURED,
) -> Callable[..., tuple[Tensor, Tensor]]:
    """Return ``f(t)``, which gives the k least values along the last axis, and their indices.

    They are sorted, ties go to the lower index, and NaN comes last, with `largest` too. Indices
    are int64. With ``partial=True``, ``f`` takes a tensor whose first axis is shorter.

    Examples
    --------
    >>> topk = make_topk_kernel((4,), "float64", 3)
    >>> values, indices = topk(Tensor.from_numpy([2.0, float("nan"), 1.0, 2.0]))
    >>> indices.numpy()
    array([2, 0, 3])
    """
    if not shape or not 0 <= k <= shape[-1] <= MAX_LENGTH:
        raise ValueError(
            f"k must be from 0 to the length of the last axis, itself at most {MAX_LENGTH}. "
            f"Got k={k} and shape {shape}."
        )
    n_rows = math.prod(shape[:-1])
    # A few long rows are split, so that they too keep every compute unit busy.
    n_parts = max(1, 4 * device.compute_units // max(n_rows, 1))
    n_parts = max(1, min(n_parts, shape[-1] // max(_SHORTEST_PART, 16 * k)))
    select = _Selection(n_rows, dtype, "i8", k, largest, device)
    if n_parts > 1:
        select_in_parts = _Selection(n_rows * n_parts, dtype, "i4", k, largest, device)
    parts_shape = (n_rows, n_parts * k)
    work = Workspace(device, values=(parts_shape, dtype), ids=(parts_shape, "i4"))
    operand = Operand("The tensor", shape, dtype, device)
    results = [Result((*shape[:-1], k), t, device, reuse_result_buffer) for t in (dtype, "i8")]

    def topk(
        tensor: Tensor,
        *,
        out: tuple[Tensor | None, Tensor | None] = (None, None),
        partial: bool = False,
    ) -> tuple[Tensor, Tensor]:
        tensor = operand.contiguous(tensor, partial and len(shape) > 1)
        n_live = len(tensor) if len(shape) > 1 else None
        top = results[0].get(out[0], n_live), results[1].get(out[1], n_live)
        if top[0].size == 0:
            return top
        tensor = operand.apart(tensor, *top)
        if n_parts == 1:
            select(tensor, None, None, 1, top)
        else:
            parts = work.get()
            select_in_parts(tensor, None, None, n_parts, (parts.values, parts.ids))
            select(parts.values[: top[0].size // k], parts.ids, None, 1, top)
        return top

    return topk


@arithmetic_factory
def make_ragged_topk_kernel(
    shape: Shape, dtype: np.dtype, k: int, *, device: Device = CONFIGURED
) -> Callable[..., None]:
    """Return ``f(values, ids, lengths, top)``: top-k of rows that list entries in any order.

    Ties go to the lower id. A row whose length exceeds the last axis gives NaN.
    """
    select = _Selection(shape[0], dtype, "i8", k, False, device)
    return lambda values, ids, lengths, top: select(values, ids, lengths, 1, top)
