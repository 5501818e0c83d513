"""Casts, zeros, gathers, matrix products and sums by group, against NumPy."""

import numpy as np
import pytest

import sklearn_gpu
from sklearn_gpu import Tensor, kernels
from tests.conftest import FORMS
from tests.marks import both_dtypes, every_form
from tests.tools import strided


def assert_same(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


def astype(values, dtype):
    return kernels.make_astype_kernel(values.shape, values.dtype, dtype)(strided(values))


@every_form
@pytest.mark.parametrize(
    ("source", "target"), [("f8", "f4"), ("i8", "f4"), ("f4", "i8"), ("i8", "i4")]
)
def test_casts_are_numpys(source, target):
    values = (np.random.default_rng(0).normal(size=(7, 300)) * 1e11).astype(source)
    assert_same(astype(values, target), values.astype(target))


@every_form
@pytest.mark.parametrize(("source", "target"), [("f4", "i8"), ("f8", "i4")])
def test_floats_saturate(source, target):
    least, greatest = np.iinfo(target).min, np.iinfo(target).max
    values = np.array([np.nan, np.inf, -np.inf, 2.0**63, -1e30, -0.9, 2.9], source)
    expected = np.array([0, greatest, least, greatest, least, 0, 2], target)
    assert_same(astype(values, target), expected)


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7)])
def test_zeros(shape):
    out = Tensor.from_numpy(np.ones(shape))
    assert_same(kernels.make_zeros_kernel(shape, "f8")(out=out), np.zeros(shape))


@every_form
def test_gather_is_take():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        shape = tuple(rng.integers(1, 30, rng.integers(1, 4)))
        values, axis = rng.normal(size=shape), int(rng.integers(-len(shape), len(shape)))
        indices = rng.integers(-shape[axis], shape[axis], rng.integers(0, 9, rng.integers(3)))
        gather = kernels.make_gather_kernel(shape, indices.shape, "f8", axis)
        found = gather(Tensor.from_numpy(values), Tensor.from_numpy(indices))
        assert_same(found, np.take(values, indices, axis))


@every_form
@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_gather_refuses_an_index_outside(index):
    gather, values = kernels.make_gather_kernel(3, 2, "f8"), Tensor.from_numpy([1.0, 2, 3])
    with pytest.raises(IndexError, match="axis 0, of size 3"):
        gather(values, Tensor.from_numpy([0, index]))
    assert_same(gather(values, Tensor.from_numpy([0, 2])), np.array([1.0, 3]))


def in_every_form(compute):
    """Return the result, which must have the same bits in each."""
    results = []
    for device in FORMS.values():
        with sklearn_gpu.config_context(device=device):
            results.append(compute().numpy())
        np.testing.assert_array_equal(results[-1], results[0], strict=True)
    return results[0]


@both_dtypes
def test_matrix_products(dtype):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        m, depth, n = rng.choice([0, 1, 3, 8, 17, 50, 131], 3)
        x, y = (rng.normal(size=shape).astype(dtype) for shape in [(m, depth), (depth, n)])

        def multiply(x=x, y=y):
            matmul = kernels.make_matmul_kernel(x.shape, y.shape, dtype)
            return matmul(Tensor.from_numpy(x), Tensor.from_numpy(y.T.copy()).T)

        found, x, y = in_every_form(multiply), x.astype("f8"), y.astype("f8")
        assert found.shape == (m, n) and found.dtype == dtype
        assert np.all(np.abs(found - x @ y) <= depth * np.finfo(dtype).eps * (abs(x) @ abs(y)))


def test_a_product_may_overwrite_its_operand():
    values = np.arange(400.0).reshape(20, 20)
    t = Tensor.from_numpy(values)
    assert_same(kernels.make_matmul_kernel(t.shape, t.shape, "f8")(t, t, out=t), values @ values)


@pytest.mark.parametrize(("dtype", "result_dtype"), [("f8", "f8"), ("i4", "i8")])
@pytest.mark.parametrize("shape", [(0, 2), (9, 0), (5000,), (700, 3, 11)])
def test_sums_by_group(dtype, result_dtype, shape):
    rng = np.random.default_rng(0)
    values = (rng.uniform(0, 2e9, shape)).astype(dtype)
    labels = rng.integers(-1, 6, shape[0], np.int32)
    found = in_every_form(
        lambda: kernels.make_group_sum_kernel(shape, dtype, 7)(
            Tensor.from_numpy(values), Tensor.from_numpy(labels)
        )
    )
    expected = np.stack([values[labels == group].sum(0, result_dtype) for group in range(7)])
    np.testing.assert_allclose(found, expected, rtol=1e-14, strict=True)


def test_a_cast_needs_its_dtype():
    with pytest.raises(TypeError, match="result_dtype must be a dtype"):
        kernels.make_astype_kernel(2, "f8", None)


def test_sums_by_group_refuse_a_label_too_large():
    add_up = kernels.make_group_sum_kernel(2, "f8", 7)
    with pytest.raises(IndexError, match="n_groups, which is 7"):
        add_up(Tensor.from_numpy([1.0, 2]), Tensor.from_numpy(np.int32([0, 7])))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kernels.make_gather_kernel((2, 2), 1, "f4", axis=2), "axis 2"),
        (lambda: kernels.make_gather_kernel(2, 1, "f4", index_dtype="f4"), "int32 or int64"),
        (lambda: kernels.make_matmul_kernel((2, 3), (2, 3), "f4"), "Can't multiply"),
        (lambda: kernels.make_matmul_kernel((2, 2), (2, 2), "i4"), "float32 or float64"),
        (lambda: kernels.make_group_sum_kernel(2, "f4", 0), "0 groups"),
        (lambda: kernels.make_group_sum_kernel(2, "f4", 2, label_dtype="f4"), "int32 or int64"),
    ],
)
def test_factories_refuse_what_they_cant_make(make, message):
    with pytest.raises(ValueError, match=message):
        make()
