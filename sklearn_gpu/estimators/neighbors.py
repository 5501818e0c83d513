"""The nearest-neighbour estimators."""

from typing import Any

import numpy as np
from sklearn import get_config, neighbors
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if

from ..kernels.basic.neighbourhoods import MOST_TERMS
from ..runtime.exchange import as_printed, device_of
from ..runtime.float_mode import standard_float_mode
from .arrays import MatrixLike, ValuesLike, on_host
from .growing import GrowingMixin
from .neighbors_base import (
    DeviceKNeighborsMixin,
    DeviceNeighborsMixin,
    DeviceRadiusMixin,
    Queries,
)
from .neighbourhoods import (
    neighbours_to_weigh,
    outlier_device,
    placed,
    score_fitted_rows,
    score_new_rows,
    winners,
)


class NearestNeighbors(
    GrowingMixin, DeviceKNeighborsMixin, DeviceRadiusMixin, neighbors.NearestNeighbors
):
    """Exact neighbour search, on the configured device.

    It has the parameters, attributes and methods of :class:`sklearn.neighbors.NearestNeighbors`.
    `algorithm` changes only the speed: "brute" compares all pairs, "kd_tree" and "ball_tree" skip
    rows with a tree of boxes, and "auto" picks. `leaf_size` and `n_jobs` change nothing. It also
    adds rows by `partial_fit`, and searches some of them by `where`.

    Examples
    --------
    >>> from sklearn_gpu import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [3]]).kneighbors([[2]])
    (array([[1., 1.]]), array([[1, 2]]))
    """


class _PredictsFromNeighbors(DeviceNeighborsMixin):
    """scikit-learn's own votes and averages, which run on the host whatever holds the queries."""

    def _beside(self, X: Queries, result: np.ndarray | list[np.ndarray]) -> Any:
        if isinstance(result, list):
            return [self._beside(X, output) for output in result]
        return placed(self, X, result)

    @standard_float_mode()
    def predict(self, X: Queries) -> Any:
        """Predict for each query or, if X is None, for each fitted row from the others."""
        return self._beside(X, super().predict(self._for_host(X)))

    @standard_float_mode()
    def score(self, X: Queries, y: ValuesLike, sample_weight: ValuesLike | None = None) -> float:
        """Return scikit-learn's score of the predictions: accuracy, or R²."""
        return super().score(self._for_host(X), on_host(y), on_host(sample_weight))


class _VotesAmongNeighbors(_PredictsFromNeighbors):
    @standard_float_mode()
    def predict_proba(self, X: Queries) -> Any:
        """Return each class's share of the vote, as scikit-learn's method does."""
        return self._beside(X, super().predict_proba(self._for_host(X)))


class KNeighborsClassifier(
    _VotesAmongNeighbors, DeviceKNeighborsMixin, neighbors.KNeighborsClassifier
):
    """A vote among the exact neighbours, found on the configured device.

    It has the parameters, attributes and methods of
    :class:`sklearn.neighbors.KNeighborsClassifier`. `algorithm`, `leaf_size` and `n_jobs` are
    checked, and change no result.

    Examples
    --------
    >>> from sklearn_gpu import KNeighborsClassifier
    >>> KNeighborsClassifier(3).fit([[0], [1], [2], [3]], list("aabb")).predict([[0.9]])
    array(['a'], dtype='<U1')
    """

    @standard_float_mode()
    def predict(self, X: Queries) -> Any:
        """Predict for each query or, if X is None, for each fitted row from the others."""
        found = neighbours_to_weigh(self, X)
        return placed(self, X, winners(self, X, found)) if found else super().predict(X)

    @standard_float_mode()
    def predict_proba(self, X: Queries) -> Any:
        """Return each class's share of the vote, as scikit-learn's method does."""
        if not hasattr(self, "_fit_X"):
            return super().predict_proba(X)
        sizes = [*map(len, self.classes_ if self.outputs_2d_ else [self.classes_])]
        by_distance = self.weights == "distance"
        if (by_distance and max(sizes) > MOST_TERMS) or not (found := neighbours_to_weigh(self, X)):
            return super().predict_proba(X)
        outputs = zip(self._y.reshape(len(self._y), -1).T, sizes, strict=True)
        shares = [placed(self, X, found.shares(*output, by_distance)) for output in outputs]
        return shares if self.outputs_2d_ else shares[0]


class KNeighborsRegressor(
    _PredictsFromNeighbors, DeviceKNeighborsMixin, neighbors.KNeighborsRegressor
):
    """An average over the exact neighbours, found on the configured device.

    It has the parameters, attributes and methods of
    :class:`sklearn.neighbors.KNeighborsRegressor`. `algorithm`, `leaf_size` and `n_jobs` are
    checked, and change no result.

    Examples
    --------
    >>> from sklearn_gpu import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [3]], [0, 10, 30]).predict([[0.4]])
    array([5.])
    """

    @standard_float_mode()
    def predict(self, X: Queries) -> Any:
        """Predict for each query or, if X is None, for each fitted row from the others."""
        dtype = self._y.dtype if hasattr(self, "_y") else np.dtype(object)
        is_usual = dtype.kind in "biu" or dtype in (np.float32, np.float64)
        if not (found := is_usual and neighbours_to_weigh(self, X)):
            return super().predict(X)
        return placed(self, X, found.means(self._y, self.weights == "distance"))


class RadiusNeighborsClassifier(
    _VotesAmongNeighbors, DeviceRadiusMixin, neighbors.RadiusNeighborsClassifier
):
    """A vote among the rows within a radius, found exactly on the configured device.

    It has the parameters, attributes and methods of
    :class:`sklearn.neighbors.RadiusNeighborsClassifier`. `algorithm`, `leaf_size` and `n_jobs` are
    checked, and change no result.

    Examples
    --------
    >>> from sklearn_gpu import RadiusNeighborsClassifier
    >>> RadiusNeighborsClassifier(1).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[2.5]])
    array([1])
    """

    def fit(self, X: MatrixLike, y: ValuesLike) -> "RadiusNeighborsClassifier":
        """Keep the rows of X, and their classes y."""
        with self._whole_fit():  # scikit-learn checks `outlier_label` last.
            return super().fit(X, y)


class RadiusNeighborsRegressor(
    _PredictsFromNeighbors, DeviceRadiusMixin, neighbors.RadiusNeighborsRegressor
):
    """An average over the rows within a radius, found exactly on the configured device.

    It has the parameters, attributes and methods of
    :class:`sklearn.neighbors.RadiusNeighborsRegressor`. `algorithm`, `leaf_size` and `n_jobs` are
    checked, and change no result.

    Examples
    --------
    >>> from sklearn_gpu import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(1).fit([[0], [1], [3]], [0.0, 10, 30]).predict([[0]])
    array([5.])
    """


class KNeighborsTransformer(DeviceKNeighborsMixin, neighbors.KNeighborsTransformer):
    """The sparse graph of the exact neighbours, found on the configured device.

    It has the parameters, attributes and methods of
    :class:`sklearn.neighbors.KNeighborsTransformer`. `algorithm`, `leaf_size` and `n_jobs` are
    checked, and change no result. The graph is always on the host.

    Examples
    --------
    >>> from sklearn_gpu import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [3]]).transform([[3]]).toarray()
    array([[0., 2., 0.]])
    """


class _OnHostOnceRead:
    """An attribute that may be set to a tensor, and is read as an array."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: object, owner: type) -> Any:
        if model is None:
            return self
        if self._name not in (state := vars(model)):
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        state[self._name] = on_host(state[self._name])
        return state[self._name]

    def __set__(self, model: object, value: MatrixLike) -> None:
        vars(model)[self._name] = value

    def __delete__(self, model: object) -> None:
        del vars(model)[self._name]


class LocalOutlierFactor(DeviceKNeighborsMixin, neighbors.LocalOutlierFactor):
    """Outlier scores from the exact neighbours, found on the configured device.

    It has the parameters, attributes and methods of :class:`sklearn.neighbors.LocalOutlierFactor`.
    `algorithm`, `leaf_size` and `n_jobs` are checked, and change no result. Its results are always
    on the host.

    Examples
    --------
    >>> from sklearn_gpu import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [50]])
    array([ 1,  1,  1, -1])
    """

    _needs_distances = True

    # They are as large as the search's results, and only new rows' scores need them.
    _distances_fit_X_ = _OnHostOnceRead()  # noqa: N815

    def fit(self, X: MatrixLike, y: object = None) -> "LocalOutlierFactor":
        """Keep the rows of X, and score each against its neighbours. y is ignored."""
        with self._whole_fit():
            device = self._has_own_steps() and outlier_device(self, X, X, self.n_neighbors)
            if not device:
                return super().fit(X, y)
            if not get_config()["skip_parameter_validation"]:
                self._validate_params()
            score_fitted_rows(self._fit(X), device)
            return self

    def _has_own_steps(self) -> bool:
        """Kernels would skip any that a subclass or a patch has put in their place."""
        steps = self.kneighbors, self._local_reachability_density
        return tuple(getattr(step, "__func__", None) for step in steps) == _OUTLIER_STEPS

    def kneighbors(
        self,
        X: Queries = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        where: ValuesLike | None = None,
    ) -> Any:
        """Find each query's nearest fitted rows, as :class:`NearestNeighbors` does."""
        return super().kneighbors(self._for_host(X), n_neighbors, return_distance, where=where)

    @available_if(lambda model: model._check_novelty_score_samples())
    @standard_float_mode()
    def score_samples(self, X: MatrixLike) -> np.ndarray:
        """Return minus each new row's local outlier factor. It needs ``novelty=True``."""
        can_score = hasattr(self, "_distances_fit_X_") and self._has_own_steps()
        device = can_score and outlier_device(self, X, self._fit_X, self.n_neighbors_)
        if not device:
            return super().score_samples(on_host(X))
        if device_of(X) is None:
            X = check_array(as_printed(X), accept_sparse="csr")
        return score_new_rows(self, X, device)


_OUTLIER_STEPS = LocalOutlierFactor.kneighbors, LocalOutlierFactor._local_reachability_density
