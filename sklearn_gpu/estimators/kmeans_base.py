"""Reading parameters and centres, and the queries: what all k-means models share."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike
from sklearn import cluster
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from ..algorithms.kmeans.dataset import CheckedRows, Dataset, off_device
from ..algorithms.kmeans.distances import all_distances
from ..algorithms.kmeans.labelling import label_rows, labels_and_inertia
from ..algorithms.kmeans.parallel_seeding import new_seed, parallel_seeds
from ..algorithms.kmeans.seeding import Chosen, Draws, Start, centres_from
from ..algorithms.kmeans.weights import probabilities
from ..algorithms.rows.matrix import Matrix, Shaped, dense
from ..kernels.basic.extent import checked_greatest
from ..kernels.basic.metrics import EUCLIDEAN
from ..runtime import Tensor
from ..runtime.float_mode import standard_float_mode
from .arrays import (
    MATRIX_RULES,
    MatrixLike,
    ValuesLike,
    as_array,
    beside,
    device_for,
    is_held_as,
    on_host,
    read_matrix,
)
from .base import PlannedMixin, VersionedPickleMixin
from .kmeans_weights import read_weights, stand_in
from .parameters import check_parameters


def resolve_parameters(model: cluster.KMeans, X: Shaped) -> None:
    """Apply scikit-learn's rules for n_clusters, n_init and algorithm, but not yet for tol."""
    rules = cluster.KMeans(
        model.n_clusters, init=model.init, n_init=model.n_init, algorithm=model.algorithm, tol=0
    )
    rules._check_params_vs_input(stand_in(X))
    model._n_init, model._algorithm = rules._n_init, rules._algorithm


@contextmanager
def draws_taken_back_if_refused(*random_states: object) -> Iterator[None]:
    """A generator that is made from a seed is the fit's own, and needs no care."""
    generators = {
        check_random_state(each) for each in random_states if not isinstance(each, Integral)
    }
    before = [(generator, generator.get_state(legacy=False)) for generator in generators]
    try:
        yield
    except ValueError:
        for generator, state in before:
            generator.set_state(state)
        raise


def random_seeds(
    n_rows: int, weights: np.ndarray | None, n_clusters: int, random_state: np.random.RandomState
) -> np.ndarray:
    chances = probabilities(n_rows, weights)
    if (n_possible := np.count_nonzero(chances)) < n_clusters:
        raise ValueError(
            f"init='random' needs n_clusters={n_clusters} rows whose weight is not zero, and on "
            f"the sphere a row of zeros has none. Got {n_possible}."
        )
    return random_state.choice(n_rows, n_clusters, False, chances)


def next_start(
    model: BaseEstimator, data: Dataset, X: MatrixLike | None, random_state: np.random.RandomState
) -> Start:
    """Follow the model's `init`. A callable one is given X."""
    if not isinstance(model.init, str):
        if is_held_as(model.init, data.device, (model.n_clusters, data.X.shape[1]), data.X.dtype):
            centres = cast(Tensor, read_matrix(model.init))
            if not data.directions:
                return centres
            if data.have_directions(centres):  # Otherwise the host names the one that is zero.
                return CheckedRows(centres)
        return given_centres(model, data.X, X, random_state)
    n_rows, n_clusters = data.rows.shape[0], int(model.n_clusters)
    if model.init == "k-means++":
        return Draws.of(n_clusters, random_state)
    if model.init == "k-means||":
        return parallel_seeds(data, n_clusters, new_seed(random_state))
    return Chosen(random_seeds(n_rows, data.weights.on_host, n_clusters, random_state))


def initial_centres(
    model: BaseEstimator, data: Dataset, X: MatrixLike | None, random_state: np.random.RandomState
) -> np.ndarray:
    return dense(off_device(centres_from(data, next_start(model, data, X, random_state))))


def _as_centres(given: ValuesLike, dtypes: list[DTypeLike]) -> np.ndarray:
    """Return a dense host matrix of one of the dtypes. Most need none of scikit-learn's checks."""
    centres = on_host(given)
    is_matrix = type(centres) is np.ndarray and centres.ndim == 2 and centres.size > 0
    if is_matrix and centres.dtype in dtypes:
        return np.ascontiguousarray(centres)
    return check_array(centres, dtype=dtypes, order="C", ensure_all_finite=False)


def given_centres(
    model: BaseEstimator, rows: Shaped, X: MatrixLike | None, random_state: np.random.RandomState
) -> np.ndarray:
    """Read an `init` that is an array or a callable, for rows of this shape and dtype."""
    given = model.init
    if callable(given):
        given = given(as_array(X), int(model.n_clusters), random_state=random_state)
    centres = _as_centres(given, [rows.dtype])
    model._validate_center_shape(rows, centres)
    return centres


def read_centres(model: BaseEstimator, X: Shaped) -> np.ndarray:
    """Return the centres: read afresh at each call, since users may edit them."""
    centres = _as_centres(model.cluster_centers_, MATRIX_RULES["dtype"])
    checked_greatest(centres, "cluster_centers_")
    if centres.shape[1] != X.shape[1]:
        raise ValueError(
            f"cluster_centers_ has {centres.shape[1]} features, and X has {X.shape[1]}."
        )
    return centres


class NearestCentreMixin(PlannedMixin, VersionedPickleMixin, TransformerMixin, BaseEstimator):
    """What a fitted k-means model says about new rows."""

    _metric = EUCLIDEAN
    _validate_params = check_parameters  # scikit-learn's would keep a GPU idle for longer.

    def _read_query(self, X: MatrixLike) -> tuple[Matrix, np.ndarray]:
        check_is_fitted(self)
        X = read_matrix(X, self)
        return X, read_centres(self, X)

    @standard_float_mode()
    def predict(self, X: MatrixLike) -> Any:
        """Return each row's nearest centre, as int32. Ties go to the lower index."""
        rows, centres = self._read_query(X)
        return beside(
            X, label_rows(rows, centres, device_for(rows), self._planner, None, self._metric)
        )

    def transform(self, X: MatrixLike) -> Any:
        """Return the distance from each row to each centre."""
        return self._transform(X)

    @standard_float_mode()
    def _transform(self, X: MatrixLike) -> Any:
        """scikit-learn's fit_transform calls this with X as the user gave it."""
        rows, centres = self._read_query(X)
        return beside(
            X, all_distances(rows, centres, device_for(rows), self._planner, self._metric)
        )

    @standard_float_mode()
    def score(
        self, X: MatrixLike, y: object = None, sample_weight: ValuesLike | None = None
    ) -> float:
        """Return minus the weighted sum of the rows' squared distances to their nearest centres."""
        rows, centres = self._read_query(X)
        weights = read_weights(sample_weight, rows)
        where = device_for(rows), self._planner
        return -labels_and_inertia(rows, centres, weights, *where, self._metric)[1]
