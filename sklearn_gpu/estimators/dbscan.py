"""DBSCAN."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import cluster
from sklearn.utils.validation import validate_data

from ..algorithms.density.dbscan import dbscan
from ..algorithms.plan import Planner
from ..algorithms.rows import Matrix
from ..kernels.basic.metrics import Metric
from ..kernels.basic.rows import take_rows
from ..kernels.budget import Budget
from ..kernels.density.goals import placed
from ..runtime import Tensor
from ..runtime.exchange import as_printed, device_of
from ..runtime.float_mode import standard_float_mode
from . import private
from .arrays import MatrixLike, ValuesLike, beside, device_for, on_host, read_matrix
from .base import all_or_nothing
from .density_base import DensityMixin, announce_precomputed
from .neighbors import NearestNeighbors


def _metric_of(model: Any, X: object) -> Metric:
    """Check the parameters that scikit-learn passes on to a search, as that would."""
    names = "algorithm", "metric", "metric_params", "p"
    search = NearestNeighbors(**{name: getattr(model, name) for name in names})
    if model.p is None and "p" not in (model.metric_params or {}):
        search.p = 2
    search._validate_params()
    search._resolve_metric()
    if sparse.issparse(X) and model.algorithm not in ("auto", "brute"):
        warnings.warn("cannot use tree with sparse input: using brute force", stacklevel=5)
    return search._metric


def _rows_at(X: Any, numbers: np.ndarray) -> Any:
    if len(numbers) == 0:
        return np.empty((0, X.shape[1]))
    if not isinstance(X, Tensor):
        return X[numbers]
    budget = Budget.of(X.device)
    rows = budget.result((len(numbers), X.shape[1]), X.dtype)
    return take_rows(X, placed(numbers.astype(np.int32), budget), rows)


def fit_dbscan(
    model: Any, X: MatrixLike, sample_weight: ValuesLike | None, algorithm: str, planner: Planner
) -> tuple[Matrix, Metric, np.ndarray | None]:
    """Fit our class or scikit-learn's, whose parameters are valid. Return what was clustered."""
    if device_of(X):
        given = rows = read_matrix(X, model, reset=True)
    else:  # The core rows keep their dtype.
        given = validate_data(model, as_printed(X), accept_sparse="csr", ensure_all_finite=False)
        rows = read_matrix(given)
    weights = None
    if sample_weight is not None:
        like_rows = np.empty((rows.shape[0], 0))
        weights = private.check_sample_weight(on_host(sample_weight), like_rows, dtype=np.float64)
    metric, sizes = _metric_of(model, rows), (float(model.eps), int(model.min_samples))
    cores, labels = dbscan(rows, device_for(rows), metric, *sizes, weights, algorithm, planner)
    model.core_sample_indices_, model.labels_ = beside(X, cores), beside(X, labels)
    model.components_ = beside(X, _rows_at(given, cores))
    return rows, metric, weights


class DBSCAN(DensityMixin, cluster.DBSCAN):
    """Exact DBSCAN on the configured device, in memory that is linear in the rows for any `eps`.

    It has the parameters, attributes and methods of :class:`sklearn.cluster.DBSCAN`. `algorithm`
    changes only the speed, and `leaf_size` and `n_jobs` change nothing. Fitted to a device array,
    it gives its attributes in that array's library.

    Examples
    --------
    >>> from sklearn_gpu import DBSCAN
    >>> DBSCAN(eps=1.5, min_samples=2).fit_predict([[0], [1], [5], [9], [10]])
    array([ 0,  0, -1,  1,  1])
    """

    @standard_float_mode()
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ValuesLike | None = None) -> Self:
        """Cluster the rows. A row is core if the weights within `eps` add up to `min_samples`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight may be negative.

        Returns
        -------
        self : DBSCAN
        """
        self._validate_params()
        with all_or_nothing(self):
            if self.metric == "precomputed":
                super().fit(on_host(X), y, on_host(sample_weight))
                announce_precomputed("dbscan", self, self._planner)
            else:
                fit_dbscan(self, X, sample_weight, self.algorithm, self._planner)
        return self
