"""K-means on a cluster gives the bits of one device."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

pytest.importorskip("distributed")

import dask.array as da

import sklearn_gpu
from sklearn_gpu.algorithms.plan import kmeans as kmeans_plans
from sklearn_gpu.distributed import KMeans
from tests import hostile
from tests.distributed.common import (
    assert_computes_to,
    assert_same_fit,
    chunked,
    spread,
    uneven,
)
from tests.estimators.common import allow_few_clusters
from tests.reference import assert_exact_clustering, assert_same
from tests.tools import variant

pytestmark = pytest.mark.usefixtures("client")

X = hostile.make("gaussian", 500, 9, "float32")


def fit_both(rows, on_cluster, weights=None, **parameters):
    parameters = {"n_clusters": 6, "init": rows[:6], "max_iter": 3} | parameters
    local = sklearn_gpu.KMeans(**parameters).fit(rows, sample_weight=weights)
    if isinstance(weights, np.ndarray):
        weights = chunked(weights, uneven(len(weights), seed=1))
    model = KMeans(**parameters).fit(on_cluster, sample_weight=weights)
    assert_same_fit(model, local)
    return model, local


@allow_few_clusters
@pytest.mark.parametrize("name", ["offset", "huge", "mixed_values", "zeros"])
def test_hostile_rows(client, name):
    rows = hostile.make(name, 500, 9, "float32")
    model, _ = fit_both(rows, spread(client, rows))
    assert_exact_clustering(model.to_local(), rows)


@pytest.mark.parametrize("tol", [0, 0.02])
def test_it_stops_at_the_same_iteration(client, tol):
    model, _ = fit_both(X[:200], spread(client, X[:200]), tol=tol, max_iter=100)
    assert 2 < model.n_iter_ < 100


def test_sums_of_many_blocks_that_chunks_share(client):
    rows = hostile.make("mixed_features", 70_000, 3, "float32")
    weights = np.random.default_rng(0).lognormal(size=len(rows))
    fit_both(rows, spread(client, rows), weights, max_iter=2)


@pytest.mark.parametrize("kind", ["equal within a shard", "zero for a shard", "far apart", "one"])
def test_weights(client, kind):
    weights = {
        "equal within a shard": np.repeat([0.1, 3.0], 250),
        "zero for a shard": np.repeat([0, 7], 250),
        "far apart": 10.0 ** np.linspace(-150, 150, 500),
        "one": 0.3,
    }[kind]
    fit_both(X, spread(client, X, (250, 250)), weights)


@allow_few_clusters
@pytest.mark.parametrize("weights", [None, np.arange(500) % 3 / 7])
def test_empty_clusters_take_the_farthest_rows_of_any_shard(client, weights):
    rows = hostile.make("grid", 500, 4, "float32")  # The farthest rows tie.
    fit_both(rows, spread(client, rows), weights, init=np.vstack([rows[:2], 100 + rows[:4]]))


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_distinct_rows_than_clusters(init):
    rows = hostile.make("duplicates", 60, 3, "float32")
    with pytest.warns(ConvergenceWarning, match=r"\(5\)"):
        model = KMeans(7, init=init, n_init=1, random_state=0).fit(chunked(rows))
    assert model.inertia_ == 0 and model.n_iter_ < 5


def test_the_best_of_several_runs(client):
    def init(rows, n_clusters, random_state):
        return X[random_state.choice(len(X), n_clusters, replace=False)]

    fit_both(X, spread(client, X), init=init, n_init=4, random_state=1, max_iter=2)


def test_rows_of_no_weight_do_not_decide_the_best_run():
    rows, starts = np.float32([[2], [2], [8], [8], [900], [901]]), iter([[5, 900], [2, 8]])
    model = KMeans(2, init=lambda *_, **__: np.reshape(next(starts), (2, 1)), n_init=2)
    assert model.fit(chunked(rows), sample_weight=[1, 1, 1, 1, 0, 0]).inertia_ == 0


@pytest.mark.parametrize("weights", [None, np.arange(len(X)) % 3])
def test_parallel_seeding_has_the_bits_of_one_device(client, weights):
    fit_both(X, spread(client, X), weights, init="k-means||", random_state=0)


def test_shards_stream_under_a_memory_limit(client):
    rows = hostile.make("gaussian", 40_000, 32, "float32")
    local = sklearn_gpu.KMeans(40, init=rows[:40], max_iter=3).fit(rows)
    on_cluster = spread(client, rows, (20_000,) * 2)
    with sklearn_gpu.config_context(memory_limit=2**20):
        assert_same_fit(KMeans(40, init=rows[:40], max_iter=3).fit(on_cluster), local)
    with sklearn_gpu.config_context(memory_limit=1000), pytest.raises(MemoryError, match="needs"):
        KMeans(40, init=rows[:40]).fit(on_cluster)


def _hasten_islands():
    """On a worker: islands pay at once, and the routes that are planned are noted."""
    kmeans_plans.patch, routes = pytest.MonkeyPatch(), []
    on_islands = kmeans_plans._on_islands

    def noting(*arguments):
        routes.append((plan := on_islands(*arguments)).route)
        return plan

    kmeans_plans.patch.setattr(kmeans_plans, "waste_that_pays_for_islands", lambda job: 1)
    kmeans_plans.patch.setattr(kmeans_plans, "_on_islands", noting)
    kmeans_plans.patch.setattr(kmeans_plans, "routes", routes, raising=False)


def _routes_since():
    routes = kmeans_plans.routes
    vars(kmeans_plans).pop("patch").undo()
    return routes


def test_shards_on_gpus_change_to_islands_on_their_own(client):
    """One worker's rows are in tight groups, and the other's are not."""
    rows = hostile.make("gaussian", 10_000, 16, "float32")
    rows[:5000] = rows[np.arange(5000) % 3] + np.float32(1e-5) * rows[:5000]
    rows[5000:] += 10
    on_cluster = spread(client, rows, (5000, 5000))
    client.run(_hasten_islands)
    try:
        with sklearn_gpu.config_context(device=variant(kind="gpu")):
            fit_both(rows, on_cluster, n_clusters=40, init=rows[4970:5010], tol=0)
    finally:
        routes = client.run(_routes_since)
    assert sorted(each[-1] for each in routes.values()) == ["islands", "pairs"]


def test_workers_without_float64(client):
    local = sklearn_gpu.KMeans(6, init=X[:6], max_iter=3).fit(X)
    with sklearn_gpu.config_context(device=variant(has_float64=False)):
        assert_same_fit(KMeans(6, init=X[:6], max_iter=3).fit(spread(client, X)), local)


@pytest.mark.parametrize("init", ["k-means||", "random"])
def test_seeding_does_not_depend_on_the_chunks(client, init):
    rows = hostile.make("offset", 20_000, 3, "float32")
    weights = np.random.default_rng(0).lognormal(size=len(rows))

    def centres(on_cluster, seed):
        model = KMeans(5, init=init, n_init=1, max_iter=1, tol=0, random_state=seed)
        return model.fit(on_cluster, sample_weight=weights).cluster_centers_

    whole = centres(da.from_array(rows, -1), 0)
    assert_same(centres(spread(client, rows), 0), whole)
    assert not np.array_equal(centres(da.from_array(rows, -1), 1), whole)


@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_seeding_finds_every_blob_that_has_weight(client, scale):
    rng = np.random.default_rng(0)
    blobs = np.repeat(np.arange(21), [3000, *[3] * 19, 500])
    rows = (1000 * rng.normal(size=(21, 4))[blobs] + rng.normal(size=(len(blobs), 4))) * scale
    model = KMeans(20, max_iter=1, random_state=0)
    labels = model.fit_predict(spread(client, rows), sample_weight=blobs < 20).compute()
    assert len(set(labels[blobs < 20])) == len(set(zip(labels, blobs[blobs < 20], strict=False)))
    assert len(set(labels[blobs < 20])) == 20


ROUND = np.round(X * 4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ROUND.tolist(),
        lambda: pd.DataFrame(ROUND.astype("f8")),
        lambda: chunked(ROUND.astype("int16")),
        lambda: da.from_array(np.asfortranarray(ROUND, "f8"), (uneven(500), 4)),
        lambda: chunked(ROUND.astype("f8"))[chunked(np.ones(500, bool))],
        lambda: chunked(ROUND.astype("f8")).map_blocks(sparse.csr_matrix),
    ],
    ids=["list", "frame", "integers", "split columns", "unknown sizes", "sparse"],
)
def test_input_as_users_have_it(make):
    model, local = fit_both(ROUND.astype("f8"), make(), max_iter=1)
    assert_computes_to(model.predict(make()), local.labels_)


@pytest.fixture(scope="module")
def fitted(client):
    return fit_both(X, chunked(X))


def test_answers_for_new_rows(fitted):
    (model, local), Q = fitted, hostile.make("gaussian", 300, 9, seed=1)
    queries, weights = chunked(Q), np.arange(300) / 7
    assert model.labels_.chunks == (uneven(500),)
    assert model.predict(queries).chunks == queries.chunks[:1]
    assert_computes_to(model.predict(queries), local.predict(Q))
    assert_computes_to(model.transform(queries), local.transform(Q))
    assert model.score(queries, sample_weight=weights) == local.score(Q, sample_weight=weights)
    assert_same(model.predict(queries).compute(scheduler="sync"), local.predict(Q))


def test_it_converts_and_pickles(fitted):
    model, local = fitted
    converted = model.to_local()
    assert type(converted) is sklearn_gpu.KMeans
    np.testing.assert_equal(vars(converted), vars(local))
    assert not np.shares_memory(converted.cluster_centers_, model.cluster_centers_)
    assert not hasattr(model.to_local(labels=False), "labels_")
    assert_same_fit(pickle.loads(pickle.dumps(model)), local)
    assert b"dask" not in pickle.dumps(model)
    with pytest.raises(NotFittedError):
        clone(model).to_local()


def with_value(array, value):
    array = np.array(array, "f8")
    array[-1] = value
    return chunked(array)


@pytest.mark.parametrize(
    "rows, weights, message",
    [
        (with_value(X, np.nan), None, "NaN"),
        (with_value(X, 1e200), None, "1e150"),
        (chunked(X), with_value(np.ones(500), -1), "Negative"),
        (chunked(X), with_value(np.ones(500), np.nan), "NaN"),
        (chunked(X), da.zeros(500), "non-zero"),
        (chunked(X), da.ones(499), "inconsistent"),
        (chunked(X), da.ones((500, 2)), "1D"),
        (chunked(X[:, 0]), None, "2D"),
        (chunked(X)[:0], None, "empty"),
        (chunked(X)[:5], None, "n_samples=5"),
        (chunked(X)[:, :3], None, "number of features"),
        (chunked(X).astype(complex), None, "Complex"),
        (chunked(X).map_blocks(np.float64, dtype="f4"), None, "declares"),
        (da.zeros((2**32, 9), chunks=2**30), None, "up to 4,294,967,295 rows"),
    ],
)
def test_bad_input_is_refused_and_the_last_fit_stays(fitted, rows, weights, message):
    model, _ = fitted
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(rows, sample_weight=weights)
    assert all(value is before[name] for name, value in vars(model).items())


def test_a_subclass_can_extend_the_constraints():
    assert {**KMeans._parameter_constraints}.keys() == KMeans().get_params().keys()
