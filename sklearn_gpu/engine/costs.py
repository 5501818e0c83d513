"""Whether a call is faster on a device than on scikit-learn's code.

An estimate reads arguments and shapes only, so that a script takes the same route on every run.
It therefore counts the preparation of the rows at each search, though a model keeps them. Times
are nanoseconds on a small CPU. Those of scikit-learn are low guesses, and ours are high ones.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..algorithms.pruning import bounds_may_pay
from ..algorithms.spatial_costs import Costs
from ..kernels.basic.metrics import ANGULAR, Metric
from ..kernels.search.screened import screening_pays
from ..kernels.spatial.search import MAX_TREE_FEATURES, has_box_bound

_GPU_SPEED_UP = 20  # In arithmetic. It does nothing for launches and transfers.
_MARGIN = 1.3  # A near tie goes to scikit-learn.
_LAUNCHES = 1e6  # Those of a search, or of a pass over the rows.

# Bounds save most of the later passes on clustered data, and nothing on wide noise or few centres.
# A GPU's bounds start only where it wins anyway, and what seeding skips depends on the rows' order.
_PASSES_BEFORE_PRUNING = 2
_LEAST_PRUNED_CLUSTERS = 32
_PRUNED_SHARE = 0.4

# For a feature of a pair, outside the screen: scikit-learn's time, and ours.
_DIRECT = {"manhattan": (0.2, 0.08), "chebyshev": (0.3, 0.1), "minkowski": (4.0, 2.5)}
_OTHER_DIRECT = (0.5, 0.3)

# The estimates are pure functions. On the smallest calls, working one out again would show.
_remembered = lru_cache(maxsize=256)


class Size(NamedTuple):
    """All that an estimate knows of a matrix."""

    n_rows: int
    n_features: int
    is_sparse: bool = False
    density: float = 1.0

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
    X: Size, stock: float, overhead: float, arithmetic: float, by: str = "", pruned: float = 0
) -> Estimate:
    """`pruned` is the part of the arithmetic that a CPU skips."""
    times = {"cpu": overhead + arithmetic - pruned, "gpu": overhead + arithmetic / _GPU_SPEED_UP}
    kinds = tuple(kind for kind, ours in times.items() if _MARGIN * ours < stock)
    where = "on input this sparse" if X.density < 0.1 else "at this size"
    return Estimate(kinds, f"scikit-learn{by} is faster {where}")


def _transfer(X: Size, n_rows: int) -> float:
    """Validating, copying and packing rows, which are first made dense."""
    return n_rows * (20 + X.n_features * (4 if X.is_sparse else 2))


@_remembered
def search(rows: Size, n_queries: int, k: int, metric: Metric, has_tree: bool) -> Estimate:
    """Estimate a search for k neighbours."""
    n_rows, d, is_sparse, density = rows
    n_pairs = n_queries * n_rows
    if metric.name == "precomputed":
        return _weigh(rows, 4 * n_pairs, _LAUNCHES + n_pairs, n_pairs + 100 * n_queries * k)

    stock_feature, our_feature = _DIRECT.get(metric.name, _OTHER_DIRECT)
    stock_pair, our_pair = 1 + stock_feature * d * density, 1.5 + our_feature * d
    if metric.name == "haversine":
        stock_pair, our_pair = 25, 15
    elif metric.name == "manhattan" and screening_pays(n_rows, 8 * k):
        our_pair = 0.5 + 0.04 * d
    elif metric.is_screened:
        by_products = 0.3 * d * density**2 if is_sparse else 0.02 * d
        stock_pair = by_products + (3 if metric.name in ANGULAR else 1)
        our_pair = 0.1 + 0.005 * d if screening_pays(n_rows, k) else 1.5 + 0.1 * d
    stock = n_pairs * stock_pair + 50 * n_queries * k
    # Data often has fewer dimensions than features, so the guess is one for such data.
    n_in_reach = min(n_rows, (k + 30) * 1.4 ** min(d, 40))
    if has_tree:
        stock = n_queries * (800 + 70 * k + n_in_reach * (4 + d))
    transfers = _transfer(rows, n_rows + n_queries) * (3 if metric.name in ANGULAR else 1)
    overhead = _LAUNCHES + transfers + 10 * n_queries * k
    arithmetic = n_pairs * our_pair + n_queries * (2500 + k * (130 + d))
    if has_box_bound(metric) and d <= MAX_TREE_FEATURES and not is_sparse:
        costs = Costs(n_rows, d, metric, "cpu", n_units=2)
        if costs.is_tree_worth_building(n_queries, k):
            # Against scikit-learn's tree, ours is judged on the same data.
            steps = 5 + n_in_reach / 10 if has_tree else costs.usual_steps(k)
            walking = costs.walking(n_queries, k, steps)
            if costs.building() + walking < arithmetic:
                overhead, arithmetic = overhead + _LAUNCHES + costs.building(), walking
    return _weigh(rows, stock, overhead, arithmetic, by="'s tree" if has_tree else "")


def _assignment(X: Size, n_clusters: int) -> tuple[float, float]:
    """Return scikit-learn's time for a pass over the rows, and our arithmetic."""
    n_rows, d, is_sparse, density = X
    stock_feature = 0.3 * density if is_sparse else 0.01
    stock = n_rows * (5 + 0.3 * d * density + n_clusters * (0.4 + stock_feature * d))
    return stock, n_rows * (5 + 0.1 * d + n_clusters * (0.1 + 0.005 * d))


def _reading(X: Size) -> float:
    return X.n_rows * (10 + X.n_features * (3 if X.is_sparse else 1))


def _pruned_passes(X: Size, n_clusters: int, n_passes: int) -> float:
    """Sparse rows are all about as far from every centre, so nothing is expected of them."""
    may_pay = bounds_may_pay(X.n_rows, X.n_features, n_clusters)
    if X.is_sparse or n_clusters < _LEAST_PRUNED_CLUSTERS or not may_pay:
        return 0
    return _PRUNED_SHARE * max(0, n_passes - _PASSES_BEFORE_PRUNING)


@_remembered
def kmeans_fit(X: Size, n_clusters: int, n_passes: int, seeds: bool) -> Estimate:
    """Estimate one run, with k-means++ if it `seeds`."""
    stock_pass, our_pass = _assignment(X, n_clusters)
    n_seeds, n_values = n_clusters * seeds, X.n_rows * X.n_features
    stock = n_passes * stock_pass + 2 * n_values * X.density
    stock += n_seeds * (1e5 + 15 * X.n_rows + 0.4 * n_values * X.density)
    overhead = (3 + 0.5 * n_passes + 0.35 * n_seeds) * _LAUNCHES + 2 * _reading(X)
    arithmetic = n_passes * our_pass + n_seeds * (5 * X.n_rows + 0.1 * n_values)
    return _weigh(
        X, stock, overhead, arithmetic, pruned=our_pass * _pruned_passes(X, n_clusters, n_passes)
    )


@_remembered
def kmeans_predict(X: Size, n_clusters: int) -> Estimate:
    stock, arithmetic = _assignment(X, n_clusters)
    return _weigh(X, stock, _LAUNCHES + _reading(X), arithmetic)


@_remembered
def kmeans_transform(X: Size, n_clusters: int) -> Estimate:
    n_pairs, d = X.n_rows * n_clusters, X.n_features
    stock, overhead = n_pairs * (2.5 + 0.015 * d * X.density), _reading(X) + 2 * n_pairs
    return _weigh(X, stock, _LAUNCHES + overhead, n_pairs * (1.5 + 0.1 * d))
