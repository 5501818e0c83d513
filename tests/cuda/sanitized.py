"""A pytest plugin for runs under compute-sanitizer."""

import sklearn_gpu

# Pooled blocks have room to spare, which would hide an access just out of bounds.
sklearn_gpu.set_config(fast_alloc=False)

_SCREENS = "test_bound", "test_tensor_cores", "test_arrival", "search"


def pytest_collection_modifyitems(items):
    """Kernels without a screen are the same in every form, so they run in one."""
    items[:] = [
        item for item in items if "mma" not in item.name or any(s in item.nodeid for s in _SCREENS)
    ]
