"""``to_sklearn`` gives scikit-learn's own models, which need neither a device nor this package."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import sklearn_gpu
from sklearn_gpu import KMeans, KNeighborsClassifier, NearestNeighbors, Tensor, to_sklearn
from tests.tools import assert_equal, random

X, Q = random((200, 6), "float64"), random((30, 6), "float64", seed=1)
y = (X[:, 0] > 0) + (X[:, 1] > 0).astype(int)

MODELS = [
    (NearestNeighbors(), "kneighbors"),
    (NearestNeighbors(metric="cosine"), "kneighbors"),
    (NearestNeighbors(algorithm="ball_tree", p=3), "kneighbors"),
    (NearestNeighbors(p=1, metric_params={"w": np.arange(1.0, 7)}), "kneighbors"),
    (KNeighborsClassifier(weights="distance"), "predict_proba"),
    (sklearn_gpu.KNeighborsRegressor(algorithm="kd_tree"), "predict"),
    (sklearn_gpu.RadiusNeighborsClassifier(1.5, outlier_label="most_frequent"), "predict"),
    (sklearn_gpu.RadiusNeighborsRegressor(4), "predict"),
    (sklearn_gpu.KNeighborsTransformer(), "transform"),
    (sklearn_gpu.LocalOutlierFactor(novelty=True), "decision_function"),
    (KMeans(4, random_state=0), "transform"),
    (KMeans(4, init="k-means||", random_state=0), "predict"),
    (sklearn_gpu.MiniBatchKMeans(4, random_state=0), "score"),
]


def dense(answer):
    return answer.toarray() if sparse.issparse(answer) else answer


@pytest.mark.parametrize(("model", "method"), MODELS, ids=lambda value: str(value)[:40])
@pytest.mark.parametrize("place", [np.asarray, Tensor.from_numpy], ids=["host", "device"])
def test_it_is_scikit_learns_class_and_gives_the_same_answers(model, method, place):
    model = clone(model).fit(place(X), y if is_classifier(model) else y / 2)
    stock = to_sklearn(model)
    assert type(stock).__name__ == type(model).__name__
    assert b"sklearn_gpu" not in pickle.dumps(stock)
    expected = dense(getattr(model, method)(Q))
    np.testing.assert_allclose(dense(getattr(stock, method)(Q)), expected, rtol=1e-9, atol=1e-12)
    stock.fit(X, y)  # Its parameters are valid there.


def test_it_shares_no_array_with_the_model():
    clusters, search = KMeans(4, random_state=0).fit(X), NearestNeighbors().fit(X)
    before = clusters.predict(Q), search._fit_X.copy()
    to_sklearn(clusters).cluster_centers_[:] = 0
    to_sklearn(search)._fit_X[:] = 0
    assert_equal((clusters.predict(Q), search._fit_X), before)


def test_sparse_rows_text_labels_and_feature_names_carry_over():
    labels, frame = np.array(list("abc"))[y], pd.DataFrame(X, columns=list("uvwxyz"))
    for rows in frame, sparse.csr_array(X):
        model = KNeighborsClassifier().fit(rows, labels)
        assert_equal(to_sklearn(model).predict(rows), model.predict(rows))
    assert [*to_sklearn(KMeans(2).fit(frame)).feature_names_in_] == [*frame.columns]


def test_scikit_learn_takes_the_next_step_of_a_mini_batch():
    rows = X.astype(np.float32)
    model = sklearn_gpu.MiniBatchKMeans(4, random_state=0).partial_fit(rows[:100])
    stock = to_sklearn(model).partial_fit(rows[100:])
    expected = model.partial_fit(rows[100:]).cluster_centers_
    np.testing.assert_allclose(stock.cluster_centers_, expected, atol=1e-5)


def test_models_within_pipelines_and_searches_are_converted():
    steps = FunctionTransformer(lambda rows: 2 * rows), KMeans(4), KNeighborsClassifier()
    grid = {"kneighborsclassifier__n_neighbors": [1, 3]}
    search = GridSearchCV(make_pipeline(*steps), grid, cv=2).fit(X, y)
    stock = to_sklearn(search)
    for step in *stock.estimator, *stock.best_estimator_:
        assert type(step).__module__.startswith("sklearn.")
    assert type(search.best_estimator_[-1]) is KNeighborsClassifier
    assert_equal(stock.predict(Q), search.predict(Q))


def with_a_request():
    with sklearn.config_context(enable_metadata_routing=True):
        return clone(KMeans(3).set_fit_request(sample_weight=True))


@pytest.mark.parametrize(
    "make",
    [
        lambda: CalibratedClassifierCV(KNeighborsClassifier(), cv=2),
        lambda: GridSearchCV(Pipeline([("m", KMeans())]), {"m": [KMeans(2), KMeans(3)]}, cv=2),
        with_a_request,
    ],
    ids=["in a helper object", "in an array of objects", "in its own state"],
)
def test_none_of_ours_is_left_anywhere(make):
    assert b"sklearn_gpu" not in pickle.dumps(to_sklearn(make().fit(X, y)))


def test_what_scikit_learn_has_no_class_for_is_refused():
    class Own(KMeans):
        pass

    for cls, cause in (Own, "subclass"), (sklearn_gpu.SphericalKMeans, "no SphericalKMeans"):
        with pytest.raises(TypeError, match=cause):
            to_sklearn(cls(2).fit(X))
    with pytest.raises(NotFittedError):
        to_sklearn(KMeans())


@pytest.mark.parametrize(
    "model",
    [
        KMeans(4, random_state=0),
        KNeighborsClassifier(1),
        make_pipeline(StandardScaler(), sklearn_gpu.KNeighborsRegressor()),
    ],
    ids=["k-means", "classifier", "pipeline"],
)
def test_it_runs_as_onnx(model):
    skl2onnx, onnxruntime = map(pytest.importorskip, ["skl2onnx", "onnxruntime"])
    rows, queries = X.astype(np.float32), Q.astype(np.float32)
    graph = skl2onnx.to_onnx(to_sklearn(model.fit(rows, y)), rows[:1])
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    found = session.run(None, {"X": queries})[0]
    np.testing.assert_allclose(found.ravel(), model.predict(queries), rtol=1e-6)
