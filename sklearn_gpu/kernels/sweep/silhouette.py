"""Each row's sums of distances by cluster, for rows that are in the order of their clusters."""

from collections.abc import Iterator

import numpy as np

from ...runtime import Device, Tensor
from ..basic.direction import key_blur
from ..basic.metrics import Metric
from ..codecs import Segment
from .panels import PANELS, Sweep

START = 0.0, 0.0, np.inf  # What a query keeps: see clusters.cl.
FOLD_SOURCES = "sweep/clusters.cl", "sweep/silhouette_fold.cl"

_N_VECTORS = {"cpu": 3, "gpu": 2}
_LEAST_KEY = 2.0**-960  # Below it, products may have lost their digits to underflow.


def thresholds(n_features: int, directions: int) -> tuple[float, float]:
    """Return the share of a squared length, and the key, whose sum no accurate key is below."""
    return (n_features + 8) * 2.0**-25, _LEAST_KEY + 2.0**25 * key_blur(directions, n_features) ** 2


class ClusterSums(Sweep):
    """The tuned sweep, for the metrics whose keys are squared distances between points."""

    def __init__(self, dtype: np.dtype, metric: Metric, device: Device) -> None:
        self._directions = metric.directions
        distance = "(key)" if metric.name == "sqeuclidean" else "sqrt(key)"
        macros = {"DISTANCE(key)": "(0.5 * (key))" if metric.directions else distance}
        paths = ["sweep/clusters.cl", "sweep/silhouette.cl"]
        paths += ["sweep/silhouette_vector.cl"] if device.kind == "cpu" else []
        super().__init__(device, metric, dtype, _N_VECTORS[device.kind], *paths, **macros)

    def add(self, x: Segment, y: Segment, sizes: Tensor, kept: Tensor) -> Iterator[int]:
        """Pass the rows y by the queries x, and yield the number of pairs in each launch."""
        sides = [part for side in (x, y) for part in (side.rows, side.codes[PANELS], side.start)]
        limits = thresholds(y.rows.shape[1], self._directions)
        return self.run("add_distances", len(x.rows), y.rows.shape, *sides, sizes, *limits, kept)

    def add_all(self, y: Segment, sizes: Tensor, kept: Tensor) -> Iterator[int]:
        """The same on a CPU, from half the products, for a segment that has all the rows."""
        given = y.rows, y.codes[PANELS], sizes, *thresholds(y.rows.shape[1], self._directions)
        return self.run_both_ways("add_both_ways", y.rows.shape, *given, kept)
