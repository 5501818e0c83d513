"""The nearest-neighbour estimators, on a cluster."""

from functools import partial
from operator import attrgetter
from typing import Any, NoReturn

import dask.array as da
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import assert_all_finite, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..algorithms.search.asked import warn_of_all_pairs
from ..estimators import neighbors as local
from ..estimators.arrays import MatrixLike, ValuesLike
from ..estimators.base import all_or_nothing
from ..estimators.neighbors_base import (
    DeviceKNeighborsMixin,
    Queries,
    check_radius_count,
    check_sorting,
)
from ..estimators.side_table import SideTable
from .arrays import GatheringPickleMixin, gathered, read_column, read_rows
from .pinning import pinning
from .scheduling import current_client
from .search import (
    Method,
    Nearest,
    Search,
    graph_of,
    prepare,
    ragged,
    search_nearest,
    search_within,
)
from .shards import Shard, Shards

_shards: SideTable[tuple[da.Array, Shards]] = SideTable()


def _distinct_targets(*parts: np.ndarray) -> np.ndarray:
    """Return targets with the same classes. Each comes twice, or they would look like numbers."""
    y = np.concatenate(parts)
    classes = [np.unique(column) for column in y.reshape(len(y), -1).T]
    n_rows = 2 * max(map(len, classes))
    return np.column_stack([np.resize(each, n_rows) for each in classes]).reshape(-1, *y.shape[1:])


def _describe_targets(shard: Shard, are_classes: bool) -> np.ndarray:
    y = np.asarray(shard.column)
    assert_all_finite(y, input_name="y")
    if not are_classes:
        return y[:1]
    distinct = _distinct_targets(y)
    check_classification_targets(distinct)
    return distinct


def _graph(search: Search, n_rows: int, mode: str) -> da.Array:
    return search.array(partial(graph_of, n_rows=n_rows, mode=mode), sparse.csr_matrix((0, n_rows)))


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(f'Unsupported mode, must be "connectivity" or "distance". Got {mode!r}.')


class _ClusterNeighborsMixin(GatheringPickleMixin, DeviceKNeighborsMixin):
    """Fitting and searching. `_fit_X` and `_y` are views of the shards, and `_y` isn't encoded."""

    _dask_attributes = ("_fit_X", "_y")

    @pinning()
    def _fit(self, X: MatrixLike, y: ValuesLike | None = None) -> "_ClusterNeighborsMixin":
        with all_or_nothing(self):
            self._resolve_metric()
            if self.effective_metric_ == "precomputed":
                raise ValueError(
                    "sklearn_gpu.distributed can't run the metric 'precomputed': there are no "
                    "rows to share out. Use the estimator of the same name in sklearn_gpu."
                )
            is_supervised = get_tags(self).target_tags.required
            if is_supervised and y is None:
                validate_data(self, y=None)  # Raises scikit-learn's error.
            rows = read_rows(X, self, reset=True)
            self._metric.check_features(rows.shape[1])
            if not self._metric.has_box_bound:
                warn_of_all_pairs(self.algorithm, rows.shape[0], "no tree runs this metric", 5)
            targets = read_column(y, "y", rows) if is_supervised else None
            shards = Shards(current_client(), rows, targets)
            shards.client.gather(shards.map(prepare, self._method))
            self._fit_X = shards.view("rows", shards.no_rows)
            if is_supervised:
                few = shards.reduce(_distinct_targets, _describe_targets, is_classifier(self))
                self._keep_targets(few)
                self._y = shards.view("column", few[:0])
            self.n_samples_fit_, self._fit_method, self._tree = rows.shape[0], "device", None
            _shards[self] = self._fit_X, shards
        return self

    @property
    def _method(self) -> Method:
        return Method(self._metric, self.algorithm)

    def _read_for_search(self, X: Queries) -> tuple[Shards, da.Array]:
        """Return the fitted rows, on the current client if they came in a pickle, and queries."""
        queries, client = None if X is None else read_rows(X, self), current_client()
        source, shards = _shards.get(self) or (None, None)
        if shards is None or source is not self._fit_X:
            y = getattr(self, "_y", None)
            targets = None if y is None else read_column(y, "y", self._fit_X)
            shards = Shards(client, self._fit_X, targets)
            _shards[self] = self._fit_X, shards
        elif shards.client.status != "running":
            raise RuntimeError(
                f"This {type(self).__name__} was fitted on a client that is now closed, and its "
                "rows went with that. Fit it again."
            )
        return shards, shards.rows() if queries is None else queries

    @pinning()
    def _search(
        self, X: Queries, n_neighbors: int | None, with_targets: bool = False
    ) -> tuple[Search, int]:
        check_is_fitted(self, "_fit_X")
        k = self._checked_n_neighbors(n_neighbors)
        shards, queries = self._read_for_search(X)
        self._check_enough_rows(k, None if X is None else queries)
        return search_nearest(shards, queries, self._method, k, X is None, with_targets), k

    def kneighbors(  # type: ignore[override]
        self, X: Queries = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Start the search for each query's nearest fitted rows, and return Dask arrays.

        Their values are those of :meth:`sklearn_gpu.NearestNeighbors.kneighbors`.
        """
        search, k = self._search(X, n_neighbors)
        indices = search.array(attrgetter("indices"), np.empty((0, k), np.int64))
        if not return_distance:
            return indices
        return search.array(attrgetter("distances"), np.empty((0, k))), indices

    def kneighbors_graph(
        self, X: Queries = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> da.Array:
        """Return the graph of the neighbours, as a Dask array of CSR chunks."""
        _check_mode(mode)
        return _graph(self._search(X, n_neighbors)[0], self.n_samples_fit_, mode)


class NearestNeighbors(_ClusterNeighborsMixin, local.NearestNeighbors):
    """Exact neighbour search in a Dask array, on the current client's workers.

    It has the parameters, attributes and methods of :class:`sklearn_gpu.NearestNeighbors`, and
    gives the same bits, as Dask arrays. It lacks `partial_fit` and `where`.
    """

    @property
    def partial_fit(self) -> NoReturn:  # type: ignore[override]
        raise AttributeError("Rows can't be added on a cluster: fit them all again.")

    @pinning()
    def _search_within(self, X: Queries, radius: ValuesLike | None, sort_results: bool) -> Search:
        check_is_fitted(self, "_fit_X")
        radius = self._checked_radius(gathered(radius))
        shards, queries = self._read_for_search(X)
        check_radius_count(radius, queries.shape[0])
        return search_within(shards, queries, self._method, radius, X is None, sort_results)

    def radius_neighbors(  # type: ignore[override]
        self,
        X: Queries = None,
        radius: ValuesLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Start the search for the rows within `radius`, and return Dask arrays of arrays."""
        check_sorting(sort_results, return_distance)
        search = self._search_within(X, radius, sort_results)
        distances, indices = (
            search.array(partial(ragged, field=field), np.empty(0, object))
            for field in ("distances", "indices")
        )
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Queries = None,
        radius: ValuesLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> da.Array:
        """Return the graph of the rows within `radius`, as a Dask array of CSR chunks."""
        _check_mode(mode)
        search = self._search_within(X, radius, sort_results and mode == "distance")
        return _graph(search, self.n_samples_fit_, mode)


def _encoded(model: BaseEstimator, y: np.ndarray) -> np.ndarray:
    """Return each label's place among its classes, which is what scikit-learn keeps."""
    classes = model.classes_ if model.outputs_2d_ else [model.classes_]
    codes = np.column_stack([*map(np.searchsorted, classes, y.reshape(len(y), -1).T)])
    return codes if model.outputs_2d_ else codes[:, 0]


def _vote(model: BaseEstimator, method: str, output: int | None, found: Nearest) -> np.ndarray:
    """Have scikit-learn's code predict from the neighbours, as if they were all the fitted rows."""
    voter = object.__new__(type(model))
    places = np.arange(found.indices.size).reshape(found.indices.shape)
    y = found.targets.reshape(places.size, *found.targets.shape[2:])
    if is_classifier(model):
        y = _encoded(model, y)

    def kneighbors(X: object, return_distance: bool = True) -> tuple[np.ndarray, ...] | np.ndarray:
        return (found.distances, places) if return_distance else places

    vars(voter).update(vars(model), _y=y, _fit_method="device", kneighbors=kneighbors)
    result = getattr(voter, method)(places)
    return result if output is None else result[output]


class _ClusterPredictionsMixin(_ClusterNeighborsMixin):
    """The neighbours' targets travel with them, so that no worker needs all of y."""

    def _predictions(
        self,
        search: Search,
        voter: BaseEstimator,
        method: str,
        example: np.ndarray | list[np.ndarray],
    ) -> da.Array | list[da.Array]:
        if isinstance(example, list):
            return [
                search.array(partial(_vote, voter, method, output), each)
                for output, each in enumerate(example)
            ]
        return search.array(partial(_vote, voter, method, None), example)


class KNeighborsClassifier(_ClusterPredictionsMixin, local.KNeighborsClassifier):
    """A vote among the exact neighbours in a Dask array, on the current client's workers.

    It has the parameters, attributes and methods of :class:`sklearn_gpu.KNeighborsClassifier`, and
    gives the same bits, as Dask arrays.
    """

    def _stock_state(self) -> dict[str, Any]:
        state = super()._stock_state()
        return state | {"_y": _encoded(self, state["_y"])} if "_y" in state else state

    def _voter(self) -> local.KNeighborsClassifier:
        voter = local.KNeighborsClassifier(weights=self.weights)
        voter.classes_, voter.outputs_2d_ = self.classes_, self.outputs_2d_
        return voter

    def predict(self, X: Queries) -> da.Array:
        """Predict for each query or, if X is None, for each fitted row from the others."""
        search, _ = self._search(X, None, with_targets=True)
        example = np.empty((0, len(self.classes_)) if self.outputs_2d_ else 0, self._y.dtype)
        return self._predictions(search, self._voter(), "predict", example)

    def predict_proba(self, X: Queries) -> Any:
        """Return each class's share of the vote: for several outputs, a list of such arrays."""
        search, _ = self._search(X, None, with_targets=True)
        if self.outputs_2d_:
            example: np.ndarray | list[np.ndarray] = [
                np.empty((0, len(classes))) for classes in self.classes_
            ]
        else:
            example = np.empty((0, len(self.classes_)))
        return self._predictions(search, self._voter(), "predict_proba", example)

    def score(self, X: Queries, y: ValuesLike, sample_weight: ValuesLike | None = None) -> float:
        """Return the accuracy. The predictions come to the client for this."""
        predicted = self.predict(X).compute()
        return accuracy_score(gathered(y), predicted, sample_weight=gathered(sample_weight))


class KNeighborsRegressor(_ClusterPredictionsMixin, local.KNeighborsRegressor):
    """An average over the exact neighbours in a Dask array, on the current client's workers.

    It has the parameters, attributes and methods of :class:`sklearn_gpu.KNeighborsRegressor`, and
    gives the same bits, as Dask arrays.
    """

    def predict(self, X: Queries) -> da.Array:
        """Predict for each query or, if X is None, for each fitted row from the others."""
        search, _ = self._search(X, None, with_targets=True)
        keeps_dtype = self._y.dtype.kind in "fO" and self.weights in ("uniform", None)
        example = np.empty((0, *self._y.shape[1:]), self._y.dtype if keeps_dtype else np.float64)
        voter = local.KNeighborsRegressor(weights=self.weights)
        return self._predictions(search, voter, "predict", example)

    def score(self, X: Queries, y: ValuesLike, sample_weight: ValuesLike | None = None) -> float:
        """Return R². The predictions come to the client for this."""
        predicted = self.predict(X).compute()
        return r2_score(gathered(y), predicted, sample_weight=gathered(sample_weight))
