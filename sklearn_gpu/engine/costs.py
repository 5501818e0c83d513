"""Whether a call is faster on a device than on scikit-learn's code.

An estimate reads arguments and shapes only, so that a script takes the same route on every run.
It therefore counts the preparation of the rows at each search, though a model keeps them. Times
are nanoseconds on a small CPU. Those of scikit-learn are low guesses, and ours are high ones.
"""

import math
from typing import Any, NamedTuple

from scipy import sparse

from ..kernels.basic.metrics import ANGULAR, Metric
from ..kernels.search.screened import screening_pays

_GPU_SPEED_UP = 20  # In arithmetic. It does nothing for launches and transfers.
_MARGIN = 1.3  # A near tie goes to scikit-learn.
_LAUNCHES = 1e6  # Those of a search, or of a pass over the rows.

# For a feature of a pair, outside the screen: scikit-learn's time, and ours.
_DIRECT = {"manhattan": (0.2, 0.08), "chebyshev": (0.3, 0.1), "minkowski": (4.0, 2.5)}
_OTHER_DIRECT = (0.5, 0.3)


class Estimate(NamedTuple):
    """scikit-learn's time; ours, as overhead and arithmetic; and what to say if ours is longer."""

    stock: float
    overhead: float
    arithmetic: float
    objection: str

    def pays(self, kind: str) -> bool:
        speed = _GPU_SPEED_UP if kind == "gpu" else 1
        return _MARGIN * (self.overhead + self.arithmetic / speed) < self.stock


def _density(X: Any) -> float:
    return X.nnz / max(1, math.prod(X.shape)) if sparse.issparse(X) else 1.0


def _objection(X: Any) -> str:
    return (
        f"scikit-learn is faster {'on input this sparse' if _density(X) < 0.1 else 'at this size'}"
    )


def _transfer(X: Any, n_rows: int) -> float:
    """Validating, copying and packing rows, which are first made dense."""
    return n_rows * (20 + X.shape[-1] * (4 if sparse.issparse(X) else 2))


def search(rows: Any, n_queries: int, k: int, metric: Metric, has_tree: bool) -> Estimate:
    """Estimate a search for k neighbours."""
    (n_rows, d), objection = rows.shape, _objection(rows)
    n_pairs, density = n_queries * n_rows, _density(rows)
    overhead = _LAUNCHES + _transfer(rows, n_queries) + 10 * n_queries * k
    if metric.name == "precomputed":
        return Estimate(3 * n_pairs, _LAUNCHES + n_pairs, n_pairs + 100 * n_queries * k, objection)

    stock_feature, our_feature = _DIRECT.get(metric.name, _OTHER_DIRECT)
    stock_pair, our_pair = 1 + stock_feature * d * density, 1.5 + our_feature * d
    if metric.name == "haversine":
        stock_pair, our_pair = 20, 15
    if metric.is_screened:
        by_products = 0.3 * d * density**2 if sparse.issparse(rows) else 0.02 * d
        stock_pair = by_products + (3 if metric.name in ANGULAR else 1)
        our_pair = 0.1 + 0.005 * d if screening_pays(n_rows, k) else 1.5 + 0.1 * d
    if metric.name == "manhattan" and screening_pays(n_rows, 8 * k):
        our_pair = 0.5 + 0.04 * d
    if metric.name in ANGULAR:
        overhead += 2 * _transfer(rows, n_rows + n_queries)
    stock = n_pairs * stock_pair + 30 * n_queries * k
    if has_tree:
        # Data often has fewer dimensions than features, so the guess is one for such data.
        n_visited = min(n_rows, (k + 30) * 1.4 ** min(d, 40))
        stock = n_queries * n_visited * (4 + d)
        objection = "scikit-learn's tree is faster at this size"
    arithmetic = n_pairs * our_pair + n_queries * (2500 + k * (200 + d))
    return Estimate(stock, overhead + _transfer(rows, n_rows), arithmetic, objection)


def _assignment(X: Any, shape: tuple[int, ...], n_clusters: int) -> tuple[float, float]:
    """Return scikit-learn's time for a pass over the rows, and our arithmetic."""
    n_rows, d = shape
    stock_feature = 0.3 * _density(X) if sparse.issparse(X) else 0.01
    stock = n_rows * (5 + 0.3 * d * _density(X) + n_clusters * (0.4 + stock_feature * d))
    return stock, n_rows * (5 + 0.1 * d + n_clusters * (0.1 + 0.005 * d))


def _reading(X: Any, shape: tuple[int, ...]) -> float:
    return shape[0] * (10 + shape[1] * (3 if sparse.issparse(X) else 1))


def kmeans_fit(
    X: Any, shape: tuple[int, ...], n_clusters: int, n_passes: int, seeds: bool
) -> Estimate:
    """Estimate one run, with k-means++ if it `seeds`."""
    stock_pass, our_pass = _assignment(X, shape, n_clusters)
    n_seeds, n_values = n_clusters * seeds, math.prod(shape)
    stock = n_passes * stock_pass + 2 * n_values * _density(X)
    stock += n_seeds * (1e5 + 15 * shape[0] + 0.4 * n_values * _density(X))
    overhead = (3 + 0.5 * n_passes + 0.35 * n_seeds) * _LAUNCHES + 2 * _reading(X, shape)
    arithmetic = n_passes * our_pass + n_seeds * (5 * shape[0] + 0.1 * n_values)
    return Estimate(stock, overhead, arithmetic, _objection(X))


def kmeans_predict(X: Any, shape: tuple[int, ...], n_clusters: int) -> Estimate:
    stock, arithmetic = _assignment(X, shape, n_clusters)
    return Estimate(stock, _LAUNCHES + _reading(X, shape), arithmetic, _objection(X))


def kmeans_transform(X: Any, shape: tuple[int, ...], n_clusters: int) -> Estimate:
    n_pairs, d = shape[0] * n_clusters, shape[1]
    stock, overhead = n_pairs * (2.5 + 0.015 * d * _density(X)), _reading(X, shape) + 2 * n_pairs
    return Estimate(stock, _LAUNCHES + overhead, n_pairs * (1.5 + 0.1 * d), _objection(X))
