"""The codec for untidy rows on a GPU gives float64's answer, and gives up on few queries."""

import dataclasses

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import sklearn_gpu
from benchmark.untidy import CHANGES
from sklearn_gpu import NearestNeighbors, Tensor
from sklearn_gpu.kernels.basic.metrics import EUCLIDEAN
from sklearn_gpu.kernels.codecs import FLOAT64, Search, Segment, make_ladder
from sklearn_gpu.kernels.codecs.islands import ISLANDS
from sklearn_gpu.kernels.islands import centres
from sklearn_gpu.kernels.islands.blocks import block_encoder
from sklearn_gpu.kernels.islands.look import has_islands
from tests import hostile, reference
from tests.conftest import FORMS
from tests.plans import budget, planned, searching_with
from tests.tools import assert_equal, on_host, poison

WITH_ISLANDS = searching_with(ISLANDS)
Model = planned(NearestNeighbors, WITH_ISLANDS)


def with_scattered(value):
    return lambda X, rng: np.where(rng.random(X.shape) < 1 / X.shape[1], X.dtype.type(value), X)


def with_salaries(X, rng):
    X[:, 0] = rng.lognormal(11, 1, len(X))
    return X


KINDS = CHANGES | {
    "normal": lambda X, rng: X,
    "scattered sentinels": with_scattered(-9999),
    "fill values": with_scattered(1e30),
    "salaries": with_salaries,
    "many groups": lambda X, rng: X + rng.choice(1000 * X[:40], len(X)),
    "many copies": lambda X, rng: rng.choice(X[:400], len(X)),
    "ties among copies": lambda X, rng: X * 0 + (X > 1.2),
    "one row": lambda X, rng: X * 0 + 7,
}


def rows_of(kind, shape, dtype="float32"):
    rng = np.random.default_rng(0)
    return KINDS[kind](rng.standard_normal(shape).astype(dtype), rng)


@pytest.fixture(autouse=True, params=[name for name in FORMS if name != "vector"])
def gpu_form(request):
    # Few compute units make few tasks, so that small rows have tasks of several tiles too.
    device = dataclasses.replace(FORMS[request.param], compute_units=2)
    with sklearn_gpu.config_context(device=device):
        yield


def first_rung(X, Q, k):
    """The blocks, and the queries that the first rung leaves."""
    given, (x, y) = budget(), map(Tensor.from_numpy, (Q, X))
    blocks = block_encoder(X.shape, X.dtype, 0, False, given)(y)
    search = Search(Q.shape, X.shape, Q.dtype, X.dtype, k, EUCLIDEAN)
    top = Tensor.empty((len(Q), k), "f8"), Tensor.empty((len(Q), k), "i8")
    rung = make_ladder(search, (ISLANDS, FLOAT64), budget=given).first
    return blocks, sorted(on_host(rung.run(x, Segment(0, y, {ISLANDS: blocks}), top).queries()))


@pytest.mark.parametrize("n_features", [9, 43])
@pytest.mark.parametrize("kind", KINDS)
def test_nearest(kind, n_features):
    X, Q = np.split(rows_of(kind, (4150, n_features)), [4000])
    Q[-9:] = 300 * rows_of("normal", (9, n_features))
    model = Model(algorithm="brute").fit(X)
    distances, indices = reference.nearest(Q, X, 40)
    for n_queries, k in [(len(Q), 40), (len(Q), 3), (1, 1)]:
        poison(0xFF if k == 3 else 0x7F)
        expected = distances[:n_queries, :k], indices[:n_queries, :k]
        reference.assert_same(model.kneighbors(Q[:n_queries], k), expected)


@pytest.mark.parametrize("kind", ["five distant groups", "ties among copies"])
@pytest.mark.parametrize("k", [100, 700])
def test_many_neighbours(kind, k):
    X = rows_of(kind, (6000, 9))
    found = Model(algorithm="brute").fit(X).kneighbors(X[:5], k)
    reference.assert_same(found, reference.nearest(X[:5], X, k))


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("name", hostile.NAMES)
def test_hostile_rows(name, dtype):
    X, Q = hostile.make_with_queries(name, 2100, 20, 9, dtype)
    found = Model(algorithm="brute").fit(X).kneighbors(Q)
    reference.assert_same(found, reference.nearest(Q, X, 5))


@pytest.mark.parametrize("scale", [1e-170, 1e-160, 1e140])
def test_float64_of_any_magnitude(scale):
    X = scale * rows_of("five distant groups", (2000, 9), "float64")
    Q = np.vstack([X[:20] * 1.001, np.full((1, 9), 1e150), np.zeros((1, 9))])
    found = Model(algorithm="brute").fit(X).kneighbors(Q)
    reference.assert_same(found, reference.nearest(Q, X, 5))


@pytest.mark.parametrize("dtypes", [("float32", "float64"), ("float64", "float32")])
def test_queries_of_another_dtype(dtypes):
    X, Q = (rows_of("salary bands", (2000, 43), dtype) for dtype in dtypes)
    found = Model(algorithm="brute").fit(X).kneighbors(Q[:20])
    reference.assert_same(found, reference.nearest(Q[:20], X, 5))


@pytest.mark.parametrize("limit", [None, 2**20])
def test_all_rows_as_queries(limit):
    X = rows_of("half the rows zero", (1500, 43)) + rows_of("salary bands", (1500, 43)) // 1e4
    with sklearn_gpu.config_context(memory_limit=limit):
        found = Model(algorithm="brute").fit(X).kneighbors()
    reference.assert_same(found, reference.nearest_others(X, 5))


def test_rows_that_stream():
    X = rows_of("values of -9999", (9000, 43))
    with sklearn_gpu.config_context(memory_limit=2 * 2**20):
        found = Model(algorithm="brute").fit(X).kneighbors(X[:100])
    reference.assert_same(found, reference.nearest(X[:100], X, 5))


@pytest.mark.parametrize("kind", ["half the rows zero", "many groups", "salaries", "many copies"])
def test_within(kind):
    X = rows_of(kind, (8000, 9))
    distances = np.sqrt(reference.squared_distances(X[:60], X))
    radii = np.sort(distances)[np.arange(60), 40 * np.arange(60)]
    found = Model(algorithm="brute").fit(X).radius_neighbors(X[:60], radii)
    for own, radius, *lists in zip(distances, radii, *found, strict=True):
        reference.assert_same(tuple(lists), (own[own <= radius], np.flatnonzero(own <= radius)))


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("kind", ["half the rows zero", "five distant groups"])
def test_directions(kind, metric):
    X = rows_of(kind, (3000, 43))
    plain, ours = (
        cls(metric=metric, algorithm="brute").fit(X) for cls in (NearestNeighbors, Model)
    )
    distances, indices = plain.kneighbors(X[:50])
    assert_equal(ours.kneighbors(X[:50]), (distances, indices))
    radii = np.nan_to_num(distances[:9, -1], nan=2)
    expected, found = (model.radius_neighbors(X[:9], radii) for model in (plain, ours))
    for lists, others in zip(found, expected, strict=True):
        reference.assert_same(tuple(lists), tuple(others))


@pytest.mark.parametrize("kind", [*CHANGES, "salaries", "many groups"])
def test_no_query_is_left(kind):
    X = rows_of(kind, (30_000, 9))
    assert first_rung(X, X[:64], 3)[1] == []


def test_groups_become_blocks_and_copies_are_left_out():
    X = np.tile(rows_of("five distant groups", (3000, 43)), (2, 1))
    blocks, _ = first_rung(X, X[:64], 3)
    assert np.count_nonzero(np.diff(blocks.starts.numpy())) == 5
    assert sorted(blocks.order.numpy()) == list(range(3000))


def test_invalid_queries_are_left():
    X = rows_of("ten distinct rows", (2000, 9), "float64")
    Q = X[:8].copy()
    Q[[1, 3, 4, 7], [0, 8, 2, 5]] = np.nan, np.inf, -np.inf, 1.1e150
    assert first_rung(X, Q, 3)[1] == [1, 3, 4, 7]


def test_ties_that_overflow():
    X = rows_of("normal", (9000, 9))
    Q = np.vstack([X[:2], np.full((1, 9), 1e30, np.float32)])
    assert first_rung(X, Q, 3)[1] == [2]
    found = Model(algorithm="brute").fit(X).kneighbors(Q, 3)
    reference.assert_same(found, reference.nearest(Q, X, 3))


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"normal", "ties among copies"}))
def test_the_look_finds_untidy_rows(kind):
    assert has_islands(rows_of(kind, (10_000, 100))[:255])


def test_the_look_tells_blobs_from_a_continuum():
    assert has_islands(make_blobs(255, 16, centers=100, random_state=0)[0])
    on_a_plane = rows_of("normal", (255, 3)) @ rows_of("normal", (3, 100))
    assert not has_islands(on_a_plane)


@pytest.mark.parametrize("n_features", [1, 2, 3, 5, 8, 16, 384])
def test_the_look_passes_normal_rows(n_features):
    points = rows_of("normal", (255, n_features))
    assert not has_islands(points)
    assert has_islands(points, greatest=1e30)
    points[0] *= 1e6
    assert not has_islands(points)


def with_rare_groups(X):
    """Of 4,096 rows, the first sample takes about one from each of these eight groups."""
    X[:160] += 1000 * np.arange(1, 9).repeat(20)[:, None]
    return X


def test_later_rounds_divide_the_rows_that_are_left(monkeypatch):
    """A GPU's sample varies from run to run, and may by chance find a group in the first round."""
    X = with_rare_groups(rows_of("normal", (4096, 20)))

    def sizes():
        return np.diff(first_rung(X, X[:1], 3)[0].host_starts)

    assert sorted(sizes()) == [0, *8 * [20], 3936]
    monkeypatch.setattr(centres, "_SPARSEST", centres._SPARSEST[:1])
    assert sizes()[0] >= 60


def test_rows_without_a_correlation_widen_no_ball():
    X = rows_of("normal", (2000, 20))
    X[:50] = np.arange(50)[:, None]
    blocks = block_encoder(X.shape, X.dtype, 2, False, budget())(Tensor.from_numpy(X))
    assert sorted(blocks.order.numpy()[: blocks.host_starts[1]]) == list(range(50))


def test_groups_too_rare_for_the_first_sample_get_blocks():
    X = rows_of("normal", (60_000, 20))
    X[np.arange(400), np.arange(400) % 20] = 1e30
    assert first_rung(X, X[:40], 10)[1] == []
