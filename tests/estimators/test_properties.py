"""Generated shapes and values, against the float64 brute force."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sklearn_gpu import KMeans, NearestNeighbors
from tests import hostile
from tests.estimators.common import TUNED_ROWS, allow_few_clusters
from tests.reference import assert_exact_clustering, assert_same, assign, nearest, nearest_others

pytestmark = [pytest.mark.usefixtures("every_form", "in_turn"), allow_few_clusters]

quick = settings(
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
names = st.sampled_from(hostile.NAMES)
dtypes = st.sampled_from(hostile.DTYPES)
widths = st.sampled_from([1, 3, 8, 19])
seeds = st.integers(0, 2**16)


@st.composite
def any_rows(draw, n_features, dtype):
    """A few rows of any accepted values; hypothesis favours the extremes."""
    limit = hostile.largest(dtype)
    values = st.floats(-limit, limit, width=np.finfo(dtype).bits)
    return draw(arrays(dtype, (draw(st.integers(2, 8)), n_features), elements=values))


@st.composite
def mixtures(draw, sizes):
    """Two hostile data sets and a few arbitrary rows, in one array."""
    n_rows, n_features, dtype, seed = draw(sizes), draw(widths), draw(dtypes), draw(seeds)
    n_first = draw(st.integers(1, n_rows - 1))
    parts = [
        hostile.make(draw(names), size, n_features, dtype, seed)
        for size in (n_first, n_rows - n_first)
    ]
    return np.vstack([*parts, draw(any_rows(n_features, dtype))])


@quick
@given(names, st.integers(1024, 2500), st.integers(1, 40), widths, dtypes, seeds, st.data())
def test_search_on_hostile_data(name, n_rows, n_queries, n_features, dtype, seed, data):
    X, Q = hostile.make_with_queries(name, n_rows, n_queries, n_features, dtype, seed)
    k = data.draw(st.integers(1, n_rows // 8), label="k")
    assert_same(NearestNeighbors(n_neighbors=k).fit(X).kneighbors(Q), nearest(Q, X, k))


@quick
@given(mixtures(st.integers(1024, 1500)), st.integers(1, 20))
def test_search_on_mixtures(X, k):
    Q = np.vstack([X[::50], X[-8:], -X[-8:]])
    assert_same(NearestNeighbors(n_neighbors=k).fit(X).kneighbors(Q), nearest(Q, X, k))


@quick
@given(names, widths, dtypes, dtypes, st.data())
def test_arbitrary_queries(name, n_features, fitted, queried, data):
    X = hostile.make(name, TUNED_ROWS, n_features, fitted)
    Q = data.draw(any_rows(n_features, queried), label="Q")
    assert_same(NearestNeighbors().fit(X).kneighbors(Q), nearest(Q, X, 5))
    model = KMeans(5, init=X[:5], max_iter=1).fit(X)
    assert_same(model.predict(Q), assign(Q, model.cluster_centers_)[0])


@quick
@given(mixtures(st.integers(2, 100)), st.data())
def test_search_with_no_query(X, data):
    k = data.draw(st.integers(1, len(X) - 1), label="k")
    assert_same(NearestNeighbors(n_neighbors=k).fit(X).kneighbors(), nearest_others(X, k))


@quick
@given(
    mixtures(st.integers(40, 600)),
    st.integers(1, 40),
    st.sampled_from(["k-means++", "random"]),
    st.integers(1, 5),
    st.booleans(),
    seeds,
)
def test_labels_and_inertia_are_exact(X, n_clusters, init, max_iter, weighted, seed):
    weights = 1.0 + np.arange(len(X)) % 3 if weighted else None
    model = KMeans(n_clusters, init=init, n_init=1, max_iter=max_iter, random_state=seed)
    model.fit(X, sample_weight=weights)
    assert_exact_clustering(model, X, weights if weighted else 1.0)
    assert_same(model.predict(X), model.labels_)
