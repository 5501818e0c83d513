"""One small job on each route through the kernels. Each returns a tuple of arrays."""

import numpy as np

from sklearn_gpu import KMeans, MiniBatchKMeans, NearestNeighbors, Tensor
from tests import hostile
from tests.plans import (
    PRUNED,
    UNPRUNED,
    planned,
)

N_ROWS = 2500


def data(seed=0, n_features=19):
    return hostile.make_with_queries("gaussian", N_ROWS, 300, n_features, "float32", seed)


def nearest(n_features=19, n_queries=None, **parameters):
    def job(seed=0):
        X, Q = data(seed, n_features)
        return NearestNeighbors(**parameters).fit(X).kneighbors(Q[:n_queries])

    return job


def within(seed=0):
    X, Q = data(seed)
    return tuple(map(np.concatenate, NearestNeighbors(radius=4.5).fit(X).radius_neighbors(Q)))


def clustering(cls, planner=UNPRUNED, **parameters):
    def job(seed=0):
        X, Q = data(seed)
        model = planned(cls, planner)(40, max_iter=4, random_state=0, **parameters).fit(X)
        return model.cluster_centers_, model.labels_, model.predict(Q), model.transform(Q)

    return job


def on_tensors(seed=0):
    X, Q = (Tensor.from_numpy(np.asfortranarray(rows)) for rows in data(seed))
    return tuple(part.numpy() for part in NearestNeighbors().fit(X).kneighbors(Q))


JOBS = {
    "euclidean": nearest(),
    "few queries": nearest(n_queries=3),
    "tree": nearest(n_features=2, algorithm="kd_tree"),
    "cosine": nearest(metric="cosine"),
    "manhattan": nearest(metric="manhattan"),
    "chebyshev": nearest(metric="chebyshev"),
    "radius": within,
    "tensors": on_tensors,
    "k-means": clustering(KMeans),
    "pruned k-means": clustering(KMeans, PRUNED),
    "mini-batch": clustering(MiniBatchKMeans, n_init=1),
}
