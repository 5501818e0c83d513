"""The nearest-neighbour estimators."""

from typing import Any

import numpy as np
from sklearn import neighbors
from sklearn.utils.validation import check_is_fitted

from ..algorithms.distances import find_within
from .arrays import beside, on_host
from .neighbors_base import DeviceNeighborsMixin, ForHost


def _ragged(arrays: list[np.ndarray]) -> np.ndarray:
    return np.fromiter(arrays, dtype=object, count=len(arrays))


class NearestNeighbors(DeviceNeighborsMixin, neighbors.NearestNeighbors):
    """Exact Euclidean neighbour search, on the configured device.

    It has the parameters, attributes and methods of :class:`sklearn.neighbors.NearestNeighbors`.
    `algorithm`, `leaf_size` and `n_jobs` are checked, and change nothing.

    Examples
    --------
    >>> from sklearn_gpu import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [3]]).kneighbors([[2]])
    (array([[1., 1.]]), array([[1, 2]]))
    """

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the fitted rows whose distance to each query is at most `radius`.

        They come by ascending index or, with `sort_results`, by distance and then index. The
        parameters and results are those of scikit-learn's method.
        """
        check_is_fitted(self)
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        radius = self.radius if radius is None else radius
        if radius is None or not np.all(np.asarray(radius) >= 0):
            raise ValueError(f"radius must be >= 0. Got {radius!r}.")
        index, queries = self._read_queries(X)
        distances, indices = find_within(index.rows, queries, radius)
        if sort_results:
            for query, near in enumerate(distances):
                order = np.argsort(near, kind="stable")
                distances[query], indices[query] = near[order], indices[query][order]
        return (_ragged(distances), _ragged(indices)) if return_distance else _ragged(indices)


class _PredictsFromNeighbors(DeviceNeighborsMixin):
    """scikit-learn's votes and averages run on the host, even for queries on a device."""

    def _beside(self, X: Any, result: Any) -> Any:
        if isinstance(result, list):
            return [self._beside(X, output) for output in result]
        return result if isinstance(X, ForHost) else beside(self._fit_X if X is None else X, result)

    def predict(self, X: Any) -> Any:
        """Predict for each query or, if X is None, for each fitted row from the others."""
        return self._beside(X, super().predict(self._for_host(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return scikit-learn's score of the predictions: accuracy, or R²."""
        return super().score(self._for_host(X), on_host(y), on_host(sample_weight))


class KNeighborsClassifier(_PredictsFromNeighbors, neighbors.KNeighborsClassifier):
    """A vote among the exact Euclidean neighbours, found on the configured device.

    It has the parameters, attributes and methods of
    :class:`sklearn.neighbors.KNeighborsClassifier`. `algorithm`, `leaf_size` and `n_jobs` are
    checked, and change nothing.

    Examples
    --------
    >>> from sklearn_gpu import KNeighborsClassifier
    >>> KNeighborsClassifier(3).fit([[0], [1], [2], [3]], list("aabb")).predict([[0.9]])
    array(['a'], dtype='<U1')
    """

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote, as scikit-learn's method does."""
        return self._beside(X, super().predict_proba(self._for_host(X)))


class KNeighborsRegressor(_PredictsFromNeighbors, neighbors.KNeighborsRegressor):
    """An average over the exact Euclidean neighbours, found on the configured device.

    It has the parameters, attributes and methods of
    :class:`sklearn.neighbors.KNeighborsRegressor`. `algorithm`, `leaf_size` and `n_jobs` are
    checked, and change nothing.

    Examples
    --------
    >>> from sklearn_gpu import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [3]], [0, 10, 30]).predict([[0.4]])
    array([5.])
    """
