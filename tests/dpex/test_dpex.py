"""numba-dpex kernels and dpnp arrays. `make test-dpex` runs these, in an environment of its own."""

# ruff: noqa: E402

import gc
import os
import pickle

import numpy as np
import pytest

import sklearn_gpu
from sklearn_gpu import DeviceError, KMeans, KNeighborsClassifier, Tensor, as_tensor
from sklearn_gpu.kernels import Launch, custom_factory
from tests import reference
from tests.test_docs import run_examples
from tests.tools import allocations_in, assert_equal, random, stat, strided, variant

if not os.environ.get("SKLEARN_GPU_TEST_DPEX"):
    pytest.skip("make test-dpex runs these", allow_module_level=True)

sklearn_gpu.devices()  # Registers the CPU's driver, before dpnp looks for one.

import dpctl
import dpctl.tensor as usm_arrays
import dpnp
import numba_dpex
from numba_dpex import kernel_api

X = random((1500, 6))


@numba_dpex.kernel
def scale_rows(item, x, width, factor, y):
    row = item.get_id(0)
    for j in range(width):
        y[row, j] = factor * x[row, j]


@custom_factory(scale_rows)
def make_scale_kernel(shape, dtype):
    buffer = (shape, dtype)
    return Launch(
        n_items=shape[0], inputs={"x": buffer}, results={"y": buffer}, constants={"width": shape[1]}
    )


def moved():
    return stat("bytes_uploaded") + stat("bytes_downloaded")


@pytest.mark.parametrize("reuse", [False, True])
def test_kernel_runs_on_tensors_without_a_copy(reuse):
    scale = make_scale_kernel(X.shape, "f4", reuse_result_buffer=reuse)
    assert scale is make_scale_kernel(list(X.shape), np.float32, reuse_result_buffer=reuse)
    x, y = Tensor.from_numpy(np.vstack([X[:3], X]))[3:], strided(X)
    before = moved()
    first, second = scale(y, factor=2), scale(x, factor=4)
    assert moved() == before
    assert_equal((first, second), (X * (4 if reuse else 2), X * 4))
    assert allocations_in(lambda: scale(x, factor=1)) == (0 if reuse else 1)
    with pytest.raises(ValueError, match="shape"):
        scale(x[1:], factor=1)


def test_kernel_with_work_groups():
    @numba_dpex.kernel
    def number_groups(item, groups):
        if item.get_global_id(0) < 10:
            groups[item.get_global_id(0)] = item.get_group().get_group_id(0)
        kernel_api.group_barrier(item.get_group())

    @custom_factory(number_groups)
    def make():
        return Launch(n_items=10, results={"groups": (10, "i8")}, group_size=4)

    assert_equal(make()(), np.arange(10) // 4)


def test_kernel_without_items_or_on_another_back_end():
    assert make_scale_kernel((0, 6), "f4")(Tensor.empty((0, 6), "f4"), factor=2).shape == (0, 6)
    with pytest.raises(DeviceError, match="dpctl's devices only"):
        make_scale_kernel(X.shape, "f4", device=variant(backend="opencl"))


@pytest.mark.parametrize("index", [np.s_[:], np.s_[5:, 1::2], np.s_[::-3, ::-1], np.s_[:0]])
def test_dpnp_array_as_a_tensor(index):
    array = dpnp.asarray(X)
    tensor = as_tensor(array[index])
    assert_equal(tensor, X[index])
    tensor.upload(-X[index])
    assert_equal(dpnp.asnumpy(array)[index], -X[index])


def test_tensor_as_a_dpnp_array_that_outlives_it():
    tensor = Tensor.from_numpy(X)
    array = dpnp.asarray(usm_arrays.asarray(tensor[2:, 1:].T))
    array += dpnp.ones_like(array, sycl_queue=dpnp.ones(1).sycl_queue)
    assert_equal(tensor[2:, 1:], X[2:, 1:] + 1)
    del tensor
    gc.collect()
    Tensor.from_numpy(0 * X)
    assert_equal(dpnp.asnumpy(array), X[2:, 1:].T + 1)


@pytest.mark.parametrize("place", ["numpy", "default queue", "own queue"])
def test_estimators(place):
    queue = dpctl.SyclQueue() if place == "own queue" else None
    rows = X if place == "numpy" else dpnp.asarray(X, sycl_queue=queue)
    classifier = KNeighborsClassifier(3).fit(rows, np.arange(len(X)) % 2)
    means = KMeans(4, random_state=0).fit(rows)
    found = *classifier.kneighbors(rows[:40]), means.labels_, means.predict(rows[::-1])
    assert {type(array) for array in found} == {type(rows)}
    assert place == "numpy" or all(array.sycl_queue == rows.sycl_queue for array in found)
    labels = reference.assign(X, dpnp.asnumpy(means.cluster_centers_))[0]
    expected = *reference.nearest(X[:40], X, 3), labels, labels[::-1]
    assert_equal(tuple(map(dpnp.asnumpy, found)), expected)
    votes = (expected[1] % 2).sum(axis=1) // 2
    assert_equal(dpnp.asnumpy(classifier.predict(rows[:40])), votes)
    assert_equal(pickle.loads(pickle.dumps(means)).predict(X), labels)


def test_this_old_driver_compiles_the_imputer():
    filled = sklearn_gpu.KNNImputer(n_neighbors=1).fit_transform([[0, 1], [9, 2], [8, np.nan]])
    assert filled[2].tolist() == [8, 2]


def test_documented_examples():
    assert run_examples("toolkit.md", needs="dpex")
