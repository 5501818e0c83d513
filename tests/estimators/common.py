"""One way to build, fit and question each of the four estimators."""

import numpy as np
import pytest

from sklearn_gpu import KMeans, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

NEIGHBOR_CLASSES = [NearestNeighbors, KNeighborsClassifier, KNeighborsRegressor]
CLASSES = [*NEIGHBOR_CLASSES, KMeans]

# Enough fitted rows for the screened search, and no multiple of any tile size.
TUNED_ROWS = 1103

every_class = pytest.mark.parametrize("cls", CLASSES)
allow_few_clusters = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def build(cls):
    return cls(n_clusters=5, max_iter=5, random_state=0) if cls is KMeans else cls(n_neighbors=5)


def targets(X):
    return np.arange(np.shape(X)[0]) % 3


def fit(cls, X):
    return build(cls).fit(X, targets(X))


def answers(model, Q):
    """Everything that a fitted model says about the queries, as a tuple of arrays."""
    if isinstance(model, KMeans):
        fitted = model.cluster_centers_.copy(), model.labels_.copy(), model.inertia_, model.n_iter_
        return *fitted, model.predict(Q), model.transform(Q), model.score(Q)
    if isinstance(model, NearestNeighbors):
        return model.kneighbors(Q)
    return *model.kneighbors(Q), model.predict(Q)
