"""Core rows, labels and spanning trees are those of float64, on every route."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from sklearn_gpu import Tensor, config_context, kernels
from sklearn_gpu.algorithms.density.dbscan import dbscan, greatest_key_within
from sklearn_gpu.algorithms.density.spanning import spanning_tree
from sklearn_gpu.algorithms.density.weights import Tally, digits_of
from sklearn_gpu.kernels.basic.metrics import EUCLIDEAN, Metric
from sklearn_gpu.runtime import resolve_device
from tests import hostile
from tests.density.common import (
    ROUTES,
    as_dict,
    blobs,
    count_queries,
    count_steps,
    dbscan_of,
    every_route,
    spanning_tree_of,
)
from tests.marks import every_form
from tests.plans import recording
from tests.reference import assert_same, squared_distances

COSINE = Metric("cosine")


def clusters(X, route, eps, min_samples, weights=None, metric=EUCLIDEAN):
    return dbscan(X, resolve_device(), metric, eps, min_samples, weights, *ROUTES[route])


def tree(X, route, min_samples, alpha=1.0, metric=EUCLIDEAN):
    return spanning_tree(X, resolve_device(), metric, min_samples, alpha, *ROUTES[route])


def measured_keys(X, metric):
    """The keys of the pairwise kernel, which has tests of its own. Its last bits decide ties."""
    measure = kernels.make_pairwise_distance_kernel(X.shape, X.shape, X.dtype, metric.of_keys)
    return measure(rows := Tensor.from_numpy(X), rows).numpy()


def assert_both_exact(X, route, keys, metric=EUCLIDEAN, shares=(0.01, 0.3)):
    """Each radius is one of the distances, so some pairs lie right on it."""
    distances = metric.distances_of(keys)
    for share, min_samples in zip(shares, (5, len(X) // 4), strict=True):
        eps = max(np.nanquantile(distances, share, method="lower"), 5e-324)
        expected = dbscan_of(distances, eps, min_samples)
        assert_same(clusters(X, route, eps, min_samples, metric=metric), expected)
    if not np.isnan(distances).any():
        assert as_dict(tree(X, route, 4, metric=metric)) == spanning_tree_of(keys, distances, 4)


@every_route
@pytest.mark.parametrize("name", hostile.NAMES)
def test_hostile_rows(name, route):
    for n_features, dtype in [(3, "float64"), (11, "float32")]:
        X = hostile.make(name, 400, n_features, dtype)
        assert_both_exact(X, route, squared_distances(X, X))


@every_form
@every_route
def test_each_form(route):
    for X in blobs(300, 3), hostile.make("grid", 300, 3):
        assert_both_exact(X, route, squared_distances(X, X))


@every_route
def test_each_route_is_the_one_that_its_name_says(route):
    algorithm, planner = ROUTES[route]
    planner, plans = recording(planner)
    dbscan(blobs(1100, 3), resolve_device(), EUCLIDEAN, 1, 5, None, algorithm, planner)
    (plan,) = plans
    assert plan.route == ("tree" if route == "tree" else "pairs")
    assert len(plan.codecs) == 1 + (route == "screen")


@pytest.mark.parametrize("route", ["tree", "screen"])
@pytest.mark.parametrize("name", ["cosine", "correlation"])
def test_directions_with_copies_and_rows_that_have_none(name, route):
    X, metric = blobs(500, 4), Metric(name)
    X[100:160] = X[7] * 2.0 ** np.arange(60)[:, None]
    assert_both_exact(X, route, measured_keys(X, metric), metric)
    X[::9] = 0
    assert_both_exact(X, route, measured_keys(X, metric), metric, shares=(0.02, 0.6))


@pytest.mark.parametrize(
    ("name", "parameters", "route"),
    [
        ("manhattan", {}, "tree"),
        ("chebyshev", {}, "tree"),
        ("sqeuclidean", {}, "screen"),
        ("minkowski", {"p": 3, "w": [1, 2]}, "float64"),
        ("seuclidean", {"V": [1, 9]}, "float64"),
        ("canberra", {}, "float64"),
        ("haversine", {}, "tree"),
    ],
)
def test_other_metrics(name, parameters, route):
    X, metric = blobs(300, 2) / 10, Metric.named(name, parameters)
    if name == "haversine":
        distances = haversine_distances(X)
    else:
        distances = cdist(X, X, name.replace("manhattan", "cityblock"), **parameters)
    eps = np.quantile(distances, 0.05) * (1 + 1e-9)
    assert_same(clusters(X, route, eps, 20, metric=metric), dbscan_of(distances, eps, 20))
    expected = sorted(spanning_tree_of(distances, distances, 4).values())
    np.testing.assert_allclose(tree(X, route, 4, metric=metric).weights, expected, rtol=1e-11)


WEIGHTS = {
    "whole": lambda rng, n: rng.integers(4, size=n).astype(float),
    "negative": lambda rng, n: rng.normal(0.5, 2, n),
    "tenths": lambda rng, n: np.full(n, 0.1),
    "thirds": lambda rng, n: rng.choice([-1 / 3, 1 / 3, 2 / 3], n),
    "cancelling": lambda rng, n: rng.choice([1e30, -1e30, 1, 5e-324], n, p=[0.02, 0.02, 0.9, 0.06]),
    "one huge": lambda rng, n: np.append(1e300, rng.random(n - 1)),
}


@every_route
@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_add_up_with_one_rounding(name, route):
    X, weights = blobs(600, 3), WEIGHTS[name](np.random.default_rng(0), 600)
    distances = np.sqrt(squared_distances(X, X))
    for eps in (1.0, 9.0):
        expected = dbscan_of(distances, eps, 3, weights)
        assert_same(clusters(X, route, eps, 3, weights), expected)
        assert len(expected[0])


@pytest.mark.parametrize("weights", [[1.0, 0.5, -3.0], [1e300, 2.0, 1.0]])
def test_simple_weights_leave_no_row_in_doubt(weights):
    tally = Tally.of(np.array(weights), 3, 5)
    # No sum of such weights lies between the two.
    assert 0 <= tally.enough - tally.too_few < np.gcd.reduce(tally.units)


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE, Metric("manhattan")])
@pytest.mark.parametrize("eps", [5e-324, 1e-170, 0.3, 2.0, 1e200])
def test_the_greatest_key_is_within_the_radius_and_the_next_is_not(metric, eps):
    key = greatest_key_within(eps, metric)
    with np.errstate(all="ignore"):
        within, beyond = metric.distances_of(np.array([key, np.nextafter(key, np.inf)]))
    assert within <= eps
    assert not beyond <= eps


@every_route
@pytest.mark.parametrize(("min_samples", "alpha"), [(1, 1), (5, 0.3), (5, 7), (40, 1), (90, 1)])
def test_trees_for_any_min_samples_and_alpha(min_samples, alpha, route):
    X = blobs(400, 3, seed=min_samples).round(1)
    keys = squared_distances(X, X)
    expected = spanning_tree_of(keys, np.sqrt(keys), min_samples, alpha)
    edges = tree(X, route, min_samples, float(alpha))
    assert as_dict(edges) == expected
    assert np.all(np.diff(edges.weights) >= 0)
    assert sorted(edges.second) == list(range(1, len(X)))


@pytest.mark.parametrize("seed", range(12))
def test_any_few_rows(seed):
    rng = np.random.default_rng(seed)
    n_rows, route = rng.choice([2, 3, 16, 17, 33, 129]), list(ROUTES)[seed % 3]
    X, min_samples = rng.integers(6, size=(n_rows, 3)).astype(float), int(rng.integers(n_rows)) + 1
    keys = squared_distances(X, X)
    assert_same(clusters(X, route, 2, min_samples), dbscan_of(np.sqrt(keys), 2, min_samples))
    assert as_dict(tree(X, route, min_samples)) == spanning_tree_of(keys, keys**0.5, min_samples)


def large_blobs():
    """Two blobs outgrow a list of candidates, and each has a block of copies."""
    X = np.random.default_rng(0).normal(size=(6000, 3))
    X[:2500] += 7
    X[2500:2600] -= 9
    X[::50], X[1::50] = X[0], X[3001]
    return X


def test_large_components_are_hidden_and_full_lists_are_measured(every_form, monkeypatch):
    X, counts = large_blobs(), count_queries(monkeypatch)
    for eps, min_samples in [(0.4, 5), (3.5, 2300)]:
        expected = clusters(X, "tree", eps, min_samples)
        assert_same(clusters(X, "screen", eps, min_samples), expected)
    assert sum(n_left for _, n_left in counts) > 0
    counts.clear()
    assert_same(tree(X, "screen", 5), tree(X, "tree", 5))
    n_queries, n_left = np.sum(counts, axis=0)
    assert n_queries > 2000
    assert n_left < 100


def test_rows_stream_under_a_memory_limit_and_give_the_same_bits():
    X = np.hstack([large_blobs()[::2], np.zeros((3000, 97))]).astype(np.float32)
    weights, device = np.random.default_rng(0).normal(1, 1, len(X)), resolve_device()

    def both(planner):
        found = dbscan(X, device, EUCLIDEAN, 0.7, 30, weights, planner=planner)
        return *found, *spanning_tree(X, device, EUCLIDEAN, 5, planner=planner)

    planner, plans = recording()
    with config_context(memory_limit=2**20):
        limited = both(planner)
    assert {plan.rows.slice_rows < len(X) for plan in plans} == {True}
    assert_same(limited, both(planner))


@pytest.mark.parametrize("weight", [None, -1.0])
def test_dense_regions_are_not_searched_pair_by_pair(weight, monkeypatch):
    X, steps = np.random.default_rng(0).random((40_000, 2)), count_steps(monkeypatch)
    X[::2] += 2
    weights = None if weight is None else np.where(np.arange(len(X)) % 3, 1, weight)
    cores, labels = clusters(X, "tree", 0.6, 5, weights)
    assert_same((cores, labels), (np.arange(len(X)), np.arange(len(X)) % 2))
    # A ball holds about 750 leaves. A negative weight leaves those on its edge to be measured.
    assert sum(steps) / len(X) < (10 if weight is None else 200)


def test_a_few_rows_unite_one_dense_region_however_large(monkeypatch):
    X, steps = np.random.default_rng(0).random((140_000, 2)), count_steps(monkeypatch)
    assert not clusters(X, "tree", 9.0, 5)[1].any()
    # Counting takes a step for each row. A row that links measures a sixteenth of them as leaves.
    assert sum(steps) < 2 * len(X)


@pytest.mark.parametrize("share", [0.1, 1 / 3])
def test_sums_that_rounding_decides_add_whole_boxes_too(share, monkeypatch):
    X, steps = np.random.default_rng(0).random((30_000, 2)), count_steps(monkeypatch)
    weights, min_samples = np.full(len(X), share / 1000), round(30 * share)
    cores, _ = clusters(X, "tree", 9.0, min_samples, weights)
    assert len(cores) == len(X) * (math.fsum(weights) >= min_samples)
    tally = Tally.of(weights, len(X), min_samples)
    assert tally.too_few <= tally.units.sum() < tally.enough
    assert sum(steps) / len(X) < 200


@pytest.mark.parametrize("name", WEIGHTS)
def test_digits_add_up_to_the_weights(name):
    weights = WEIGHTS[name](np.random.default_rng(0), 200)
    totals = sum(digits.astype(object) * unit for digits, unit in digits_of(weights))
    assert totals.tolist() == [Fraction(weight) for weight in weights]


def test_only_the_first_of_equal_rows_searches(monkeypatch):
    X, counts = hostile.make("duplicates", 20_000, 11, "float32"), count_queries(monkeypatch)
    assert np.count_nonzero(tree(X, "screen", 5).weights) == 4
    assert clusters(X, "screen", 0.1, 5)[1].max() == 4
    assert 0 < sum(n_queries for n_queries, _ in counts) < 20


def test_the_lists_settle_most_rows(monkeypatch):
    """Rows search about once in all the rounds, though each blob's must find the other blobs."""
    X, counts = blobs(5000, 11, n_blobs=30, dtype="float32"), count_queries(monkeypatch)
    tree(X, "screen", 5)
    assert 0 < sum(n_queries for n_queries, _ in counts) < 1.5 * len(X)
