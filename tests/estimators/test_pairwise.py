"""All distances, and users' own reductions of them."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics

import sklearn_gpu
from sklearn_gpu import CompileError, Tensor, pairwise_distances, reduce_pairs
from sklearn_gpu.kernels.basic.metrics import NAMES
from tests import hostile
from tests.conftest import FORMS
from tests.marks import both_dtypes, every_form

X, Y = (np.abs(hostile.make("gaussian", n, 9, seed=n)) for n in (70, 2100))


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize(
    "metric", sorted(set(NAMES) - {"precomputed", "p", "infinity", "inner_product"})
)
def test_each_metric_has_stocks_values_and_dtype(metric):
    rows = X[:, :2].astype(np.float32)
    found, expected = (
        each(rows, metric=metric) for each in (pairwise_distances, metrics.pairwise_distances)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4, strict=True)
    assert not found.diagonal().any()
    np.testing.assert_array_equal(found, found.T)


@every_form
@both_dtypes
def test_nothing_cancels(dtype):
    for name in ("offset", "far_blobs", "near_duplicates", "tiny"):
        rows, queries = hostile.make_with_queries(name, 90, 40, 7, dtype)
        with np.errstate(under="ignore"):
            expected = cdist(queries, rows).astype(dtype)
        np.testing.assert_allclose(pairwise_distances(queries, rows), expected, 1e-15, strict=True)


@every_form
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_any_input_and_any_limit_give_the_same_bits(metric):
    x, y = X.astype(np.float32), Y.astype(np.float32)
    expected = pairwise_distances(x, y, metric)
    assert expected.dtype == ("f4" if metric == "euclidean" else "f8")
    for of_x, of_y in [
        (np.asfortranarray, sparse.csr_array),
        (Tensor.from_numpy, np.asarray),
        (np.asarray, Tensor.from_numpy),
    ]:
        queries, rows = of_x(x), of_y(y)
        with sklearn_gpu.config_context(memory_limit=2**18):
            found = pairwise_distances(queries, rows, metric, n_jobs=2)
        assert isinstance(found, Tensor) == isinstance(queries, Tensor)
        np.testing.assert_array_equal(np.asarray(found), expected, strict=True)
    np.testing.assert_array_equal(pairwise_distances(y, x, metric).T, expected)


@pytest.mark.parametrize("p", [1.5, 3])
def test_powers_of_zero_and_one_spoil_no_other_distance(p):
    for rows in (X, np.round(X), np.round(X * 3) / 3):
        found = pairwise_distances(rows, metric="minkowski", p=p)
        np.testing.assert_allclose(found, cdist(rows, rows, "minkowski", p=p), rtol=1e-14)


def test_parameters_and_given_distances():
    np.testing.assert_allclose(
        pairwise_distances(X, Y, "minkowski", p=3), cdist(X, Y, "minkowski", p=3)
    )
    np.testing.assert_allclose(pairwise_distances(X, squared=True), cdist(X, X, "sqeuclidean"))
    np.testing.assert_array_equal(pairwise_distances(X, Y[:9], "precomputed"), X)
    found = pairwise_distances(X, metric="seuclidean", V=None)
    np.testing.assert_allclose(found, cdist(X, X, "seuclidean", V=X.var(axis=0, ddof=1)))
    with pytest.raises(ValueError, match="Only the metric 'minkowski'"):
        pairwise_distances(X, p=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, Y[:, 1:]), "9 and 8 features"),
        ((X, Y * np.nan), "contains NaN"),
        ((X, Y, "seuclidean"), "needs V"),
        ((X, Y, "haversine"), "2 dimensions"),
        ((X, Y, "dice"), "can't run the metric"),
        ((X, None, "precomputed"), "requires shape"),
        ((X[:0],), "0 sample"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(*arguments)


BY_LABEL = "kept[(int)values[0]] += values[1] * distance; if (query == row) kept[3] += 1;"
VALUES = np.c_[np.arange(len(Y)) % 3, np.linspace(0, 1, len(Y))]


def test_a_reduction_sees_each_pair_once_and_in_order():
    start = np.arange(4.0 * len(X)).reshape(-1, 4)
    expected = start + np.array([0, 0, 0, 1])
    for (label, weight), column in zip(VALUES, pairwise_distances(Y, X), strict=True):
        expected[:, int(label)] += weight * column
    for device in FORMS.values():
        for limit, place in [(None, np.asarray), (2**18, np.asarray), (None, Tensor.from_numpy)]:
            with sklearn_gpu.config_context(device=device, memory_limit=limit):
                found = reduce_pairs(place(X), Y, BY_LABEL, place(start), values=VALUES)
            assert isinstance(found, Tensor) == (place is not np.asarray)
            np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


@every_form
def test_a_query_may_keep_many_numbers():
    found = reduce_pairs(X, Y, "kept[row] = distance;", np.zeros(len(Y)))
    np.testing.assert_array_equal(found, pairwise_distances(X, Y))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"insert": "kept[0] = 1;\nmissing_name;"}, CompileError, r"(?s)\b2\b.*missing_name"),
        ({"insert": len}, TypeError, "OpenCL C"),
        ({"start": None}, TypeError, "start must be numbers"),
        ({"values": VALUES * 1j}, ValueError, "Complex data"),
        ({"values": sparse.csr_array(VALUES)}, TypeError, "Sparse data was passed for values"),
        ({"start": []}, ValueError, "at least one number"),
        ({"start": np.zeros((3, 4))}, ValueError, "each of the 70 rows of X"),
        ({"values": VALUES[1:]}, ValueError, "each of the 2100 rows of Y"),
        ({"metric": "precomputed"}, ValueError, "can't be 'precomputed'"),
    ],
)
def test_a_bad_reduction_is_refused(changes, error, message):
    arguments = {"insert": BY_LABEL, "start": np.zeros(4), "values": VALUES} | changes
    with pytest.raises(error, match=message):
        reduce_pairs(X, Y, **arguments)
