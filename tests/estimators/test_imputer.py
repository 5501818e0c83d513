"""KNNImputer and the metric nan_euclidean, against float64 and against scikit-learn."""

import logging

import numpy as np
import pandas as pd
import pytest
from sklearn import impute, neighbors
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import sklearn_gpu
from sklearn_gpu import KNNImputer, NearestNeighbors, Tensor
from sklearn_gpu.kernels.sweep import panels
from tests import hostile
from tests.conftest import FORMS
from tests.marks import both_dtypes, every_form

nan = np.nan


def with_gaps(X, share=0.2, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, X.dtype.type(nan), X)


X, Q = (with_gaps(hostile.make("gaussian", n, 12, seed=n), seed=n) for n in (301, 70))


def keys(Q, X):
    with np.errstate(all="ignore"):
        squares = np.square(Q[:, None].astype(np.float64) - X)
        return np.nansum(squares, axis=2) / (squares >= 0).sum(axis=2)


def reference(X, Q, k):
    """Return the filled rows, and which of their values had a near tie for the last donor."""
    filled, is_close, all_keys = Q.astype(np.float64), np.zeros(Q.shape, bool), keys(Q, X)
    for i, j in np.argwhere(np.isnan(Q)):
        donors = np.flatnonzero(~np.isnan(all_keys[i]) & ~np.isnan(X[:, j]))
        donors = donors[np.argsort(all_keys[i, donors], kind="stable")]
        values = (X[donors[:k], j] if len(donors) else X[:, j]).astype(np.float64)
        filled[i, j], last = np.nanmean(values), all_keys[i, donors[k - 1 : k + 1]]
        is_close[i, j] = len(last) == 2 and last[1] - last[0] <= 1e-14 * last[1] + 1e-320
    return filled, is_close


@every_form
@both_dtypes
@pytest.mark.filterwarnings("ignore:invalid value encountered in reduce")  # In validation.
def test_hostile_rows(dtype):
    n_compared = 0
    for name in hostile.NAMES:
        rows, queries = map(with_gaps, hostile.make_with_queries(name, 150, 40, 7, dtype))
        found = KNNImputer(n_neighbors=3).fit(rows).transform(queries)
        with np.errstate(under="ignore"):
            expected, is_close = reference(rows, queries, 3)
            is_close &= name not in ("grid", "zeros", "constant", "duplicates")  # Exact ties.
            expected = expected.astype(dtype)
            np.testing.assert_allclose(found[~is_close], expected[~is_close], 1e-15, strict=True)
        n_compared += (np.isnan(queries) & ~is_close).sum()
    assert n_compared > 600


@every_form
def test_any_shape_and_any_gaps():
    for seed in range(25):
        rng = np.random.default_rng(seed)
        shape = rng.integers(1, 90), rng.choice([1, 2, 5, 31, 32, 70])
        rows = with_gaps(rng.integers(4, size=shape).astype(float), rng.random() * 0.9, seed)
        rows[0], k = 1, int(rng.choice([1, 2, 9, 200]))
        found = KNNImputer(n_neighbors=k).fit_transform(rows)
        np.testing.assert_allclose(found, reference(rows, rows, k)[0], 1e-15, equal_nan=False)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "distance"},
        {"weights": lambda d: np.exp(-d) / np.nansum(d, axis=1, keepdims=True)},
        {"weights": lambda d: None, "n_neighbors": 1000},
        {"add_indicator": True, "keep_empty_features": True},
        {"missing_values": -1, "add_indicator": True},
    ],
    ids=lambda options: "-".join(options),
)
def test_it_agrees_with_stock(options):
    rows, queries = X.copy(), Q.copy()
    rows[:, 3] = rows[2:, 4] = queries[5] = nan  # No donor, two donors, and no distance.
    rows, queries = (
        np.nan_to_num(A, nan=options.get("missing_values", nan)) for A in (rows, queries)
    )
    ours, stock = (cls(**options).fit(rows) for cls in (KNNImputer, impute.KNNImputer))
    np.testing.assert_allclose(ours.transform(queries), stock.transform(queries), 0, 1e-10)
    assert vars(ours).keys() == vars(stock).keys()
    assert list(ours.get_feature_names_out()) == list(stock.get_feature_names_out())
    exported = sklearn_gpu.to_sklearn(ours)
    assert type(exported) is impute.KNNImputer
    np.testing.assert_array_equal(exported.transform(queries), stock.transform(queries))


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("weights", ["distance", np.reciprocal])
def test_donors_at_distance_zero_take_all_the_weight(weights):
    model = KNNImputer(n_neighbors=3, weights=weights).fit([[1, 10], [1, 20], [2, 90]])
    assert model.transform([[1, nan]]).tolist() == [[1, 15]]


def test_the_bits_depend_on_no_slice_launch_or_form(monkeypatch, caplog):
    rows = with_gaps(np.round(hostile.make("gaussian", 3000, 12), 1))
    model = KNNImputer(weights="distance").fit(rows)
    expected = model.transform(rows[:400])
    monkeypatch.setattr(panels, "_PRODUCT_NANOSECONDS", 1000)
    monkeypatch.setattr(panels, "_CACHED_BYTES", 2**10)
    for device in FORMS.values():
        for limit in (None, 2**18):
            sklearn_gpu.clear_caches()
            before = sklearn_gpu.memory_stats().in_use
            with (
                sklearn_gpu.config_context(device=device, memory_limit=limit),
                caplog.at_level(logging.DEBUG, "sklearn_gpu"),
            ):
                np.testing.assert_array_equal(model.transform(rows[:400]), expected)
            assert sklearn_gpu.memory_stats().peak - before <= (limit or np.inf)
    assert "donors" in caplog.text and "rows stream" in caplog.text and "rows stay" in caplog.text


def test_input_as_users_have_it():
    expected, names = KNNImputer().fit(X).transform(Q), list("abcdefghijkl")
    for convert in (np.ndarray.tolist, np.asfortranarray, Tensor.from_numpy):
        found = KNNImputer().fit(convert(X)).transform(convert(Q))
        assert isinstance(found, Tensor) == (convert is Tensor.from_numpy)
        np.testing.assert_array_equal(np.asarray(found), expected)
    model = KNNImputer().set_output(transform="pandas").fit(pd.DataFrame(X, columns=names))
    found = model.transform(pd.DataFrame(Q, columns=names))
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, columns=names), check_exact=True)
    found = KNNImputer().set_output(transform="pandas").fit(X).transform(Tensor.from_numpy(Q))
    np.testing.assert_array_equal(found.to_numpy(), expected)


def test_float16_is_rounded_once():
    rows, queries = X.astype("f2"), Q.astype("f2")
    with np.errstate(under="ignore"):
        expected = reference(rows, queries, 5)[0].astype("f2")
    np.testing.assert_array_equal(KNNImputer().fit(rows).transform(queries), expected, strict=True)


def test_without_a_copy_filled_gaps_stay_gaps():
    model = KNNImputer(copy=False)
    np.testing.assert_array_equal(model.fit_transform(X.copy()), KNNImputer().fit_transform(X))
    np.testing.assert_array_equal(model.transform(Q.copy()), KNNImputer().fit(X).transform(Q))


def test_bad_input_is_refused():
    with pytest.raises(NotFittedError):
        KNNImputer().transform(Q)
    for attempt, message in [
        (lambda: KNNImputer(metric=len).fit(X), "callable metric"),
        (lambda: KNNImputer(n_neighbors=0).fit(X), "'n_neighbors' parameter"),
        (lambda: KNNImputer().fit(X).set_params(n_neighbors=0).transform(Q), "'n_neighbors'"),
        (lambda: KNNImputer(missing_values=0).fit(X), "contains NaN"),
        (lambda: KNNImputer().fit(X).transform(Q[:, 1:]), "has 11 features"),
        (lambda: KNNImputer().fit(X).transform(Q + np.inf), "infinity"),
        (lambda: KNNImputer().fit(X).transform(Q * 1e200), "Beyond 1e150"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()


@parametrize_with_checks([KNNImputer()])
def test_scikit_learn_finds_it_an_estimator(estimator, check):
    check(estimator)


def test_a_search_skips_gaps():
    model = NearestNeighbors(n_neighbors=3, metric="nan_euclidean").fit(
        [[0, nan], [4, 4], [nan, 9]]
    )
    distances, indices = model.kneighbors([[nan, 8]])
    np.testing.assert_array_equal(distances, [[np.sqrt(2), np.sqrt(32), nan]])
    assert indices.tolist() == [[2, 1, 0]]
    assert model.radius_neighbors([[nan, 8]], np.inf)[1][0].tolist() == [1, 2]


@every_form
@both_dtypes
@pytest.mark.parametrize("limit", [None, 2**17])
def test_a_search_with_gaps_is_exact(dtype, limit):
    rows, queries = hostile.make_with_queries("offset", 2500, 30, 11, dtype)
    rows, queries = with_gaps(rows, 0.4), with_gaps(queries, 0.4)
    queries[0] = nan
    with sklearn_gpu.config_context(memory_limit=limit):
        model = NearestNeighbors(metric="nan_euclidean").fit(rows)
        distances, indices = model.kneighbors(queries)
        with pytest.raises(ValueError, match="infinity"):
            model.kneighbors(queries + np.inf)
    expected = np.sqrt(keys(queries, rows) * 11)
    np.testing.assert_array_equal(indices, np.argsort(expected, kind="stable")[:, :5])
    np.testing.assert_allclose(distances, np.sort(expected)[:, :5], rtol=1e-15)


def test_a_classifier_with_gaps_agrees_with_stock():
    y, classes = np.arange(len(X)) % 3, (sklearn_gpu, neighbors)
    ours, stock = (each.KNeighborsClassifier(metric="nan_euclidean").fit(X, y) for each in classes)
    np.testing.assert_array_equal(ours.predict(Q), stock.predict(Q))
