"""What the dpctl back end makes of Intel's GPUs, from mocks of their descriptions."""

from unittest.mock import Mock

import pytest


@pytest.mark.parametrize(
    ("name", "is_integrated"),
    [
        ("Intel(R) UHD Graphics 770", True),
        ("Intel(R) Arc(TM) Graphics", True),
        ("Intel(R) Arc(TM) 140V GPU", True),
        ("Intel(R) Arc(TM) A770M Graphics", False),
        ("Intel(R) Arc(TM) B580 Graphics", False),
        ("Intel(R) Data Center GPU Max 1100", False),
    ],
)
def test_a_gpu_has_its_own_speed_and_kind_of_memory(monkeypatch, name, is_integrated):
    pytest.importorskip("dpctl")
    from sklearn_gpu.runtime.backends import dpctl_backend

    found = Mock(is_cpu=False, max_clock_frequency=1500)
    found.name = name
    monkeypatch.setattr(dpctl_backend, "sycl_devices", lambda: [found])
    (device,) = dpctl_backend.list_devices()
    assert (device.is_integrated, device.unit_speed) == (is_integrated, 12)
    assert device.float64_slowdown == 32
