"""Devices with small work-groups, or little local memory."""

import numpy as np
import pytest

from sklearn_gpu import DeviceError, NearestNeighbors, Tensor, config_context, kernels
from sklearn_gpu.runtime import build_program, resolve_device
from tests.tools import assert_equal, launches, random, strided, variant


@pytest.fixture
def small_gpu():
    with config_context(device=variant(kind="gpu", max_group_size=96, local_memory=16 * 2**10)):
        yield


def test_basic_kernels_shrink_to_fit(small_gpu):
    values = random((3, 1500), "int32")
    with launches() as seen:
        x = strided(values)
        assert_equal(kernels.make_arange_kernel(999, "i8")(), np.arange(999))
        assert_equal(kernels.make_unary_kernel(x.shape, "i4", "abs")(x), abs(values))
        for axis in (0, 1):
            assert_equal(kernels.make_argmin_kernel(x.shape, "i4", axis)(x), values.argmin(axis))
        indices = kernels.make_topk_kernel(x.shape, "i4", 9)(x)[1]
        assert_equal(indices, values.argsort(kind="stable")[:, :9])
    assert {program.group_size for *_, program in seen} == {64, 96}


def test_tiles_that_cannot_shrink_are_refused(small_gpu):
    with pytest.raises(DeviceError, match=r"needs \d+ work-items .* allows 96"):
        NearestNeighbors().fit(random((2000, 3))).kneighbors()


def test_too_much_local_memory_is_refused():
    device = resolve_device()
    if device.backend != "opencl":
        pytest.skip("only pyopencl tells how much a kernel needs")
    source = f"""
    kernel void spread(global int* places) {{
        local volatile int shared[{device.local_memory // 4 + 1024}];
        shared[places[0]] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        places[2] = shared[places[1]];
    }}"""
    with pytest.raises(DeviceError, match=f"local memory .* allows {device.local_memory:,}"):
        build_program(device, source).launch("spread", 1, Tensor.from_numpy(np.zeros(3, "i4")))
