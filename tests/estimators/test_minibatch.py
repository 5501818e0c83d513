"""MiniBatchKMeans takes scikit-learn's steps, and labels exactly."""

import pickle

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn import cluster
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.fixes import parse_version

from sklearn_gpu import MiniBatchKMeans, Tensor, config_context, engine
from sklearn_gpu.algorithms.kmeans.minibatch import BatchDraws
from sklearn_gpu.algorithms.plan import PLANNER
from tests import hostile
from tests.plans import forcing, planned
from tests.reference import assert_exact_clustering, assert_same
from tests.tools import assert_equal, launches, outcome_of, variant

X = hostile.make("gaussian", 900, 5)
WEIGHTS = np.arange(len(X)) % 4 / 2


def assert_like_stock(ours, theirs):
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    np.testing.assert_allclose(ours.inertia_, theirs.inertia_, rtol=1e-10)
    assert ours.n_steps_ == theirs.n_steps_
    if theirs.compute_labels:
        assert_same(ours.labels_, theirs.labels_)


@pytest.mark.skipif(
    parse_version(sklearn.__version__) < parse_version("1.9"), reason="it may draw other batches"
)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"init": "random", "n_init": 3},
        {"init": X[:7] * 9},
        {"tol": 1e-2, "max_no_improvement": None},
        {"reassignment_ratio": 0.5, "init_size": 50},
        {"compute_labels": False, "max_iter": 2},
    ],
    ids=lambda parameters: ",".join(parameters),
)
def test_a_seed_gives_stocks_fit(parameters, weights):
    ours, theirs = (
        cls(7, batch_size=100, random_state=0, **parameters).fit(X, sample_weight=weights)
        for cls in (MiniBatchKMeans, cluster.MiniBatchKMeans)
    )
    assert_like_stock(ours, theirs)
    assert ours.n_iter_ == theirs.n_iter_


@pytest.mark.parametrize(("max_iter", "inertia"), [(1, 40), (3, 0)])
def test_without_labels_the_inertia_is_estimated_even_if_that_gives_zero(max_iter, inertia):
    model = MiniBatchKMeans(1, init=[[1]], max_iter=max_iter, compute_labels=False)
    assert model.fit(np.zeros((40, 1))).inertia_ == inertia  # Only the first step has any.


def test_partial_fits_match_stock_across_a_pickle():
    ours, theirs = (cls(7, random_state=0) for cls in (MiniBatchKMeans, cluster.MiniBatchKMeans))
    for batch, weights in zip(np.split(X, 6), np.split(WEIGHTS, 6), strict=True):
        ours = pickle.loads(pickle.dumps(ours.partial_fit(batch, sample_weight=weights)))
        assert_like_stock(ours, theirs.partial_fit(batch, sample_weight=weights))


@pytest.mark.usefixtures("every_form")
@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("name", ["offset", "outliers", "huge", "tiny", "duplicates", "zeros"])
def test_labels_and_inertia_are_exact(name, dtype):
    rows = hostile.make(name, 500, 9, dtype)
    model = MiniBatchKMeans(5, batch_size=128, max_iter=2, random_state=0).fit(rows)
    assert model.cluster_centers_.dtype == dtype
    assert_exact_clustering(model, rows)


@pytest.mark.parametrize("convert", [sparse.csr_array, Tensor.from_numpy])
def test_every_kind_of_input_gives_the_same_bits(convert):
    def answers(rows):
        model = MiniBatchKMeans(7, batch_size=100, random_state=0).fit(rows).partial_fit(rows)
        return tuple(map(np.asarray, (model.cluster_centers_, model.labels_, model.predict(rows))))

    assert_same(answers(convert(X)), answers(X))


def test_a_device_without_float64_gives_the_same_bits():
    expected = MiniBatchKMeans(7, batch_size=100, random_state=0).fit(X)
    with config_context(device=variant(has_float64=False)):
        found = MiniBatchKMeans(7, batch_size=100, random_state=0).fit(X)
    assert_same(found.cluster_centers_, expected.cluster_centers_)
    assert found.inertia_ == expected.inertia_


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"reassignment_ratio": 0.4, "max_no_improvement": None, "max_iter": 3},
        {"tol": 1e-3, "max_no_improvement": None},
        {"batch_size": 1500, "n_clusters": 40, "max_iter": 4},
        {"init": X[:7] * 1e6},
    ],
    ids=lambda parameters: ",".join(parameters),
)
@pytest.mark.parametrize("weighted", [False, True])
def test_steps_taken_ahead_have_the_bits_of_the_hosts(every_form, parameters, weighted, capsys):
    rows = np.tile(X, (3, 1)).astype("f4" if weighted else "f8")

    def outcome(planner):
        generator = np.random.RandomState(0)
        given = {"n_clusters": 7, "batch_size": 50, "verbose": 1, "random_state": generator}
        with launches() as seen:
            model = planned(MiniBatchKMeans, planner)(**given | parameters)
            model.fit(rows, sample_weight=np.tile(WEIGHTS, 3) if weighted else None)
        assert ("absorb" in [name for name, _, _ in seen]) == (planner is PLANNER)
        state = model._counts, model.n_steps_, model._ewa_inertia, generator.rand()
        return *outcome_of(model), *state, capsys.readouterr().out

    assert_equal(outcome(PLANNER), outcome(forcing("minibatch", n_at_once=0)))


def test_there_are_many_steps_for_each_wait(every_form, monkeypatch):
    reads, read = [], every_form.queue.read
    monkeypatch.setattr(every_form.queue, "read", lambda *given: reads.append(read(*given)))
    model = MiniBatchKMeans(3, batch_size=20, max_iter=20, max_no_improvement=None, random_state=0)
    assert model.fit(X).n_steps_ > 10 * len(reads)


@pytest.mark.parametrize("n_rows", [1, 7, 3_000_000])
def test_batches_are_drawn_as_numpy_would(n_rows):
    found = BatchDraws(n_rows, None, 5000, np.random.RandomState(0)).draw(2)
    chances = np.full(n_rows, 1 / n_rows)
    assert_equal(found, np.random.RandomState(0).choice(n_rows, (2, 5000), p=chances))


def test_the_plugin_serves_fits_and_steps_that_stock_can_go_on_from():
    rows, given = X.astype("f4"), {"n_clusters": 7, "batch_size": 100, "random_state": 0}
    ours = MiniBatchKMeans(**given).fit(rows).partial_fit(rows[:200])
    engine.report(clear=True)
    with engine.enabled(force=True, strict=True, verify=True):
        served = cluster.MiniBatchKMeans(**given).fit(rows).partial_fit(rows[:200])
    operations = [call.operation for call in engine.report(clear=True).calls]
    assert operations == ["MiniBatchKMeans.fit", "MiniBatchKMeans.partial_fit"]
    assert_equal(outcome_of(served), outcome_of(ours))
    assert b"sklearn_gpu" not in pickle.dumps(served)
    served.partial_fit(rows[200:]), ours.partial_fit(rows[200:])
    np.testing.assert_allclose(served.cluster_centers_, ours.cluster_centers_, atol=1e-4)


def test_the_plugin_leaves_a_subclass_its_own_rules():
    class Impatient(cluster.MiniBatchKMeans):
        def _mini_batch_convergence(self, *arguments):
            return True

    with engine.enabled(force=True):
        assert Impatient(3, batch_size=10).fit(X).n_steps_ == 1
    assert "_mini_batch_convergence" in engine.report(clear=True).calls[-1].reason


def test_a_bad_batch_leaves_the_model_as_it_was():
    model, expected = (MiniBatchKMeans(3, random_state=0).partial_fit(X) for _ in range(2))
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X * np.nan)
    assert_same(model.partial_fit(-X).cluster_centers_, expected.partial_fit(-X).cluster_centers_)


@parametrize_with_checks(
    [MiniBatchKMeans(2, n_init=2, max_iter=5, batch_size=10)],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{kind}_data": "as in stock, the draws differ"
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_step_whose_weights_overflow_is_refused_and_loses_nothing():
    model = MiniBatchKMeans(3, random_state=0).partial_fit(X)
    untouched = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="weights add up to more than float64 holds"):
        model.partial_fit(X, sample_weight=np.full(len(X), 1e308))
    assert_same(model.partial_fit(X).cluster_centers_, untouched.partial_fit(X).cluster_centers_)
