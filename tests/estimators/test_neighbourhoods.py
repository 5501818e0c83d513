"""Votes, means and outlier factors by kernels have the bits of scikit-learn's code on the host."""

import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn

import sklearn_gpu
from sklearn_gpu import KNeighborsClassifier, KNeighborsRegressor, LocalOutlierFactor, Tensor
from sklearn_gpu.estimators import neighbourhoods
from tests import hostile
from tests.marks import both_dtypes, every_form
from tests.tools import launches, stat

X, Q = hostile.make_with_queries("gaussian", 400, 120, 3)
GRID = np.round(X * 2), np.round(Q * 2) + 0.5 * (np.arange(len(Q)) % 2)[:, None]
RNG = np.random.default_rng(0)
CODES, NUMBERS = RNG.integers(11, size=(len(X), 3)), RNG.normal(size=(len(X), 3))
KS = [1, 5, 8, 19, 128]
KERNELS = {"vote", "share", "average", "find_density", "find_factor"}


@contextlib.contextmanager
def by_kernels(are_used):
    """Take one route or the other for queries on the host, and check that it ran."""
    with pytest.MonkeyPatch.context() as patch, launches() as seen:
        patch.setattr(neighbourhoods, "_FEWEST_ON_HOST", 1 if are_used else np.inf)
        yield
    assert bool(KERNELS & {name for name, *_ in seen}) == are_used


def assert_routes_agree(call, queries):
    with by_kernels(False):
        expected = call(queries)
    with by_kernels(True):
        found = call(queries), call(Tensor.from_numpy(queries))
    for each in found:
        parts = zip(each, expected, strict=True) if type(each) is list else [(each, expected)]
        for part, values in parts:
            np.testing.assert_array_equal(np.asarray(part), values, strict=True)


@every_form
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_votes(weights):
    for k in KS:
        for (rows, queries), y in [
            ((X, Q), CODES[:, 0]),
            (GRID, CODES[:, 0] % 3),
            (GRID, CODES - 4.0),
        ]:
            model = KNeighborsClassifier(k, weights=weights).fit(rows, y)
            assert_routes_agree(model.predict, queries)
            assert_routes_agree(model.predict_proba, queries)


@every_form
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_means(weights):
    for k in KS:
        for y in (NUMBERS, NUMBERS[:, 0], NUMBERS[:, :1].astype("f4"), NUMBERS.astype("f4"), CODES):
            assert_routes_agree(KNeighborsRegressor(k, weights=weights).fit(X, y).predict, Q)


def test_labels_of_any_kind_and_scores():
    for y in (CODES[:, 0] > 4, CODES[:, 0].astype("u1"), CODES[:, 0].astype(str)):
        model, rows = KNeighborsClassifier().fit(X, y), Tensor.from_numpy(X)
        with by_kernels(False):
            expected, score = model.predict(X), model.score(X, y)
        with by_kernels(True):
            found = model.predict(rows)
            np.testing.assert_array_equal(model.predict(X), expected, strict=True)
            assert model.score(rows, y) == score
        assert isinstance(found, Tensor) == (y.dtype.kind != "U")
        np.testing.assert_array_equal(np.asarray(found), expected)


def test_more_classes_than_numpy_adds_in_one_run():
    model = KNeighborsClassifier(9).fit(X, np.arange(len(X)) // 2)
    assert_routes_agree(model.predict_proba, Q)
    with by_kernels(False):
        model.set_params(weights="distance").predict_proba(Tensor.from_numpy(Q))


@every_form
@both_dtypes
def test_outlier_factors(dtype):
    for k in KS:
        for rows in (X.astype(dtype), GRID[0].astype(dtype)):
            options = {"n_neighbors": k, "contamination": 0.1, "novelty": True}
            with by_kernels(False):
                expected = LocalOutlierFactor(**options).fit(rows)
            for given in (pd.DataFrame(rows), Tensor.from_numpy(rows)):
                with by_kernels(True):
                    found = LocalOutlierFactor(**options).fit(given)
                assert vars(found).keys() == vars(expected).keys()
                for name in ("negative_outlier_factor_", "offset_", "_lrd", "_distances_fit_X_"):
                    np.testing.assert_array_equal(
                        vars(found)[name], vars(expected)[name], strict=True
                    )
            for queries in (Q, Q.astype("f4")):
                assert_routes_agree(expected.score_samples, queries)


def test_distances_that_stay_on_the_device_pickle_and_score():
    expected = LocalOutlierFactor(novelty=True).fit(X).score_samples(Q)
    model = LocalOutlierFactor().fit(Tensor.from_numpy(X)).set_params(novelty=True)
    for each in (pickle.loads(pickle.dumps(model)), model):
        assert type(each._distances_fit_X_) is np.ndarray
        np.testing.assert_array_equal(each.score_samples(Q.tolist()), expected)
    np.testing.assert_allclose(sklearn_gpu.to_sklearn(model).score_samples(Q), expected, 1e-6)


def test_duplicates_warn_and_bad_parameters_are_refused():
    rows = Tensor.from_numpy(np.vstack([X[:50], X[:1].repeat(9, axis=0)]))
    with by_kernels(True), pytest.warns(UserWarning, match="Duplicate values"):
        LocalOutlierFactor(4).fit(rows)
    with pytest.raises(ValueError, match="'contamination' parameter"):
        LocalOutlierFactor(contamination=2).fit(rows)
    with by_kernels(True), sklearn.config_context(skip_parameter_validation=True):
        LocalOutlierFactor(contamination=0.7).fit(rows)


@every_form
def test_no_neighbour_is_downloaded():
    rows, k = Tensor.from_numpy(hostile.make("gaussian", 3000, 3)), 40
    y = np.arange(len(rows)) % 3
    for call in (
        KNeighborsClassifier(k).fit(rows, y).predict,
        KNeighborsRegressor(k, weights="distance").fit(rows, y).predict,
        LocalOutlierFactor(k).fit,
    ):
        before = stat("bytes_downloaded")
        call(rows)
        assert stat("bytes_downloaded") - before < len(rows) * k * 8 / 4


@every_form
def test_a_memory_limit_changes_no_bit():
    queries = np.tile(Q, (20, 1))
    classifier = KNeighborsClassifier(30, weights="distance").fit(X, CODES[:, 0])
    for call in (classifier.predict_proba, LocalOutlierFactor(novelty=True).fit(X).score_samples):
        expected = call(queries)
        with by_kernels(True), sklearn_gpu.config_context(memory_limit=2**19):
            np.testing.assert_array_equal(call(queries), expected)


def test_a_subclass_keeps_its_own_search():
    class Farthest(KNeighborsRegressor):
        def kneighbors(self, X=None, n_neighbors=None, return_distance=True):
            return super().kneighbors(X, self.n_samples_fit_, False)[:, -1:]

    found = Farthest().fit(X[:3, :1] * 0 + [[0], [1], [5]], [10, 11, 15])
    assert found.predict(Tensor.from_numpy([[0.0]])).numpy().tolist() == [15]


@pytest.mark.parametrize("is_for_all", [False, True])
def test_a_patched_step_of_the_outlier_factor_runs(monkeypatch, is_for_all):
    model = LocalOutlierFactor()
    patched = LocalOutlierFactor if is_for_all else model
    monkeypatch.setattr(patched, "_local_reachability_density", lambda *_: np.ones(len(X)))
    assert (model.fit(Tensor.from_numpy(X)).negative_outlier_factor_ == -1).all()
