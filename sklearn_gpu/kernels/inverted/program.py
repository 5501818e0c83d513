"""The one program of a sparse search, and sparse rows as kernels read them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...runtime import Device, Program, Tensor
from ..basic.metrics import Metric
from ..budget import Budget, uploaded
from ..factory import CONFIGURED, kernel_factory
from ..sources import Macros, load_program
from ..tuning import tuning_for

# The metrics whose key follows from the rows' lengths and the features that they share.
TERMS = {
    "euclidean": "SQUARES",
    "sqeuclidean": "SQUARES",
    "manhattan": "GAPS",
    "cosine": "PRODUCTS",
    "inner_product": "PRODUCTS",
}
TILE, FIRST_TILE, PANEL = 4096, 256, 16
USUAL_CODE = 2.0**15
KEY_SOURCES = "basic/distance.cl", "basic/direction.cl", "inverted/keys.cl"


def key_macros(metric: Metric) -> Macros:
    """Values are float64 whatever they came as, which changes no key."""
    terms, directions = TERMS[metric.name], metric.directions
    return {"x_t": np.float64, "y_t": np.float64, "TERMS": terms, "DIRECTIONS": directions}


@kernel_factory
def make_program(metric: Metric, *, device: Device = CONFIGURED) -> Program:
    own = "codes", "queries", "visit", f"tile_{tuning_for(device).form}", "search"
    return load_program(
        device,
        *KEY_SOURCES,
        "basic/heap.cl",
        *(f"inverted/{name}.cl" for name in own),
        key_t=np.float64,
        TILE=TILE,
        FIRST_TILE=FIRST_TILE,
        PANEL=PANEL,
        USUAL_CODE=USUAL_CODE,
        # Walking lists waits on memory. Hopper has the local memory for this many tiles.
        MIN_RESIDENT_GROUPS=6 if device.compute_capability == 90 else 3,
        **key_macros(metric),
    )


class Csr(NamedTuple):
    """Rows with rising features, and none twice."""

    starts: Tensor
    features: Tensor
    values: Tensor

    @classmethod
    def of(cls, X: sparse.csr_array, budget: Budget) -> "Csr":
        starts, features = (uploaded(each, "int32", budget) for each in (X.indptr, X.indices))
        return cls(starts, features, uploaded(X.data, "float64", budget))
