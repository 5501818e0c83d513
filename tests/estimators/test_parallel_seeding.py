"""k-means‖ is about as good as k-means++, repeatable, and takes few passes."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import ConvergenceWarning

from sklearn_gpu import KMeans, Tensor, config_context
from sklearn_gpu.algorithms.kmeans.parallel_seeding import clustered
from tests import hostile
from tests.tools import assert_equal, launches, outcome_of, random, variant


def fit(X, k, weights=None, init="k-means||", seed=0, **more):
    return KMeans(k, init=init, random_state=seed, **more).fit(X, sample_weight=weights)


def blobs(sizes, n_features, spread):
    rng = np.random.default_rng(0)
    centres = spread * rng.normal(size=(len(sizes), n_features))
    return make_blobs(sizes, centers=centres, random_state=0)[0].astype("f4")


KINDS = {
    "digits": lambda: (load_digits().data.astype("f4"), 10),
    "few rows each": lambda: (load_digits().data[:700].astype("f4"), 500),
    "uniform": lambda: (np.random.default_rng(0).random((6000, 2), "f4"), 150),
    "a line": lambda: (random((20_000, 1), "f4"), 1100),
    "normal": lambda: (random((4000, 30), "f4"), 100),
    "heavy tails": lambda: (np.random.default_rng(0).standard_t(1.5, (6000, 3)).astype("f4"), 60),
    "far blobs": lambda: (blobs([20] * 300, 8, 1000), 300),
    "near blobs": lambda: (blobs([60] * 100, 4, 8), 100),
    "one large blob": lambda: (blobs([5000] + [3] * 80, 5, 300), 81),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_inertia_is_near_that_of_kmeans_plusplus(kind):
    X, k = KINDS[kind]()
    ours, usual = (
        np.mean([fit(X, k, init=init, seed=seed).inertia_ for seed in range(3)])
        for init in ("k-means||", "k-means++")
    )
    assert ours < 1.1 * usual


def test_the_same_bits_whatever_runs_it(every_form):
    X, weights = random((20_000, 5), "f4"), np.arange(20_000) % 4
    expected = outcome_of(fit(X, 30, weights, max_iter=2))
    for setting in [
        {"memory_limit": 2**19},
        {"device": variant(has_float64=False)},
        {"n_threads": 1},
    ]:
        with config_context(**setting):
            assert_equal(outcome_of(fit(X, 30, weights, max_iter=2)), expected)
    assert fit(X, 30, weights, max_iter=2, seed=1).inertia_ != expected[2]


def test_there_are_far_fewer_launches_than_centres():
    with launches() as seen:
        fit(random((8000, 4), "f4"), 2000, max_iter=1)
    assert len(seen) < 300


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("name", hostile.NAMES)
def test_hostile_rows(name, dtype):
    X = hostile.make(name, 500, 4, dtype)
    ours, usual = fit(X, 8), fit(X, 8, init="k-means++")
    assert np.isfinite(ours.cluster_centers_).all()
    assert ours.inertia_ <= 1.5 * usual.inertia_


def test_rare_rows_among_many_copies_are_all_found():
    X = np.repeat(np.arange(12.0), 2 ** np.arange(12) * 8)[:, None] ** 0.5
    assert fit(X, 12, max_iter=1).inertia_ == 0
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(12\)"):
        assert fit(X, 15).inertia_ == 0


def test_rows_without_weight_are_never_candidates():
    X = np.r_[random((300, 2)), 1000 * random((300, 2), seed=1)]
    assert np.abs(fit(X, 5, np.arange(600) < 300, max_iter=1).cluster_centers_).max() < 5


@pytest.mark.parametrize("k", [1, 7])
def test_as_few_centres_or_rows_as_there_can_be(k):
    X = random((7, 2))
    assert len(np.unique(fit(X, k).labels_)) == k


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("name", ["gaussian", "huge", "tiny", "mixed_values"])
def test_a_device_merges_candidates_as_the_host_does(every_form, name, dtype):
    rows, weights = hostile.make(name, 400, 9, dtype), 1.0 + np.arange(400) % 7
    on_device = clustered(Tensor.from_numpy(rows), weights, 60, 0, every_form)
    assert on_device.numpy().tobytes() == clustered(rows, weights, 60, 0, every_form).tobytes()
