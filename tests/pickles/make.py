"""Pickle one of each estimator, with its answers: ``python tests/pickles/make.py NAME.pkl.xz``.

It uses whichever sklearn_gpu is on the path. Add a file for each release, and never remake one.
"""

import lzma
import pickle
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
from scipy import sparse

import sklearn_gpu

METHODS = (
    "predict",
    "predict_proba",
    "transform",
    "kneighbors",
    "radius_neighbors",
    "score_samples",
)


def plain(result):
    """Return an answer as lists, whose comparison ignores how a library happens to store it."""
    if isinstance(result, tuple) or getattr(result, "dtype", None) == "O":
        return [plain(part) for part in result]
    return (result.toarray() if sparse.issparse(result) else np.asarray(result)).tolist()


def answers(model, Q):
    if hasattr(model, "missing_values"):
        Q = np.where(np.eye(*Q.shape), np.float32(np.nan), Q)
    found = {name: plain(getattr(model, name)(Q)) for name in METHODS if hasattr(model, name)}
    if hasattr(model, "core_sample_indices_"):
        found["core rows"] = plain((model.core_sample_indices_, model.components_))
    if hasattr(model, "dbscan_clustering"):
        found["dbscan_clustering"] = plain(model.dbscan_clustering(2.5, 3))
    if isinstance(model, sklearn_gpu.MiniBatchKMeans):
        found["partial_fit"] = plain(deepcopy(model).partial_fit(Q).cluster_centers_)
    return found


def rows_and_queries():
    """Enough rows for the screens, far from the origin, and of few values so that they compress."""
    rng = np.random.default_rng(0)
    X = (rng.integers(8, size=(1100, 3)) + 1000).astype(np.float32)
    return X, X[:6] + rng.random((6, 3), np.float32)


def fitted_models(X):
    few, names, numbers = X[:40], np.array(list("abc"))[np.arange(40) % 3], np.arange(40) / 4
    return [
        sklearn_gpu.NearestNeighbors().fit(sklearn_gpu.Tensor.from_numpy(X)),
        sklearn_gpu.KNeighborsClassifier(metric="manhattan").fit(few, names),
        sklearn_gpu.KNeighborsRegressor(metric="cosine").fit(few, numbers),
        sklearn_gpu.RadiusNeighborsClassifier(3.0).fit(sparse.csr_matrix(few), names),
        sklearn_gpu.RadiusNeighborsRegressor(3.0).fit(few.astype(np.float64), numbers),
        sklearn_gpu.KNeighborsTransformer(n_neighbors=2).fit(few),
        sklearn_gpu.LocalOutlierFactor(3, novelty=True).fit(few),
        sklearn_gpu.KMeans(4, random_state=0).fit(sklearn_gpu.Tensor.from_numpy(X)),
        sklearn_gpu.MiniBatchKMeans(3, random_state=0).partial_fit(few),
        sklearn_gpu.SphericalKMeans(3, random_state=0).fit(few - 1003),
        sklearn_gpu.DBSCAN(2.0, min_samples=3).fit(sklearn_gpu.Tensor.from_numpy(few)),
        sklearn_gpu.HDBSCAN(3, store_centers="both", copy=True).fit(few),
        sklearn_gpu.KNNImputer(n_neighbors=3).fit(few),
    ]


def archive():
    X, Q = rows_and_queries()
    models = fitted_models(X)
    return lzma.compress(pickle.dumps((models, Q, [answers(model, Q) for model in models])))


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(archive())
