"""The nearest-neighbour estimators."""

from typing import Any

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from ..runtime.float_mode import standard_float_mode
from .arrays import MatrixLike, ValuesLike, beside, on_host
from .neighbors_base import (
    DeviceKNeighborsMixin,
    DeviceNeighborsMixin,
    DeviceRadiusMixin,
    ForHost,
    Queries,
)


class NearestNeighbors(DeviceKNeighborsMixin, DeviceRadiusMixin, neighbors.NearestNeighbors):
    """Exact neighbour search, on the configured device.

    It has the parameters, attributes and methods of :class:`sklearn.neighbors.NearestNeighbors`.
    `algorithm` changes only the speed: "brute" compares all pairs, "kd_tree" and "ball_tree" skip
    rows with a tree of boxes, and "auto" picks. `leaf_size` and `n_jobs` change nothing.

    Examples
    --------
    >>> from sklearn_gpu import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [3]]).kneighbors([[2]])
    (array([[1., 1.]]), array([[1, 2]]))
    """


class _PredictsFromNeighbors(DeviceNeighborsMixin):
    """scikit-learn's votes and averages run on the host, even for queries on a device."""

    def _beside(self, X: Queries, result: np.ndarray | list[np.ndarray]) -> Any:
        if isinstance(result, list):
            return [self._beside(X, output) for output in result]
        return result if isinstance(X, ForHost) else beside(self._fit_X if X is None else X, result)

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


class LocalOutlierFactor(DeviceKNeighborsMixin, neighbors.LocalOutlierFactor):
    """Outlier scores from the exact neighbours, found on the configured device.

    It has the parameters, attributes and methods of :class:`sklearn.neighbors.LocalOutlierFactor`.
    `algorithm`, `leaf_size` and `n_jobs` are checked, and change no result. Its results are always
    on the host, where scikit-learn computes the scores.

    Examples
    --------
    >>> from sklearn_gpu import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [50]])
    array([ 1,  1,  1, -1])
    """

    def fit(self, X: MatrixLike, y: object = None) -> "LocalOutlierFactor":
        """Keep the rows of X, and score each against its neighbours. y is ignored."""
        with self._whole_fit():
            return super().fit(X, y)

    def kneighbors(
        self, X: Queries = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find each query's nearest fitted rows, as :class:`NearestNeighbors` does."""
        return super().kneighbors(self._for_host(X), n_neighbors, return_distance)

    @available_if(lambda model: model._check_novelty_score_samples())
    @standard_float_mode()
    def score_samples(self, X: MatrixLike) -> np.ndarray:
        """Return minus each new row's local outlier factor. It needs ``novelty=True``."""
        return super().score_samples(on_host(X))
