"""Run a search and a clustering with an installed sklearn_gpu, and check the answers."""

import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans as StockKMeans

import sklearn_gpu

assert Path(sklearn_gpu.__file__).is_relative_to(sys.prefix), "imported from outside the venv"

rng = np.random.default_rng(0)
X = rng.standard_normal((5000, 24), dtype=np.float32)
Q = rng.standard_normal((100, 24), dtype=np.float32)

distances, indices = sklearn_gpu.NearestNeighbors(n_neighbors=5).fit(X).kneighbors(Q)
expected = cdist(Q, X)
assert_array_equal(indices, np.argsort(expected, axis=1, kind="stable")[:, :5])
assert_allclose(distances, np.sort(expected, axis=1)[:, :5], rtol=1e-6)

X = X.astype(np.float64)  # On float64, a seed gives scikit-learn's clustering.
ours = sklearn_gpu.KMeans(8, max_iter=10, random_state=0).fit(X)
stock = StockKMeans(8, max_iter=10, random_state=0).fit(X)
assert_array_equal(ours.labels_, stock.labels_)
assert_allclose(ours.cluster_centers_, stock.cluster_centers_, atol=1e-12)

print(f"sklearn_gpu {sklearn_gpu.__version__} gives right answers when installed")
