"""The tree gives the bits of comparing all pairs, skips most of the work, and is chosen well."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpu import NearestNeighbors, Tensor, clear_caches, config_context
from sklearn_gpu.algorithms.plan import PLANNER
from sklearn_gpu.algorithms.search import Index, find_neighbours, find_within
from sklearn_gpu.kernels.basic.metrics import EUCLIDEAN, Metric
from sklearn_gpu.kernels.spatial.search import TreeSearch
from sklearn_gpu.kernels.spatial.tree import build_tree, spatial_order
from sklearn_gpu.runtime import resolve_device
from tests import hostile
from tests.marks import every_form
from tests.plans import (
    budget,
    forcing,
    planned,
    recording,
)
from tests.reference import assert_same, nearest, nearest_others, squared_distances
from tests.tools import cpu_only, launches, on_host, random, stat, variant


def tree(X, **parameters):
    return NearestNeighbors(algorithm="kd_tree", **parameters).fit(X)


def kernels_of(job):
    with launches() as seen:
        job()
    return {name for name, _, _ in seen}


def assert_same_lists(found, expected):
    for lists, others in zip(found, expected, strict=True):
        assert list(map(len, lists)) == list(map(len, others))
        assert_same(np.concatenate(lists), np.concatenate(others))


def assert_within(found, distances, radii):
    indices = [np.flatnonzero(row) for row in distances <= np.reshape(radii, (-1, 1))]
    assert_same_lists(found, ([row[i] for row, i in zip(distances, indices, strict=True)], indices))


@every_form
@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("name", hostile.NAMES)
def test_hostile_data(name, dtype):
    for n_features in (3, 19):
        X, Q = hostile.make_with_queries(name, 700, 30, n_features, dtype)
        model, (distances, indices) = tree(X), nearest(Q, X, 130)
        for k in (1, 10, 130):
            assert_same(model.kneighbors(Q, k), (distances[:, :k], indices[:, :k]))
        # Rows lie at exactly these radii, and the lists are both short and long.
        radii = distances[np.arange(len(Q)), np.arange(len(Q)) * 4]
        assert_within(model.radius_neighbors(Q, radii), np.sqrt(squared_distances(Q, X)), radii)


@every_form
@pytest.mark.parametrize("seed", range(12))
def test_any_shape(seed):
    rng = np.random.default_rng(seed)
    n_rows = [1, 2, 15, 16, 17, 64, 65, 128, 129, 1025, 2049, 4100][seed]
    n_features = int(rng.choice([1, 2, 7, 8, 9, 16, 31, 64]))
    X = hostile.make(rng.choice(["grid", "gaussian"]), n_rows, n_features)
    Q = hostile.make(rng.choice(["grid", "offset", "mixed_rows"]), 9, n_features, seed=1)
    model = tree(X)
    for k in {min(k, n_rows) for k in (4, 5, 32, 33, 128, 129, n_rows)}:
        assert_same(model.kneighbors(Q, k), nearest(Q, X, k))
    assert_within(model.radius_neighbors(Q, np.inf), np.sqrt(squared_distances(Q, X)), np.inf)


@every_form
@pytest.mark.parametrize("name", ["gaussian", "grid"])
def test_rows_as_queries_in_many_slices_and_launches(name, set_slice_bytes):
    set_slice_bytes(2**14)
    short = planned(NearestNeighbors, forcing("nearest", "within", launch_queries=96))
    X = hostile.make(name, 2100, 3, "float32")
    model, distances = short(algorithm="kd_tree").fit(X), np.sqrt(squared_distances(X, X))
    with launches() as seen:
        assert_same(model.kneighbors(X, 6), nearest(X, X, 6))
    assert sum(name == "nearest_in_tree" for name, _, _ in seen) >= len(X) / 96
    assert_same(model.kneighbors(n_neighbors=6), nearest_others(X, 6))
    np.fill_diagonal(distances, np.inf)
    assert_within(model.radius_neighbors(radius=0.4), distances, 0.4)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine"])
def test_other_metrics_keep_their_bits(every_form, metric):
    for name, n_features in [("grid", 3), ("mixed_values", 2), ("gaussian", 19)]:
        X, Q = hostile.make_with_queries(name, 600, 40, n_features, "float32")
        ours, brute = (Index(X, every_form, Metric(metric), a) for a in ("kd_tree", "brute"))
        expected = find_neighbours(brute, Q, 50)
        assert "nearest_in_tree" in kernels_of(partial(find_neighbours, ours, Q, 1))
        assert_same(find_neighbours(ours, Q, 50), expected)
        for radius in (expected[0][:, -1], 1.0):
            assert_same_lists(find_within(ours, Q, radius), find_within(brute, Q, radius))


@every_form
@pytest.mark.parametrize("n_features", [4, 7, 13, 47])
def test_float32_rows_add_their_features_in_order(n_features):
    X = random((500, n_features))
    for Q in (X, X[:30]):  # Few queries read wide rows in place.
        assert_same(tree(X).kneighbors(Q), nearest(Q, X, 5))


@every_form
@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_wide_rows_give_the_same_in_place_as_copied(metric):
    X = hostile.make("grid", 1001, 21, "float32")
    index = Index(X, resolve_device(), Metric(metric), "kd_tree")
    found = []
    for n_queries in (40, 400):
        with launches() as seen:
            found.append(tuple(each[:40] for each in find_neighbours(index, X[:n_queries], 9)))
        assert ("copy_leaves" in [name for name, _, _ in seen]) == (n_queries == 400)
    assert_same(*found)


def test_queries_in_any_form_and_a_pickle():
    X, Q = hostile.make_with_queries("grid", 500, 20, 3)
    model, expected = pickle.loads(pickle.dumps(tree(X))), nearest(Q, X, 5)
    for queries in (Q.tolist(), Q.astype(int), np.asfortranarray(Q), sparse.csr_array(Q)):
        assert_same(model.kneighbors(queries), expected)
    assert_same(on_host(model.kneighbors(Tensor.from_numpy(Q))), expected)


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_bad_queries_are_refused_even_if_a_trial_meets_them(algorithm, value):
    X = random((5000, 8), "f8")
    model, Q = NearestNeighbors(algorithm=algorithm).fit(X), X.copy()
    Q[::2, 1] = value
    for search in (model.kneighbors, model.radius_neighbors):
        with pytest.raises(ValueError, match=r"NaN|infinity|1e150"):
            search(Q)


@every_form
@pytest.mark.parametrize("n_rows", [1000, 9001])
def test_each_node_is_halved_exactly(n_rows):
    values = np.random.default_rng(0).permutation(n_rows).astype("f8") + 1e15
    order = spatial_order(Tensor.from_numpy(values[:, None]), 16, budget()).numpy() & 0xFFFFFFFF
    assert_same(np.sort(order), np.arange(n_rows))
    assert_same((values[order] - 1e15) // 16, np.arange(n_rows) // 16.0)


def steps(X, Q):
    search = TreeSearch(
        build_tree(Tensor.from_numpy(X), budget()), Tensor.from_numpy(Q), EUCLIDEAN, budget()
    )
    return search.try_nearest(10, most_steps=len(X)).mean()


@every_form
@pytest.mark.parametrize(
    "name", ["gaussian", "offset", "outliers", "sorted_rows", "duplicates", "constant", "grid"]
)
def test_work_for_a_query_hardly_grows_with_the_rows(name):
    X = hostile.make(name, 20_000, 3)
    Q = np.vstack([X[::400], X[1::400] + 0.01])
    assert steps(X, Q) < 50  # Of over 1,400.


def test_a_heap_of_copies_among_other_rows_costs_little():
    X = random((40_000, 3), "f8")
    X[np.random.default_rng(1).random(len(X)) < 0.7] = 0.25
    assert steps(X, np.array([[0.25] * 3, [0.26] * 3])) < 100


def uses_tree(model, Q):
    with launches() as seen:
        model.kneighbors(Q)
    return [name for name, _, _ in seen[-1:]] == ["nearest_in_tree"]  # A trial isn't last.


@cpu_only
def test_auto_follows_the_dimensions_of_the_data():
    with config_context(device=variant(compute_units=2)):
        for X, pays in [
            (random((30_000, 3)), True),
            (random((30_000, 32)), False),
            (random((30_000, 3)) @ random((3, 32)), True),
            (random((30_000, 32)) * (random((30_000, 1)) > 0.4), False),  # Most queries are easy.
        ]:
            assert uses_tree(NearestNeighbors().fit(X), X[:6000]) == pays


@cpu_only
def test_a_tree_that_lost_is_tried_again_seldom_but_in_time():
    X = random((30_000, 3)) @ random((3, 32))
    far = 9 * random((3000, 32))
    with config_context(device=variant(compute_units=2)):
        model = NearestNeighbors().fit(X)
        assert uses_tree(model, X[:6000]) and not uses_tree(model, far)
        assert "nearest_in_tree" not in kernels_of(lambda: model.kneighbors(far))
        assert any(uses_tree(model, X[:6000]) for _ in range(9))


@cpu_only
def test_small_searches_earn_the_tree_in_time():
    X = random((100_000, 3))
    with config_context(device=variant(compute_units=2)):
        model = NearestNeighbors().fit(X)
        used = [uses_tree(model, X[:100]) for _ in range(20)]
    assert used == sorted(used) and not used[0] and used[-1]


@pytest.mark.parametrize(
    ("parameters", "n_features", "is_built"),
    [
        ({"algorithm": "ball_tree"}, 64, True),
        ({"algorithm": "kd_tree"}, 65, False),
        ({"algorithm": "ball_tree", "metric": "canberra"}, 2, False),
        ({"algorithm": "brute"}, 2, False),
    ],
)
def test_what_algorithm_means(parameters, n_features, is_built):
    X = random((3000, n_features))
    ran = kernels_of(lambda: NearestNeighbors(**parameters).fit(X).kneighbors(X[:900]))
    assert ("nearest_in_tree" in ran) == is_built


@cpu_only
@pytest.mark.parametrize(
    ("n_features", "dtype", "metric"),
    [
        (3, "f4", "l2"),
        (8, "f4", "l2"),
        (7, "f8", "l2"),
        (27, "f4", "l2"),
        (64, "f8", "l2"),
        (19, "f4", "cosine"),
    ],
)
def test_with_a_tree_an_index_holds_two_bytes_for_a_value(n_features, dtype, metric):
    X = (random((30_000, 3)) @ random((3, n_features))).astype(dtype)
    clear_caches()
    before = stat("in_use")
    with config_context(device=variant(compute_units=2)):
        model = NearestNeighbors(metric=metric).fit(X)
        assert uses_tree(model, X)
    clear_caches()
    assert stat("in_use") - before < 1.1 * (2 * X.size + 32 * len(X))  # The pool rounds up.


@cpu_only
def test_codes_come_back_once_for_searches_that_skip_the_tree():
    X = random((30_000, 3))
    with config_context(device=variant(compute_units=2)):
        model, held = NearestNeighbors().fit(X), []
        for Q in (X, X[:2], X):
            assert uses_tree(model, Q) == (Q is X)
            clear_caches()
            held.append(stat("in_use"))
        assert_same(model.kneighbors(X[:2]), nearest(X[:2], X, 5))
    assert held[0] + 2 * X.size < held[1] == held[2]


def test_no_tree_is_built_without_room_for_it():
    X = random((60_000, 3))
    with config_context(memory_limit=2**21):
        model = tree(X)
        assert "nearest_in_tree" not in kernels_of(lambda: model.kneighbors(X[:9]))
        assert_same(model.kneighbors(X[:9]), nearest(X[:9], X, 5))
    assert uses_tree(model, X[:9])


@cpu_only
@pytest.mark.parametrize(
    ("algorithm", "kind"), [("auto", "cpu"), ("kd_tree", "cpu"), ("auto", "gpu")]
)
def test_queries_that_walk_the_whole_tree_get_short_launches(algorithm, kind):
    X = random((30_000, 3))
    X /= np.linalg.norm(X, axis=1, keepdims=True)

    def as_if_many(job, *rest):
        """Plan for so many queries that a launch could stall."""
        return PLANNER.decide(job._replace(queries=job.queries._replace(n_rows=10**6)), *rest)

    planner, plans = recording(PLANNER._replace(decide=as_if_many))
    with config_context(device=variant(compute_units=2, kind=kind)):
        model = planned(NearestNeighbors, planner)(algorithm=algorithm).fit(X)
        for Q in (X[:2000], X[:2000] / 1000):
            assert_same(tuple(part[:20] for part in model.kneighbors(Q)), nearest(Q[:20], X, 5))
    _, on_the_shell, inside = plans
    assert on_the_shell.route == inside.route == "tree"
    assert on_the_shell.launch_queries > 15 * inside.launch_queries


@cpu_only
def test_the_thread_limit_holds():
    X = random((20_000, 3))
    with config_context(n_threads=1), launches() as seen:
        found = tree(X).kneighbors(X)
    assert {n_groups for _, n_groups, _ in seen} == {1}
    assert_same(found, tree(X).kneighbors(X))
