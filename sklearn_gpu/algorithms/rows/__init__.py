"""Any matrix as segments of dense rows on a device: resident, streamed, mapped, sparse, a shard."""

from .matrix import Matrix
from .placement import Placement, Storage
from .rows import Rows

__all__ = ["Matrix", "Placement", "Rows", "Storage"]
