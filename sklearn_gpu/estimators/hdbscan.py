"""HDBSCAN."""

import warnings
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn import cluster
from sklearn.neighbors import BallTree, KDTree

from ..algorithms.density.centres import centroids, medoids
from ..algorithms.density.hierarchy import Selection, condensed, flat_clusters
from ..algorithms.density.spanning import spanning_tree
from ..algorithms.plan import Planner
from ..algorithms.rows.matrix import Matrix, dense, taken, unconverted
from ..kernels.basic.extent import MagnitudeError, make_extent_kernel
from ..kernels.basic.metrics import Metric
from ..kernels.density.boruvka import Edges
from ..runtime import Tensor
from ..runtime.float_mode import standard_float_mode
from . import private
from .arrays import MatrixLike, beside, device_for, on_host, read_matrix
from .base import all_or_nothing
from .density_base import DensityMixin, announce_precomputed

_TREES = {"kd_tree": KDTree, "ball_tree": BallTree}
_EDGE = np.dtype([("current_node", np.int64), ("next_node", np.int64), ("distance", np.float64)])
_INFINITE, _MISSING = -2, -3  # The labels of rows with such a value.
_COPY_WARNING = (
    "The default value of `copy` will change from False to True in 1.10. Explicitly set a value "
    "for `copy` to silence this warning."
)


class Spanned(NamedTuple):
    """The finite rows, and their tree. `alpha` divides its distances, but no core distance."""

    rows: Matrix
    metric: Metric
    edges: Edges
    alpha: float


def _flaws(rows: Matrix) -> tuple[Matrix, np.ndarray]:
    """Return the finite rows, and for each of all the label of its flaw, or 0."""
    if isinstance(rows, Tensor):
        try:
            make_extent_kernel(rows.dtype, device=rows.device)(rows, "X")
            return rows, np.zeros(len(rows), np.int32)
        except MagnitudeError:
            rows = rows.numpy()
    with np.errstate(all="ignore"):
        sums = np.asarray(unconverted(rows).sum(axis=1, dtype=np.float64)).ravel()
    flaws = np.select([np.isnan(sums), np.isinf(sums)], [_MISSING, _INFINITE]).astype(np.int32)
    if flaws.any():  # The sum of finite values may overflow.
        (marked,) = flaws.nonzero()
        greatest = dense(abs(unconverted(rows)[marked]).max(axis=1)).ravel()
        flaws[marked[np.isfinite(greatest)]] = 0
    return taken(rows, np.flatnonzero(flaws == 0)) if flaws.any() else rows, flaws


def _check(model: Any, rows: Matrix, min_samples: int) -> None:
    if rows.shape[0] == 1:
        raise ValueError("n_samples=1 while HDBSCAN requires more than one sample")
    if min_samples > rows.shape[0]:
        raise ValueError(
            f"min_samples ({min_samples}) must be at most the number of samples in X "
            f"({rows.shape[0]})"
        )
    if tree := _TREES.get(model.algorithm):
        if model.metric not in tree.valid_metrics:
            raise ValueError(
                f"{model.metric} is not a valid metric for a {tree.__name__}-based algorithm. "
                "Please select a different metric."
            )
        if sparse.issparse(rows):
            raise ValueError("Sparse data matrices only support algorithm `brute`.")


def _has_matrix(model: Any, rows: Matrix) -> bool:
    """Where scikit-learn has no tree it has all distances, and alpha divides the cores too."""
    has_tree = any(model.metric in tree.valid_metrics for tree in _TREES.values())
    return model.algorithm == "brute" or sparse.issparse(rows) or not has_tree


def _as_stock_sorts(edges: Edges, has_matrix: bool) -> Edges:
    """Sort Prim's edges. NumPy's order of ties is arbitrary, but the same for the same weights.

    From a matrix, scikit-learn joins each row to the last that was added, which changes no cut.
    """
    if has_matrix:
        edges = edges._replace(first=np.append(0, edges.second[:-1]))
    order = edges.weights.argsort()
    return Edges(*(column[order] for column in edges))


def _merges(edges: Edges, unit: float) -> np.ndarray:
    """Return scikit-learn's single-linkage tree."""
    packed = np.empty(len(edges.first), _EDGE)
    with np.errstate(over="ignore", under="ignore"):
        columns = edges.first, edges.second, edges.weights / unit
    packed["current_node"], packed["next_node"], packed["distance"] = columns
    return private.single_linkage(packed)


def _flat_clusters(model: Any, merges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sides = np.column_stack([merges["left_node"], merges["right_node"]])
    tree = condensed(sides, merges["value"], merges["cluster_size"], model.min_cluster_size)
    selection = Selection(
        model.cluster_selection_method,
        bool(model.allow_single_cluster),
        float(model.cluster_selection_epsilon),
        model.max_cluster_size,
    )
    return flat_clusters(tree, selection)


def _with_flawed_rows(merges: np.ndarray, flaws: np.ndarray) -> np.ndarray:
    """Renumber the rows as they were given. The flawed ones join last, at an infinite distance."""
    (flawed,), n_merges, n_rows = flaws.nonzero(), len(merges), len(flaws)
    numbers = np.append(np.flatnonzero(flaws == 0), np.arange(n_rows, n_rows + n_merges))
    merges = np.append(merges, np.zeros(len(flawed), merges.dtype))
    finite, rest, counts = merges[:n_merges], merges[n_merges:], np.arange(len(flawed))
    for side in ("left_node", "right_node"):
        finite[side] = numbers[finite[side]]
    rest["left_node"], rest["right_node"] = flawed, numbers[-1] + counts
    rest["value"], rest["cluster_size"] = np.inf, n_merges + 2 + counts
    return merges


def fit_hdbscan(
    model: Any, X: MatrixLike, algorithm: str, planner: Planner, ties_as_stock: bool = False
) -> Spanned:
    """Fit our class or scikit-learn's, whose parameters are valid."""
    if model.copy == "warn":
        warnings.warn(_COPY_WARNING, FutureWarning, stacklevel=4)
    given = read_matrix(X, model, reset=True)
    (rows, flaws), device = _flaws(given), device_for(given)
    min_samples = model.min_cluster_size if model.min_samples is None else model.min_samples
    model._metric_params, model._min_samples = model.metric_params or {}, min_samples
    _check(model, rows, min_samples)
    metric = Metric.named(model.metric, model.metric_params)
    has_matrix = _has_matrix(model, rows)
    alpha, unit = (1.0, float(model.alpha)) if has_matrix else (float(model.alpha), 1.0)
    sizes = int(min_samples), alpha
    edges = spanning_tree(rows, device, metric, *sizes, algorithm, planner, ties_as_stock)
    merges = _merges(_as_stock_sorts(edges, has_matrix) if ties_as_stock else edges, unit)
    labels, strengths = _flat_clusters(model, merges)
    if model.store_centers in ("centroid", "both"):
        model.centroids_ = beside(X, centroids(rows, labels, strengths))
    if model.store_centers in ("medoid", "both"):
        found = medoids(rows, labels, strengths, metric, device, planner.quiet())
        model.medoids_ = beside(X, found)
    if flaws.any():
        merges, finite = _with_flawed_rows(merges, flaws), (labels, strengths)
        labels, strengths = flaws.copy(), np.where(flaws == _MISSING, np.nan, 0.0)
        labels[flaws == 0], strengths[flaws == 0] = finite
    model._single_linkage_tree_ = merges
    model.labels_, model.probabilities_ = beside(X, labels), beside(X, strengths)
    return Spanned(rows, metric, edges, alpha)


class HDBSCAN(DensityMixin, cluster.HDBSCAN):
    """HDBSCAN on the true minimum spanning tree of mutual reachability, on the configured device.

    It has the parameters, attributes and methods of :class:`sklearn.cluster.HDBSCAN`. Of equally
    heavy edges, the shorter comes first, so a row that two clusters reach alike joins the nearer.
    `leaf_size` and `n_jobs` change nothing. Fitted to a device array, it gives its attributes in
    that array's library.

    Examples
    --------
    >>> from sklearn_gpu import HDBSCAN
    >>> model = HDBSCAN(2, copy=True).fit([[0], [1], [3], [20], [22], [60]])
    >>> model.labels_
    array([ 0,  0,  0,  1,  1, -1])
    >>> model.probabilities_
    array([1. , 1. , 0.5, 1. , 1. , 0. ])
    """

    @standard_float_mode()
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Cluster the rows. One with a NaN gets the label -3, and one with an infinity -2.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self : HDBSCAN
        """
        self._validate_params()
        with all_or_nothing(self):
            if self.metric == "precomputed":
                super().fit(on_host(X), y)
                announce_precomputed("hdbscan", self, self._planner)
            else:
                fit_hdbscan(self, X, self.algorithm, self._planner)
        return self

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Any:
        """Return the labels of DBSCAN without border rows, as scikit-learn's method does.

        Rows are joined by the edges that are lighter than `cut_distance`.
        """
        twin = copy(self)  # Its attributes are on the host.
        labels = super(HDBSCAN, twin).dbscan_clustering(cut_distance, min_cluster_size)
        return beside(self.labels_, labels)
