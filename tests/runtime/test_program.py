import numpy as np
import pytest

from sklearn_gpu import CompileError, DeviceError, Tensor
from sklearn_gpu.runtime import build_program, resolve_device
from sklearn_gpu.runtime.dialects import to_opencl, with_true_lines
from tests.tools import assert_equal, variant

SOURCE = """
typedef float real;  // kernel void decoy(int x) {
kernel void affine(global const real* x, real factor, int shift, const long extra[3],
                   global real* result) {
    const long i = get_global_id(0);
    result[i] = factor * x[i] + (real)(shift + extra[0] + extra[1] + extra[2]);
}
"""


@pytest.fixture
def program():
    return build_program(resolve_device(), SOURCE, 2)


def test_launch_passes_offsets_numbers_and_tuples(program):
    assert build_program(resolve_device(), SOURCE, 2) is program
    x, result = (Tensor.from_numpy(np.arange(6, dtype="f4")) for _ in range(2))
    program.launch("affine", 2, x[2:], 0.5, -1, (10, 100), result[1:])
    assert_equal(result, np.float32([0, 110, 110.5, 111, 111.5, 5]))


def test_products_are_not_fused_with_sums(program):
    x = np.float32([1 + 2**-12] * 2)
    result = Tensor.empty(2, "f4")
    program.launch("affine", 1, Tensor.from_numpy(x), x[0], -1, (), result)
    assert_equal(result, np.float32([2**-11] * 2))


@pytest.mark.parametrize(
    ("position", "wrong", "error", "message"),
    [
        (0, lambda: np.zeros(2, "f4"), TypeError, "x must be a Tensor"),
        (0, lambda: Tensor.empty(2, "i4"), TypeError, "x points at float"),
        (0, lambda: Tensor.empty(2, "f4", device=variant(name="")), ValueError, "x must be on"),
        (2, lambda: 2**31, ValueError, "can't hold"),
        (3, lambda: (1, 2, 3, 4), ValueError, "extra takes at most 3"),
    ],
)
def test_arguments_are_checked(program, position, wrong, error, message):
    arguments = [Tensor.empty(2, "f4"), 1.0, 1, (), Tensor.empty(2, "f4")]
    arguments[position] = wrong()
    with pytest.raises(error, match=message):
        program.launch("affine", 1, *arguments)


def test_names_and_counts_are_checked(program):
    with pytest.raises(ValueError, match=r"no kernel 'decoy', only \['affine'\]"):
        program.launch("decoy", 1)
    with pytest.raises(TypeError, match=r"takes \(x, factor"):
        program.launch("affine", 1, 0)


def test_compile_error_holds_the_log_with_true_line_numbers():
    with pytest.raises(CompileError, match=r"[:(]6[:)].*misspelt"):
        build_program(resolve_device(), SOURCE.replace("factor *", "misspelt *"))


def test_a_log_that_ignores_line_directives_is_corrected():
    translated = to_opencl(f'first\n#line 1 "file.cl"\n{SOURCE}#line 40\nlast', 2)
    lines = translated.split("\n")

    def position_of(text):
        number = next(n for n, line in enumerate(lines, 1) if text in line)
        return with_true_lines(f"<kernel>:{number}:17: error", translated)

    assert position_of("first") == "source:1:17: error"
    assert position_of("factor * x") == "file.cl:6:17: error"
    assert position_of("last") == "file.cl:40:17: error"


@pytest.mark.filterwarnings("error")
def test_a_compilers_remarks_are_not_warnings():
    build_program(resolve_device(), "#warning remark\nkernel void idle(int unused) {}")


def test_group_size_beyond_the_device():
    with pytest.raises(DeviceError, match=r"needs 128 work-items .* allows 64"):
        build_program(variant(max_group_size=64), SOURCE, 128)
