"""A GPU checks, scales and draws by the weights itself. A CPU runs that in the tiled form."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import cluster

from sklearn_gpu import KMeans, SphericalKMeans, Tensor, batched_kmeans, config_context
from sklearn_gpu.algorithms.kmeans.weights import GivenWeights, Weights, rescaled, unequal_extent
from sklearn_gpu.estimators import batched
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.kernels.kmeans.weights import draw_first
from sklearn_gpu.kernels.no_float64.draws import draw_rows
from tests.conftest import FORMS
from tests.plans import BATCHED, IN_TURN, planned
from tests.reference import assert_same
from tests.tools import random, strided, variant
from tests.waits import idle_waits, traffic, waits_of

N_ROWS = 3000
KINDS = {
    "tuned": planned(KMeans, IN_TURN),
    "batched": planned(KMeans, BATCHED),
    "sphere": SphericalKMeans,
}
PLACES = pytest.mark.parametrize("place", [np.asarray, Tensor.from_numpy], ids=["host", "device"])
BAD = {
    "NaN": ({5: np.inf, 2999: np.nan, 7: -1}, "sample_weight contains NaN"),
    "infinite": ({2999: -np.inf}, "sample_weight contains infinity"),
    "negative": ({1500: -5e-324}, "Negative values"),
    "zero": ({...: -0.0}, "at least one non-zero"),
    "far apart": ({0: 1e300, 2999: 1e-101}, "within 1e400"),
}


@pytest.fixture(params=[form for form in FORMS if form != "vector"])
def gpu(request):
    with config_context(device=FORMS[request.param]):
        yield FORMS[request.param]


def some_weights(name, n_rows=N_ROWS, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "counts": np.r_[1.0, rng.integers(4, size=n_rows - 1)],
        "equal": np.full(n_rows, 0.3),
        "one": np.where(np.arange(n_rows) == n_rows - 1, 2.5, -0.0),
        "wide": 10 ** rng.uniform(-199.9, 199.9, n_rows),
        "huge": rng.uniform(1, 17, n_rows) * 1e307,
        "subnormal": rng.integers(1, 99, n_rows) * 5e-324,
    }[name]


NAMES = pytest.mark.parametrize("name", ["counts", "equal", "one", "wide", "huge", "subnormal"])


def bad_weights(name):
    weights = np.ones(N_ROWS)
    for where, value in BAD[name][0].items():
        weights[where] = value
    return weights


def rows_with_zeros():
    return random((N_ROWS, 9)) * (np.arange(N_ROWS) % 50 < 49)[:, None]


@NAMES
@pytest.mark.parametrize("n_rows", [1, 257, 40_000])
def test_the_device_measures_and_scales_as_the_host_does(gpu, name, n_rows):
    given = some_weights(name, n_rows)
    weights = Weights(GivenWeights(Tensor.from_numpy(given), lambda: given), n_rows, gpu)
    weights.measure()
    assert weights.extent == unequal_extent(given)
    for top in (400, 0, -30):
        with np.errstate(under="ignore"):
            assert_same(weights.scaled(top).numpy(), rescaled(given, top))


@pytest.mark.parametrize("name", ["counts", "one", "wide"])
@pytest.mark.parametrize("n_rows", [1, 256, 257, 70_000])
def test_the_first_row_is_drawn_as_on_the_host(every_form, name, n_rows):
    weights = some_weights(name, n_rows)
    uniforms = np.r_[2.0**-54, 1 - 2.0**-53, [np.random.RandomState(i).rand() for i in range(6)]]
    on_device, budget = Tensor.from_numpy(weights), Budget.of(every_form)
    drawn = [draw_first(on_device, uniform, budget).numpy().item() for uniform in uniforms]
    assert drawn == draw_rows(weights, uniforms).tolist()
    assert weights[drawn].all()
    chances = weights / weights.sum()
    assert drawn[2:] == [np.random.RandomState(i).choice(n_rows, p=chances) for i in range(6)]


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@NAMES
@pytest.mark.parametrize("kind", KINDS)
def test_fits_have_the_bits_of_the_hosts_arithmetic(gpu, kind, name):
    X, weights = (
        rows_with_zeros(),
        some_weights(name)[::-1] if kind == "sphere" else some_weights(name),
    )
    parameters = {"n_clusters": 5, "n_init": 2, "max_iter": 4, "random_state": 1}
    with config_context(device=variant(has_float64=False)):
        expected = (SphericalKMeans if kind == "sphere" else KMeans)(**parameters)
        expected.fit(X, sample_weight=weights)
    for given in (weights, strided(weights)):
        model = KINDS[kind](**parameters).fit(X, sample_weight=given)
        assert_same(model.cluster_centers_, expected.cluster_centers_)
        assert model.inertia_ == expected.inertia_


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float16", "float32"])
@PLACES
@pytest.mark.parametrize("kind", ["tuned", "batched"])
def test_weights_of_any_dtype_give_stock_labels(gpu, kind, place, dtype):
    X, weights = random((300, 4), "float64"), some_weights("counts", 300).astype(dtype)
    model = KINDS[kind](4, random_state=0).fit(X, sample_weight=place(weights))
    expected = cluster.KMeans(4, random_state=0).fit(X, sample_weight=weights.astype("f8"))
    assert_same(model.labels_, expected.labels_)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)


@pytest.mark.parametrize("init", ["k-means++", "given", "repeated"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "place", [None, np.asarray, Tensor.from_numpy], ids=["none", "host", "device"]
)
def test_weights_are_uploaded_once_and_never_fetched(gpu, monkeypatch, place, kind, init):
    X = Tensor.from_numpy(rows_with_zeros())
    init = {"given": X[:20], "repeated": X.numpy()[np.arange(20) % 3]}.get(init, init)
    model = KINDS[kind](20, init=init, n_init=1, max_iter=9, random_state=0)
    weights = place and place(some_weights("counts"))
    before = traffic()
    log = waits_of(lambda: model.fit(X, sample_weight=weights), gpu.queue, monkeypatch)
    assert idle_waits(log, "total_inertia" if kind == "batched" else "own_distances") == 0
    assert (traffic() - before - [8 * N_ROWS * (place is np.asarray), 0]).max() < N_ROWS


@pytest.mark.parametrize("shape", [(3, 1000), (1000,)])
@pytest.mark.parametrize("planner", [BATCHED, IN_TURN], ids=["together", "in turn"])
def test_nor_are_those_of_many_problems(gpu, monkeypatch, planner, shape):
    monkeypatch.setattr(batched, "PLANNER", planner)
    X, weights = random((3, 1000, 9)), some_weights("counts", np.prod(shape)).reshape(shape)
    stack, given, found = Tensor.from_numpy(X), Tensor.from_numpy(weights), []

    def fit():
        found.extend(batched_kmeans(stack, 5, sample_weight=given, max_iter=9, random_state=0))

    before = traffic()
    log = waits_of(fit, gpu.queue, monkeypatch)
    assert (traffic() - before).max() < 2000
    assert idle_waits(log, "total_inertia" if planner is BATCHED else "mark_labels") == 0
    for rows, own, centres in zip(
        X, np.broadcast_to(weights, (3, 1000)), found[0].numpy(), strict=True
    ):
        model = KMeans(5, max_iter=9, random_state=0).fit(rows, sample_weight=own.tolist())
        assert_same(centres, model.cluster_centers_)


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random", "given", "callable"])
@pytest.mark.parametrize("name", BAD)
@pytest.mark.parametrize("kind", [*KINDS, "sparse"])
@PLACES
def test_bad_weights_are_refused_first_and_cost_no_draw(gpu, place, kind, name, init):
    X, generator = random((N_ROWS, 9)), np.random.RandomState(0)
    init = {"given": X[:5].copy(), "callable": lambda *_, **__: pytest.fail("It was called.")}.get(
        init, init
    )
    model = KINDS.get(kind, KMeans)(5, init=init, random_state=generator)
    for value in (1, np.nan):
        X[7, 7] = value
        rows = sparse.hstack([X, sparse.csr_array((N_ROWS, 9000))]) if kind == "sparse" else X
        with pytest.raises(ValueError, match=BAD[name][1]):
            model.fit(rows, sample_weight=place(bad_weights(name)))
    assert not hasattr(model, "n_features_in_")
    assert generator.rand() == np.random.RandomState(0).rand()


@pytest.mark.parametrize("name", BAD)
@pytest.mark.parametrize("planner", [BATCHED, IN_TURN], ids=["together", "in turn"])
@PLACES
def test_the_problem_with_bad_weights_is_named(gpu, monkeypatch, place, planner, name):
    monkeypatch.setattr(batched, "PLANNER", planner)
    weights = np.array([np.ones(N_ROWS), bad_weights(name), np.ones(N_ROWS)])
    given = {"sample_weight": place(weights), "random_state": np.random.RandomState(0)}
    with pytest.raises(ValueError, match=f"problem 1: .*{BAD[name][1]}"):
        batched_kmeans(random((3, N_ROWS, 2)), 3, **given)
    assert given["random_state"].rand() == np.random.RandomState(0).rand()


@pytest.mark.parametrize("shape", [(N_ROWS - 1,), (N_ROWS, 1), (1,)])
def test_weights_of_another_shape_are_refused(gpu, shape):
    with pytest.raises(ValueError, match=r"sample_weight\.shape|must be 1D"):
        KMeans(2).fit(random((N_ROWS, 2)), sample_weight=Tensor.from_numpy(np.ones(shape)))


@PLACES
def test_the_sphere_needs_a_row_with_both_weight_and_direction(gpu, place):
    X = rows_with_zeros()
    with pytest.raises(ValueError, match="Every row that has weight is zero"):
        SphericalKMeans(2).fit(X, sample_weight=place(1.0 * ~X.any(axis=1)))
