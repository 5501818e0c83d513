"""Input that holds distances: a dense matrix of them, or a sparse graph."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.neighbors import NearestNeighbors

from ..algorithms.rows.matrix import Converted, Matrix
from ..kernels.basic.extent import make_extent_kernel
from ..kernels.basic.reduce import make_min_kernel
from ..runtime import Tensor
from . import private
from .arrays import MatrixLike, read_matrix


def read_distances(X: MatrixLike, estimator: BaseEstimator, reset: bool) -> Matrix:
    """Return distances as the algorithms take them. At a fit, they must be square."""
    X = read_matrix(X, estimator, reset=reset, copy=reset)
    if isinstance(X, Tensor):
        make_extent_kernel(X.dtype, device=X.device)(X, "X")
        if make_min_kernel(X.shape, X.dtype, None, device=X.device)(X).numpy() < 0:
            raise ValueError("Negative values in data passed to X.")
    elif isinstance(X, Converted):
        private.check_precomputed(X.source)
    else:
        X = private.check_precomputed(X)
    if reset and X.shape[0] != X.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be square. Input is a {X.shape[0]}x{X.shape[1]} matrix."
        )
    return X


def graph_reader(fitted: Any, queries: Any) -> NearestNeighbors:
    """Return a scikit-learn model that reads neighbours off a graph: no distance is computed."""
    if queries is not None:
        if queries.shape[1] != fitted.shape[0]:
            raise ValueError(
                f"X has {queries.shape[1]} features, but a precomputed graph needs one for each "
                f"of the {fitted.shape[0]} fitted rows."
            )
        fitted = sparse.identity(fitted.shape[0], np.float64, "csr")
    return NearestNeighbors(metric="precomputed").fit(fitted)
