"""k-means++ makes the choice that stock makes from the same values in float64."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import cluster as stock

from sklearn_gpu import KMeans, kmeans_plusplus
from tests import hostile
from tests.marks import both_dtypes, every_form
from tests.reference import assert_same, assign


def assert_stock_choice(X, n_clusters, **params):
    _, indices = stock.kmeans_plusplus(X.astype(np.float64), n_clusters, **params)
    assert_same(kmeans_plusplus(X, n_clusters, **params), (X[indices], indices))


@every_form
@both_dtypes
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_clusters"), [(1, 3, 1), (257, 1, 8), (5003, 19, 40), (300, 130, 9)]
)
def test_choice_matches_stock(n_rows, n_features, n_clusters, seed, dtype):
    X = hostile.make("gaussian", n_rows, n_features, dtype)
    assert_stock_choice(X, n_clusters, random_state=seed)


@every_form
@pytest.mark.parametrize("n_local_trials", [1, 2, 9, 40])
def test_any_number_of_local_trials(n_local_trials):
    X = hostile.make("gaussian", 2000, 3)
    assert_stock_choice(X, 10, random_state=0, n_local_trials=n_local_trials)


@every_form
@both_dtypes
def test_weights_match_stock_and_zero_weight_is_never_chosen(dtype):
    X, weights = hostile.make("gaussian", 2000, 3, dtype), np.arange(2000) % 4 / 2
    assert_stock_choice(X, 30, random_state=0, sample_weight=weights)
    assert weights[kmeans_plusplus(X, 30, random_state=0, sample_weight=weights)[1]].all()


@every_form
@pytest.mark.parametrize(
    ("dtype", "scale", "shift"),
    [
        ("float32", 1, 2.0**23),
        ("float32", 2.0**115, 0),
        ("float32", 2.0**-149, 0),
        ("float64", 1, 2.0**50),
        ("float64", 2.0**480, 0),
        ("float64", 2.0**-480, 0),
    ],
)
def test_exact_shifts_and_scalings_change_no_choice(dtype, scale, shift):
    X = np.round(hostile.make("gaussian", 2000, 3) * 200)
    _, indices = kmeans_plusplus((X * scale + shift).astype(dtype), 12, random_state=0)
    assert_same(indices, stock.kmeans_plusplus(X, 12, random_state=0)[1])


@every_form
@both_dtypes
@pytest.mark.parametrize("name", hostile.NAMES)
def test_no_row_is_chosen_twice_while_others_remain(name, dtype):
    X = hostile.make(name, 700, 3, dtype)
    centers, indices = kmeans_plusplus(X, 8, random_state=0)
    assert ((indices >= 0) & (indices < len(X))).all()
    assert_same(centers, X[indices])
    for n_chosen in range(1, 8):
        _, squared = assign(X, centers[:n_chosen])
        assert squared[indices[n_chosen]] > 0 or not squared.any()


@both_dtypes
def test_kmeans_starts_from_the_same_seeds(dtype):
    X = hostile.make("gaussian", 700, 3, dtype)
    _, indices = stock.kmeans_plusplus(X.astype(np.float64), 8, random_state=5)
    seeded = KMeans(8, random_state=5, max_iter=1).fit(X)
    explicit = KMeans(8, init=X[indices], max_iter=1).fit(X)
    assert_same(seeded.cluster_centers_, explicit.cluster_centers_)


@pytest.mark.parametrize("n_rows", [1, 3, 49, 100_003])
def test_the_first_seed_is_numpys_even_on_a_border(n_rows):
    class Fixed(np.random.RandomState):
        def random_sample(self, size=None):
            return uniform

    X, borders = np.arange(n_rows, dtype="f4")[:, None], np.full(n_rows, 1 / n_rows).cumsum()
    borders /= borders[-1]
    for row in np.unique(np.linspace(0, n_rows - 1, 7).astype(int)):
        for near in (row / n_rows, borders[row - 1] % 1, (row + 0.5) / n_rows):
            for uniform in (np.nextafter(near, 0), near, np.nextafter(near, 1)):
                (seed,) = kmeans_plusplus(X, 1, random_state=Fixed())[1]
                assert seed == borders.searchsorted(uniform, side="right")


def test_random_state_advances_as_in_stock():
    X = hostile.make("gaussian", 300, 3)
    ours, theirs = np.random.RandomState(0), np.random.RandomState(0)
    kmeans_plusplus(X, 8, random_state=ours)
    stock.kmeans_plusplus(X, 8, random_state=theirs)
    assert ours.uniform() == theirs.uniform()


@pytest.mark.parametrize("convert", [np.ndarray.tolist, np.asfortranarray, sparse.csr_array])
def test_containers(convert):
    X = hostile.make("gaussian", 300, 3)
    expected = stock.kmeans_plusplus(X, 8, random_state=0)
    assert_same(kmeans_plusplus(convert(X), 8, random_state=0), expected)


def test_given_norms_are_accepted():
    X = hostile.make("gaussian", 300, 3)
    assert_stock_choice(X, 8, random_state=0, x_squared_norms=(X**2).sum(axis=1))


@pytest.mark.parametrize(
    ("X", "params", "message"),
    [
        (np.eye(3), {"n_clusters": 4}, "should be >= n_clusters"),
        (np.eye(3), {"n_clusters": 0}, "n_clusters"),
        (np.eye(3), {"n_clusters": 2, "n_local_trials": 0}, "n_local_trials"),
        (np.eye(3), {"n_clusters": 2, "x_squared_norms": np.ones(2)}, "x_squared_norms"),
        (np.eye(3), {"n_clusters": 2, "sample_weight": np.ones(2)}, "sample_weight"),
        (np.diag([1, np.nan, 1]), {"n_clusters": 2}, "NaN"),
        (np.diag([1, 1e151, 1]), {"n_clusters": 2}, r"1e\+?150"),
    ],
)
def test_bad_arguments(X, params, message):
    with pytest.raises(ValueError, match=message):
        kmeans_plusplus(X, **params)


def test_integer_arrays_give_integer_centres():
    X = np.random.default_rng(0).integers(-50, 50, (40, 3), dtype=np.int16)
    centres, indices = kmeans_plusplus(X, 4, random_state=0)
    np.testing.assert_array_equal(centres, X[indices], strict=True)
