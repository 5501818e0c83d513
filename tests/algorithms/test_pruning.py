"""Bounds skip work, and never change a bit."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpu import KMeans, config_context
from sklearn_gpu.algorithms.kmeans.dataset import Dataset
from sklearn_gpu.algorithms.kmeans.lloyd import DeviceRun, start_run
from sklearn_gpu.algorithms.plan import Facts, Job, make_plan
from sklearn_gpu.algorithms.rows import Storage
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.kernels.kmeans.grouping import grouping_order
from sklearn_gpu.kernels.kmeans.triangle import TriangleFilter
from sklearn_gpu.kernels.screen.screens import screen_for
from sklearn_gpu.runtime import resolve_device
from sklearn_gpu.runtime.replay import Replayed
from tests import hostile, reference
from tests.plans import (
    IN_TURN,
    PRUNED,
    UNPRUNED,
    WHERE_BOUNDS_GAIN,
    packed_rows,
    planned,
    seeds,
)
from tests.tools import assert_equal, cpu_only, launches, random, variant

pytestmark = [
    cpu_only,
    pytest.mark.usefixtures("in_turn"),
    pytest.mark.filterwarnings("ignore:Number of distinct clusters"),
]


def blobs(n_rows, n_features, n_blobs, spread=4):
    rng = np.random.default_rng(0)
    centres = spread * rng.normal(size=(n_blobs, n_features))
    return (rng.choice(centres, n_rows) + rng.normal(size=(n_rows, n_features))).astype("f4")


def fitted(X, initial, planner=IN_TURN, weights=None, max_iter=12):
    model = planned(KMeans, planner)(len(initial), init=initial, max_iter=max_iter, tol=0)
    model.fit(X, sample_weight=weights)
    return model.cluster_centers_, model.labels_, model.inertia_, model.n_iter_


def both_ways(job, *arguments, **options):
    expected = job(*arguments, UNPRUNED, **options)
    assert_equal(job(*arguments, PRUNED, **options), expected)
    return expected


class Passes:
    """Assignments of the same rows to centres that the test moves."""

    def __init__(self, X, initial, planner=PRUNED):
        data = Dataset(X, None, resolve_device(), planner)
        self.run, self.X = start_run(data, initial), X
        self.assignment, self.labels, self.packed = (
            self.run.nearest,
            self.run.labels,
            packed_rows(data),
        )

    def rows_scored(self):
        """The work so far, as a number of rows scored against every centre."""
        times = sum(bounds.times_scored() for bounds in self.assignment.bounds.values())
        return times * self.packed.screen.panel_rows / self.assignment.grouped.n_groups

    def to(self, centres):
        """Return the share of all pairs that was scored."""
        work = self.rows_scored()
        self.check_labels(centres)
        return (self.rows_scored() - work) / len(self.X)

    def check_labels(self, centres):
        before = self.labels.numpy().copy()
        n_changed = self.run.assign_to(centres)
        expected, _ = reference.assign(self.X, centres)
        assert_equal(self.labels.numpy(), expected)
        assert n_changed == np.count_nonzero(expected != before)

    def check_bounds(self, centres):
        """Against the true distances, as nearly as long doubles have them."""
        grouped, height = self.assignment.grouped, self.packed.screen.panel_rows
        n_panels = -(-len(self.X) // height)
        bounds = self.assignment.bounds[0].bounds.numpy().reshape(n_panels, -1, height)
        bounds = bounds.transpose(0, 2, 1).reshape(n_panels * height, -1)[: len(self.X)]

        gaps = (self.X[:, None].astype(np.longdouble) - centres) * self.packed.frame.scale
        distances = np.sqrt((gaps * gaps).sum(axis=2))
        own = np.arange(len(self.X)), self.labels.numpy()
        assert (distances[own] <= bounds[:, 0]).all()
        distances[own] = np.inf
        assert (distances >= bounds[:, 1 + grouped.groups.numpy()[1:]]).all()


@pytest.mark.parametrize("name", hostile.NAMES)
@pytest.mark.parametrize(
    ("dtype", "n_features", "k"), [("f4", 2, 40), ("f8", 19, 27), ("f4", 9, 5)]
)
def test_hostile_fits_have_the_same_bits(name, dtype, n_features, k):
    X = hostile.make(name, 1203, n_features, dtype)
    centres, labels, *_ = both_ways(fitted, X, X[:k])
    assert_equal(labels, reference.assign(X, centres)[0])


@pytest.mark.parametrize("name", hostile.NAMES)
@pytest.mark.parametrize(("dtype", "n_features"), [("f4", 3), ("f8", 10)])
def test_bounds_hold_however_the_centres_move(name, dtype, n_features):
    X, rng = hostile.make(name, 500, n_features, dtype), np.random.default_rng(0)
    centres = rng.choice(X, 37)
    with np.errstate(under="ignore"):
        passes = Passes(X, centres)
        for step in (0, 0, 1e-7, 1e-3, 0.1, 1, 1e-15, 0.5):
            some = rng.integers(len(centres), size=4)
            centres[some] = (1 - step) * centres[some] + step * rng.choice(X, 4)
            passes.to(centres)
            passes.check_bounds(centres)


@pytest.mark.parametrize("mover", [0, 39])
def test_a_centre_that_moves_into_a_tie_wins_it_only_with_the_lower_index(mover):
    """On a line the triangle inequality is an equality, so the bounds have nothing to spare."""
    X = np.repeat(np.arange(0, 640, dtype="f4"), 2)[:, None]
    centres = 16 * np.arange(40, dtype="f4")[:, None]
    passes = Passes(X, centres)
    for _ in range(40):
        passes.to(centres)
        centres[mover] += 1 if mover == 0 else -1


@pytest.mark.parametrize("width", [4, 16])
def test_other_vector_widths(width):
    X = in_runs(blobs(3001, 5, 30))
    expected, expected_seeds = fitted(X, X[:50]), seeds(X, 20)
    with config_context(device=replace(resolve_device(), vector_width=width, is_x86=False)):
        assert_equal(both_ways(fitted, X, X[:50]), expected)
        assert_equal(both_ways(seeds, X, 20), expected_seeds)


def test_the_most_groups():
    X = blobs(2000, 64, 100)
    centres = X[: 64 * screen_for(resolve_device()).tile_rows]
    passes = Passes(X, centres)
    assert passes.assignment.grouped.n_groups == 32
    passes.to(centres)
    assert passes.to(centres * np.float32(1.001)) < 0.5


def test_slices_weights_and_empty_clusters(set_slice_bytes):
    X = blobs(5300, 8, 20).round(1)
    weights = np.random.default_rng(1).integers(3, size=len(X))
    initial = np.vstack([X[:40], X[:3] + 1000, X[:2]])
    expected = both_ways(fitted, X, initial, weights=weights)
    with config_context(memory_limit=300_000):
        assert not Dataset(np.asfortranarray(X), None, resolve_device()).rows.kept
        assert_equal(both_ways(fitted, np.asfortranarray(X), initial, weights=weights), expected)
    set_slice_bytes(2**14)
    assert_equal(both_ways(fitted, sparse.csr_array(X), initial, weights=weights), expected)


@pytest.mark.parametrize("n_rows", [1400, 30_000])
def test_bounds_are_kept_only_while_they_pay(n_rows):
    """The larger sample starts within a pass, and the smaller one after it."""
    X = blobs(n_rows, 12, 60)
    centres, shuffled = fitted(X, X[:60])[0], np.random.default_rng(0).permutation
    with config_context(n_threads=1):
        passes = Passes(X, centres, WHERE_BOUNDS_GAIN)

    def n_keeping_bounds():
        return np.count_nonzero(passes.assignment.bounds[0].records.numpy()[:, 0])

    for _ in range(2):
        assert passes.to(centres) > 0.95
        assert n_keeping_bounds() == 0
        shares = [passes.to(centres + np.float32(1e-3 * step)) for step in range(3)]
        assert shares[0] > 0.9 and shares[2] < 0.05
        assert n_keeping_bounds() == 1
        assert (shares[1] < 0.5) == (n_rows > 10_000)
        centres = shuffled(centres)


@pytest.mark.parametrize(("n_rows", "is_pruned"), [(500, False), (70_000, True)])
def test_large_fits_prune_by_default(n_rows, is_pruned):
    X = blobs(n_rows, 60, 30)
    with config_context(device=variant(compute_units=2)), launches() as seen:
        default = fitted(X, X[:30], max_iter=30)
    assert ("assign_undecided" in {name for name, _, _ in seen}) == is_pruned
    assert_equal(fitted(X, X[:30], UNPRUNED, max_iter=30), default)


def test_groups_are_runs_of_neighbours():
    places = np.random.default_rng(0).permutation(50)
    order = grouping_order(places[:, None] * np.array([1e140, -1e140, 0]), 12)
    assert sorted(order) == list(range(50))
    assert [np.ptp(places[order[i : i + 12]]) for i in range(0, 50, 12)] == [11, 11, 11, 11, 1]


def test_lasting_empty_clusters_cost_no_second_assignment(monkeypatch):
    X = np.repeat(random((3, 2)), 5, axis=0)
    calls, assign = [], DeviceRun.assign
    monkeypatch.setattr(DeviceRun, "assign", lambda *a, **k: calls.append(assign(*a, **k)))
    n_iter = fitted(X, random((5, 2)) + 50)[-1]
    assert len(calls) == n_iter + 2  # The first empty cluster comes as a surprise.


def test_a_plan_expects_bounds_to_save_time_only_on_dense_rows_with_many_centres():
    def saving(form, n_rows, k, n_passes):
        job = Job("kmeans", Storage(n_rows, 50, form), k=k, n_passes=n_passes)
        given = Budget.of(variant(compute_units=2))
        with_bounds, without = (make_plan(job, given, Facts(room)) for room in (2**40, 0))
        return 1 - with_bounds.nanoseconds / without.nanoseconds

    assert 0.1 < saving("plain", 10**5, 100, 10) < 0.5
    for case in [("sparse", 10**5, 100, 10), ("plain", 10**6, 8, 10), ("plain", 10**5, 100, 2)]:
        assert saving(*case) == 0
    assert saving("plain", 999, 40, 9) == 0


def in_runs(X):
    """Rows are skipped by the panel, so put near ones together."""
    return X[np.argsort(reference.assign(X, X[:30])[0], kind="stable")]


@pytest.mark.parametrize("name", hostile.NAMES)
@pytest.mark.parametrize(("dtype", "n_features", "n_trials"), [("f4", 1, 3), ("f8", 11, 10)])
def test_hostile_seeds_are_the_same(name, dtype, n_features, n_trials):
    X = in_runs(hostile.make(name, 1203, n_features, dtype))
    both_ways(seeds, X, 25, n_trials=n_trials)


@pytest.fixture
def filtered_steps(monkeypatch):
    """Lists each step's trials, distances to the nearest centre, and what each panel needs."""
    steps, needed_trials = [], TriangleFilter.needed_trials

    def record(triangle_filter, trials, nearest):
        found = needed_trials(triangle_filter, trials, nearest)
        steps.append([tensor.numpy().copy() for tensor in (trials, nearest, found)])
        return found

    monkeypatch.setattr(TriangleFilter, "needed_trials", record)
    monkeypatch.setattr(Replayed, "__call__", lambda replayed: replayed.job())
    return steps


@pytest.mark.parametrize("name", ["sorted_rows", "grid", "tiny", "huge", "far_blobs"])
def test_no_skipped_trial_would_have_won(filtered_steps, name):
    X = np.sort(hostile.make(name, 2000, 1), axis=0)
    seeds(X, 20, PRUNED)
    n_skipped, height = 0, screen_for(resolve_device()).panel_rows
    for trials, nearest, found in filtered_steps:
        is_skipped = np.repeat(found, height)[: len(X), None] >> np.arange(len(trials)) & 1 == 0
        wins = reference.squared_distances(X, trials) < nearest[:, None]
        assert not (wins & is_skipped).any()
        n_skipped += is_skipped.sum()
    assert n_skipped > 10 * len(X) or name in ("tiny", "grid")


def test_large_seedings_skip_by_default(filtered_steps):
    X = in_runs(blobs(66_000, 32, 8, spread=10))
    default = seeds(X, 12)
    assert np.mean(filtered_steps[-1][2] == 0) > 0.25
    assert_equal(seeds(X, 12, UNPRUNED), default)
    assert len(filtered_steps) == 12


def test_seeds_in_slices_with_weights(set_slice_bytes):
    X = in_runs(blobs(3000, 9, 20).round(1))
    weights = np.random.default_rng(1).integers(3, size=len(X))
    expected = both_ways(seeds, X, 15, weights=weights)
    set_slice_bytes(2**14)
    assert_equal(both_ways(seeds, sparse.csr_array(X), 15, weights=weights), expected)
