"""The pyopencl back end keeps to rules that a CPU's driver doesn't enforce."""

import numpy as np
import pytest

from sklearn_gpu import Tensor
from sklearn_gpu.runtime import build_program, resolve_device
from tests.tools import assert_equal

pytestmark = pytest.mark.skipif(resolve_device().backend != "opencl", reason="needs pyopencl")

SOURCE = """
kernel void add(global const long* x, global long* total) {
    total[get_global_id(0)] += x[get_global_id(0)];
}
"""


def test_no_command_names_a_mapped_buffer(monkeypatch):
    import pyopencl as cl

    map_counts = []

    def watched(command):
        def call(*arguments, **keywords):
            map_counts.extend(a.map_count for a in arguments if isinstance(a, cl.Buffer))
            return command(*arguments, **keywords)

        return call

    for name in ("enqueue_copy", "enqueue_fill_buffer"):
        monkeypatch.setattr(cl, name, watched(getattr(cl, name)))
    monkeypatch.setattr(cl.Kernel, "set_arg", watched(cl.Kernel.set_arg))

    host = Tensor.empty(8, "int64", memory="host", fast_alloc=False)
    view, on_device = host.numpy(), Tensor.empty(4, "int64")
    host[:4].upload([1, 2, 3, 4])
    host[:4].copy_to(on_device)
    on_device.copy_to(host[4:])
    view[0] = 100
    build_program(resolve_device(), SOURCE).launch("add", 4, host[:4], host[4:])
    assert_equal(host, np.array([100, 2, 3, 4, 101, 4, 6, 8]))
    assert map_counts
    assert not any(map_counts)
