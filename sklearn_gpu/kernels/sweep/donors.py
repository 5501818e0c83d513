"""For each gap in a query, the nearest rows that have a value there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...runtime import Device, Tensor
from ..basic.metrics import NAN_EUCLIDEAN
from ..codecs import Segment
from .panels import PANELS, Sweep

NO_DONOR = -1

_N_VECTORS = {"cpu": 2, "gpu": 1}


class Heaps(NamedTuple):
    """The donors so far of a slice's gaps, unsorted. They start as infinity and `NO_DONOR`."""

    starts: Tensor  # Of each query's gaps, and then their number.
    columns: Tensor
    keys: Tensor
    donors: Tensor


class DonorSearch(Sweep):
    def __init__(self, device: Device) -> None:
        n_vectors, dtype = _N_VECTORS[device.kind], np.dtype("float64")  # It reads only panels.
        super().__init__(device, NAN_EUCLIDEAN, dtype, n_vectors, "sweep/donors.cl")

    def offer(self, x: Segment, y: Segment, heaps: Heaps) -> Iterator[int]:
        """Pass the rows y by the queries x, and yield the number of pairs in each launch."""
        sides = x.codes[PANELS], y.codes[PANELS], y.start
        lists = heaps.starts, heaps.columns, heaps.keys.shape[1], heaps.keys, heaps.donors
        return self.run("offer_donors", len(x.rows), y.rows.shape, *sides, *lists)
