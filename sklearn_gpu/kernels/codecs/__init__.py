"""Cheap forms of rows, each with a proven bound on the distance.

A codec encodes rows, and searches them for the queries that its bound can decide. Codecs make a
*ladder*: the queries that one leaves go to the next, and the last is float64.

===========  ========================  =======================================================
Codec        Bounds                    Runs as
===========  ========================  =======================================================
int16        Squared Euclidean keys    The vector form of ``screen``
float32      The same                  Its tiled form, which an index stores as int16
float16      The same                  Its tensor forms
islands      The same                  Those two, block by block: ``islands``
blocks       The same                  Products of bytes, on x86: ``blocks``
differences  The same                  ``search/differences_vector.cl``
bytes        Manhattan distances       ``search/manhattan_vector.cl``
stand-ins    Keys of other metrics     Those above, on the points of ``stand_ins``
bits         Jaccard's keys, exactly   ``basic/words.cl``
float64      Nothing: it measures      The pairwise kernel, in either form
===========  ========================  =======================================================

Two more stand in for a whole ladder: one for precomputed distances, and one for a device that has
no float64.
"""

import math

from ...runtime import Device
from ..basic.metrics import Metric
from ..screen.screens import searched_format
from .base import Codec, Search, Segment
from .blocks import Blocks
from .differences import DIFFERENCES
from .float64 import FLOAT64, PRECOMPUTED
from .host import ON_HOST
from .islands import ISLANDS
from .ladder import lists_within, make_ladder, queries_per_slice
from .manhattan import BYTES
from .products import PRODUCTS, Product
from .stand_ins import StandIns
from .words import BITS

__all__ = [
    "DIFFERENCES",
    "FLOAT64",
    "ISLANDS",
    "ON_HOST",
    "PRODUCTS",
    "Blocks",
    "Codec",
    "Product",
    "Search",
    "Segment",
    "ladder_for",
    "lists_within",
    "make_ladder",
    "queries_per_slice",
]

_MANY_QUERIES = 16
_FEW_ROWS = 1024
_SMALL_JOB = {"cpu": 2e7, "gpu": 7e8}  # Terms that float64 adds before a screen has started.


def ladder_for(
    metric: Metric, device: Device, shape: tuple[int, ...], k: int, n_queries: int = _MANY_QUERIES
) -> tuple[Codec, ...]:
    """Return the codecs that pay for k neighbours among rows of a shape. For a radius, k is 0."""
    if not device.has_float64:
        return (ON_HOST,)
    if metric.name == "precomputed":
        return (PRECOMPUTED,)
    screens = (
        BYTES,
        PRODUCTS[searched_format(device, shape[1])],
        DIFFERENCES,
        BITS,
        StandIns(metric),
    )
    paying = [c for c in screens if c.bounds(metric, device) and c.pays(shape[0], k)]
    if shape[0] < _FEW_ROWS and n_queries * math.prod(shape) < _SMALL_JOB[device.kind]:
        return (FLOAT64,)
    if paying == [DIFFERENCES] and n_queries < _MANY_QUERIES:  # Its launches would cost more.
        return (FLOAT64,)
    return *paying, FLOAT64
