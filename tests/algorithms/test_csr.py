"""Any sparse matrix is read as the values that `toarray` gives."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpu.algorithms.rows.csr import canonical
from sklearn_gpu.estimators.arrays import read_matrix
from tests.reference import assert_same


def with_repeats(kind, dtype):
    """Sums of these values depend on their order and dtype."""
    rng = np.random.default_rng(0)
    values = (rng.random(600) * 10.0 ** rng.integers(-6, 3, 600)).astype(dtype)
    first, second = np.sort(rng.integers(5, size=600)), rng.integers(5, size=600)
    if kind is sparse.coo_array:
        return kind((values, (second, first)), (5, 5))
    return kind((values, second, np.searchsorted(first, np.arange(6))), (5, 5))


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "bool"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_repeated_entries_add_up_as_in_toarray(kind, dtype):
    X = with_repeats(kind, dtype)
    before, rows = X.data.copy(), read_matrix(X)
    assert rows.has_canonical_format
    assert_same(rows.toarray(), X.toarray().astype(rows.dtype))
    assert_same(X.data, before)


def test_threads_sort_a_large_matrix_and_leave_it_as_it_was():
    rng = np.random.default_rng(0)
    columns = rng.integers(300, size=600_000, dtype=np.int32)
    X = sparse.csr_array(
        (rng.random(600_000), columns.copy(), 60 * np.arange(10_001)), (10_000, 300)
    )
    rows = canonical(X)
    assert sparse.csr_array((rows.data, rows.indices, rows.indptr), X.shape).has_canonical_format
    assert np.array_equal(rows.toarray(), X.toarray()) and np.array_equal(X.indices, columns)


def test_indices_that_were_edited_in_place_are_looked_at_again():
    X = sparse.csr_array(np.arange(1.0, 13).reshape(2, 6))
    assert X.has_canonical_format
    X.indices %= 4
    assert read_matrix(X).indices.tolist() == [0, 1, 2, 3] * 2
    assert_same(read_matrix(X).toarray(), X.toarray())


@pytest.mark.parametrize("index", [-1, 3])
@pytest.mark.parametrize("kind, name", [(sparse.csr_array, "columns"), (sparse.csc_matrix, "rows")])
def test_an_index_outside_the_shape_is_refused(kind, name, index):
    with pytest.raises(ValueError, match=f"outside its 3 {name}"):
        read_matrix(kind(([1.0], [index], [0, 1, 1, 1]), (3, 3)))


def test_a_read_only_matrix_may_only_seem_unsorted():
    X = sparse.csr_array(np.eye(3, dtype=int))
    X.has_sorted_indices = X.data.flags.writeable = X.indices.flags.writeable = False
    assert_same(read_matrix(X).toarray(), np.eye(3))
