"""Whether a call is faster on a device than on scikit-learn's code.

Our time is that of the call's plan, on a small CPU and on a small GPU. It reads no clock and loads
no driver, so a script takes the same route on every run. Here are the times of scikit-learn, in
nanoseconds on that CPU. They are low guesses.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..algorithms.plan import Facts, Job, make_plan
from ..algorithms.plan.density import n_listed
from ..algorithms.plan.values import Task
from ..algorithms.rows import Placement, Storage
from ..kernels.basic.metrics import ANGULAR, NAN_EUCLIDEAN, Metric
from ..kernels.budget import Budget
from ..runtime import Device

_MEMORY = 2**40
_SMALL_DEVICES = (
    Device("", 0, "cpu", "", 2, 8, 1, 2**15, _MEMORY, is_x86=True),
    Device("", 0, "gpu", "", 16, 1, 256, 2**15, _MEMORY, compute_capability=80),
)
_MARGIN = 1.3  # A near tie goes to scikit-learn.
NEIGHBOURS_IN_A_RADIUS = 15
_FEATURE_TIMES = {"manhattan": 0.2, "chebyshev": 0.3, "minkowski": 4.0}  # For other metrics, 0.5.
_VALUE_TIMES = {"euclidean": 0.3, "cosine": 1.5}  # Each call finds the rows' lengths again.
_IN_KD_TREES = "euclidean", "manhattan", "chebyshev", "minkowski"
_BALL_TREE_DETOURS = 2
_ONE_CALL = {Facts(_MEMORY): 1}

# The estimates are pure functions. On the smallest calls, working one out again would show.
_remembered = lru_cache(maxsize=256)


class Size(NamedTuple):
    """All that an estimate knows of a matrix."""

    n_rows: int
    n_features: int
    is_sparse: bool = False
    density: float = 1.0

    @property
    def storage(self) -> Storage:
        if not self.is_sparse:
            return Storage(self.n_rows, self.n_features)
        n_stored = round(self.n_rows * self.n_features * self.density)
        return Storage(self.n_rows, self.n_features, "sparse", n_stored=n_stored)

    def describe_search(self, n_queries: int, k: int | None) -> str:
        """Return the report's shape for a search of these rows. Without k, it is by radius."""
        extent = "radius" if k is None else f"k={k}"
        return f"{n_queries} in {self.n_rows} x {self.n_features}, {extent}"


def size_of(X: Any) -> Size:
    """Measure input that is not yet validated, as far as that is cheap. Nonsense has no rows."""
    try:
        n_rows, n_features = X.shape if hasattr(X, "shape") else (len(X), len(X[0]))
    except (TypeError, ValueError, LookupError):
        return Size(0, 0)
    if type(X) is np.ndarray or not sparse.issparse(X):
        return Size(n_rows, n_features)
    return Size(n_rows, n_features, True, X.nnz / max(1, n_rows * n_features))


class Estimate(NamedTuple):
    """The kinds of device on which a call pays, and what to report on the others."""

    kinds: tuple[str, ...]
    objection: str


def _weigh(
    job: Job, stock: float, X: Size, by: str = "", calls: Mapping[Facts, int] = _ONE_CALL
) -> Estimate:
    """`calls` tells how many times the job is done with each set of facts."""

    def saving_of_one(facts: Facts, device: Device) -> float:
        plan = make_plan(job, Budget.of(device)._replace(limit=None), facts)
        n_plans = job.n_runs if job.n_runs and plan.route != "batched" else 1
        return stock - _MARGIN * n_plans * plan.nanoseconds

    def saving_on(device: Device) -> float:
        return sum(n * saving_of_one(facts, device) for facts, n in calls.items() if n)

    where = "on input this sparse" if X.density < 0.1 else "at this size"
    objection = f"scikit-learn{by} is faster {where}"
    if min(job.rows.n_rows, X.n_rows, X.n_features, stock) <= 0:
        return Estimate((), objection)
    cpu, gpu = _SMALL_DEVICES
    if saving_on(cpu) > 0:
        return Estimate(("cpu", "gpu"), objection)
    return Estimate(("gpu",) if saving_on(gpu) > 0 else (), objection)


@_remembered
def search(
    rows: Size,
    n_queries: int,
    k: int | None,
    metric: Metric,
    has_tree: bool,
    is_indexed: bool = False,
    n_calls: int = 1,
    n_seen: float = math.inf,
) -> Estimate:
    """Estimate a search for k neighbours, or within a radius. The tree is scikit-learn's.

    An index is charged to `n_calls` such searches. A trial's queries met `n_seen` rows of the tree.
    """
    n_rows, d, is_sparse, density = rows
    k = int(k or 0)  # NumPy's integers would overflow.
    n_found = k or NEIGHBOURS_IN_A_RADIUS
    pair = 1 + _FEATURE_TIMES.get(metric.name, 0.5) * d * density
    if metric.name in ("precomputed", "haversine"):
        pair = 25 if metric.name == "haversine" else 4
    elif metric.matrix:
        pair = 5 + 0.5 * d * d
    elif metric.is_screened:
        pair = (0.3 * d * density**2 if is_sparse else 0.02 * d) + 1 + 2 * (metric.name in ANGULAR)
    stock, facts = n_queries * (n_rows * pair + 50 * n_found), Facts(_MEMORY)
    stock += n_rows * d * density * _VALUE_TIMES.get(metric.name, 0)
    if has_tree:
        # Data often has fewer dimensions than features. Both trees are judged on such data.
        n_visited = min(n_rows, n_seen, (n_found + 30) * 1.4 ** min(d, 40))
        stock = n_queries * (800 + 70 * n_found + n_visited * max(4 + d, pair))
        if metric.name not in _IN_KD_TREES or metric.weights:  # Balls overlap more than boxes.
            stock *= _BALL_TREE_DETOURS
        facts = facts._replace(steps=5 + n_visited / 10)
    indexed = facts._replace(placement=Placement(True, n_rows))
    queries = rows._replace(n_rows=n_queries).storage
    job = Job("nearest" if k else "within", rows.storage, queries, k, metric, may_invert=True)
    calls = {indexed: 1} if is_indexed else {facts: 1, indexed: n_calls - 1}
    return _weigh(job, stock, rows, "'s tree" if has_tree else "", calls)


def _labelling(X: Size, n_clusters: int) -> float:
    n_rows, d, is_sparse, density = X
    feature = 0.3 * density if is_sparse else 0.01
    centres = n_clusters * d * is_sparse  # Their every value is read, however few the rows store.
    return centres + n_rows * (5 + 0.3 * d * density + n_clusters * (0.4 + feature * d))


@_remembered
def kmeans_fit(X: Size, n_clusters: int, n_passes: int, seeds: bool, n_runs: int = 1) -> Estimate:
    """Estimate a fit's runs, with k-means++ if it `seeds`."""
    n_values = X.n_rows * X.n_features * X.density
    stock = n_passes * (_labelling(X, n_clusters) + 8 * X.n_rows) + 5 * n_values
    each = 5 if X.is_sparse else 0.4  # Each step transposes sparse rows.
    stock += n_clusters * seeds * (1e5 + 20 * X.n_rows + each * n_values)
    job = Job("kmeans", X.storage, k=n_clusters, n_passes=n_passes, seeds=seeds, n_runs=n_runs)
    return _weigh(job, n_runs * stock, X)


@_remembered
def minibatch(X: Size, batch_size: int, n_clusters: int, n_steps: int, seeds: bool) -> Estimate:
    """Estimate a fit or, without a batch size, one step on all the rows."""
    batch = X._replace(n_rows=batch_size or X.n_rows)
    step = 1e5 + _labelling(batch, n_clusters) + batch.n_rows * X.n_features * X.density
    drawing = 5 * X.n_rows if batch_size else 0
    stock = n_steps * (step + drawing) + _labelling(X, n_clusters) + n_clusters * seeds * 1e5
    queries = Storage(batch_size, X.n_features)
    job = Job("minibatch", X.storage, queries, n_clusters, n_passes=n_steps, seeds=seeds)
    return _weigh(job, stock, X)


@_remembered
def kmeans_predict(X: Size, n_clusters: int) -> Estimate:
    job = Job("label", Storage(n_clusters, X.n_features), X.storage, k=1)
    return _weigh(job, _labelling(X, n_clusters), X)


@_remembered
def kmeans_transform(X: Size, n_clusters: int) -> Estimate:
    stock = X.n_rows * n_clusters * (2.5 + 0.015 * X.n_features * X.density)
    return _weigh(Job("distances", Storage(n_clusters, X.n_features), X.storage), stock, X)


def _distance_time(X: Size, metric: Metric) -> float:
    """``pairwise_distances`` has BLAS for a few metrics, and one thread of SciPy's for the rest."""
    if metric.name in ("euclidean", "cosine"):
        return 2 + X.n_features * (0.3 * X.density**2 if X.is_sparse else 0.02)
    if metric.matrix:
        return 5 + 0.5 * X.n_features**2
    fixed = 25 if metric.name == "haversine" else 2
    return fixed + X.n_features * X.density * max(0.4, _FEATURE_TIMES.get(metric.name, 0.5))


@_remembered
def distances(rows: Size, n_queries: int, metric: Metric) -> Estimate:
    job = Job("distances", rows.storage, rows._replace(n_rows=n_queries).storage, metric=metric)
    return _weigh(job, n_queries * rows.n_rows * _distance_time(rows, metric), rows)


@_remembered
def silhouette(X: Size, metric: Metric) -> Estimate:
    stock = X.n_rows * (3000 + X.n_rows * (1 + _distance_time(X, metric)))
    return _weigh(Job("silhouette", X.storage, X.storage, metric=metric), stock, X)


@_remembered
def imputation(rows: Size, n_receivers: int, k: int) -> Estimate:
    """Estimate filling one gap in each of that many rows."""
    n_rows, d = rows[:2]
    stock = n_receivers * n_rows * (15 + 0.5 * d) + min(n_receivers, d) * (1e5 + 10 * n_rows)
    job = Job("donors", rows.storage, Storage(n_receivers, d), k, NAN_EUCLIDEAN)
    return _weigh(job, stock * bool(n_receivers), rows)


@_remembered
def density(task: Task, X: Size, min_samples: int, metric: Metric, has_tree: bool) -> Estimate:
    """Estimate DBSCAN or HDBSCAN. The tree is scikit-learn's, which Prim's algorithm can't use."""
    n_rows, d = X[:2]
    stock = n_rows * (2000 + n_rows * (1 + 0.02 * d * X.density))
    if task == "hdbscan":
        stock = n_rows * (5000 + n_rows * (2 + 0.3 * d if has_tree else 10 + 0.02 * d * X.density))
    elif has_tree:
        stock = n_rows * (3000 + min(n_rows, 45 * 1.4 ** min(d, 40)) * (4 + d))
    k = n_listed(n_rows, min_samples)
    return _weigh(Job(task, X.storage, X.storage, k, metric, skips_own=True), stock, X)
