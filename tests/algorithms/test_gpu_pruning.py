"""A GPU's bounds skip work, and never change a bit. A CPU runs them in the tiled form."""

from dataclasses import replace

import numpy as np
import pytest

from sklearn_gpu import Tensor, config_context
from sklearn_gpu.algorithms import seeding
from sklearn_gpu.algorithms.assignment import GatheringAssignment
from sklearn_gpu.algorithms.dataset import Dataset
from sklearn_gpu.algorithms.pruning import forced_pruning, gpu_bounds_may_pay
from sklearn_gpu.kernels.kmeans import row_bounds
from sklearn_gpu.kernels.kmeans.territories import Territories
from sklearn_gpu.kernels.screen.screens import FLOAT16_SCREEN
from sklearn_gpu.runtime import resolve_device
from sklearn_gpu.runtime.replay import Replayed
from tests import hostile, reference
from tests.algorithms import test_pruning
from tests.algorithms.test_pruning import Passes, blobs, both_ways, fitted, in_runs, seeds
from tests.conftest import FORMS
from tests.tools import assert_equal, launches, random

pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")


@pytest.fixture(autouse=True, params=[form for form in FORMS if form != "vector"])
def gpu_form(request):
    with config_context(device=FORMS[request.param]):
        yield


class GatheringPasses(Passes):
    kind = GatheringAssignment

    def check_bounds(self, centres):
        gaps = (self.X[:, None].astype(np.longdouble) - centres) * self.packed.frame.scale
        distances, bounds = np.sqrt((gaps * gaps).sum(axis=2)), self.assignment._bounds
        own = np.arange(len(self.X)), self.labels.numpy()
        assert (distances[own] <= bounds.uppers.numpy()).all()
        distances[own] = np.inf
        assert (distances.min(axis=1) >= bounds.lowers.numpy()).all()


@pytest.mark.parametrize("name", hostile.NAMES)
@pytest.mark.parametrize(("dtype", "n_features", "k"), [("f4", 2, 140), ("f8", 35, 9)])
def test_hostile_fits_have_the_same_bits(name, dtype, n_features, k):
    X = hostile.make(name, 403, n_features, dtype)
    centres, labels, *_ = both_ways(lambda: fitted(X, X[:k], max_iter=5))
    assert_equal(labels, reference.assign(X, centres)[0])


@pytest.mark.parametrize("name", hostile.NAMES)
@pytest.mark.parametrize(("dtype", "n_features"), [("f4", 3), ("f8", 10)])
def test_bounds_hold_however_the_centres_move(name, dtype, n_features):
    X, rng = hostile.make(name, 300, n_features, dtype), np.random.default_rng(0)
    centres = rng.choice(X, 21)
    with forced_pruning(True), np.errstate(under="ignore"):
        passes = GatheringPasses(X, centres)
        for step in (0, 0, 1e-7, 1e-3, 0.1, 1, 1e-15, 0.5):
            some = rng.integers(len(centres), size=10)  # More than count as fast.
            centres[some] = (1 - step) * centres[some] + step * rng.choice(X, 10)
            passes.to(centres)
            passes.check_bounds(centres)


def test_centres_that_move_into_ties_win_them_only_with_the_lower_index():
    X = np.arange(0, 320, dtype="f4")[:, None]
    centres = 16 * np.arange(20, dtype="f4")[:, None]
    with forced_pruning(True):
        passes = GatheringPasses(X, centres)
        for _ in range(20):
            passes.to(centres)
            centres[::2] += 1


def test_one_centre():
    X = blobs(200, 3, 2)
    both_ways(lambda: fitted(X, X[:1]))


def test_weights_empty_clusters_and_little_memory(set_slice_bytes):
    X = blobs(8300, 8, 20).round(1)
    weights = np.random.default_rng(1).integers(3, size=len(X))
    initial = np.vstack([X[:40], X[:3] + 1000, X[:2]])
    expected = both_ways(lambda: fitted(X, initial, weights, max_iter=4))

    def n_gatherings():
        with forced_pruning(True), launches() as seen:
            assert_equal(fitted(X, initial, weights, max_iter=4), expected)
        return sum(name == "gather_rows" for name, _, _ in seen)

    in_one_slice = n_gatherings()
    with config_context(memory_limit=2**21):
        assert n_gatherings() == 0
    set_slice_bytes(2**14)
    assert n_gatherings() > in_one_slice > 0


def test_a_far_jump_of_a_few_centres_leaves_few_rows_in_doubt():
    X = blobs(2000, 12, 60)
    centres = fitted(X, X[:60])[0]
    with forced_pruning(True):
        passes = GatheringPasses(X, centres)
    assert passes.to(centres) == 1
    centres[:3] = X[-3:]
    assert 0.25 < passes.to(centres) < 0.45


def test_bounds_rest_while_they_decide_little():
    X, rng = blobs(1000, 12, 60), np.random.default_rng(0)
    centres = fitted(X, X[:60])[0]
    passes = GatheringPasses(X, centres)
    with launches() as seen:
        assert [passes.to(rng.permutation(centres)) for _ in range(12)] == [1] * 12
    assert sum(name == "forecast_doubt" for name, _, _ in seen) == 2
    assert [passes.to(centres) for _ in range(8)][-1] < 0.4


@pytest.mark.parametrize(
    ("shape", "k", "pays"),
    [
        ((2_000_000, 192), 4096, True),
        ((1_000_000, 128), 1024, False),
        ((10**8, 128), 256, False),
        ((10**8, 16), 4096, False),
    ],
)
def test_only_long_passes_keep_bounds_on_an_h100(shape, k, pays):
    assert gpu_bounds_may_pay(shape, k, FLOAT16_SCREEN, 132) == pays


def test_gathering_in_the_layout_of_tensor_cores(monkeypatch):
    monkeypatch.setattr(row_bounds, "make_assign_kernel", lambda *_, **__: None)
    ((_, rows),) = Dataset(blobs(384, 32, 2), None, resolve_device()).packed(1.0)
    words = np.arange(384 * 16, dtype="i4").reshape(3, 4, 128, 4)
    rows = replace(rows, screen=FLOAT16_SCREEN, words=Tensor.from_numpy(words))
    listed = np.random.default_rng(0).permutation(384).astype("i4")[:256]
    gathered, labels = row_bounds.RowBounds(rows, (2, 32)).gather(
        Tensor.from_numpy(listed), Tensor.from_numpy(np.arange(384, dtype="i4"))
    )

    def by_row(packed):
        return packed.reshape(3, 4, 128, 4).transpose(0, 2, 1, 3).reshape(384, 16)

    assert_equal(by_row(gathered.words.numpy())[:256], by_row(words)[listed])
    assert_equal(labels.numpy(), listed)


test_hostile_seeds_are_the_same = test_pruning.test_hostile_seeds_are_the_same


@pytest.fixture
def contests(monkeypatch):
    """Lists each skipping step's trials, distances to the nearest centre, masks and panels."""
    steps, list_contested = [], Territories.list_contested

    def record(territories, trials, nearest, masks):
        listed, n_listed = list_contested(territories, trials, nearest, masks)
        tensors = trials, nearest, masks[: len(nearest)], listed[: n_listed.numpy()[0]]
        steps.append([tensor.numpy().copy() for tensor in tensors])
        return listed, n_listed

    monkeypatch.setattr(Territories, "list_contested", record)
    monkeypatch.setattr(Replayed, "__call__", lambda replayed: replayed.job())
    return steps


@pytest.mark.parametrize("name", ["sorted_rows", "tiny", "huge", "far_blobs"])
def test_no_skipped_trial_would_have_won(contests, name):
    X = hostile.make(name, 2000, 1)
    with forced_pruning(True):
        seeds(X, 20)
    n_skipped = 0
    for trials, nearest, masks, _ in contests:
        is_skipped = masks[:, None] >> np.arange(len(trials)) & 1 == 0
        wins = reference.squared_distances(X, trials) < nearest[:, None]
        assert not (wins & is_skipped).any()
        n_skipped += is_skipped.sum()
    assert n_skipped > 10 * len(X) or name == "tiny"


@pytest.mark.parametrize("is_clustered", [True, False])
def test_seeding_goes_on_skipping_only_where_it_spares_panels(contests, monkeypatch, is_clustered):
    monkeypatch.setitem(seeding._LEAST_VALUES, "gpu", 0)
    X = in_runs(blobs(7000, 32, 16, spread=10)) if is_clustered else random((7000, 32))
    default = seeds(X, 50)
    n_listed = [len(listed) for *_, listed in contests]
    if is_clustered:
        assert len(n_listed) >= 16
        assert 0 < np.mean(n_listed) < 0.7 * len(X) / 128
    else:
        assert n_listed == [55] * 3
    with forced_pruning(False):
        assert_equal(seeds(X, 50), default)
