"""Joining the nearest rows of one part of the data to those of the others."""

from collections.abc import Callable
from typing import NamedTuple

from ...runtime import Device, Tensor
from ..factory import CONFIGURED, kernel_factory
from ..sources import load_program
from ..tuning import groups_for
from .direct import Top


class Found(NamedTuple):
    """Sorted lists, whose indices count from `first_row`.

    `queries` says whose they are: a range, or int32 numbers. `n_best` is how many rows the other
    parts have offered those queries.
    """

    top: Top
    first_row: int
    n_best: int
    queries: slice | Tensor = slice(None)


@kernel_factory
def make_merge_kernel(*, device: Device = CONFIGURED) -> Callable[[Top, Found], None]:
    """Return ``f(best, found)``, which updates the float64 keys and the indices in `best`."""
    program = load_program(device, "search/merge.cl")

    def merge(best: Top, found: Found) -> None:
        (keys, indices), (new_keys, new_indices), k = best, found.top, best[0].shape[1]
        if isinstance(found.queries, slice):
            keys, indices = keys[found.queries], indices[found.queries]
            listing = indices._reinterpret("int32"), False
        else:
            listing = found.queries, True
        program.launch(
            "merge",
            groups_for(device, len(new_keys), 64),
            *(new_keys._reinterpret("int64"), new_indices, *new_keys.shape, found.first_row),
            *(*listing, min(found.n_best, k), k, keys._reinterpret("int64"), indices),
        )

    return merge
