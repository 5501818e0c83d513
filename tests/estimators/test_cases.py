"""Small inputs that break other libraries: alone, and within data that takes the tuned path."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from sklearn_gpu import (
    KMeans,
    KNeighborsClassifier,
    KNeighborsRegressor,
    MiniBatchKMeans,
    NearestNeighbors,
    config_context,
)
from tests import hostile
from tests.estimators.common import CLASSES, TUNED_ROWS, answers, fit
from tests.marks import every_form
from tests.reference import assert_exact_clustering, assert_same, nearest
from tests.tools import variant

pytestmark = pytest.mark.usefixtures("in_turn")

padded = pytest.mark.parametrize("n_extra", [0, TUNED_ROWS], ids=["alone", "embedded"])
repeated = pytest.mark.parametrize("copies", [1, 500], ids=["alone", "embedded"])
both_ways = pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
sized = pytest.mark.parametrize("n_rows", [100, TUNED_ROWS], ids=["alone", "embedded"])


def embed(column, n_extra, dtype=np.float64):
    """One feature: the given values, then ``n_extra`` more, too far away to be neighbours."""
    return np.r_[column, max(column) + 100 + np.arange(n_extra)].astype(dtype)[:, None]


@every_form
@padded
@pytest.mark.parametrize("n_queries", [1, 10_000])
@both_ways
def test_far_from_the_origin(n_extra, n_queries, algorithm):
    X = embed(np.array([0, 1, 3]) + 1e5, n_extra, np.float32)
    found = (
        NearestNeighbors(n_neighbors=3, algorithm=algorithm).fit(X).kneighbors(X[[2] * n_queries])
    )
    assert_same(found, (np.array([[0.0, 2, 3]] * n_queries), np.array([[2, 1, 0]] * n_queries)))


@every_form
@sized
def test_mixed_scales(n_rows):
    X = hostile.make("gaussian", n_rows, 16, "float32")
    X[[3, 70]] *= 1000
    distances, indices = NearestNeighbors().fit(X).kneighbors(X)
    assert_same(distances[:, 0], np.zeros(n_rows))
    assert_same(indices[:, 0], np.arange(n_rows))


@every_form
@sized
def test_answers_do_not_depend_on_the_batch(n_rows):
    X, Q = hostile.make_with_queries("offset", n_rows, 1024, 16, "float32")
    search, clusters = fit(NearestNeighbors, X), fit(KMeans, X)
    assert_same(search.kneighbors(Q[:5]), tuple(part[:5] for part in search.kneighbors(Q)))
    assert_same(clusters.predict(Q[:5]), clusters.predict(Q)[:5])
    assert_same(clusters.transform(Q[:5]), clusters.transform(Q)[:5])


@every_form
@pytest.mark.parametrize("n_rows", [255, 256, 257, 1023, 1024, 1025, 1279, 1280, 1281])
@pytest.mark.parametrize("k", [32, 64, 65])
def test_tile_edges(n_rows, k):
    X = hostile.make("gaussian", n_rows, 3, "float32")
    Q = X[-257:]
    assert_same(
        NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X).kneighbors(Q), nearest(Q, X, k)
    )


@every_form
@pytest.mark.parametrize("name", ["gaussian", "grid"])
@pytest.mark.parametrize("k", [512, 513, 4096, 5000])
def test_large_k(name, k):
    X, Q = hostile.make_with_queries(name, 5000, 6, 8, "float32")
    assert_same(NearestNeighbors(n_neighbors=k).fit(X).kneighbors(Q), nearest(Q, X, k))


@padded
def test_k_above_the_row_count(n_extra):
    X = embed([0, 1, 3], n_extra)
    model = NearestNeighbors(n_neighbors=len(X) + 3).fit(X)
    with pytest.raises(ValueError, match="n_neighbors"):
        model.kneighbors(X)
    with pytest.raises(ValueError, match="n_neighbors"):
        model.kneighbors(n_neighbors=len(X))


@every_form
@padded
@pytest.mark.parametrize(
    ("column", "expected"), [([0, 1, 3], [1, 0, 1]), ([7, 7, 7, 7, 9], [1, 0, 0, 0, 0])]
)
@both_ways
def test_no_query_given(n_extra, column, expected, algorithm):
    model = NearestNeighbors(n_neighbors=1, algorithm=algorithm).fit(embed(column, n_extra))
    indices = model.kneighbors(return_distance=False)
    assert_same(indices[: len(column)], np.array(expected)[:, None])


@every_form
@padded
def test_exact_match(n_extra):
    X = embed([1, 2, 3], n_extra)
    model = KNeighborsRegressor(n_neighbors=3, weights="distance").fit(X, X[:, 0])
    assert model.predict([[1]]).tolist() == [1.0]


@every_form
@padded
def test_text_labels(n_extra):
    y = ["a", "a", "b", "b"] + ["c"] * n_extra
    model = KNeighborsClassifier(n_neighbors=3, p=2).fit(embed([0, 1, 2, 3], n_extra), y)
    assert model.predict([[0.9]]).tolist() == ["a"]


@every_form
@repeated
def test_inertia_does_not_cancel(copies):
    X = np.float32([[-1.0001], [-0.9999], [0.9999], [1.0001]] * copies)
    model = KMeans(2, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(4.0013e-08 * copies, rel=1e-4)
    assert_exact_clustering(model, X)


@every_form
@repeated
def test_weights(copies):
    X = [[v, v] for v in (0, 1, 2, 10, 11, 12)] * copies
    model = KMeans(2, init=[[1, 1], [11, 11]]).fit(X, sample_weight=[1, 1, 1, 2, 2, 2] * copies)
    assert model.inertia_ == 12 * copies
    assert model.score([[0, 0], [10, 10]] * copies, sample_weight=[2, 2] * copies) == -8 * copies


@every_form
@repeated
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_fewer_distinct_rows_than_clusters(copies, dtype):
    X = hostile.make("gaussian", 5, 2, dtype)[[0, 1, 2, 3, 4, 4] * copies]
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(5\)"):
        model = KMeans(6, random_state=0).fit(X)
    assert model.n_iter_ <= 5
    assert model.inertia_ == 0


@sized
@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "inf"), (-np.inf, "inf")])
def test_nan_or_infinity(n_rows, cls, dtype, value, word):
    X = hostile.make("gaussian", n_rows, 3, dtype)
    model = fit(cls, X)
    for position in (0, X.size // 2, X.size - 1):
        bad = X.copy()
        bad.flat[position] = value
        with pytest.raises(ValueError, match=word):
            fit(cls, bad)
        with pytest.raises(ValueError, match=word):
            answers(model, bad)


FORK_SCRIPT = """
import multiprocessing
import numpy as np
from sklearn_gpu import KMeans, NearestNeighbors

def work(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 3))
    indices = NearestNeighbors().fit(X).kneighbors(X[:3], return_distance=False)
    return indices.tolist(), KMeans(3, random_state=0).fit(X).inertia_

sizes = [10, 2000]
expected = [work(n_rows) for n_rows in sizes]
with multiprocessing.get_context("fork").Pool(2) as pool:
    try:
        assert pool.map(work, sizes) == expected
    except RuntimeError as error:
        assert "spawn" in str(error), error
assert work(sizes[-1]) == expected[-1]
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform has no fork")
def test_fork_finishes_or_says_to_use_spawn():
    command = [sys.executable, "-c", FORK_SCRIPT]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            _, errors = process.communicate(timeout=180)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # The pool's workers too.
            pytest.fail("fitting in a forked pool hung")
    assert process.returncode == 0, errors.decode()


@pytest.mark.parametrize("cls", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("has_float64", [True, False])
@pytest.mark.parametrize("k", [20, 200])
def test_rounding_takes_no_centre_past_the_greatest_magnitude(cls, has_float64, k):
    X = np.column_stack([np.full(200, 1e150), np.full(200, -1e150), np.arange(200) * 1e147])
    weights = np.random.default_rng(0).uniform(1, 2, len(X))
    with config_context(device=variant(has_float64=has_float64)):
        model = cls(k, init=X[:: len(X) // k], max_iter=2, random_state=0).fit(
            X, sample_weight=weights
        )
        assert_same(model.predict(X), model.labels_)
    assert np.abs(model.cluster_centers_).max() == 1e150


@pytest.mark.parametrize("metric", ["nonsense", "dice", 3])
def test_the_refusal_of_a_metric_lists_ours(metric):
    with pytest.raises(ValueError, match="braycurtis, canberra, chebyshev") as error:
        NearestNeighbors(metric=metric).fit([[0], [1]])
    assert "yule" not in str(error.value)
