"""Lloyd's algorithm on a GPU's islands has the bits of scoring every centre."""

import dataclasses

import numpy as np
import pytest

from sklearn_gpu import KMeans, SphericalKMeans, Tensor, clear_caches, config_context
from sklearn_gpu.algorithms.kmeans.dataset import Dataset
from sklearn_gpu.algorithms.kmeans.lloyd import start_run
from sklearn_gpu.algorithms.plan import Planner
from sklearn_gpu.kernels import pacing
from sklearn_gpu.kernels.codecs import ISLANDS
from tests import hostile
from tests.algorithms.test_host_traffic import idle_waits, waits_of
from tests.conftest import FORMS
from tests.kernels.test_islands import with_rare_groups
from tests.plans import IN_TURN, UNPRUNED, forcing, on_blocks, planned, recording
from tests.reference import assert_exact_clustering, nearest
from tests.tools import assert_equal, launches, outcome_of, random

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
ON_ISLANDS = on_blocks(ISLANDS)


@pytest.fixture(autouse=True, params=[form for form in FORMS if form != "vector"])
def gpu(request):
    with config_context(device=FORMS[request.param]):
        yield FORMS[request.param]


def groups(n_rows, n_features, n_groups, spread=1e-4, seed=0):
    places = random((n_groups, n_features), "f4", seed + 100)
    own = np.random.default_rng(seed).integers(n_groups, size=n_rows)
    return places[own] + np.float32(spread) * random((n_rows, n_features), "f4", seed)


def check(X, init, cls=KMeans, weights=None, max_iter=3):
    def fit(planner):
        model = planned(cls, planner)(len(init), init=init, max_iter=max_iter, tol=0)
        return outcome_of(model.fit(X, sample_weight=weights))

    with launches() as seen:
        found = fit(ON_ISLANDS)
    assert_equal(found, fit(UNPRUNED))
    names = [name for name, _, _ in seen]
    assert "label_blocks" in names
    return names


def assert_labels(X, centres, device):
    run = start_run(Dataset(X, None, device, ON_ISLANDS), centres)
    assert run.assign_to(centres) == len(X)
    assert_equal(run.labels.numpy(), nearest(X, centres, 1)[1][:, 0].astype("i4"))
    assert run.assign_to(centres) == 0
    return run.nearest._labelling._listed[1].numpy()


@pytest.mark.parametrize("name", hostile.NAMES + hostile.MISLEADING)
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_misleading_rows(gpu, name, dtype):
    X, elsewhere = hostile.make_with_queries(name, 1300, 5, 19, dtype)
    assert_labels(X, np.r_[X[:25], elsewhere], gpu)


@pytest.mark.parametrize("seed", range(6))
def test_fits_of_any_shape(gpu, seed):
    rng = np.random.default_rng(seed)
    ranges = (2000, 5000), (1, 90), (1, 300), (1, 9)
    n_rows, n_features, k, n_groups = (int(rng.integers(*ends)) for ends in ranges)
    X = groups(n_rows, n_features, n_groups, 10 ** rng.uniform(-3, 0), seed)
    init = X[:k].copy()
    X[rng.random(n_rows) < 0.2] = X[0]
    # With few multiprocessors, a task has several panels, and a work-group several tasks.
    with config_context(device=dataclasses.replace(gpu, compute_units=1) if seed % 2 else gpu):
        check(X, init, weights=rng.random(n_rows) if seed % 3 else None)


def test_on_the_sphere_with_rows_of_zeros():
    X = groups(2000, 12, 4, 1e-2) * np.float32(2) ** (np.arange(2000, dtype="f4") % 9)[:, None]
    init = X[:30].copy()
    X[5::7] = 0
    check(X, init, SphericalKMeans)


def test_a_block_scores_only_the_centres_near_it(gpu):
    X = groups(4000, 30, 5)
    n_rivals = assert_labels(X, X[:100], gpu)[1:]
    assert (len(n_rivals), n_rivals.sum()) == (5, 100)


def test_a_centre_wins_only_the_rim_of_a_block(gpu):
    """It is almost a diameter farther from the block's own centre than the nearest one is."""
    line = np.r_[np.zeros(40), np.linspace(-1, 1, 900)] + 1e-9 * random(940, "f8")
    X = np.r_[line, line + 1000][:, None]
    for side in (-1, 1):
        assert_labels(X, side * np.array([[-50.0], [51.99], [1000 * side]]), gpu)


@pytest.mark.parametrize("distance", 2.0 ** np.r_[-4:8, 30])
def test_centres_at_the_edge_of_a_blocks_frame(gpu, distance):
    """One centre is in range and the other may not be, yet each wins some rows."""
    X = np.r_[2.0**-40 * random((600, 2), "f8"), 1e12 + random((600, 2), "f8")]
    assert_labels(X, np.array([[distance, 0], [0, -distance * (1 - 2.0**-45)], [1e12, 1e12]]), gpu)


def test_ties_go_to_the_lower_label(gpu):
    X = np.random.default_rng(0).integers(2, size=(1500, 10)).astype("f4")
    X[::2] += 1000
    assert_labels(X, np.r_[X[:150], X[:2].repeat(300, axis=0)], gpu)


def test_blocks_take_turns_in_little_memory(set_slice_bytes):
    set_slice_bytes(2**17)
    X = groups(3000, 8, 7, 1e-2)
    assert check(X, X[:500], max_iter=1).count("list_rivals") > 2


def test_a_long_pass_is_cut_into_launches(monkeypatch):
    monkeypatch.setattr(pacing, "LAUNCH_NANOSECONDS", 10)
    X = groups(1500, 9, 3)
    assert check(X, X[:40], max_iter=1).count("label_blocks") > 4


def impatient(job, budget, facts):
    """Each wasted pair counts as a thousand, as if the rows were that many more."""
    plan = IN_TURN.decide(job, budget, facts._replace(n_wasted=1000 * facts.n_wasted))
    return plan._replace(most_wasted=plan.most_wasted / 1000)


def with_bounds(plan):
    return plan._replace(route="gathered") if plan.route == "pairs" and plan.job.n_passes else plan


@pytest.mark.parametrize(
    ("spread", "limit", "routes"),
    [
        (1e-5, "auto", ["pairs", "islands"]),
        (1e-5, "auto", ["gathered", "islands"]),
        (1e-5, 2**23, ["pairs", "islands"]),
        (1e-5, 2**20, ["pairs"]),
        (1, "auto", ["pairs"]),
    ],
)
def test_a_fit_takes_islands_once_it_has_measured_many_pairs(spread, limit, routes):
    X = groups(4096, 16, 3, spread)
    planner = Planner(impatient)
    planner, plans = recording(planner.revised(with_bounds) if "gathered" in routes else planner)
    options = {"init": "random", "n_init": 2, "max_iter": 6, "tol": 0, "random_state": 0}
    clear_caches()
    with config_context(memory_limit=limit):
        models = [planned(KMeans, each)(40, **options).fit(X) for each in (planner, UNPRUNED)]
    assert [*dict.fromkeys(plan.route for plan in plans)] == routes
    assert_equal(*map(outcome_of, models))
    assert_exact_clustering(models[0], X)


@pytest.mark.parametrize("kind", ["distinct", "copies", "rare groups", "sphere"])
def test_making_islands_leaves_the_device_no_idle_wait(gpu, monkeypatch, kind):
    X = groups(4096, 16, 3, 1e-5)
    init = X[-40:].copy()
    if kind == "copies":
        X[1::3] = X[:-1:3]
    if kind == "rare groups":
        X = with_rare_groups(X)
    cls, rows = SphericalKMeans if kind == "sphere" else KMeans, Tensor.from_numpy(X)
    model, plain = (
        planned(cls, planner)(40, init=init, max_iter=5, tol=0)
        for planner in (Planner(impatient), UNPRUNED)
    )
    log = waits_of(lambda: model.fit(rows), gpu.queue, monkeypatch)
    assert idle_waits(log, "own_distances") == 0
    making = log[log.index("hash_rows") : log.index("label_blocks")]
    (behind,) = (entry for entry in making if isinstance(entry, list))
    assert {"measure_radii", "pack_rows"} <= set(behind)
    assert any(
        isinstance(entry, list) and "pack" in entry for entry in log[: log.index("hash_rows")]
    )
    assert_equal(outcome_of(model), outcome_of(plain.fit(rows)))


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("n_features", [9, 40])
def test_copies_of_a_centre_are_not_measured(gpu, dtype, n_features):
    X = random((900, n_features), dtype)
    centres = np.r_[X[:20], X[3:9].repeat(50, axis=0), X[20:30]]
    centres[-1, :-1] = centres[0, :-1]  # It isn't a copy.
    measured = []
    for hides in (False, True):
        run = start_run(Dataset(X, None, gpu, forcing("kmeans", hides_copies=hides)), centres)
        run.assign_to(centres)
        assert (run.labels.numpy() == nearest(X, centres, 1)[1][:, 0]).all()
        measured.append(run._n_measured.numpy()[0])
    assert measured[1] < measured[0] / 10
