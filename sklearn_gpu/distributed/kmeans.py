"""K-means on a cluster."""

from copy import deepcopy
from functools import partial

import dask.array as da
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..algorithms.kmeans.distances import all_distances
from ..algorithms.kmeans.labelling import label_rows
from ..algorithms.rows.matrix import Matrix, float_dtype
from ..estimators import kmeans as local
from ..estimators.arrays import MatrixLike, ValuesLike
from ..estimators.base import all_or_nothing
from ..estimators.kmeans_base import (
    given_centres,
    read_centres,
    resolve_parameters,
)
from ..estimators.kmeans_fit import finish_fit, fit_of, set_tolerance
from ..estimators.kmeans_weights import read_weights
from ..runtime import resolve_device
from ..runtime.float_mode import standard_float_mode
from . import shard_clustering as tasks
from .arrays import GatheringPickleMixin, gathered, map_rows, read_column, read_rows
from .lloyd import MAX_ROWS, ClusterDataset
from .pinning import pinning
from .scheduling import current_client, publish
from .seeding import parallel_seeds, random_rows
from .shards import Shards
from .totals import PartialTotal
from .workers import on_worker_device


def _labels(centres: np.ndarray, rows: Matrix) -> np.ndarray:
    return np.asarray(label_rows(rows, centres, resolve_device()))


def _distances(centres: np.ndarray, rows: Matrix) -> np.ndarray:
    return np.asarray(all_distances(rows, centres, resolve_device()))


def _weighted_shards(
    rows: da.Array, sample_weight: ValuesLike | None
) -> tuple[Shards, np.ndarray | None]:
    """Return the shards, and their extreme weights, which fail any check that the rest fail."""
    if sample_weight is None:
        return Shards(current_client(), rows), None
    weights = read_column(sample_weight, "sample_weight", rows)
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar. Got shape {weights.shape}.")
    shards = Shards(current_client(), rows, weights)
    extremes = shards.reduce(tasks.extreme_weights, tasks.measure_weights)
    return shards, read_weights(extremes, extremes)


class KMeans(GatheringPickleMixin, local.KMeans):
    """K-means of a Dask array, on the current client's workers.

    It has the parameters, attributes and methods of :class:`sklearn_gpu.KMeans`, and from the same
    initial centres it gives the same bits. ``init="k-means++"`` stands for its scalable form,
    ``"k-means||"``, which also gives the bits of one device. `labels_`, and the results of
    `predict` and `transform`, are Dask arrays.
    """

    _dask_attributes = ("labels_",)

    @pinning()
    def fit(
        self, X: MatrixLike, y: object = None, sample_weight: ValuesLike | None = None
    ) -> "KMeans":
        """Cluster the rows of X, each with its `sample_weight`. y is ignored."""
        self._validate_params()
        with all_or_nothing(self), standard_float_mode():
            rows = read_rows(X, self, reset=True)
            if rows.shape[0] > MAX_ROWS:
                raise ValueError(f"KMeans takes up to {MAX_ROWS:,} rows. Got {rows.shape[0]:,}.")
            resolve_parameters(self, rows)
            data = ClusterDataset(*_weighted_shards(rows, sample_weight))
            set_tolerance(self, data)
            random_state = check_random_state(self.random_state)
            starts = (self._initial_centres(data, rows, random_state) for _ in range(self._n_init))
            best = finish_fit(self, fit_of(self, data).runs(starts))
            self.labels_, self.cluster_centers_ = best.labels(), best.centres.copy()
        return self

    def _initial_centres(
        self, data: ClusterDataset, rows: da.Array, random_state: np.random.RandomState
    ) -> np.ndarray:
        if isinstance(self.init, str):
            seed = random_rows if self.init == "random" else parallel_seeds
            return seed(data, int(self.n_clusters), random_state)
        return given_centres(self, data.shards, rows, random_state)

    def _read_query(self, X: MatrixLike) -> tuple[da.Array, np.ndarray]:
        check_is_fitted(self)
        rows = read_rows(X, self)
        return rows, read_centres(self, rows).copy()  # Results are lazy, and users may edit.

    def predict(self, X: MatrixLike) -> da.Array:
        """Return each row's nearest centre, lazily. Ties go to the lower index."""
        rows, centres = self._read_query(X)
        return map_rows(on_worker_device(partial(_labels, centres)), rows, np.empty(0, np.int32))

    def _transform(self, X: MatrixLike) -> da.Array:
        rows, centres = self._read_query(X)
        example = np.empty((0, len(centres)), np.result_type(float_dtype(rows), centres))
        return map_rows(on_worker_device(partial(_distances, centres)), rows, example)

    @pinning()
    def score(
        self, X: MatrixLike, y: object = None, sample_weight: ValuesLike | None = None
    ) -> float:
        """Return minus the weighted sum of the rows' squared distances to their nearest centres."""
        rows, centres = self._read_query(X)
        shards, _ = _weighted_shards(rows, sample_weight)
        published = publish(shards.client, centres)
        return -shards.reduce(PartialTotal.combine, tasks.inertia_in_one_pass, published).total()

    def to_local(self, *, labels: bool = True) -> local.KMeans:
        """Return the fitted model as a :class:`sklearn_gpu.KMeans`, which needs no cluster.

        With ``labels=False`` it has no `labels_`, and nothing is fetched from the workers.
        """
        check_is_fitted(self)
        state = dict(vars(self))
        if not labels:
            del state["labels_"]
        model: BaseEstimator = local.KMeans()
        vars(model).update({name: deepcopy(gathered(value)) for name, value in state.items()})
        return model
