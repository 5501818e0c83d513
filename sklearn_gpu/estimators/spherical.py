"""K-means by cosine distance."""

import numpy as np

from ..algorithms.rows.matrix import Matrix, Shaped
from ..kernels.basic.metrics import Metric
from .arrays import MatrixLike
from .kmeans import KMeans


def _check_directions(centres: np.ndarray, name: str) -> None:
    if len(zero := np.flatnonzero(~centres.any(axis=1))):
        raise ValueError(f"Centre {zero[0]} of {name} is zero, so it has no direction.")


class SphericalKMeans(KMeans):
    """K-means on the rows' directions, which clusters them by cosine distance.

    It has the parameters, attributes and methods of :class:`KMeans`. Rows count as if they were
    scaled to length 1, but no copy of them is made. Each centre is the weighted mean of those unit
    vectors, scaled to length 1. `inertia_`, `score` and `transform` are in cosine distances.

    A row of zeros has no direction. It gets label 0 and a distance of 1 from every centre, which
    `inertia_` counts. It moves no centre, and is never a seed.

    Examples
    --------
    >>> from sklearn_gpu import SphericalKMeans
    >>> model = SphericalKMeans(2, init=[[1, 0], [0, 1]]).fit([[4, 3], [80, 60], [0, 2], [0, 0]])
    >>> model.cluster_centers_
    array([[0.8, 0.6],
           [0. , 1. ]])
    >>> model.labels_
    array([0, 0, 1, 0], dtype=int32)
    """

    _metric = Metric("cosine")

    def _validate_center_shape(self, X: Shaped, centers: np.ndarray) -> None:
        super()._validate_center_shape(X, centers)
        _check_directions(centers, "init")

    def _read_query(self, X: MatrixLike) -> tuple[Matrix, np.ndarray]:
        rows, centres = super()._read_query(X)
        _check_directions(centres, "cluster_centers_")
        return rows, centres
