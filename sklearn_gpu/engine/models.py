"""scikit-learn's fitted neighbours models: how one is searched, and what is kept beside it."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils.validation import validate_data

from ..algorithms.plan import PLANNER
from ..algorithms.rows import Matrix
from ..algorithms.search import Index
from ..estimators import private
from ..estimators.arrays import is_narrow
from ..estimators.pairwise import warn_of_conversion
from ..estimators.side_table import SideTable
from ..kernels.basic.metrics import Metric
from ..runtime import Device
from . import costs
from .routing import UnsupportedError
from .supported import (
    as_floats,
    refuse_negative_values,
    refuse_rows_without_direction,
    resolve_metric,
)

_STOCK_METHODS = ("brute", "kd_tree", "ball_tree")
_TRIED_QUERIES, _QUERIES_TO_TRY_THE_TREE = 4, 400
_QUIET = PLANNER.quiet()  # An index is built within a search, which announces its own plan.

# Kept beside the estimators, whose own state stays as scikit-learn left it.
_indexes: SideTable[tuple[Matrix, Index]] = SideTable()
_borrowers: SideTable[bool] = SideTable()  # The models fitted to a tree or to another model.
_n_searches: SideTable[Iterator[int]] = SideTable()
_keeps_indexes = True


def is_fitted_by_stock(model: object) -> bool:
    return getattr(model, "_fit_method", None) in _STOCK_METHODS and hasattr(model, "_fit_X")


def note_fit(model: BaseEstimator, X: object) -> None:
    """A refit may bring the same array with other values."""
    _indexes.discard(model)
    _borrowers.discard(model)
    _n_searches.discard(model)
    if isinstance(X, BallTree | KDTree) or is_fitted_by_stock(X):
        _borrowers[model] = True


def keep_no_indexes() -> None:
    """For when refits would go unnoticed. It holds until :func:`forget_all`."""
    global _keeps_indexes
    _keeps_indexes = False


def forget_all() -> None:
    global _keeps_indexes
    _indexes.clear()
    _borrowers.clear()
    _n_searches.clear()
    _keeps_indexes = True


class ModelSearch:
    """A search of a fitted stock estimator, for queries that are not yet validated."""

    def __init__(self, model: BaseEstimator, X: object, k: int | None) -> None:
        self.model, self.X, self.k = model, X, k
        self.size = size = costs.size_of(model._fit_X)
        queries = size if X is None else costs.size_of(X)
        self.n_queries, self.has_sparse_queries = queries.n_rows, queries.is_sparse
        self.shape = size.describe_search(self.n_queries, k)

    @property
    def rows(self) -> Matrix:
        return self.model._fit_X

    @property
    def metric(self) -> Metric:
        name, parameters = self.model.effective_metric_, self.model.effective_metric_params_
        return resolve_metric(name, parameters, self.size.n_features)

    def estimate(self) -> costs.Estimate:
        metric, has_tree = self.metric, self.model._fit_method != "brute"
        # Such a fit validates nothing, so it also shows if it came before the plugin.
        if _borrowers.get(self.model) or not hasattr(self.model, "n_features_in_"):
            raise UnsupportedError("the model was fitted to a tree or to another model")
        if self.model.effective_metric_params_.get("squared"):
            raise UnsupportedError("only some of scikit-learn's searches read 'squared'")
        if metric.name == "braycurtis" and not has_tree:
            refuse_negative_values(self.rows, self.X)
        if metric.allows_gaps and (self.has_sparse_queries or self.size.is_sparse):
            raise UnsupportedError("scikit-learn refuses sparse rows with gaps")
        if metric.name in ("jaccard", "mahalanobis") and not has_tree:
            is_sparse = self.has_sparse_queries or self.size.is_sparse
            if is_sparse or "V" in self.model.effective_metric_params_:
                raise UnsupportedError("scikit-learn has no compiled search for this input")
        if self.has_sparse_queries:
            if metric.name == "precomputed":
                raise UnsupportedError("a sparse graph already lists the neighbours")
            if has_tree:
                raise UnsupportedError("scikit-learn refuses sparse queries to a tree")
        is_indexed = (_indexes.get(self.model) or (None,))[0] is self.rows
        n_calls = 1 if is_indexed or not _keeps_indexes else self._count_search()
        question = self.size, self.n_queries, self.k, metric, has_tree, is_indexed, n_calls
        estimate = costs.search(*question)
        if has_tree and "cpu" in estimate.kinds and self.n_queries >= _QUERIES_TO_TRY_THE_TREE:
            return costs.search(*question, self._rows_met_in_the_tree())
        return estimate

    def _rows_met_in_the_tree(self) -> float:
        """Return how many distances scikit-learn's tree takes for one of a few of the queries."""
        tree, places = (
            self.model._tree,
            np.arange(_TRIED_QUERIES) * self.n_queries // _TRIED_QUERIES,
        )
        k = min((self.k or costs.NEIGHBOURS_IN_A_RADIUS) + (self.X is None), self.size.n_rows)
        before = tree.get_n_calls()
        try:
            tree.query(np.asarray(tree.data if self.X is None else self.X)[places], k, False)
        except (TypeError, ValueError):  # The search's own validation will word the error.
            return np.inf
        return (tree.get_n_calls() - before) % 2**32 // _TRIED_QUERIES  # Its counter wraps.

    def _count_search(self) -> int:
        """Return the model's searches so far, rounded down so that few estimates are made."""
        if (counter := _n_searches.get(self.model)) is None:
            counter = _n_searches[self.model] = itertools.count(1)
        return 1 << next(counter).bit_length() - 1

    def queries(self) -> Matrix | None:
        if self.model._fit_method == "brute":
            warn_of_conversion(self.model.effective_metric_, self.rows, self.X)
        if self.X is None:
            refuse_rows_without_direction(self.rows, self.metric)
            return None
        if self.model.effective_metric_ != "precomputed":
            finite = "allow-nan" if self.metric.allows_gaps else True
            queries = validate_data(
                self.model, self.X, accept_sparse="csr", ensure_all_finite=finite, reset=False
            )
            if queries is self.rows:
                refuse_rows_without_direction(queries, self.metric)
            return as_floats(queries, narrow=is_narrow(self.rows))
        distances = private.check_precomputed(self.X)
        if distances.shape[1] != self.rows.shape[0]:
            raise UnsupportedError("the distances don't match the fitted rows")
        return as_floats(distances)

    def index(self, device: Device) -> Index:
        """Return the model's index. It has its own copy: `_fit_X` may be the user's array."""
        source, index = _indexes.get(self.model) or (None, None)
        metric = self.metric
        if metric.name == "precomputed":
            rows = as_floats(self.rows) if self.X is None else self.rows
            return Index(rows, device, metric, planner=_QUIET)
        is_current = index is not None and (index.device, index.metric) == (device, metric)
        if index is None or source is not self.model._fit_X or not is_current:
            del index
            _indexes.discard(self.model)  # Frees the old copy first.
            rows = as_floats(self.rows, copy=True, narrow=True)
            index = Index(rows, device, metric, planner=_QUIET)
            if _keeps_indexes:
                _indexes[self.model] = self.model._fit_X, index
        return index

    def stock_dtype(self, queries: Matrix | None) -> type[np.floating]:
        """Return the dtype of scikit-learn's distances: some of its routes keep float32."""
        queries, name = self.rows if queries is None else queries, self.metric.name
        if name == "precomputed":
            return np.float32 if queries.dtype == np.float32 else np.float64
        are_sparse = sparse.issparse(queries) and sparse.issparse(self.rows)
        keeps = name in ("cosine", "nan_euclidean")
        keeps |= self.model.effective_metric_ == "euclidean" and are_sparse
        are_float32 = queries.dtype == self.rows.dtype == np.float32
        return np.float32 if keeps and are_float32 else np.float64
