"""Nearest-neighbour search and k-means that are fast, exact and repeatable.

The estimators have scikit-learn's interface, and run on a CPU or a GPU. Importing the package
touches no device. Each layer imports only those before it:

- ``runtime``: devices, memory, tensors and compiled programs.
- ``kernels``: cached factories of closures, each beside its kernel sources.
- ``algorithms``: the plan, and the one loop over pairs, which calls the closures slice by slice.
- ``estimators``: validation and attributes.
- ``engine``: the plugin, which runs unchanged scikit-learn code on these kernels.
- ``distributed``: estimators for Dask clusters. It needs Dask, so it is imported on its own.
"""

from . import engine, kernels
from .estimators.batched import batched_kmeans
from .estimators.dbscan import DBSCAN
from .estimators.export import to_sklearn
from .estimators.hdbscan import HDBSCAN
from .estimators.imputer import KNNImputer
from .estimators.kmeans import KMeans, kmeans_plusplus
from .estimators.minibatch import MiniBatchKMeans
from .estimators.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    LocalOutlierFactor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from .estimators.pairwise import pairwise_distances, pairwise_distances_argmin_min
from .estimators.reduction import reduce_pairs
from .estimators.silhouette import silhouette_samples, silhouette_score
from .estimators.spherical import SphericalKMeans
from .kernels.factory import clear_caches
from .runtime import (
    CompileError,
    CopyRegion,
    Device,
    DeviceError,
    OutOfMemoryError,
    PackedTensor,
    Tensor,
    as_tensor,
    config_context,
    devices,
    get_config,
    memory_stats,
    set_config,
)

__version__ = "0.1.0"

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "CompileError",
    "CopyRegion",
    "Device",
    "DeviceError",
    "KMeans",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "MiniBatchKMeans",
    "NearestNeighbors",
    "OutOfMemoryError",
    "PackedTensor",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "SphericalKMeans",
    "Tensor",
    "as_tensor",
    "batched_kmeans",
    "clear_caches",
    "config_context",
    "devices",
    "engine",
    "get_config",
    "kernels",
    "kmeans_plusplus",
    "memory_stats",
    "pairwise_distances",
    "pairwise_distances_argmin_min",
    "reduce_pairs",
    "set_config",
    "silhouette_samples",
    "silhouette_score",
    "to_sklearn",
]


def load_ipython_extension(shell: object) -> None:
    """Switch the plugin on, for ``%load_ext sklearn_gpu``."""
    engine.enable()


def unload_ipython_extension(shell: object) -> None:
    """Switch it off again, for ``%unload_ext sklearn_gpu``."""
    engine.disable()
