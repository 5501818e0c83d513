"""A matrix stored in packs, as the search kernels read it."""

import operator
from dataclasses import dataclass, replace

import numpy as np

from .regions import CopyRegion
from .tensor import Tensor


@dataclass(frozen=True)
class PackedTensor:
    """A matrix with one axis cut into packs, so that one vector load takes a whole pack.

    Attributes
    ----------
    storage : Tensor
        ``[pack][the other axis][place in the pack]``. The last pack is padded.
    length : int
        The size of the packed axis, without the padding.
    packed_dim : int
        The axis that is packed: its elements are adjacent in memory, within a pack.
    interleave : int
        Elements of the other axis that stay together. Tensor cores read a pack ordered as
        ``[the other axis // 4][place in the pack][4]``, which is an `interleave` of 4.

    Examples
    --------
    >>> packed = PackedTensor.from_tensor(Tensor.from_numpy([[1, 2], [3, 4], [5, 6]]), 0, 2)
    >>> packed.storage.numpy().ravel()
    array([1, 3, 2, 4, 5, 0, 6, 0])
    >>> packed.T.shape, packed.T.packed_dim, packed.T.axis_map
    ((2, 3), 1, (1, 0))
    """

    storage: Tensor
    length: int
    packed_dim: int = 0
    interleave: int = 1

    def __post_init__(self) -> None:
        shape = self.storage.shape
        fits = len(shape) == 3 and shape[2] > 0 and 0 <= self.length <= shape[0] * shape[2]
        if not fits or self.packed_dim not in (0, 1):
            raise ValueError(
                f"Storage of shape {shape} can't hold {self.length} elements along axis "
                f"{self.packed_dim} of a matrix."
            )
        if self.interleave < 1 or shape[1] % self.interleave:
            raise ValueError(f"interleave must divide {shape[1]}. Got {self.interleave}.")

    @staticmethod
    def from_tensor(matrix: Tensor, packed_dim: int, pack_width: int) -> "PackedTensor":
        """Copy a matrix into packs of `pack_width` along `packed_dim`, padded with zeros."""
        if matrix.ndim != 2 or packed_dim not in (0, 1) or operator.index(pack_width) < 1:
            raise ValueError(
                "Packing needs a matrix, a packed_dim of 0 or 1 and a positive pack_width. "
                f"Got shape {matrix.shape}, {packed_dim} and {pack_width}."
            )
        rows = matrix.T if packed_dim else matrix
        shape = (-(-len(rows) // pack_width), rows.shape[1], pack_width)
        storage = Tensor.empty(shape, matrix.dtype, device=matrix.device)
        storage[-1:]._zero()
        rows.copy_to(storage.transpose(0, 2, 1), CopyRegion(0, 0, rows.size))
        return PackedTensor(storage, len(rows), packed_dim)

    @property
    def pack_width(self) -> int:
        """The number of places in a pack."""
        return self.storage.shape[2]

    @property
    def axis_map(self) -> tuple[int, int]:
        """For each axis of the matrix, the axis of `storage` along which it runs."""
        return (1, 0) if self.packed_dim else (0, 1)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the matrix, without the padding."""
        return tuple((self.length, self.storage.shape[1])[axis] for axis in self.axis_map)

    @property
    def dtype(self) -> np.dtype:
        """The type of the elements."""
        return self.storage.dtype

    @property
    def T(self) -> "PackedTensor":
        """The transpose, as a view of the same storage."""
        return replace(self, packed_dim=1 - self.packed_dim)

    def unpack(self) -> Tensor:
        """Copy the matrix to a strided tensor."""
        shape = (self.length, self.storage.shape[1])
        rows = Tensor.empty(shape, self.dtype, device=self.storage.device)
        packs = self.storage
        if self.interleave > 1:
            pieces = shape[1] // self.interleave
            packs = packs.reshape((len(packs), pieces, self.pack_width, self.interleave))
        packs.transpose(0, 2, 1, *range(3, packs.ndim)).copy_to(rows, CopyRegion(0, 0, rows.size))
        return rows.transpose(self.axis_map)

    def numpy(self) -> np.ndarray:
        """Wait for the device, and return a copy of the matrix."""
        return self.unpack().numpy()
