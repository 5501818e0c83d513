"""Lloyd's algorithm on a CPU's blocks has the bits of scoring every centre."""

import numpy as np
import pytest

from sklearn_gpu import KMeans, Tensor, config_context
from sklearn_gpu.algorithms.kmeans.dataset import Dataset
from sklearn_gpu.algorithms.plan import Facts, Job
from sklearn_gpu.algorithms.plan.layout import codec_for_centres
from sklearn_gpu.algorithms.rows import Storage
from sklearn_gpu.kernels.blocks import labelling
from sklearn_gpu.kernels.blocks.forms import VNNI
from sklearn_gpu.kernels.blocks.look import Structure
from sklearn_gpu.runtime import resolve_device
from tests import hostile
from tests.blocks import BYTE_FORMS, AnyBlocks
from tests.plans import UNPRUNED, on_blocks, planned, recording
from tests.reference import squared_distances
from tests.tools import assert_equal, launches, outcome_of, random, variant

pytestmark = [
    pytest.mark.skipif(not BYTE_FORMS, reason="It needs an x86 CPU with AVX2."),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
FASTEST = next(iter(BYTE_FORMS.values()), None)


def check(X, init, codecs, weights=None, max_iter=15):
    def fit(planner):
        model = planned(KMeans, planner)(len(init), init=init, max_iter=max_iter, tol=0)
        return outcome_of(model.fit(X, sample_weight=weights))

    expected = fit(UNPRUNED)
    for codec in codecs:
        with launches() as seen:
            assert_equal(fit(on_blocks(codec)), expected)
        assert "label_blocks" in [name for name, _, _ in seen]
    return seen


@pytest.mark.parametrize("form", BYTE_FORMS.values(), ids=BYTE_FORMS)
@pytest.mark.parametrize("name", hostile.NAMES + hostile.MISLEADING)
def test_misleading_rows(form, name):
    layouts = (0, 1), (0, 9), (16, 1), (32, 20)
    for dtype in hostile.DTYPES if form is FASTEST else ["float32"]:
        X, elsewhere = hostile.make_with_queries(name, 900, 5, 70, dtype)
        check(
            X, np.r_[X[:25], elsewhere], [AnyBlocks(form, *each, refines=False) for each in layouts]
        )


@pytest.mark.parametrize("seed", range(8))
def test_slow_convergence_with_any_shape(seed):
    """Few dimensions make centres creep, so what rows remember goes stale."""
    rng = np.random.default_rng(seed)
    n_rows, n_features, k = (int(rng.integers(*ends)) for ends in [(700, 4000), (17, 90), (1, 600)])
    X = random((n_rows, 3), "f4", seed) @ random((3, n_features), "f4", seed + 50)
    X[rng.random(n_rows) < 0.2] = X[0]
    codec = AnyBlocks(FASTEST, 16, int(rng.choice([1, 7])), seed % 2 == 0, False, careless=seed > 3)
    check(X, X[np.argsort(X[:, 0])[:k]], [codec], rng.random(n_rows) if seed % 3 else None, 60)


def test_ties_go_to_the_lower_label():
    X = np.random.default_rng(0).integers(2, size=(2000, 20)).astype("f4")
    check(X, X[:1000], [AnyBlocks(FASTEST, refines=False)], max_iter=4)


@pytest.mark.parametrize("form", BYTE_FORMS.values(), ids=BYTE_FORMS)
@pytest.mark.parametrize(("head", "n_blocks", "k"), [(0, 1, 600), (16, 7, 70)])
@pytest.mark.parametrize("n_values", [2, 1000], ids=["ties", "distinct"])
def test_resting_centres_win_the_rows_that_moving_ones_leave(form, head, n_blocks, k, n_values):
    rng = np.random.default_rng(0)
    X, centres = (rng.integers(n_values, size=(n, 20)).astype("f4") for n in (1500, k))
    codec, device = AnyBlocks(form, head, n_blocks, refines=False), resolve_device()
    data = Dataset(X, None, device, on_blocks(codec), k=k, n_passes=1)
    rows = data.packed(data.plan(k))[0].kept[0].codes[codec]
    run = labelling.BlockLabelling(rows, k, 0, data.budget)
    labels, n_changed = (Tensor.from_numpy(np.zeros(n, "i4")) for n in (len(X), 1))
    for share in (1, 0.5, 0.1, 0.1, 0, 0.9, 0.02, 0.7, 0.3):
        moving = np.flatnonzero(rng.random(k) < share)
        for _ in range(2):  # On a lattice, two steps may leave a distance as it was.
            centres[moving, rng.integers(20, size=len(moving))] = rng.integers(n_values)
        run.assign(Tensor.from_numpy(centres), labels, n_changed)
        assert_equal(labels.numpy(), squared_distances(X, centres).argmin(axis=1).astype("i4"))


def test_a_long_pass_is_cut_into_launches(monkeypatch):
    monkeypatch.setattr(labelling, "LAUNCH_NANOSECONDS", 2e4)
    X = random((3000, 30), "f4")
    with config_context(n_threads=1):
        seen = check(X, X[:40], [AnyBlocks(FASTEST, refines=False)], max_iter=1)
    assert [name for name, _, _ in seen].count("label_blocks") > 3


def test_wide_rows_with_few_axes_take_blocks_unasked():
    X = random((20_000, 30), "f4") @ random((30, 900), "f4", 1)
    planner, plans = recording()
    models = [
        planned(KMeans, each)(256, init=X[:256], max_iter=10).fit(X) for each in (planner, UNPRUNED)
    ]
    assert [(plan.route, plan.codecs[1].head > 0) for plan in plans] == [("blocks", True)]
    assert_equal(*map(outcome_of, models))


@pytest.mark.parametrize(
    ("name", "takes_blocks"), [("Intel(R) Xeon(R)", True), ("AMD EPYC", False)]
)
def test_blocks_pay_sooner_where_int16_is_slower(name, takes_blocks):
    job = Job("kmeans", Storage(60_000, 784), k=256)
    facts = Facts(
        0, structure=Structure(is_clustered=True, survival=((32, 0.007),)), byte_form=VNNI
    )
    assert bool(codec_for_centres(job, variant(name=name), facts)) == takes_blocks
