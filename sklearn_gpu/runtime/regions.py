"""The ranges of elements that a copy moves."""

import operator
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np


class CopyRegion(NamedTuple):
    """`size` elements to copy. Offsets count elements, not bytes, in row-major order."""

    source_offset: int
    target_offset: int
    size: int


Regions = CopyRegion | Iterable[CopyRegion] | None


def checked_regions(regions: Regions, source_size: int, target_size: int) -> list[CopyRegion]:
    """Return the regions that are not empty, cut to fit. All are checked before any is copied."""
    if regions is None:
        if source_size != target_size:
            raise ValueError(
                f"Can't copy {source_size} elements to {target_size}: give regions to copy a part."
            )
        return [CopyRegion(0, 0, source_size)] if source_size else []
    checked = []
    is_single = isinstance(regions, tuple) and regions and not np.iterable(regions[0])
    listed: Any = [regions] if is_single else regions
    for given in listed:
        try:
            region = CopyRegion(*map(operator.index, given))
        except TypeError:
            raise TypeError(
                f"A region is three integers: source_offset, target_offset and size. Got {given!r}."
            ) from None
        if min(region) < 0:
            raise ValueError(f"{region} is negative.")
        room = min(source_size - region.source_offset, target_size - region.target_offset)
        if region.size > max(room, 0):
            warnings.warn(
                f"{region} runs past the end of a source of {source_size} elements or a target "
                f"of {target_size}, and is clamped to {max(room, 0)}.",
                UserWarning,
                stacklevel=4,
            )
        checked.append(region._replace(size=min(region.size, room)))
    return [region for region in checked if region.size > 0]
