"""Fitting and searching, shared by the neighbours estimators."""

import numbers
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from ..algorithms.plan import Facts, Job
from ..algorithms.plan.tree import USUAL_BALL
from ..algorithms.rows import Matrix, Storage
from ..algorithms.rows.matrix import Shaped, copied_meanwhile, is_mapped, unconverted
from ..algorithms.search import Index, find_neighbours, find_within
from ..algorithms.search.asked import warn_if_no_tree
from ..algorithms.search.parts import Parts
from ..algorithms.search.replay import Neighbours
from ..kernels.basic.metrics import NAMES, Metric
from ..kernels.budget import Budget
from ..runtime import Device, Tensor
from ..runtime.exchange import (
    device_for_results,
    device_of,
    in_library_of,
    own_handle,
    storage_address,
    with_shape,
)
from ..runtime.float_mode import standard_float_mode
from .arrays import (
    MatrixLike,
    ValuesLike,
    beside,
    booleans_as_bytes,
    device_for,
    is_narrow,
    on_host,
    read_matrix,
)
from .base import PlannedMixin, VersionedPickleMixin, all_or_nothing
from .masks import read_mask
from .precomputed import graph_reader, read_distances
from .side_table import SideTable

# Kept beside the estimators, so that neither a query nor a pickle sees a device in their state.
_indexes: SideTable[tuple[MatrixLike, int | None, Index]] = SideTable()


@dataclass(frozen=True)
class ForHost:
    """Queries on a device, whose neighbours scikit-learn's code will read on the host."""

    queries: MatrixLike | None
    shape: tuple[int, ...]


Queries: TypeAlias = MatrixLike | ForHost | None  # None stands for the fitted rows.


def check_sorting(sort_results: bool, return_distance: bool) -> None:
    if sort_results and not return_distance:
        raise ValueError("return_distance must be True if sort_results is True.")


def check_radius_count(radius: ArrayLike, n_queries: int) -> None:
    shape = np.shape(radius)
    if np.size(radius) != 1 and not np.size(radius) == shape[-1] == n_queries:
        raise ValueError(
            f"radius must be one number, or one for each of the {n_queries} queries. "
            f"Got shape {shape}."
        )


class DeviceNeighborsMixin(PlannedMixin, VersionedPickleMixin, BaseEstimator):
    """Replaces scikit-learn's fit. Its votes, averages and graphs build on the searches below."""

    _needs_distances = False  # A ranking of the rows isn't enough.

    def _as_stock_checks_it(self) -> "DeviceNeighborsMixin":
        """Return the model or, if scikit-learn lacks its metric, a twin whose others it checks."""
        if not (isinstance(self.metric, str) and self.metric == "inner_product"):
            return self
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__ | {"metric": "euclidean"}
        if isinstance(radius := getattr(self, "radius", None), numbers.Real):
            twin.radius = abs(radius)
        return twin

    def _validate_params(self) -> None:
        """scikit-learn's refusal of an unknown metric would list its own."""
        try:
            super(DeviceNeighborsMixin, self._as_stock_checks_it())._validate_params()
        except ValueError as error:
            if not str(error).startswith("The 'metric' parameter"):
                raise
            raise type(error)(
                f"The 'metric' parameter of {type(self).__name__} must be one of "
                f"{', '.join(NAMES)}. Got {self.metric!r} instead."
            ) from None

    @contextmanager
    def _whole_fit(self) -> Iterator[None]:
        """Undo a fit that fails, with its index: `_fit_X` may be the same device array."""
        try:
            with all_or_nothing(self), standard_float_mode():
                yield
        except BaseException:
            _indexes.discard(self)
            raise

    def _fit(
        self, X: MatrixLike | BallTree | KDTree | BaseEstimator, y: ValuesLike | None = None
    ) -> "DeviceNeighborsMixin":
        if isinstance(X, BallTree | KDTree):
            X = np.asarray(X.data)
        elif isinstance(X, BaseEstimator):  # Another neighbours model.
            check_is_fitted(X, "_fit_X")
            X = X._fit_X
        with self._whole_fit():
            self._resolve_metric()
            if get_tags(self).target_tags.required:
                # Validating y forgets the feature names, so it comes before X.
                targets = validate_data(self, y=on_host(y), multi_output=True)
                self._keep_targets(targets)
            with self._read_to_keep(X) as (rows, kept):
                if get_tags(self).target_tags.required:
                    check_consistent_length(rows, targets)
                if sparse.issparse(X) and self.algorithm not in ("auto", "brute"):
                    message = "cannot use tree with sparse input: using brute force"
                    warnings.warn(message, stacklevel=4)
                self._fit_X, self.n_samples_fit_ = kept, rows.shape[0]
                # With "brute", a classifier would vote through scikit-learn's own search.
                self._fit_method, self._tree = "device" if is_classifier(self) else "brute", None
                _indexes.discard(self)  # `_fit_X` may be the same device array, with other values.
                if not self._is_graph(rows):
                    warn_if_no_tree(self._index(device_for(rows), rows), stacklevel=4)
        return self

    def _uploads_during_copy(self, X: Any) -> bool:
        """Tell whether X is so large that a GPU shouldn't wait for the model's own copy of it."""
        is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size > 0
        if not is_matrix or X.dtype not in (np.float32, np.float64) or is_mapped(X):
            return False
        if (device := device_for(X)).kind != "gpu" or not device.has_float64:
            return False
        job = Job("index", Storage.of(X, device), metric=self._metric)
        plan = self._planner.decide(job, Budget.of(device), Facts(job.rows.most_bytes()))
        return plan.rows.piece_rows > 0

    def _read_to_keep(self, X: MatrixLike) -> AbstractContextManager[tuple[Matrix, MatrixLike]]:
        """Give the rows to index, and what the model keeps: of a host array, its own copy.

        That copy may be unfinished until the ``with`` block ends.
        """
        if self.effective_metric_ != "precomputed" and self._uploads_during_copy(X):
            return copied_meanwhile(unconverted(read_matrix(X, self, reset=True)))
        rows = self._read(X, reset=True)
        return nullcontext((rows, own_handle(X) if isinstance(rows, Tensor) else unconverted(rows)))

    def _resolve_metric(self) -> None:
        name, parameters = self.metric, dict(self.metric_params or {})
        if name == "minkowski":
            parameters = {"p": self.p, "w": None} | parameters
        metric = Metric.named(name, parameters)
        self._as_stock_checks_it()._check_algorithm_metric()
        self._check_use_of(metric)
        if name == "minkowski" and metric.name != name and metric.weights is None:
            name, parameters = metric.name, {}
        if metric.p < 1:
            if self.algorithm not in ("auto", "brute"):
                raise ValueError(
                    f'algorithm="{self.algorithm}" does not support 0 < p < 1 for the Minkowski '
                    'metric. Set p >= 1 or algorithm="brute".'
                )
            message = "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics."
            warnings.warn(message, stacklevel=5)
        self.effective_metric_, self.effective_metric_params_ = name, deepcopy(parameters)

    def _check_use_of(self, metric: Metric) -> None:
        if self._needs_distances:
            metric.check_is_distance(type(self).__name__)
        if isinstance(weights := getattr(self, "weights", None), str) and weights == "distance":
            metric.check_is_distance("weights='distance'")
        if metric.is_signed and self.algorithm not in ("auto", "brute"):
            raise ValueError(f"No tree runs the metric {metric.name!r}. Use algorithm='auto'.")

    @property
    def _metric(self) -> Metric:
        return Metric.named(self.effective_metric_, self.effective_metric_params_)

    def _read(self, X: MatrixLike, reset: bool = False) -> Matrix:
        if self.effective_metric_ == "precomputed":
            return read_distances(X, self, reset)
        if self.effective_metric_ == "jaccard":
            X = booleans_as_bytes(X)
        narrow = reset or is_narrow(self._first_rows)
        return read_matrix(X, self, reset=reset, copy=reset, narrow=narrow)

    @property
    def _first_rows(self) -> Any:
        """The fitted rows, without any that have been added since they were last joined."""
        return self._fit_X

    def _is_graph(self, X: MatrixLike | None) -> bool:
        """Tell whether the queries are a sparse graph, which already lists their neighbours."""
        is_precomputed = self.effective_metric_ == "precomputed"
        return is_precomputed and bool(sparse.issparse(self._first_rows if X is None else X))

    def _keep_targets(self, y: np.ndarray) -> None:
        if sparse.issparse(y):
            raise TypeError("y must be dense: use y.toarray().")
        if not is_classifier(self):
            self._y = y.copy()
            return
        columns = y.reshape(len(y), -1)
        self.outputs_2d_ = columns.shape[1] > 1
        if y.ndim == 2 and not self.outputs_2d_:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Please change the "
                "shape of y to (n_samples,), for example using ravel().",
                DataConversionWarning,
                stacklevel=5,
            )
        check_classification_targets(columns)
        encoded = [np.unique(column, return_inverse=True) for column in columns.T]
        classes, codes = map(list, zip(*encoded, strict=True))
        self.classes_ = classes if self.outputs_2d_ else classes[0]
        self._y = np.column_stack(codes) if self.outputs_2d_ else codes[0]

    def _current_index(self) -> Index | None:
        source, address, index = _indexes.get(self) or (None, None, None)
        return index if source is self._first_rows and address == storage_address(source) else None

    def _new_index(self, rows: Matrix, device: Device) -> Index:
        return Index(rows, device, self._metric, self.algorithm, self._planner)

    def _index(self, device: Device, rows: Matrix | None = None) -> Index:
        """Return the fitted rows on a device. `rows` spares reading `_fit_X` again."""
        index = self._current_index()
        if index is None or index.device != device:
            del index
            _indexes.discard(self)  # Frees the old copy first.
            kept = self._first_rows
            if rows is None:
                source = kept if device_of(kept) == device else on_host(kept)
                rows = read_matrix(source, narrow=self.effective_metric_ != "precomputed")
            index = self._new_index(rows, device)
            _indexes[self] = kept, storage_address(kept), index
        return index

    def _indexes_for(self, device: Device, n_queries: int, k: int) -> list[Index]:
        """Return the indexes that together hold the rows, for a search of that size."""
        return [self._index(device)]

    def _read_queries(self, X: MatrixLike | None, k: int) -> tuple[list[Index], Matrix | None]:
        """Return the indexes on the device of the queries, or else of the fitted rows, and them."""
        queries = None if X is None else self._read(X)
        n_queries = self.n_samples_fit_ if queries is None else queries.shape[0]
        return self._indexes_for(device_for(queries, self._first_rows), n_queries, k), queries

    def _graph_reader(self, X: MatrixLike | None, where: ValuesLike | None) -> Any:
        if where is not None:
            raise ValueError("where can't mask a sparse graph, which already lists the neighbours.")
        return graph_reader(self._fit_X, X)

    def _for_host(self, X: Queries) -> Queries:
        """Mark queries whose neighbours would otherwise stay on a device."""
        example: Any = getattr(self, "_first_rows", None) if X is None else X
        if isinstance(X, ForHost) or not (device_of(example) or device_for_results(example)):
            return X
        return ForHost(X, (with_shape(example) if device_of(example) else example).shape)


class DeviceKNeighborsMixin(DeviceNeighborsMixin):
    """The search for a number of neighbours."""

    def _checked_n_neighbors(self, n_neighbors: int | None) -> int:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if k is not None and k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        if not isinstance(k, (int, numbers.Integral)):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        return int(k)

    def _check_enough_rows(self, k: int, queries: Shaped | None) -> None:
        n_rows = self.n_samples_fit_
        if k + (queries is None) > n_rows:
            relation, n_queries = ("<", n_rows) if queries is None else ("<=", queries.shape[0])
            raise ValueError(
                f"Expected n_neighbors {relation} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {n_rows}, n_samples = {n_queries}"
            )

    def _search_again(self, X: Any, k: int) -> Neighbours | None:
        """Spare queries that are like the last ones the checks that those passed."""
        if (index := self._current_index()) is None or index.X.shape[0] != self.n_samples_fit_:
            return None
        is_ndarray = type(X) is np.ndarray and not hasattr(self, "feature_names_in_")
        device = (
            device_for(self._first_rows) if is_ndarray else device_for_results(X) and device_of(X)
        )
        return index.search_again(X, k, self._planner) if device is index.device else None

    @standard_float_mode()
    def kneighbors(
        self,
        X: Queries = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        where: ValuesLike | None = None,
    ) -> Any:
        """Find each query's nearest fitted rows, exactly. Ties go to the lower index.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), default=None
            The queries. None stands for the fitted rows, and then none is its own neighbour.
        n_neighbors : int, default=None
            By default, the constructor's.
        return_distance : bool, default=True
        where : array-like of shape (n_samples_fit,), bool, default=None
            Only the fitted rows where it is true are searched. They keep their indices.

        Returns
        -------
        neigh_dist : ndarray of shape (n_queries, n_neighbors), float64
            Only if `return_distance` is true.
        neigh_ind : ndarray of shape (n_queries, n_neighbors), int64
        """
        if not hasattr(self, "_first_rows"):  # scikit-learn's check is slow beside one query.
            check_is_fitted(self, "_fit_X")
        k = self._checked_n_neighbors(n_neighbors)
        if where is None and (found := self._search_again(X, k)):
            return found if return_distance else found[1]
        example: Queries = self._first_rows if X is None else X
        if isinstance(X, ForHost):
            X, example = X.queries, None
        if self._is_graph(X):
            return self._graph_reader(X, where).kneighbors(X, k, return_distance)
        indexes, queries = self._read_queries(X, k)
        self._check_enough_rows(k, queries)
        mask = read_mask(where, self.n_samples_fit_, k + (X is None))
        if mask is not None or len(indexes) > 1:
            distances, indices = Parts(indexes, mask, self._planner).nearest(queries, k)
            indices = beside(example, indices)
            return (beside(example, distances), indices) if return_distance else indices
        stays = device_for_results(example) and device_of(example)
        export = partial(in_library_of, example, waits=False) if stays else None
        found = find_neighbours(indexes[0], queries, k, self._planner, export)
        if export is None:
            indices = beside(example, found[1])
            return (beside(example, found[0]), indices) if return_distance else indices
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Queries = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> sparse.csr_matrix | sparse.csr_array:
        """Return scikit-learn's sparse graph of the exact neighbours. It is always on the host."""
        return super().kneighbors_graph(self._for_host(X), n_neighbors, mode)


class DeviceRadiusMixin(DeviceNeighborsMixin):
    """The search within a radius. Its results are ragged, and always on the host."""

    def _checked_radius(self, radius: ValuesLike | None) -> ArrayLike:
        radius = self.radius if radius is None else on_host(radius)
        if np.asarray(radius).dtype.kind in "US":
            raise TypeError(f"radius must be a number. Got {radius!r}.")
        least = -np.inf if self.effective_metric_ == "inner_product" else 0
        if radius is None or not np.all(np.asarray(radius) >= least):
            raise ValueError(f"radius must be >= {least}. Got {radius!r}.")
        return radius

    @standard_float_mode()
    def radius_neighbors(
        self,
        X: Queries = None,
        radius: ValuesLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        where: ValuesLike | None = None,
    ) -> Any:
        """Find the fitted rows whose distance to each query is at most `radius`.

        They come by ascending index or, with `sort_results`, by distance and then index. The
        parameters and results are those of scikit-learn's method, and `where` is as in
        `kneighbors`.
        """
        check_is_fitted(self, "_first_rows")
        X = X.queries if isinstance(X, ForHost) else X
        check_sorting(sort_results, return_distance)
        radius = self._checked_radius(radius)
        if self._is_graph(X):
            reader = self._graph_reader(X, where)
            return reader.radius_neighbors(X, radius, return_distance, sort_results)
        mask = read_mask(where, self.n_samples_fit_)
        indexes, queries = self._read_queries(X, USUAL_BALL)
        check_radius_count(radius, self.n_samples_fit_ if queries is None else queries.shape[0])
        if mask is None and len(indexes) == 1:
            found = find_within(indexes[0], queries, radius, sort_results, self._planner)
        else:
            found = Parts(indexes, mask, self._planner).within(queries, radius, sort_results)
        return found if return_distance else found[1]
