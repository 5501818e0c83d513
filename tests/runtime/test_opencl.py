"""The pyopencl back end keeps to rules that a CPU's driver doesn't enforce."""

import os

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from sklearn_gpu import Tensor
from sklearn_gpu.runtime import build_program, resolve_device
from tests.tools import assert_equal, cpu_only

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


@cpu_only
@pytest.mark.skipif(os.cpu_count() == 1, reason="a limit of one core is then no limit")
def test_under_a_limit_on_threads_no_command_outlasts_its_call(monkeypatch):
    import pyopencl as cl

    x, total = (Tensor.from_numpy(np.ones(2**22, np.int64)) for _ in range(2))
    program, queue = build_program(resolve_device(), SOURCE), resolve_device().queue
    events = []

    def watched(command):
        def call(*arguments, **keywords):
            events.append(command(*arguments, **keywords))
            return events[-1]

        return call

    for name in ("enqueue_copy", "enqueue_fill_buffer", "enqueue_nd_range_kernel"):
        monkeypatch.setattr(cl, name, watched(getattr(cl, name)))
    for call in (
        lambda: program.launch("add", len(x), x, total),
        lambda: queue.copy(x._pointer, total._pointer, x.nbytes),
        lambda: queue.zero(total._pointer, total.nbytes),
    ):
        with threadpool_limits(1):
            call()
            assert events.pop().command_execution_status == cl.command_execution_status.COMPLETE
