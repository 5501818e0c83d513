"""SphericalKMeans: exact labels by cosine, accurate directions, and one result on every route."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_gpu import KMeans, SphericalKMeans, Tensor, clear_caches, config_context
from tests import hostile
from tests.blocks import BYTE_FORMS, AnyBlocks
from tests.estimators.common import allow_few_clusters
from tests.plans import PRUNED, on_blocks, planned
from tests.tools import assert_equal, cpu_only, host_peak, outcome_of, random, stat, variant

pytestmark = allow_few_clusters


def units(X):
    X = np.asarray(X, np.longdouble)
    X = X / np.abs(X).max(axis=1, keepdims=True).clip(min=np.finfo(float).smallest_subnormal)
    return (X / np.sqrt((X * X).sum(axis=1, keepdims=True)).clip(min=1e-9)).astype(float)


def cosine_distances(X, centres):
    return 1 - units(X) @ units(centres).T


def rows_with_zeros(name, dtype, n_rows=600, n_features=20):
    X = hostile.make(name, n_rows, n_features, dtype)
    X[::9], X[1] = 0, 1
    return X


def fit(X, weights=None, cls=SphericalKMeans, **more):
    return cls(**{"n_clusters": 6, "random_state": 0, "max_iter": 5} | more).fit(
        X, sample_weight=weights
    )


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("name", hostile.NAMES)
def test_labels_inertia_and_lengths(every_form, name, dtype):
    X, weights = rows_with_zeros(name, dtype), np.arange(600) % 4 / 2
    model = fit(X, weights)
    distances = cosine_distances(X, model.cluster_centers_)
    own = distances[np.arange(len(X)), model.labels_]
    np.testing.assert_allclose(own, distances.min(axis=1), rtol=0, atol=2e-14)
    np.testing.assert_allclose(model.inertia_, weights @ own, rtol=0, atol=1e-11)
    lengths = np.linalg.norm(model.cluster_centers_.astype(float), axis=1)
    np.testing.assert_allclose(lengths, 1, rtol=4 * np.finfo(dtype).eps)
    assert_equal(model.predict(X), model.labels_)
    assert_equal(model.predict(X[:3]), model.labels_[:3])
    assert model.score(X, sample_weight=weights) == -model.inertia_
    assert not model.labels_[::9].any()


@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_an_update_is_the_weighted_mean_of_unit_rows(every_form, dtype):
    X, weights = rows_with_zeros("mixed_rows", dtype), np.random.default_rng(0).lognormal(size=600)
    init = random((5, 20), dtype)
    labels = cosine_distances(X, init).argmin(axis=1)
    expected = units([weights[labels == i] @ units(X[labels == i]) for i in range(5)])
    found = fit(X, weights, n_clusters=5, init=init, max_iter=1).cluster_centers_
    np.testing.assert_allclose(found, expected, rtol=np.finfo(dtype).eps, atol=2e-15)


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random"])
def test_the_lengths_of_rows_do_not_matter(init):
    X = random((700, 12), "f8")
    scaled = np.ldexp(X, np.random.default_rng(0).integers(-900, 490, size=(700, 1)))
    assert_equal(outcome_of(fit(scaled, init=init)), outcome_of(fit(X, init=init)))


def test_the_seeds_are_those_of_kmeans_on_unit_rows():
    X = random((700, 12), "f8")
    found, expected = fit(X, max_iter=1), fit(units(X), cls=KMeans, max_iter=1)
    np.testing.assert_allclose(found.cluster_centers_, units(expected.cluster_centers_), atol=1e-14)


@pytest.mark.parametrize("name", ["gaussian", "offset", "duplicates", "mixed_rows"])
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_every_route_gives_the_same_bits(every_form, name, dtype):
    X, weights = rows_with_zeros(name, dtype, 2500), np.arange(2500) % 3
    given = {"n_clusters": 30, "max_iter": 8}
    expected = outcome_of(fit(X, weights, **given))
    for setting in [
        {"memory_limit": 2**19},
        {"device": variant(has_float64=False)},
        {"device": "auto"},
    ]:
        with config_context(**setting):
            assert_equal(outcome_of(fit(X, weights, **given)), expected)
    for rows in (sparse.csr_array(X), Tensor.from_numpy(X)):
        assert_equal(outcome_of(fit(rows, weights, **given)), expected)


@cpu_only
@pytest.mark.parametrize("name", hostile.NAMES)
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_bounds_and_blocks_change_no_bit(name, dtype):
    X, given = rows_with_zeros(name, dtype, 1200, 40), {"n_clusters": 90, "max_iter": 12, "tol": 0}
    forms = list(BYTE_FORMS.values())[:1]
    planners = [
        on_blocks(AnyBlocks(form, *layout, refines=False))
        for form in forms
        for layout in [(0, 1), (16, 5)]
    ]
    expected = outcome_of(fit(X, **given))
    for planner in (PRUNED, *planners):
        assert_equal(outcome_of(fit(X, cls=planned(SphericalKMeans, planner), **given)), expected)


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random", [[1, 0], [1, 0], [1, 0]]])
def test_rows_of_zeros_take_no_centre(every_form, init):
    X = np.r_[np.zeros((50, 2)), [[2, 0], [0, 3], [-1, 0]]]
    model = fit(X, n_clusters=3, init=init, max_iter=9)
    assert sorted(model.cluster_centers_.tolist()) == [[-1, 0], [0, 1], [1, 0]]
    assert model.inertia_ == 50
    assert_equal(model.transform(X[:1]), np.ones((1, 3)))


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
@pytest.mark.parametrize("seed", range(4))
def test_a_fit_ends_soon_with_fewer_directions_than_clusters(every_form, dtype, init, seed):
    rng = np.random.default_rng(seed)
    directions = rng.integers(1, 50, size=(5, 3 + 20 * seed))
    X = (directions[np.arange(60) % 5] * rng.integers(9, size=(60, 1))).astype(dtype)
    model = fit(X, n_clusters=8, init=init, max_iter=300, tol=0, random_state=seed)
    assert model.n_iter_ < 10
    assert model.inertia_ == pytest.approx(np.count_nonzero(~X.any(axis=1)), abs=1e-11)


def test_verbose_prints_cosine_distances(every_form, capsys):
    fit([[0, 2], [5, 0]], n_clusters=1, init=[[1, 0]], verbose=1)
    assert "Iteration 0, inertia 1.0." in capsys.readouterr().out


def test_a_centre_stays_if_its_rows_cancel(every_form):
    model = fit([[1, 0], [-3, 0]], n_clusters=1, init=[[0, 5]])
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0, 1]], 2)


def test_what_has_no_direction_is_refused():
    with pytest.raises(ValueError, match="none has a direction"):
        fit([[0, 0], [0, 0], [1, 1]], [1, 1, 0], n_clusters=2)
    for init in [[1, 0], [0, 0]], Tensor.from_numpy(np.float32([[1, 0], [0, 0]])):
        with pytest.raises(ValueError, match="Centre 1 of init is zero"):
            fit(random((9, 2)), n_clusters=2, init=init)
    with pytest.raises(ValueError, match="Centre 0 of init is zero"):
        fit(random((9, 2)), n_clusters=2, init=lambda X, k, random_state: np.zeros((k, 2)))
    with pytest.raises(ValueError, match=r"needs n_clusters=2 rows whose weight .* Got 1"):
        fit([[0, 0], [0, 0], [1, 1]], n_clusters=2, init="random")
    model = fit(random((9, 2)), n_clusters=2)
    model.cluster_centers_[0] = 0
    with pytest.raises(ValueError, match="Centre 0 of cluster_centers_ is zero"):
        model.predict(random((9, 2)))


@cpu_only
def test_no_copy_of_the_rows_is_made():
    X = random((20_000, 256), "f4")
    fit(X[:2000])
    clear_caches()
    with host_peak() as peak:
        fit(X)
        assert stat("peak") + peak() < 0.8 * X.nbytes  # The packed rows take half.


def test_transform_and_a_pickle():
    X = random((300, 5), "f8")
    model = pickle.loads(pickle.dumps(fit(X)))
    expected = cosine_distances(X, model.cluster_centers_)
    np.testing.assert_allclose(model.transform(X), expected, rtol=0, atol=1e-14)


@parametrize_with_checks(
    [SphericalKMeans(2, n_init=2, max_iter=5)],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{kind}_data": "as in stock KMeans, the draws differ"
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)
