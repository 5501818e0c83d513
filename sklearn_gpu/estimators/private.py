"""Every private name that is imported from scikit-learn.

Each is found when it is first used, so a missing one costs only the features that need it.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple


class Private(NamedTuple):
    """A function or a class, by its module and name."""

    path: str

    def find(self) -> Any:
        try:
            return resolve_name(self.path)
        except (ImportError, AttributeError):
            raise LookupError(f"scikit-learn has no {self.path.replace(':', '.')}") from None

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return _found(self)(*args, **kwargs)


_found = cache(Private.find)  # A call shouldn't pay for an import.

check_precomputed = Private("sklearn.neighbors._base:_check_precomputed")
check_sample_weight = Private("sklearn.utils.validation:_check_sample_weight")
interval = Private("sklearn.utils._param_validation:Interval")
string_options = Private("sklearn.utils._param_validation:StrOptions")
validate_params = Private("sklearn.utils._param_validation:validate_params")
invalid_parameter = Private("sklearn.utils._param_validation:InvalidParameterError")
single_linkage = Private("sklearn.cluster._hdbscan._linkage:make_single_linkage")
fit_context = Private("sklearn.base:_fit_context")
n_threads = Private("sklearn.utils._openmp_helpers:_openmp_effective_n_threads")
argmin_reduce = Private("sklearn.metrics.pairwise:_argmin_reduce")
argmin_min_reduce = Private("sklearn.metrics.pairwise:_argmin_min_reduce")
silhouette_reduce = Private("sklearn.metrics.cluster._unsupervised:_silhouette_reduce")
get_mask = Private("sklearn.utils._mask:_get_mask")
in_container = Private("sklearn.utils._set_output:_wrap_data_with_container")

# Methods whose work the plugin does in its own way.
_FIT_STEPS = "_check_params_vs_input", "_validate_center_shape", "_init_centroids"
fit_steps = tuple(Private(f"sklearn.cluster:KMeans.{name}") for name in _FIT_STEPS)
minibatch_steps = tuple(
    Private(f"sklearn.cluster:MiniBatchKMeans.{name}")
    for name in (*_FIT_STEPS, "_random_reassign", "_mini_batch_convergence")
)
centre_steps = (Private("sklearn.cluster:HDBSCAN._weighted_cluster_center"),)
query_steps = (Private("sklearn.cluster:KMeans._check_test_data"),)
nearest_steps = (Private("sklearn.neighbors:NearestNeighbors._kneighbors_reduce_func"),)
radius_steps = (Private("sklearn.neighbors:NearestNeighbors._radius_neighbors_reduce_func"),)
imputer_steps = (Private("sklearn.impute:KNNImputer._calc_impute"),)

# The classes whose methods the plugin replaces.
neighbors_base = Private("sklearn.neighbors._base:NeighborsBase")
kneighbors_mixin = Private("sklearn.neighbors._base:KNeighborsMixin")
radius_mixin = Private("sklearn.neighbors._base:RadiusNeighborsMixin")
base_kmeans = Private("sklearn.cluster._kmeans:_BaseKMeans")
argkmin = Private("sklearn.metrics._pairwise_distances_reduction:ArgKmin")

# And the modules.
modules = {"silhouette": Private("sklearn.metrics.cluster:_unsupervised")}
