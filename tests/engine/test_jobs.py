"""Silhouettes, distances and imputation, whose names are imported before the plugin is on."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.impute import KNNImputer
from sklearn.metrics import pairwise_distances, silhouette_samples, silhouette_score

import sklearn_gpu
from sklearn_gpu import engine
from sklearn_gpu.algorithms.sweep import silhouette
from sklearn_gpu.engine import costs
from sklearn_gpu.estimators import imputer
from sklearn_gpu.kernels.basic.metrics import EUCLIDEAN, Metric
from tests import hostile
from tests.estimators.test_imputer import with_gaps

X = hostile.make("gaussian", 300, 12)
GAPS, LABELS = with_gaps(X), np.minimum(np.arange(len(X))[::-1], 4 + np.arange(len(X)) % 3)
WIDE = sparse.csr_array(np.pad(np.maximum(X, 0), [(0, 0), (0, 999)]))
FRAME = pd.DataFrame(GAPS, columns=list("abcdefghijkl"), index=np.arange(len(X)) * 2)


def only_near(distances):
    return np.where(distances < 2.5, 1, np.nan)


SCRIPTS = {
    "score": lambda: silhouette_score(X, LABELS),
    "sample": lambda: silhouette_score(X.tolist(), LABELS, sample_size=99, random_state=0),
    "float32": lambda: silhouette_samples(X.astype("f4"), LABELS),
    "float32 Manhattan": lambda: silhouette_samples(X.astype("f4"), LABELS, metric="manhattan"),
    "float32 in jobs": lambda: silhouette_samples(X.astype("f4"), LABELS, metric="l1", n_jobs=2),
    "integers": lambda: silhouette_samples((X * 9).astype(int), LABELS.astype(str)),
    "sparse cosine": lambda: silhouette_samples(sparse.csr_array(X), LABELS, metric="cosine"),
    "wide sparse": lambda: silhouette_samples(WIDE, LABELS),
    "wide sparse distances": lambda: pairwise_distances(WIDE[:9], WIDE, "manhattan"),
    "variances": lambda: silhouette_samples(X, LABELS, metric="seuclidean"),
    "all equal": lambda: silhouette_samples(X * 0, LABELS),
    "distances": lambda: pairwise_distances(X.tolist()),
    "float32 distances": lambda: pairwise_distances(X.astype("f4"), metric="cosine"),
    "float32 Manhattan distances": lambda: pairwise_distances(X.astype("f4"), metric="l1"),
    "float32 distances in jobs": lambda: pairwise_distances(X.astype("f4"), None, "l1", n_jobs=2),
    "SciPy's distances": lambda: pairwise_distances(X[:9], X, "minkowski", p=3),
    "Bray-Curtis": lambda: pairwise_distances(X[:9] > 9, abs(X), "braycurtis"),
    "distances with gaps": lambda: pairwise_distances(FRAME[:9], GAPS[9:], "nan_euclidean"),
    "imputer": lambda: KNNImputer().fit_transform(GAPS),
    "float32 imputer": lambda: KNNImputer(weights="distance").fit_transform(GAPS.astype("f4")),
    "own weights": lambda: KNNImputer(weights=np.exp, add_indicator=True).fit_transform(GAPS),
    "weights of zero": lambda: KNNImputer(weights=np.zeros_like).fit_transform(GAPS),
    "weights of NaN": lambda: KNNImputer(weights=only_near).fit_transform(GAPS),
    "no gaps": lambda: KNNImputer().fit(GAPS).transform(X),
    "search": lambda: (
        neighbors.NearestNeighbors(metric="nan_euclidean").fit(GAPS[9:]).kneighbors(GAPS[:9])[0]
    ),
    "float32 search": lambda: (
        neighbors.NearestNeighbors(metric="nan_euclidean").fit(GAPS.astype("f4")).kneighbors()[0]
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_served_calls_answer_as_stock_does(name):
    expected = SCRIPTS[name]()
    with engine.enabled(force=True, strict=True, verify=True):
        found = SCRIPTS[name]()
    tolerance = 1e-5 if name.startswith("float32") else 1e-10
    np.testing.assert_allclose(found, expected, 0, tolerance, equal_nan=False, strict=True)
    assert engine.report().n_served == 1


@pytest.mark.parametrize("name", ["offset", "huge", "subnormal"])
def test_served_silhouettes_are_accurate_in_float32(name):
    rows = hostile.make(name, len(X), 12, "float32")
    with engine.enabled(force=True), np.errstate(invalid="ignore"):
        found = silhouette_samples(rows, LABELS)
    expected = sklearn_gpu.silhouette_samples(rows.astype(np.float64), LABELS)
    np.testing.assert_allclose(found, expected, rtol=0, atol=3e-7)


def test_the_ends_of_narrow_floats_are_served_and_verified():
    halves, far = GAPS.astype("f2"), np.float32([[-3e38], [3e38]])
    with engine.enabled(force=True, verify=True):
        filled = KNNImputer().fit_transform(halves)
        assert pairwise_distances(far).tolist() == [[0, np.inf], [np.inf, 0]]
    expected = sklearn_gpu.KNNImputer().fit_transform(halves)
    np.testing.assert_array_equal(filled, expected, strict=True)
    assert engine.report().n_served == 2


def test_bad_parameters_get_stocks_errors():
    with engine.enabled(force=True):
        with pytest.raises(TypeError, match="keyword argument 'p'"):
            silhouette_score(X, LABELS, p=1)
        with pytest.raises(TypeError, match="must be integer"):
            KNNImputer().fit(GAPS).set_params(n_neighbors=2.5).transform(GAPS)


def test_an_imputer_keeps_its_output_container_and_its_state():
    model = KNNImputer().set_output(transform="pandas").fit(FRAME)
    expected, state = model.transform(FRAME), dict(vars(model))
    with engine.enabled(force=True, strict=True):
        pd.testing.assert_frame_equal(model.transform(FRAME), expected)
    assert vars(model).keys() == state.keys()


class OwnAverage(KNNImputer):
    def _calc_impute(self, distances, *_):
        return np.full(len(distances), 7.0)


def refill():
    model = KNNImputer(copy=False).fit(rows := GAPS.copy())
    rows[np.isnan(rows)] = 0
    return model.transform(GAPS.copy())


FALLBACKS = {
    "are given": lambda: silhouette_score(cdist(X, X), LABELS, metric="precomputed"),
    "a callable": lambda: silhouette_score(X[:20], LABELS[:20], metric=np.dot),
    "two definitions": lambda: silhouette_score(X, LABELS, metric="braycurtis"),
    "row of zeros": lambda: silhouette_score(X * LABELS[:, None], LABELS, metric="cosine"),
    "two rows of zeros": lambda: pairwise_distances(X[:9] > 9, X > 2, "braycurtis"),
    "metric 'yule'": lambda: pairwise_distances(X[:9] > 0, X > 0, "yule"),
    "contains NaN": lambda: pairwise_distances(GAPS, X, "canberra", ensure_all_finite=False),
    "Beyond 1e150": lambda: KNNImputer().fit_transform(GAPS * 1e151),
    "its own _calc_impute": lambda: OwnAverage().fit_transform(GAPS),
    "have changed since": refill,
}


@pytest.mark.parametrize("reason", FALLBACKS)
def test_the_rest_is_left_to_stock(reason):
    expected = FALLBACKS[reason]()
    with engine.enabled(force=True):
        np.testing.assert_array_equal(FALLBACKS[reason](), expected)
    (call,) = engine.report().calls
    assert reason in call.reason


def test_only_calls_that_pay_are_served():
    with engine.enabled():
        silhouette_score(X, LABELS)
        KNNImputer().fit(GAPS).transform(GAPS[:2])
        KNNImputer().fit(np.tile(X, (20, 1))).transform(np.tile(X, (20, 1)))
    assert {call.reason for call in engine.report().calls} == {
        "scikit-learn is faster at this size"
    }
    assert "cpu" in costs.silhouette(costs.Size(3000, 27), EUCLIDEAN).kinds
    assert "cpu" in costs.distances(costs.Size(3000, 64), 3000, Metric("manhattan")).kinds
    assert "cpu" not in costs.distances(costs.Size(3000, 64), 3000, EUCLIDEAN).kinds
    assert "cpu" in costs.imputation(costs.Size(2000, 27), 400, 5).kinds


def test_verification_notices_wrong_answers(monkeypatch):
    means, averages = silhouette.MeanDistances, imputer._averages
    monkeypatch.setattr(silhouette, "MeanDistances", lambda a, b: means(a * (1 + 1e-5), b))
    monkeypatch.setattr(imputer, "_averages", lambda *gaps: averages(*gaps) + 1e-8)
    for name in ("score", "imputer"):
        with engine.enabled(force=True, verify=True), pytest.raises(engine.VerificationError):
            SCRIPTS[name]()


def test_a_strict_script_may_leave_these_jobs_to_stock():
    with engine.enabled(strict=True):
        silhouette_score(X[:9], [0, 1, 2] * 3)
        pairwise_distances(X[:9])
        KNNImputer().fit_transform([[0, 1], [np.nan, 2]])
    assert (engine.report().n_served, engine.report().n_fallbacks) == (0, 3)
