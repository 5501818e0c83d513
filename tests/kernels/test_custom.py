import numpy as np
import pytest

from sklearn_gpu import CompileError, Tensor
from sklearn_gpu.kernels import Launch, custom_factory
from tests.tools import allocations_in, assert_equal, poison, random, strided

# Each work-group reverses its row through local memory, and through a work buffer.
SOURCE = """\
kernel void mirror(global T* scratch, global const T* x, int width, T shift,
                   global T* mirrored, global long* groups) {
    local T row[GROUP];
    const long i = get_local_id(0), start = get_group_id(0) * width;
    row[i] = i < width ? x[start + i] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < width) {
        scratch[start + i] = row[width - 1 - i];
        mirrored[start + i] = scratch[start + i] + shift;
    }
    if (i == 0) groups[get_group_id(0)] = get_group_id(0);
}
"""


def plan(shape, dtype, **changes):
    settings = {
        "n_items": 32 * shape[0],
        "inputs": {"x": (shape, dtype)},
        "results": {"mirrored": (shape, dtype), "groups": (shape[0], "int64")},
        "work": {"scratch": (shape, dtype)},
        "constants": {"width": shape[1]},
        "macros": {"T": dtype},
        "group_size": 32,
    }
    return Launch(**settings | changes)


@custom_factory(SOURCE)
def make_mirror_kernel(shape, dtype="float32"):
    """Its own words."""
    return plan(shape, dtype)


@pytest.mark.parametrize("reuse", [False, True])
@pytest.mark.parametrize(("shape", "dtype"), [((3, 7), "f4"), ((2, 32), "i8"), ((0, 4), "f4")])
def test_repeated_calls(shape, dtype, reuse):
    mirror = make_mirror_kernel(shape, dtype, reuse_result_buffer=reuse)
    x, y = random(shape, dtype), random(shape, dtype, seed=1)
    first = mirror(strided(x), shift=1)
    poison(0xFF)
    assert_equal(mirror(Tensor.from_numpy(y), shift=2), (y[:, ::-1] + 2, np.arange(shape[0])))
    assert_equal(first[0], y[:, ::-1] + 2 if reuse else x[:, ::-1] + 1)
    tensor = strided(x)
    assert allocations_in(lambda: mirror(tensor, shift=0)) == (0 if reuse else 2)


def test_factory_is_cached_and_keeps_its_name():
    assert make_mirror_kernel((3, 7)) is make_mirror_kernel([3, 7], dtype=np.float32)
    assert make_mirror_kernel.__name__ == "make_mirror_kernel"
    assert make_mirror_kernel.__doc__ == "Its own words."


def test_default_work_groups_cover_every_item(every_form):
    @custom_factory("kernel void count(long n, global int* y) { FOR_EACH(i, n) y[i] = i; }")
    def make(n, device):
        assert device == every_form
        return Launch(n_items=n, results={"y": (n, "i4")}, constants={"n": n})

    assert_equal(make(1000)(), np.arange(1000, dtype="i4"))


def test_calls_are_checked():
    mirror, x = make_mirror_kernel((3, 7)), Tensor.empty((3, 7), "f4")
    with pytest.raises(ValueError, match="x must have shape"):
        mirror(x.T, shift=0)
    for tensors, numbers in [([x], {}), ([x, x], {"shift": 0}), ([x], {"shift": 0, "width": 9})]:
        with pytest.raises(TypeError, match=r"tensors \['x'\], and \['shift'\] by keyword"):
            mirror(*tensors, **numbers)


@pytest.mark.parametrize(
    ("source", "changes", "error", "message"),
    [
        (SOURCE.replace("+ shift", "+ shfit"), {}, CompileError, r"source[:(]9[:)].*shfit"),
        (SOURCE + "kernel void other(int n) {}", {}, ValueError, "one `kernel void`"),
        (SOURCE, {"constants": {"height": 3}}, ValueError, r"\['height'\] must each name"),
        (SOURCE, {"constants": {"x": 3}}, ValueError, r"\['x'\] must each name"),
        (SOURCE, {"n_items": -1}, ValueError, "n_items"),
        (print, {}, TypeError, "OpenCL C source or"),
    ],
    ids=["log", "two kernels", "unknown name", "repeated name", "items", "no kernel"],
)
def test_definitions_are_checked(source, changes, error, message):
    with pytest.raises(error, match=message):
        custom_factory(source)(lambda: plan((3, 7), np.dtype("f4"), **changes))()
