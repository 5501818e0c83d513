"""Results that share memory with operands, and results that outlive an eviction."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from sklearn_gpu import Tensor, kernels
from sklearn_gpu.kernels import workspace
from sklearn_gpu.runtime import resolve_device
from tests.tools import allocations_in, assert_equal, on_host, random

N = 70
SQUARE = (N, N)


@kernels.custom_factory("""
kernel void reverse(global const T* x, long n, global T* y) {
    const long i = get_global_id(0);
    if (i < n) y[i] = x[n - 1 - i];
}""")
def make_reverse_kernel():
    square = SQUARE, "f8"
    return kernels.Launch(
        n_items=N * N,
        inputs={"x": square},
        results={"y": square},
        constants={"n": N * N},
        macros={"T": np.float64},
    )


CASES = {
    "unary": (kernels.make_unary_kernel, (SQUARE, "f8", "negative"), 1),
    "binary": (kernels.make_binary_kernel, (SQUARE, SQUARE, "f8", "add"), 2),
    "unary backward": (kernels.make_unary_backward_kernel, (SQUARE, "f8", "square"), 2),
    "binary backward": (kernels.make_binary_backward_kernel, (SQUARE, SQUARE, "f8", "multiply"), 3),
    "pairwise": (kernels.make_pairwise_distance_kernel, (SQUARE, SQUARE, "f8"), 2),
    "search": (kernels.make_search_kernel, (SQUARE, SQUARE, "f8", N), 2),
    "topk": (kernels.make_topk_kernel, (SQUARE, "f8", N), 1),
    "custom": (make_reverse_kernel, (), 1),
}


@pytest.mark.parametrize("view", [lambda t: t, lambda t: t.T], ids=["same", "transposed"])
@pytest.mark.parametrize("name", CASES)
def test_a_result_may_be_the_next_operand(name, view):
    factory, arguments, n_operands = CASES[name]
    reusing = factory(*arguments, reuse_result_buffer=True)
    values = random(SQUARE, "float64")
    result = reusing(*[Tensor.from_numpy(values)] * n_operands)
    first = result[0] if isinstance(result, tuple) else result
    first.upload(values)
    operands = [view(first)] * n_operands
    expected = on_host(factory(*arguments)(*operands))
    assert_equal(reusing(*operands), expected)


def test_out_may_lie_in_the_operand():
    values = random(SQUARE, "float64")
    t = Tensor.from_numpy(values)
    assert_equal(kernels.make_max_kernel(SQUARE, "f8", 1)(t, out=t[-1]), values.max(axis=1))
    t.upload(values)
    add = kernels.make_binary_kernel(SQUARE, (N,), "f8", "add")
    assert_equal(add(t, t[0], out=t), values + values[0])


def test_the_same_view_is_mapped_in_place():
    t, negate = Tensor.from_numpy([1.0, 2.0, 3.0]), kernels.make_unary_kernel(3, "f8", "0 - x")
    assert allocations_in(lambda: negate(t, out=t)) == 0
    assert t.numpy().tolist() == [-1, -2, -3]


def test_an_evicted_result_is_taken_back_while_it_is_held():
    t = Tensor.from_numpy([1.0, 2.0])
    negate = kernels.make_unary_kernel(2, "f8", "negative", reuse_result_buffer=True)
    view = negate(t)[::-1]
    workspace.release_all()
    t.upload([3.0, 4.0])
    assert allocations_in(lambda: negate(t)) == 0
    assert view.numpy().tolist() == [-4, -3]
    del view
    workspace.release_all()
    assert allocations_in(lambda: negate(t)) == 1


def test_a_workspace_may_gain_an_entry_while_another_thread_evicts_it(monkeypatch):
    space = workspace.Workspace(resolve_device(), holds_results=True, first=(1, "f8"))
    buffers = space.get()

    def interrupted(value):
        buffers.second = buffers.first  # As a search does, when it records a new shape.
        return weakref.ref(value)

    monkeypatch.setattr(workspace, "weakref", SimpleNamespace(ref=interrupted))
    space._local.holder.release()
    assert vars(space.get()) == {"first": buffers.first}
