"""How far centres have moved since they were last seen."""

import numpy as np

from ...runtime import Tensor
from ..screen.frame import Frame
from .assign import make_own_distances_kernel


class Drift:
    def __init__(self, initial: Tensor, frame: Frame) -> None:
        self._frame, device = frame, initial.device
        self._distances = make_own_distances_kernel(initial.dtype, initial.dtype, device=device)
        self._previous = Tensor.empty(initial.shape, initial.dtype, device=device)
        self._numbers = Tensor.from_numpy(np.arange(len(initial), dtype=np.int32), device=device)
        self._squares = Tensor.empty(len(initial), "float64", device=device)

    def remember(self, centres: Tensor) -> None:
        centres.copy_to(self._previous)

    def measure(self, centres: Tensor) -> tuple[np.ndarray, int]:
        """Return how far at most each has moved, in the frame's units, and how many have."""
        self._distances(self._previous, centres, self._numbers, self._squares)
        squares, growth = self._squares.numpy(), 1 + (centres.shape[1] + 8) * 2.0**-50
        with np.errstate(under="ignore"):
            drifts = np.sqrt(squares) * (self._frame.scale * growth) + self._frame.blur
        return drifts, int(np.count_nonzero(squares))
