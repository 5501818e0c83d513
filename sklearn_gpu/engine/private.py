"""Private functions of scikit-learn, found late: a missing one costs only the hooks that use it."""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Private(NamedTuple):
    """A function, by its module and name."""

    path: str

    def find(self) -> Any:
        try:
            return resolve_name(self.path)
        except (ImportError, AttributeError):
            raise LookupError(f"scikit-learn has no {self.path.replace(':', '.')}") from None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.find()(*args, **kwargs)


check_precomputed = Private("sklearn.neighbors._base:_check_precomputed")
fit_context = Private("sklearn.base:_fit_context")
n_threads = Private("sklearn.utils._openmp_helpers:_openmp_effective_n_threads")
argmin_reduce = Private("sklearn.metrics.pairwise:_argmin_reduce")
argmin_min_reduce = Private("sklearn.metrics.pairwise:_argmin_min_reduce")

FOR_SEARCHES = (check_precomputed,)
FOR_KMEANS = fit_context, n_threads
FOR_ARGMIN = argmin_reduce, argmin_min_reduce
