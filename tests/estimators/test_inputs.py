"""Any container gives a clean array's bits; bad input is refused; a model owns its data."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sklearn_gpu import KMeans, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from tests import hostile
from tests.estimators.common import (
    TUNED_ROWS,
    answers,
    build,
    every_class,
    fit,
    targets,
)
from tests.marks import both_dtypes
from tests.reference import assert_same, assign, nearest, squared_distances
from tests.tools import read_only, unaligned

both_paths = pytest.mark.parametrize("n_rows", [60, TUNED_ROWS], ids=["direct", "screened"])


def split_entries(X):
    """CSR with unsorted columns, and every value stored as two halves."""
    n_rows, n_features = X.shape
    columns = np.tile(np.arange(n_features, dtype=np.int32)[::-1], 2 * n_rows)
    starts = np.arange(n_rows + 1, dtype=np.int32) * 2 * n_features
    return sparse.csr_array((np.tile(X[:, ::-1] / 2, 2).ravel(), columns, starts), X.shape)


CONTAINERS = {
    "DataFrame": pd.DataFrame,
    "F order": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "csr_array": sparse.csr_array,
    "csr_matrix": sparse.csr_matrix,
    "csc_array": sparse.csc_array,
    "non-canonical CSR": split_entries,
}


def data(n_rows=TUNED_ROWS, dtype="float64"):
    """Rows and queries, about half of whose values are zero, one whole row included."""
    X, Q = hostile.make_with_queries("gaussian", n_rows, 30, 7, dtype)
    X[5] = Q[5] = 0
    return X.clip(0), Q.clip(0)


@every_class
@both_paths
@both_dtypes
@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container, dtype, n_rows, cls):
    X, Q = data(n_rows, dtype)
    convert = CONTAINERS[container]
    clean, converted = fit(cls, X), fit(cls, convert(X))
    expected = answers(clean, Q)
    assert_same(answers(converted, convert(Q)), expected)
    assert_same(answers(converted, Q), expected)
    assert_same(answers(clean, convert(Q)), expected)


@every_class
def test_lists(cls):
    X, Q = data()
    assert_same(answers(fit(cls, X.tolist()), Q.tolist()), answers(fit(cls, X), Q))


@every_class
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float16", ">f8"])
def test_other_dtypes_count_as_their_float64_values(dtype, cls):
    X, Q = (np.round(part * 40).astype(dtype) for part in data())
    expected = answers(fit(cls, X.astype(np.float64)), Q.astype(np.float64))
    assert_same(answers(fit(cls, X), Q), expected)


@both_paths
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_large_integers_are_not_rounded_to_float32(dtype, n_rows):
    X, Q = (np.round(part * 9).astype(dtype) + 2**30 for part in data(n_rows))
    assert_same(NearestNeighbors().fit(X).kneighbors(Q), nearest(Q, X, 5))


@pytest.mark.usefixtures("every_form")
@both_paths
@pytest.mark.parametrize(("fitted", "queried"), [hostile.DTYPES, hostile.DTYPES[::-1]])
@pytest.mark.parametrize("name", ["gaussian", "mixed_rows"])
def test_fit_and_query_dtypes_may_differ(name, fitted, queried, n_rows):
    X = hostile.make("gaussian", n_rows, 7, fitted) + 1000
    Q = hostile.make(name, 200, 7, queried, seed=1) + 1000
    assert_same(fit(NearestNeighbors, X).kneighbors(Q), nearest(Q, X, 5))
    model = fit(KMeans, X)
    assert_same(model.predict(Q), assign(Q, model.cluster_centers_)[0])
    assert_same(model.transform(Q), np.sqrt(squared_distances(Q, model.cluster_centers_)))


@every_class
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nextafter(1e150, np.inf), r"1e\+?150"), (-1e308, r"1e\+?150"), (np.nan, "NaN")],
)
def test_values_out_of_range_are_refused(value, message, convert, cls):
    X, Q = data()
    model = fit(cls, X)
    X[-1, -1] = Q[-1, -1] = value
    with pytest.raises(ValueError, match=message):
        fit(cls, convert(X))
    methods = ["kneighbors", "radius_neighbors", "predict", "predict_proba", "transform"]
    for method in [*methods, "score"] if cls is KMeans else methods:
        if hasattr(model, method):
            with pytest.raises(ValueError, match=message):
                getattr(model, method)(convert(Q))


@every_class
@pytest.mark.parametrize("value", [np.nan, 1e200])
def test_a_failed_refit_leaves_the_earlier_fit_working(value, cls):
    X, Q = (pd.DataFrame(part, columns=list("abcdefg")) for part in data())
    model = fit(cls, X)
    expected = answers(model, Q)
    bad = pd.DataFrame(np.diag([1, 2, 3, 4, 5, value]), columns=list("uvwxyz"))
    with pytest.raises(ValueError, match=r"NaN|1e\+?150"):
        model.fit(bad, targets(bad) + 10)
    assert model.feature_names_in_.tolist() == list("abcdefg")
    assert_same(answers(model, Q), expected)


@pytest.mark.parametrize(
    ("cls", "y", "message"),
    [
        (KMeans, None, "n_clusters"),
        (KNeighborsClassifier, [0.5, 1.5, 2.5], "continuous"),
        (KNeighborsRegressor, [1, 2], "inconsistent numbers of samples"),
    ],
)
def test_a_refit_that_fails_on_valid_rows_leaves_the_earlier_fit_working(cls, y, message):
    X, Q = data()
    model = fit(cls, X)
    expected = answers(model, Q)
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3), y)
    assert_same(answers(model, Q), expected)


@every_class
@pytest.mark.parametrize("n_features", [7, 3])
def test_a_refit_forgets_the_earlier_data(n_features, cls):
    X, Q = data()
    model = fit(cls, X)
    answers(model, Q)
    X, Q = hostile.make_with_queries("offset", len(X), len(Q), n_features)
    assert_same(answers(model.fit(X, targets(X)), Q), answers(fit(cls, X), Q))


@every_class
@both_paths
@both_dtypes
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array], ids=["dense", "sparse"])
def test_editing_the_arrays_after_fit_changes_nothing(convert, dtype, n_rows, cls):
    X, Q = data(n_rows, dtype)
    y = targets(X).astype(dtype)
    expected = answers(build(cls).fit(X, y), Q)
    rows, y = convert(X), y.copy()
    model = build(cls).fit(rows, y)
    (rows.data if sparse.issparse(rows) else rows)[:] = 7
    y[:] = 7
    assert_same(answers(model, Q), expected)


@both_dtypes
@pytest.mark.parametrize("copy_x", [True, False])
def test_kmeans_leaves_its_arguments_unchanged(copy_x, dtype):
    X = hostile.make("far_blobs", 300, 7, dtype)
    arguments = X, X[:4].copy(), np.arange(1, 301, dtype=dtype)
    rows, init, weights = (array.copy() for array in arguments)
    KMeans(4, init=init, copy_x=copy_x).fit(rows, sample_weight=weights)
    assert_same((rows, init, weights), arguments)


@every_class
def test_queries_must_have_the_fitted_features(cls):
    X, Q = (pd.DataFrame(part, columns=list("abcdefg")) for part in data())
    with pytest.raises(ValueError, match="feature names should match"):
        answers(fit(cls, X), Q[list("gfedcba")])
    with pytest.raises(ValueError, match="expecting 7 features"):
        answers(fit(cls, X.to_numpy()), Q.to_numpy()[:, :6])


def test_columns_may_have_the_names_of_a_tensors_methods():
    frame = pd.DataFrame(np.eye(4), columns=["is_neg", "detach", "data_ptr", "untyped_storage"])
    model = KNeighborsRegressor(1).fit(frame, frame)
    np.testing.assert_array_equal(model.predict(frame), frame)


def test_a_copy_made_by_threads_is_whole_and_the_models_own(monkeypatch):
    monkeypatch.setattr("sklearn_gpu.algorithms.rows.matrix._BYTES_PER_THREAD", 8)
    X = np.arange(14.0).reshape(2, 7).T
    model, expected = NearestNeighbors(n_neighbors=1).fit(X), X.copy()
    X[:] = 0
    distances, indices = model.kneighbors(expected)
    assert not distances.any()
    assert indices.ravel().tolist() == list(range(7))


class WithAnInterface:
    """Like Numba's array of a dtype that tensors lack."""

    def __init__(self, values):
        self.values, self.__cuda_array_interface__ = values, {"typestr": values.dtype.str}

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values, dtype)


def test_a_device_array_that_cannot_be_viewed_goes_through_the_host():
    rows = np.int16([[0], [1], [5]])
    model = NearestNeighbors(n_neighbors=1).fit(WithAnInterface(rows))
    assert model.kneighbors(WithAnInterface(rows + 3))[1].tolist() == [[1], [2], [2]]
