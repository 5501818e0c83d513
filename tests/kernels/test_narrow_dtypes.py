"""Tensors of bool, int8, uint8 and float16."""

import pickle

import numpy as np
import pytest

from sklearn_gpu import NearestNeighbors, Tensor, kernels
from tests.marks import every_form
from tests.tools import assert_equal, strided

VALUES = np.random.default_rng(0).uniform(0, 4, (7, 33)) ** 3
narrow = pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "float16"])


def astype(values, dtype):
    return kernels.make_astype_kernel(values.shape, values.dtype, dtype)(strided(values))


@narrow
def test_views_copies_and_pickles(dtype):
    values = np.floor(VALUES).astype(dtype)
    tensor = pickle.loads(pickle.dumps(Tensor.from_numpy(values)))
    assert_equal(tensor[1:, ::-3].T, values[1:, ::-3].T)
    kernels.make_zeros_kernel(33, dtype)(out=tensor[1])
    values[1], picks = 0, np.array([5, 0, -1])
    gather = kernels.make_gather_kernel(values.shape, 3, dtype, axis=1)
    assert_equal(gather(tensor, Tensor.from_numpy(picks)), values[:, picks])


@every_form
@narrow
def test_casts_both_ways(dtype):
    for wide in (VALUES * (VALUES > 1), VALUES.astype(np.int32)):
        assert_equal(astype(wide, dtype), wide.astype(dtype))
        assert_equal(astype(wide.astype(dtype), wide.dtype), wide.astype(dtype).astype(wide.dtype))


def test_float16_rounds_once_and_bytes_saturate():
    values = np.array([1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-11, 6e-8, -1e9, 300, np.nan])
    with np.errstate(all="ignore"):
        assert_equal(astype(values, "float16"), values.astype("float16"))
    assert_equal(astype(values, "uint8"), np.uint8([1, 1, 0, 0, 255, 0]))
    assert_equal(astype(np.float32([-300, -1.5, 200]), "int8"), np.int8([-128, -1, 127]))


@narrow
def test_estimators_read_them_and_arithmetic_refuses_them(dtype):
    values = np.floor(VALUES).astype(dtype)
    found = NearestNeighbors().fit(Tensor.from_numpy(values)).kneighbors()
    assert_equal(found, NearestNeighbors().fit(values).kneighbors())
    with pytest.raises(TypeError, match="cast it with make_astype_kernel"):
        kernels.make_max_kernel(values.shape, dtype, 0)


def test_a_kernel_of_ones_own():
    @kernels.custom_factory("""
        kernel void keep(global const half* x, global const uchar* mask, global half* y) {
            const long i = get_global_id(0);
            if (i < 2) vstore_half(mask[i] ? vload_half(i, x) : 0.0f, i, y);
        }""")
    def make():
        inputs = {"x": (2, "float16"), "mask": (2, "bool")}
        return kernels.Launch(n_items=2, inputs=inputs, results={"y": (2, "float16")})

    found = make()(Tensor.from_numpy(np.float16([1.5, 2])), Tensor.from_numpy([True, False]))
    assert_equal(found, np.float16([1.5, 0]))
