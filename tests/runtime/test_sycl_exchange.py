"""The SYCL array interface, with dpctl's own memory objects. tests/dpex has dpnp's arrays."""

import numpy as np
import pytest

from sklearn_gpu import DeviceError, Tensor, as_tensor
from sklearn_gpu.runtime import resolve_device
from tests.tools import assert_equal, random

on_dpctl = pytest.mark.skipif(resolve_device().backend != "dpctl", reason="needs a dpctl device")


class Foreign:
    """An array that has nothing but the interface."""

    def __init__(self, owner, **changes):
        self._owner, self._interface = owner, owner.__sycl_usm_array_interface__ | changes

    @property
    def __sycl_usm_array_interface__(self):
        return self._interface


@on_dpctl
@pytest.mark.parametrize("index", [np.s_[:], np.s_[2:, 1::2], np.s_[::-2, 3:0:-1], np.s_[:0]])
def test_views_share_memory_both_ways(index):
    values = random((6, 5))
    tensor = Tensor.from_numpy(values)
    view = as_tensor(Foreign(tensor[index]))
    assert_equal(view, values[index])
    values[index] = 7
    view.upload(values[index])
    assert_equal(tensor, values)


@on_dpctl
def test_only_writes_to_shared_memory_wait(monkeypatch):
    own, other = Tensor.empty((3, 3), "f4"), Tensor.empty((3, 3), "f4")
    shared, waits = as_tensor(Foreign(other)), []
    monkeypatch.setattr(own.device.queue, "wait", lambda: waits.append(1))
    shared.T.copy_to(own)
    assert not waits
    own.T.copy_to(shared)
    assert waits


@on_dpctl
def test_dpctl_reads_a_tensor():
    from dpctl.memory import as_usm_memory

    memory = as_usm_memory(Tensor.from_numpy(np.arange(6))[2:5])
    assert memory.copy_to_host().view(np.int64).tolist() == [2, 3, 4]


@on_dpctl
def test_read_only_arrays_and_other_contexts():
    import dpctl
    from dpctl.memory import MemoryUSMDevice

    tensor = Tensor.empty(3, "i8")
    address = tensor.__sycl_usm_array_interface__["data"][0]
    with pytest.raises(ValueError, match="read-only"):
        as_tensor(Foreign(tensor, data=(address, True))).upload([1, 2, 3])
    device = tensor.device.queue.sycl_queue.sycl_device
    elsewhere = MemoryUSMDevice(
        8, queue=dpctl.SyclQueue(dpctl.SyclContext([device, device]), device)
    )
    with pytest.raises(DeviceError, match="default SYCL context"):
        as_tensor(elsewhere)


def test_only_dpctl_tensors_have_the_interface():
    tensor = Tensor.empty(1, "f4")
    assert hasattr(tensor, "__sycl_usm_array_interface__") == (tensor.device.backend == "dpctl")
    with pytest.raises(TypeError, match="on the host can't be viewed"):
        as_tensor(np.zeros(1))
