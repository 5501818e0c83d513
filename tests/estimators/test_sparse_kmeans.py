"""K-means on sparse rows has the bits of the same rows made dense, and costs what is stored."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import cluster, metrics

import sklearn_gpu
from sklearn_gpu import KMeans, MiniBatchKMeans, SphericalKMeans, config_context, kmeans_plusplus
from sklearn_gpu.algorithms.kmeans.minibatch import squared_shift
from sklearn_gpu.algorithms.plan import Planner, make_plan
from sklearn_gpu.algorithms.plan.sparse_kmeans import plan_sparse
from sklearn_gpu.kernels.sparse_kmeans import program
from tests import hostile, reference
from tests.plans import IN_TURN, planned, recording
from tests.tools import assert_equal, host_peak, launches, outcome_of, stat

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def texts(n_rows=600, n_features=1003, dtype="float64", seed=0):
    """Unit rows with a few common words and many rare ones, so that many share none. Some are 0."""
    rng = np.random.default_rng(seed)
    chances = rng.permutation(1 / np.arange(3, n_features + 3))
    chances[-2:] = chances.max()  # The leftover features of the dense order.
    X = rng.random((n_rows, n_features)) * (rng.random((n_rows, n_features)) < chances)
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    X[5::97] = 0
    return sparse.csr_array((X / np.where(lengths > 0, lengths, 1)).astype(dtype))


X = texts()
WEIGHTS = np.random.default_rng(1).random(X.shape[0]).round(1) * 3


def _sparse_however_small(job, budget, facts):
    is_sparse = "sparse" in (job.rows.layout, job.queries.layout)
    return (plan_sparse if is_sparse else make_plan)(job, budget, facts)


SPARSE = Planner(_sparse_however_small)


def both_ways(job, cls, rows, *arguments, planner=SPARSE, **parameters):
    """Do a job with a model on sparse rows and on dense ones, and return the first outcome."""
    planner, plans = recording(planner)
    found = job(planned(cls, planner)(*arguments, random_state=0, **parameters), rows)
    assert {plan.route for plan in plans} == {"sparse"}
    dense = planned(cls, IN_TURN)(*arguments, random_state=0, **parameters)
    assert_equal(found, job(dense, rows.toarray()))
    return found


def fitting(model, rows, weights=None):
    return *outcome_of(model.fit(rows, sample_weight=weights)), np.float64(model._tol)


def everything(model, rows):
    weights = WEIGHTS[: rows.shape[0]]
    found, others = fitting(model, rows, weights), rows[::-1] * 0.75
    score = np.float64(model.score(others, sample_weight=weights))
    return *found, model.predict(others), model.transform(others), score


@pytest.mark.parametrize("cls", [KMeans, SphericalKMeans, MiniBatchKMeans])
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_fits_and_queries_have_the_dense_bits(every_form, cls, dtype):
    both_ways(everything, cls, X.astype(dtype), 7, max_iter=6)


@pytest.mark.parametrize("seed", range(12))
def test_arbitrary_problems(seed):
    """Counts tie often. Weights are far apart, and the queries have the other dtype."""
    rng, cls = np.random.default_rng(seed), (KMeans, SphericalKMeans, MiniBatchKMeans)[seed % 3]
    shape, dtypes = rng.integers([40, 256], [400, 900]), rng.permutation(hostile.DTYPES)
    values = rng.integers(-1, 3, shape) if rng.random() < 0.5 else rng.lognormal(0, 3, shape)
    rows = sparse.csr_array(values * (rng.random(shape) < rng.uniform(0.002, 0.1)), dtype=dtypes[0])
    weights = 10 ** (rng.normal(size=shape[0]) * rng.choice([0, 1, 30]))

    def job(model, rows):
        found, others = fitting(model, rows, weights), rows[:30].astype(dtypes[1])
        return *found, model.predict(others), model.transform(others)

    both_ways(job, cls, rows, int(rng.integers(1, 30)), max_iter=8, tol=rng.choice([0, 1e-4, 1]))


def first_rows(rows, k, random_state):
    chosen = rows[10 : 10 + k]
    return (chosen.toarray() if sparse.issparse(chosen) else chosen) + np.eye(k, rows.shape[1])


@pytest.mark.parametrize("cls", [KMeans, SphericalKMeans])
@pytest.mark.parametrize(
    ("init", "k"),
    [("k-means++", 70), ("k-means||", 5), ("k-means||", 50), ("random", 17), (first_rows, 33)],
)
def test_every_init(cls, init, k):
    both_ways(fitting, cls, X, k, init=init, n_init=2, max_iter=4)


@pytest.mark.parametrize("n_trials", [None, 1, 20])
def test_the_seeds_are_the_dense_ones(n_trials):
    options = {"random_state": 0, "n_local_trials": n_trials, "sample_weight": WEIGHTS}
    with launches() as seen:
        found = kmeans_plusplus(X, 30, **options)
    assert "try_trials" in {name for name, *_ in seen}
    assert_equal(found, kmeans_plusplus(X.toarray(), 30, **options))


@pytest.mark.parametrize("cls", [KMeans, SphericalKMeans])
@pytest.mark.parametrize("name", hostile.NAMES)
def test_hostile_values(cls, name):
    for dtype in hostile.DTYPES:
        pattern = texts(200, 301)
        rows = hostile.make(name, 200, 301, dtype) * (pattern.toarray() != 0)
        rows[0, 0] = rows[0, 0] or np.finfo(dtype).tiny  # The sphere needs one direction.
        with np.errstate(all="ignore"):
            both_ways(everything, cls, sparse.csr_array(rows), 4, max_iter=3)


@pytest.mark.parametrize("cls", [KMeans, SphericalKMeans])
@pytest.mark.parametrize("n_distinct", [3, 600])
def test_empty_clusters_and_centres_in_unused_columns(every_form, cls, n_distinct):
    rows, init = X[np.arange(600) % n_distinct], np.random.default_rng(0).normal(size=(6, 1003))
    init[3] = init[1]
    both_ways(fitting, cls, rows, 6, init=init, max_iter=4)


def test_a_mean_without_direction_leaves_its_centre():
    rows = sparse.csr_array(([1.0, -1.0, 2.0], ([0, 1, 2], [9, 9, 20])), (3, 300))
    init = np.eye(300)[[30, 20]]
    assert_equal(both_ways(fitting, SphericalKMeans, rows, 2, init=init)[0], init)


@pytest.mark.parametrize("seed", range(6))
def test_long_runs_of_a_centre_add_as_if_term_by_term(every_form, seed):
    """Few bits make rounding tie often, and rows of every size meet every binade."""
    rng, shape = np.random.default_rng(seed), (3, 4005)
    centres = rng.integers(2 ** (4, 13, 27)[seed % 3], size=shape) * (rng.random(shape) < 0.8)
    centres = centres * 2.0 ** (rng.integers(0, (3, 30)[seed % 2], shape) - 540 * (seed == 5))
    rows = sparse.random(150, shape[1], 0.003, random_state=rng).toarray()
    rows *= centres.max() * 2.0 ** rng.integers(-25, 40, (150, 1))
    model = planned(KMeans, SPARSE)(3, max_iter=1).fit(np.eye(3, shape[1]))
    model.cluster_centers_ = centres
    with launches() as seen:
        distances = model.transform(sparse.csr_array(rows))
    assert "tabulate_leaps" in {name for name, *_ in seen}
    assert_equal(distances, np.sqrt(reference.squared_distances(rows, centres)))


@pytest.mark.parametrize("spread", [1e-7, 1e-12, 1e-16])
def test_centres_that_products_cannot_tell_apart(every_form, spread):
    rng, model = np.random.default_rng(0), planned(KMeans, SPARSE)(20, max_iter=1).fit(X)
    model.cluster_centers_ = rng.random(1003) * (1 + spread * rng.normal(size=(20, 1003))) / 20
    assert_equal(model.predict(X), reference.assign(X.toarray(), model.cluster_centers_)[0])


def test_an_iteration_sends_the_host_only_its_outcome(every_form):
    def traffic(max_iter):
        before = [stat("bytes_uploaded"), stat("bytes_downloaded")]
        model = KMeans(7, init=X[10:17].toarray(), max_iter=max_iter, tol=0).fit(X)
        assert model.n_iter_ == max_iter
        return np.array([stat("bytes_uploaded"), stat("bytes_downloaded")]) - before

    traffic(2)
    assert (traffic(4) - traffic(2)).tolist() == [0, 2 * 24]


def test_distances_to_many_dense_rows_in_little_memory():
    others = texts(300, seed=1).toarray()
    with config_context(memory_limit=2**22), launches() as seen:
        distances = sklearn_gpu.pairwise_distances(X, others, metric="cosine")
    assert [name for name, *_ in seen].count("tabulate_centres") > 1
    assert_equal(distances, sklearn_gpu.pairwise_distances(X.toarray(), others, metric="cosine"))


def test_a_shift_that_equals_the_tolerance_stops_both(capsys):
    def printed(model, rows):
        return np.float64(model.fit(rows).n_iter_), np.array(capsys.readouterr().out)

    n_iter, text = both_ways(printed, KMeans, X, 7, tol=500, verbose=1)
    shift, tol = map(float, str(text).split("center shift ")[1][:-2].split(" within tolerance "))
    steps = np.arange(-3, 4) * 2.0**-52
    stops = [both_ways(fitting, KMeans, X, 7, tol=500 * shift / tol * (1 + e))[3] for e in steps]
    assert stops[0] > stops[-1] == n_iter


def in_batches(model, rows):
    for first in range(0, 600, 150):
        model.partial_fit(rows[first : first + 150], sample_weight=WEIGHTS[first : first + 150])
    return model.cluster_centers_, model.labels_, np.float64(model.inertia_), model._counts


@pytest.mark.parametrize("job", [fitting, in_batches])
@pytest.mark.parametrize("options", [{"reassignment_ratio": 0.5}, {"tol": 20.0, "n_init": 2}])
def test_mini_batches(every_form, job, options):
    both_ways(job, MiniBatchKMeans, X, 9, batch_size=100, max_iter=3, **options)


@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_the_shift_of_a_mini_batch_has_the_dense_bits_and_takes_no_room(dtype):
    new, old = X[:200].astype(dtype), X[200:400].astype(dtype)
    gaps = new.toarray().astype("float64") - old.toarray()
    expected = squared_shift(new.toarray(), old.toarray())
    assert expected == pytest.approx(np.sum(gaps**2), rel=1e-13)
    for centres in (new, old):
        centres.resize((200, 2**16))
    with host_peak() as peak:
        assert squared_shift(new, old) == expected
        assert peak() < 2**22


@pytest.mark.parametrize("cls", [KMeans, SphericalKMeans, MiniBatchKMeans])
def test_rows_that_stream_give_the_same_bits(every_form, cls):
    rows = sparse.vstack([X[:, :333]] * 60, "csr")
    rows.data *= np.random.default_rng(0).random(rows.nnz)

    def job(planner):
        model = planned(cls, planner)(4, max_iter=1, random_state=0)
        return *fitting(model, rows), model.predict(rows), model.transform(rows)

    expected, (planner, plans) = job(IN_TURN), recording(SPARSE)
    with config_context(memory_limit=2**20):
        assert_equal(job(planner), expected)
    assert plans[0].route == "sparse" and not plans[0].rows.stays


@pytest.mark.parametrize(
    ("cls", "init"),
    [(KMeans, "k-means++"), (SphericalKMeans, "k-means||"), (MiniBatchKMeans, "random")],
)
def test_unused_hashed_features_change_nothing_and_take_no_room(cls, init):
    narrow = X[:, :1000]
    columns = np.arange(1000) // 8 * 8192 + np.arange(1000) % 8  # Each keeps its running sum.
    wide = sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (600, 2**20))
    expected = cls(2, init=init, n_init=1, max_iter=3, tol=0, random_state=0).fit(narrow)
    with host_peak() as peak, config_context(memory_limit=2**23):
        model = cls(2, init=init, n_init=1, max_iter=3, tol=0, random_state=0).fit(wide)
        assert peak() < 5 * model.cluster_centers_.nbytes
    assert_equal(model.cluster_centers_[:, columns], expected.cluster_centers_)
    assert np.count_nonzero(model.cluster_centers_) == np.count_nonzero(expected.cluster_centers_)
    assert_equal(outcome_of(model)[1:], outcome_of(expected)[1:])
    assert_equal(pickle.loads(pickle.dumps(model)).predict(wide), expected.labels_)


def test_large_buffers_are_zeroed_in_parts_between_which_ctrl_c_is_seen(monkeypatch):
    expected = fitting(KMeans(5, max_iter=3, random_state=0), X.toarray())
    sizes, zero = [], sklearn_gpu.Tensor._zero
    monkeypatch.setattr(program, "_ZEROED_BYTES", 5000)
    monkeypatch.setattr(sklearn_gpu.Tensor, "_zero", lambda t: sizes.append(t.nbytes) or zero(t))
    assert_equal(fitting(KMeans(5, max_iter=3, random_state=0), X), expected)
    assert max(sizes) == 5000


def with_long_indices(rows):
    rows = rows.copy()
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    return rows


def untidy(rows):
    """Each entry twice, in halves and backwards, and stored zeros."""
    entries = rows.tocoo()
    values = np.r_[entries.data / 2, entries.data / 2, np.zeros(50)]
    places = [np.r_[each, each, np.arange(50)][::-1] for each in (entries.row, entries.col)]
    return sparse.coo_array((values[::-1], places), rows.shape)


@pytest.mark.parametrize("form", [with_long_indices, untidy, sparse.csc_matrix, sparse.lil_array])
def test_any_form(form):
    both_ways(fitting, KMeans, form(X), 5, max_iter=3)


def test_rows_that_store_nothing():
    assert not both_ways(everything, KMeans, sparse.csr_array((50, 400)), 2)[0].any()


def test_the_plugin_serves_long_indices():
    expected = KMeans(5, random_state=0).fit(X.toarray())
    with sklearn_gpu.engine.enabled(force=True), launches() as seen:
        model = cluster.KMeans(5, random_state=0).fit(with_long_indices(X))
        assert_equal(model.predict(with_long_indices(X)), expected.labels_)
    assert "assign_rows" in {name for name, *_ in seen}
    assert_equal(outcome_of(model), outcome_of(expected))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_plugin_measures_rows_that_are_unsorted_and_repeated(metric):
    rows, others = X[:100, ::-1], X[:3].toarray()
    halves = np.repeat(rows.data / 2, 2), np.repeat(rows.indices, 2), 2 * rows.indptr
    with sklearn_gpu.engine.enabled(force=True), launches() as seen:
        found = metrics.pairwise_distances(sparse.csr_array(halves, rows.shape), others, metric)
    assert "find_keys" in {name for name, *_ in seen}
    assert_equal(found, sklearn_gpu.pairwise_distances(rows.toarray(), others, metric))


@pytest.mark.parametrize(
    ("n_features", "density", "route"),
    [(100, 0.02, "pairs"), (400, 0.3, "pairs"), (400, 0.01, "sparse")],
)
def test_only_narrow_or_full_rows_are_made_dense(n_features, density, route):
    planner, plans = recording(IN_TURN)
    rows = sparse.random(3000, n_features, density, "csr", random_state=np.random.default_rng(0))
    model = planned(KMeans, planner)(2, max_iter=1).fit(rows)
    model.predict(rows), model.transform(rows)
    assert [plan.route for plan in plans] == 3 * [route]


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "inf"), (1e151, "1e150")])
def test_unusable_values_are_refused(value, message):
    model, rows = KMeans(2, max_iter=1).fit(X), X.copy()
    rows.data[-1] = value
    for call in (KMeans(2).fit, SphericalKMeans(2).fit, model.predict, model.transform):
        with pytest.raises(ValueError, match=f"X .*{message}"):
            call(rows)


def test_a_column_past_the_last_is_refused():
    rows = X.copy()
    rows.indices[-1] = X.shape[1]
    with pytest.raises(ValueError, match="outside its 1003 columns"):
        KMeans(2).fit(rows)


def test_long_centres_on_the_sphere_label_as_their_directions():
    model = SphericalKMeans(5, max_iter=2, random_state=0).fit(X)
    model.cluster_centers_[1:] *= 2.0**498
    assert_equal((model.predict(X), model.predict(X.toarray())), (model.labels_, model.labels_))
