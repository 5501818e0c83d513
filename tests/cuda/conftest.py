"""These tests need an NVIDIA GPU, and run only when it is the configured device."""

import pytest

from sklearn_gpu.runtime import resolve_device


@pytest.fixture(autouse=True)
def _on_cuda():
    if resolve_device().backend != "cuda":
        pytest.skip("the configured device is not a CUDA one")
