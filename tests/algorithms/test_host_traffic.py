"""On a GPU, the loops of k-means don't go through the host. A CPU runs them in the tiled form."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpu import (
    KMeans,
    SphericalKMeans,
    Tensor,
    batched_kmeans,
    config_context,
    kmeans_plusplus,
)
from sklearn_gpu.algorithms.kmeans.clustering import Clustering, is_same_clustering
from sklearn_gpu.algorithms.kmeans.dataset import Dataset
from sklearn_gpu.algorithms.kmeans.fit import best_of
from sklearn_gpu.algorithms.kmeans.sphere import on_sphere
from sklearn_gpu.algorithms.kmeans.weights import Weights
from sklearn_gpu.estimators import batched
from sklearn_gpu.kernels.kmeans.distinct import labels_disagree
from sklearn_gpu.kernels.kmeans.sphere import find_scalings, put_on_sphere
from sklearn_gpu.kernels.no_float64.distance import unit_rows
from sklearn_gpu.kernels.screen.frame import Frame
from tests import hostile
from tests.conftest import FORMS
from tests.plans import BATCHED, IN_TURN, PRUNED, packed_rows, planned
from tests.reference import assert_exact_clustering, assert_same
from tests.tools import random, variant
from tests.waits import idle_waits, traffic, waits_of

PLANNERS = {"tuned": IN_TURN, "batched": BATCHED}

pytestmark = pytest.mark.usefixtures("in_turn")


@pytest.fixture(params=[form for form in FORMS if form != "vector"])
def X(request):
    with config_context(device=FORMS[request.param]):
        yield Tensor.from_numpy(random((3000, 9)))


def test_an_iteration_moves_24_bytes(X):
    def moved(n_iterations):
        before = traffic()
        model = KMeans(20, init=X[:20], max_iter=n_iterations, tol=0).fit(X)
        assert model.n_iter_ == n_iterations
        return traffic() - before

    assert (moved(12) - moved(2)).tolist() == [0, 10 * 24]


@pytest.mark.parametrize("tol", [0, 1e-9])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("place", [np.asarray, Tensor.from_numpy], ids=["host", "device"])
def test_the_device_has_work_whenever_the_host_waits(X, monkeypatch, tol, weighted, place):
    model = KMeans(20, init=place(X[:20].numpy().copy()), max_iter=4, tol=tol)
    weights = 1 + np.arange(len(X)) % 3 if weighted else None
    log = waits_of(lambda: model.fit(X, sample_weight=weights), X.device.queue, monkeypatch)
    until_inertia = log[: len(log) - log[::-1].index("own_distances")]
    waits = [behind for behind in until_inertia if isinstance(behind, list)]
    # The rows' verdict, four outcomes, and perhaps two verdicts and the variance.
    assert len(waits) == 1 + weighted + (place is not np.asarray) + (tol > 0) + 4
    assert all("pack" in behind for behind in waits)
    assert model._tol == pytest.approx(tol * X.numpy().var(0, "f8").mean(), rel=1e-9, abs=0)


@pytest.mark.parametrize("init", ["k-means++", "random", "host", "device"])
@pytest.mark.parametrize("kind", ["tuned", "sphere", "batched", "from the host", "in slices"])
@pytest.mark.parametrize("weighted", [False, True])
def test_no_set_up_leaves_the_device_idle(X, monkeypatch, init, kind, weighted):
    rows, planner = X, BATCHED if kind == "batched" else IN_TURN
    if kind == "from the host":
        monkeypatch.setattr(X.device.queue, "borrow", lambda array: None)
        rows, planner = X.numpy().copy(), IN_TURN.revised(placing(piece_rows=2000))
    if kind == "in slices":
        planner = IN_TURN.revised(placing(slice_rows=1024))
    given = {"host": X[:20].numpy().copy(), "device": X[:20]}
    model = planned(SphericalKMeans if kind == "sphere" else KMeans, planner)(
        20, init=given.get(init, init), n_init=1, max_iter=9, random_state=0
    )
    weights = 1 + np.arange(len(X)) % 3 if weighted else None
    log = waits_of(lambda: model.fit(rows, sample_weight=weights), X.device.queue, monkeypatch)
    # Seeding rows in slices is led by the host, as that of streamed rows is.
    is_led = kind == "in slices" and init == "k-means++"
    assert (
        idle_waits(log, "total_inertia" if kind == "batched" else "own_distances") > 0
    ) == is_led


def placing(**fields):
    return lambda plan: plan._replace(
        rows=plan.rows._replace(**fields),
        seeding="streamed" if "slice_rows" in fields else plan.seeding,
    )


@pytest.mark.parametrize("init", ["k-means++", "random", "device"])
def test_a_batch_is_never_left_idle(X, monkeypatch, init):
    monkeypatch.setattr(batched, "PLANNER", BATCHED)
    stack = X.reshape((3, 1000, 9))
    init = Tensor.from_numpy(stack.numpy()[:, :20].copy()) if init == "device" else init
    log = waits_of(lambda: batched_kmeans(stack, 20, init=init), X.device.queue, monkeypatch)
    assert idle_waits(log, "total_inertia") == 0


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("n_distinct", [3000, 7])
@pytest.mark.parametrize("kind", ["tuned", "sphere", "bounds"])
def test_empty_clusters_are_filled_without_an_idle_wait(X, monkeypatch, kind, n_distinct):
    rows = X.numpy()[np.arange(len(X)) % n_distinct]
    init = np.repeat(rows[:2] + 0.25, 10, axis=0)
    cls = SphericalKMeans if kind == "sphere" else KMeans
    model = planned(cls, PRUNED if kind == "bounds" else IN_TURN)(20, init=init, max_iter=6, tol=0)
    log = waits_of(lambda: model.fit(Tensor.from_numpy(rows)), X.device.queue, monkeypatch)
    assert "choose_fillings" in log
    assert idle_waits(log, "mark_labels") == 0
    with config_context(device=variant(has_float64=False)):  # The host then fills them.
        expected = cls(20, init=init, max_iter=6, tol=0).fit(rows)
    assert_same(model.cluster_centers_.numpy(), expected.cluster_centers_)


@pytest.mark.parametrize("cls", [KMeans, SphericalKMeans])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_sparse_rows_are_fitted_without_an_idle_wait(X, monkeypatch, cls, weighted):
    rows = sparse.random_array((500, 4000), density=0.001, format="csr", random_state=0)
    assert np.diff(rows.indptr).min() == 0
    model = cls(
        8, init=rows[np.flatnonzero(rows.sum(1))[[0, 1, 2, 2, 2, 3, 4, 4]]].toarray(), max_iter=5
    )
    weights = Tensor.from_numpy(np.arange(500) % 3) if weighted else None
    log = waits_of(lambda: model.fit(rows, sample_weight=weights), X.device.queue, monkeypatch)
    assert {"choose_fillings", "list_means"} <= {name for name in log if isinstance(name, str)}
    assert idle_waits(log, "mark_labels") == 0


def test_bounds_are_kept_without_the_host(X):
    def moved(n_iterations):
        before = traffic()
        model = planned(KMeans, PRUNED)(20, init=X[:20], max_iter=n_iterations, tol=0).fit(X)
        assert model.n_iter_ == n_iterations
        return traffic() - before

    assert (moved(12) - moved(2)).tolist() == [0, 10 * 24]


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("weighted", [False, True])
def test_one_run_follows_another_without_an_idle_wait(X, monkeypatch, init, weighted):
    weights = np.arange(len(X)) % 3 if weighted else None
    model, expected = (
        planned(KMeans, planner)(6, init=init, n_init=4, max_iter=3, random_state=0)
        for planner in (IN_TURN, BATCHED)
    )
    log = waits_of(lambda: model.fit(X, sample_weight=weights), X.device.queue, monkeypatch)
    assert idle_waits(log, "pair_labels") == 0
    assert model.inertia_ == expected.fit(X, sample_weight=weights).inertia_


def test_one_problem_follows_another_without_an_idle_wait(X, monkeypatch):
    monkeypatch.setattr(batched, "PLANNER", IN_TURN)
    stack = X.reshape((3, 1000, 9))
    log = waits_of(lambda: batched_kmeans(stack, 5, max_iter=3), X.device.queue, monkeypatch)
    assert (log.count("mark_labels"), idle_waits(log, "mark_labels")) == (3, 0)


@pytest.mark.parametrize(
    ("labels", "last_weight", "wins"),
    [
        ([1, 1, 0, 0, 1], 1, False),
        ([1, 1, 0, 0, 0], 1, True),
        ([1, 1, 0, 0, 0], 0, False),
        ([0, 1, 0, 0, 0], 0, True),
    ],
)
def test_a_lower_inertia_wins_only_if_rows_with_weight_differ(
    every_form, labels, last_weight, wins
):
    weights = Weights(np.r_[1.0, 1, 1, 1, last_weight], 5, every_form)

    def run(labels, inertia):
        tensors = map(Tensor.from_numpy, (np.int32(labels), np.zeros((2, 1))))
        return Clustering.queued(*tensors, 1, lambda: inertia, weights)

    runs = run([0, 0, 1, 1, 0], 2), run(labels, 1), run([0, 1, 0, 1, 0], 3)
    assert best_of(iter(runs)) is runs[wins]


@pytest.mark.parametrize("seed", range(12))
def test_the_device_tells_a_relabelling_as_the_host_does(X, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(7, size=5000, dtype="i4")
    others = rng.permutation(9).astype("i4")[labels if seed % 4 else labels // 2]
    others[: seed % 2] = 8 - others[0] or 1
    kept = np.arange(5000) >= (seed % 3 > 0)
    weights = Tensor.from_numpy(kept * 1e-300)
    for pair in (labels, others), (others, labels):
        disagree = labels_disagree(*map(Tensor.from_numpy, pair), 9, weights).numpy()
        assert disagree != is_same_clustering(pair[0][kept], pair[1][kept], 9)


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("name", hostile.NAMES)
def test_the_device_finds_the_extent_and_the_scale(X, name, dtype):
    rows = Tensor.from_numpy(hostile.make(name, 4000, 9, dtype))
    at_once, deferred = (Dataset(rows, None, X.device, defers=each) for each in (False, True))
    assert (at_once.is_validated, deferred.is_validated) == (True, False)
    assert deferred.extent == at_once.extent
    one, other = packed_rows(at_once), packed_rows(deferred)
    assert (other.frame.known_scale, other.frame.scale) == (0, one.frame.scale)
    assert_same(one.norms.numpy()[:4000], other.norms.numpy()[:4000])


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random", "own", "callable"])
@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize(("value", "named"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("kind", ["tuned", "batched", "sphere"])
def test_bad_rows_are_refused_before_anything_else_shows(X, init, k, value, named, kind):
    cls = SphericalKMeans if kind == "sphere" else planned(KMeans, PLANNERS[kind])
    rows = X.numpy().copy()
    rows[:, 3] = value
    rows = Tensor.from_numpy(rows)
    init = {"own": rows[:k], "callable": lambda *_, **__: pytest.fail("It saw bad rows.")}.get(
        init, init
    )
    generator = np.random.RandomState(0)
    for n_clusters in (k, k + 1):  # The second doesn't suit the given centres.
        with pytest.raises(ValueError, match=f"Input X contains {named}"):
            (model := cls(n_clusters, init=init, random_state=generator)).fit(rows)
        assert not hasattr(model, "n_features_in_")
    assert generator.rand() == np.random.RandomState(0).rand()


def test_centres_beyond_the_frame_of_the_rows(X):
    init = np.r_[X[:5].numpy(), np.full((2, 9), 1e30, X.dtype)]
    assert_exact_clustering(KMeans(7, init=Tensor.from_numpy(init), max_iter=2).fit(X), X.numpy())


@pytest.mark.parametrize("n_rows", [1, 2, 255, 3000])
def test_the_device_finds_the_origin(X, n_rows):
    rows = X.numpy()[:n_rows].round()
    origin = Tensor.from_numpy(np.full(9, np.nan))
    Frame.among(Tensor.from_numpy(rows), 9.0, origin)
    sample = np.sort(rows[:: max(1, n_rows // 255)][:255], axis=0)
    assert origin.numpy().tolist() == sample[len(sample) // 2].tolist()


@pytest.mark.parametrize("n_zero", [0, 100, 255])
def test_the_device_finds_the_origin_of_the_unit_vectors(X, n_zero):
    rows = X.numpy()[:255] * (np.arange(255) >= n_zero)[:, None]
    scalings, origin = Tensor.empty((255, 2), "f8"), Tensor.from_numpy(np.full(9, np.nan))
    find_scalings(Tensor.from_numpy(rows), scalings)
    assert Frame.among(Tensor.from_numpy(rows), 9.0, origin, scalings).directions == 1
    units = np.sort(unit_rows(rows[n_zero % 255 :]), axis=0)
    assert origin.numpy().tolist() == units[len(units) // 2].tolist()
    assert np.count_nonzero(scalings.numpy()[:, 1] == 0) == n_zero


@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_the_device_puts_centres_on_the_sphere_as_the_host_does(every_form, dtype):
    centres = np.vstack([hostile.make(name, 20, 19, dtype) for name in hostile.NAMES])
    centres[3], centres[4] = 0, -0.0
    assert (
        put_on_sphere(Tensor.from_numpy(centres)).numpy().tobytes() == on_sphere(centres).tobytes()
    )


@pytest.mark.parametrize("cls", [KMeans, SphericalKMeans])
def test_the_candidates_of_parallel_seeding_stay_on_the_device(X, cls):
    wide = Tensor.from_numpy(random((3000, 400)))
    before = traffic()
    cls(200, init="k-means||", max_iter=1, random_state=0).fit(wide)
    assert (traffic() - before).max() < 200 * 400 * 4


def test_centres_on_the_device_are_checked_and_left_as_they_are(X):
    given = X[:20].numpy().copy()
    model = KMeans(20, init=(init := Tensor.from_numpy(given))).fit(X)
    assert_same(init.numpy(), given)
    assert_same(model.labels_.numpy(), KMeans(20, init=given).fit(X).labels_.numpy())
    with pytest.raises(ValueError, match="does not match the number of clusters"):
        KMeans(19, init=init).fit(X)
    with pytest.raises(ValueError, match="Expected 2D array"):
        KMeans(20, init=init[0]).fit(X)
    on_sphere = (SphericalKMeans(20, init=each, max_iter=2).fit(X) for each in (init, given))
    assert_same(*(each.labels_.numpy() for each in on_sphere))
    given[3, 3] = np.nan
    with pytest.raises(ValueError, match="init contains NaN"):
        KMeans(20, init=Tensor.from_numpy(given)).fit(X)


def test_seeding_does_not_wait_for_each_centre(X, monkeypatch):
    queue, calls = X.device.queue, []

    def counted(read):
        return lambda *arguments: calls.append(read) or read(*arguments)

    def n_reads(n_clusters):
        calls.clear()
        kmeans_plusplus(X, n_clusters, random_state=0)
        return len(calls)

    for name in ("read", "read_later"):
        monkeypatch.setattr(queue, name, counted(getattr(queue, name)))
    assert n_reads(40) == n_reads(4) > 0
