"""Brute-force float64 references, in NumPy alone. They share no code with the package."""

from fractions import Fraction

import numpy as np

_PAIRS_PER_SLICE = 2**15


def squared_distances(Q, X):
    """The documented squared distance from each row of Q to each row of X, bit for bit.

    Over the whole groups of eight features, feature j goes to running sum j % 8. The eight sums
    are combined pairwise, and the leftover squares are then added in order.
    """
    Q = np.asarray(Q, np.float64)
    columns = np.ascontiguousarray(np.asarray(X, np.float64).T)
    n_features, n_rows = columns.shape
    assert Q.shape[1] == n_features
    n_grouped = n_features - n_features % 8
    result = np.empty((len(Q), n_rows))
    step = max(1, _PAIRS_PER_SLICE // n_rows)
    with np.errstate(under="ignore"):
        for start in range(0, len(Q), step):
            queries = Q[start : start + step]
            s = [0.0] * 8
            for j in range(n_grouped):
                s[j % 8] = s[j % 8] + np.square(queries[:, j, None] - columns[j])
            total = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))
            for j in range(n_grouped, n_features):
                total = total + np.square(queries[:, j, None] - columns[j])
            result[start : start + step] = total
    return result


def _smallest(squared, k):
    indices = np.argsort(squared, axis=1, kind="stable")[:, :k].astype(np.int64)
    return np.sqrt(np.take_along_axis(squared, indices, axis=1)), indices


def nearest(Q, X, k):
    """Distances and indices of the k rows of X nearest each query, ties to the lower index."""
    step = max(1, 2**21 // len(X))
    parts = [_smallest(squared_distances(Q[i : i + step], X), k) for i in range(0, len(Q), step)]
    return tuple(np.concatenate(part) for part in zip(*parts, strict=True))


def nearest_others(X, k):
    """Like ``nearest(X, X, k)``, except that a row is not its own neighbour."""
    squared = squared_distances(X, X)
    np.fill_diagonal(squared, np.inf)
    return _smallest(squared, k)


def assign(X, centers):
    """Each row's int32 label, and its squared distance to that centre."""
    squared = squared_distances(X, centers)
    return squared.argmin(axis=1).astype(np.int32), squared.min(axis=1)


def exact_mean(values, weights):
    """The weighted mean of a vector as a Fraction, with no rounding at all."""
    weights = [Fraction(w) for w in weights.tolist()]
    total = sum(Fraction(v) * w for v, w in zip(values.tolist(), weights, strict=True))
    return total / sum(weights)


def assert_accurate_means(centers, X, labels, weights):
    """Each centre is within one rounding, plus 2**-48 of its cluster's largest value."""
    for (cluster, feature), center in np.ndenumerate(centers):
        members = labels == cluster
        values = X[members, feature]
        error = abs(Fraction(float(center)) - exact_mean(values, weights[members]))
        # The spacing above the largest finite number is not defined: take the one below.
        below_limit = np.nextafter(np.finfo(center.dtype).max, 0)
        rounding = Fraction(float(np.spacing(min(abs(center), below_limit)))) / 2
        assert error <= rounding + Fraction(float(abs(values).max())) / 2**48, (cluster, feature)


def assert_same(actual, expected):
    """Equal shapes, dtypes and values, for arrays or tuples of arrays. NaN equals nothing."""
    if isinstance(expected, tuple):
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other)
        return
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert np.all(actual == expected), "both sides hold NaN"


def assert_exact_clustering(model, X, sample_weight=1.0):
    """``labels_`` and ``inertia_`` are exact for the centres that the model returned."""
    assert np.isfinite(model.cluster_centers_).all()
    labels, squared = assign(X, model.cluster_centers_)
    assert_same(model.labels_, labels)
    # A product that is subnormal has lost its relative precision: allow one unit for each row.
    underflow = len(X) * np.finfo(np.float64).smallest_subnormal
    inertia = np.sum(sample_weight * squared)
    np.testing.assert_allclose(model.inertia_, inertia, rtol=1e-12, atol=underflow, equal_nan=False)
