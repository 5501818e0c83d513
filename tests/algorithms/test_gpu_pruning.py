"""A GPU's bounds skip work, and never change a bit. A CPU runs them in the tiled form."""

from dataclasses import replace

import numpy as np
import pytest

from sklearn_gpu import Tensor, config_context
from sklearn_gpu.algorithms.kmeans.dataset import Dataset
from sklearn_gpu.algorithms.plan import Facts, Job, make_plan
from sklearn_gpu.algorithms.rows import Storage
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.kernels.kmeans import row_bounds
from sklearn_gpu.kernels.kmeans.score_record import ScoreRecord
from sklearn_gpu.kernels.screen.screens import screen_for
from sklearn_gpu.runtime import resolve_device
from tests import hostile, reference
from tests.algorithms.test_pruning import Passes, blobs, both_ways, fitted
from tests.conftest import FORMS
from tests.plans import (
    PRUNED,
    WHERE_BOUNDS_GAIN,
    budget,
    packed_rows,
)
from tests.tools import assert_equal, launches, variant

pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")

H100 = variant(kind="gpu", compute_capability=90, compute_units=132, total_memory=80 * 2**30)


@pytest.fixture(autouse=True, params=[form for form in FORMS if form != "vector"])
def gpu_form(request):
    with config_context(device=FORMS[request.param]):
        yield


class GatheringPasses(Passes):
    def to(self, centres):
        self.check_labels(centres)
        return self.assignment.bounds.counts.numpy().prod(axis=1).sum() / len(self.X) / len(centres)

    def check_bounds(self, centres):
        gaps = (self.X[:, None].astype(np.longdouble) - centres) * self.packed.frame.scale
        distances, bounds = np.sqrt((gaps * gaps).sum(axis=2)), self.assignment.bounds
        own = np.arange(len(self.X)), self.labels.numpy()
        assert (distances[own] <= bounds.uppers.numpy()).all()
        distances[own] = np.inf
        assert (distances.min(axis=1) >= bounds.lowers.numpy()).all()


@pytest.mark.parametrize("name", hostile.NAMES)
@pytest.mark.parametrize(("dtype", "n_features", "k"), [("f4", 2, 140), ("f8", 35, 9)])
def test_hostile_fits_have_the_same_bits(name, dtype, n_features, k):
    X = hostile.make(name, 403, n_features, dtype)
    centres, labels, *_ = both_ways(fitted, X, X[:k], max_iter=5)
    assert_equal(labels, reference.assign(X, centres)[0])


@pytest.mark.parametrize("name", hostile.NAMES)
@pytest.mark.parametrize(("dtype", "n_features"), [("f4", 3), ("f8", 10)])
def test_bounds_hold_however_the_centres_move(name, dtype, n_features):
    X, rng = hostile.make(name, 300, n_features, dtype), np.random.default_rng(0)
    centres = rng.choice(X, 21)
    with np.errstate(under="ignore"):
        passes = GatheringPasses(X, centres)
        for step in (0, 0, 1e-7, 1e-3, 0.1, 1, 1e-15, 0.5):
            some = rng.integers(len(centres), size=10)  # More than count as fast.
            centres[some] = (1 - step) * centres[some] + step * rng.choice(X, 10)
            passes.to(centres)
            passes.check_bounds(centres)


def test_centres_that_move_into_ties_win_them_only_with_the_lower_index():
    X = np.arange(0, 320, dtype="f4")[:, None]
    centres = 16 * np.arange(20, dtype="f4")[:, None]
    passes = GatheringPasses(X, centres)
    for _ in range(20):
        passes.to(centres)
        centres[::2] += 1


def test_one_centre():
    X = blobs(200, 3, 2)
    both_ways(fitted, X, X[:1])


def test_weights_empty_clusters_and_little_memory(set_slice_bytes):
    X = blobs(8300, 8, 20).round(1)
    weights = np.random.default_rng(1).integers(3, size=len(X))
    initial = np.vstack([X[:40], X[:3] + 1000, X[:2]])
    expected = both_ways(fitted, X, initial, weights=weights, max_iter=4)

    def n_gatherings():
        with launches() as seen:
            assert_equal(fitted(X, initial, PRUNED, weights=weights, max_iter=4), expected)
        return sum(name == "gather_rows" for name, _, _ in seen)

    in_one_slice = n_gatherings()
    set_slice_bytes(2**14)
    assert n_gatherings() > in_one_slice > 0


def test_a_far_jump_of_a_few_centres_leaves_few_rows_in_doubt():
    X = blobs(2000, 12, 60)
    centres = fitted(X, X[:60])[0]
    passes = GatheringPasses(X, centres)
    assert passes.to(centres) == 1
    centres[:3] = X[-3:]
    assert 0.25 < passes.to(centres) < 0.45


def test_bounds_are_followed_only_while_they_gain():
    X, rng = blobs(2000, 12, 600, spread=20), np.random.default_rng(0)
    centres = fitted(X, X[:600])[0]
    passes = GatheringPasses(X, centres, WHERE_BOUNDS_GAIN)
    assert [passes.to(rng.permutation(centres)) for _ in range(3)] == [1] * 3
    assert passes.to(centres) == 1
    assert passes.to(centres) < 0.3
    passes.check_bounds(centres)


def test_the_fast_centres_are_as_few_as_will_do():
    X = blobs(2200, 6, 1100, spread=200)
    centres = X[:1100].copy()
    passes = GatheringPasses(X, centres)
    passes.to(centres)
    sizes = []
    for n_moved in (3, 130, 260):
        centres[:n_moved] += 5000
        passes.to(centres)
        sizes.append(passes.assignment.bounds.counts.numpy()[0, 1])
    tile = passes.packed.screen.tile_rows
    assert sizes == [tile, -(-137 // tile) * tile, 275]


def test_a_row_is_measured_before_it_is_gathered():
    X = blobs(1000, 12, 1)
    centres = np.vstack([X[0], X[0] + 300])
    passes = GatheringPasses(X, centres)
    passes.to(centres)
    for step in [100, -100] * 6:  # The drifts add up to more than the gap.
        centres[0] += step
        assert passes.to(centres) == 0.5


def test_a_hidden_copy_may_move_away_and_win_rows():
    X = blobs(600, 5, 12)
    centres = np.repeat(X[:12], 2, axis=0)
    passes = GatheringPasses(X, centres, PRUNED.revised(lambda p: p._replace(hides_copies=True)))
    passes.to(centres)
    for _ in range(3):
        centres[1::2] += 0.01
        passes.to(centres)


@pytest.mark.parametrize(
    ("shape", "k", "room", "pays"),
    [
        ((2_000_000, 192), 4096, 2**36, True),
        ((2_000_000, 192), 4096, 2**31, False),
        ((1_000_000, 128), 1024, 2**36, False),
        ((10**8, 128), 256, 2**38, False),
        ((10**8, 16), 4096, 2**38, False),
    ],
)
def test_only_long_passes_with_room_to_spare_keep_bounds_on_an_h100(shape, k, room, pays):
    job = Job("kmeans", Storage(*shape, "in place"), k=k, n_passes=10)
    assert (make_plan(job, Budget.of(H100), Facts(room)).route == "gathered") == pays


def test_gathering_in_the_layout_of_tensor_cores(monkeypatch):
    monkeypatch.setattr(row_bounds, "make_assign_kernel", lambda *_, **__: None)
    rows = packed_rows(Dataset(blobs(384, 32, 2), None, resolve_device()), 1.0)
    words = np.arange(384 * 16, dtype="i4").reshape(3, 4, 128, 4)
    rows = replace(rows, screen=screen_for(H100), words=Tensor.from_numpy(words))
    listed = np.random.default_rng(0).permutation(384).astype("i4")[:256]
    bounds = row_bounds.RowBounds(rows, rows.rows[:2], False, budget())
    record = ScoreRecord(None, Tensor.from_numpy(np.int32([300, 2])), Tensor.from_numpy(listed), 44)
    gathered, labels = bounds.gather(record, Tensor.from_numpy(np.arange(384, dtype="i4")))

    def by_row(packed):
        return packed.reshape(3, 4, 128, 4).transpose(0, 2, 1, 3).reshape(384, 16)

    assert_equal(by_row(gathered.words.numpy())[:256], by_row(words)[listed])
    assert_equal(labels.numpy(), listed)
