import numpy as np
import pytest

from sklearn_gpu import CompileError, Tensor, kernels
from sklearn_gpu.kernels.basic.elementwise import BINARY_OPERATIONS, UNARY_OPERATIONS
from tests.tools import DTYPES, assert_equal, launches, random, strided

NOT_IN_NUMPY = {"relu": lambda x: np.maximum(x, 0), "sigmoid": lambda x: 1 / (1 + np.exp(-x))}
NEED_POSITIVE = {"sqrt", "log", "power"}
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 2, -0.5, 800, -800])


def in_numpy(name):
    return NOT_IN_NUMPY.get(name) or getattr(np, name)


def apply(operation, *arrays, place=Tensor.from_numpy):
    factory = kernels.make_unary_kernel if len(arrays) == 1 else kernels.make_binary_kernel
    closure = factory(*(array.shape for array in arrays), arrays[0].dtype, operation)
    return closure(*map(place, arrays)).numpy()


def check_gradients(operation, arrays, **derivatives):
    """Compare with central differences of the forward kernel, along a random direction."""
    weights = random(np.broadcast_shapes(*(array.shape for array in arrays)), "f8", seed=5)
    factory = getattr(kernels, f"make_{'unary' if len(arrays) == 1 else 'binary'}_backward_kernel")
    backward = factory(*(array.shape for array in arrays), "f8", operation, **derivatives)
    found = backward(*map(strided, [*arrays, weights]))
    for i, gradient in enumerate(found if len(arrays) == 2 else [found]):
        assert gradient.shape == arrays[i].shape
        step = 1e-7 * random(gradient.shape, "f8", seed=6)
        above, below = (
            apply(operation, *arrays[:i], np.asarray(arrays[i] + shift), *arrays[i + 1 :])
            for shift in (step, -step)
        )
        change = np.sum(weights * (above - below)) / 2
        np.testing.assert_allclose(np.sum(gradient.numpy() * step), change, rtol=1e-5)


@pytest.mark.parametrize("dtype", DTYPES)
def test_arange(every_form, dtype):
    for n in (0, 1, 10001):
        assert_equal(kernels.make_arange_kernel(n, dtype)(), np.arange(n, dtype=dtype))


@pytest.mark.parametrize("name", [*UNARY_OPERATIONS, *BINARY_OPERATIONS])
def test_named_operations_and_their_gradients(name):
    n_inputs = 1 if name in UNARY_OPERATIONS else 2
    special = [SPECIAL, SPECIAL[:, None]][:n_inputs]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(apply(name, *special), in_numpy(name)(*special), rtol=1e-14)
    x, y = random((4, 5), "f8"), random((5,), "f8", seed=1)
    check_gradients(name, [abs(x) if name in NEED_POSITIVE else x, y][:n_inputs])


@pytest.mark.parametrize(
    "shapes",
    [
        ((), ()),
        ((9001,), (9001,)),
        ((70, 130), ()),
        ((3, 1, 5), (4, 1)),
        ((1, 5), (5,)),
        ((2, 1, 3, 1, 2), (1, 3, 1, 200, 2)),
        ((0, 3), (3,)),
    ],
)
def test_broadcasting(every_form, shapes):
    x, y = (random(shape, "f8", seed) for seed, shape in enumerate(shapes))
    for place in (Tensor.from_numpy, strided):
        assert_equal(apply("multiply", x, y, place=place), x * y)
    check_gradients("multiply", [x, y])


@pytest.mark.parametrize("dtype", DTYPES)
def test_expressions(every_form, dtype):
    x, y = random((30, 40), dtype), random((40,), dtype, seed=1)
    assert_equal(apply("x > y ? x * x\n- y : (T)3", x, y), np.where(x > y, x * x - y, 3))


def test_gradients_of_expressions():
    x, y = random((4, 1), "f8"), random((5,), "f8", seed=1)
    check_gradients("x * x * x", [x], derivative="3 * x * x")
    check_gradients("x * x * y", [x, y], x_derivative="2 * x * y", y_derivative="x * x")


def test_contiguous_inputs_skip_the_index_arithmetic():
    x = random((5, 5), "f8")
    with launches() as seen:
        apply("multiply", x, x), apply("multiply", x, x[0]), apply("multiply", x, x.T)
    names = [name for name, *_ in seen if name.startswith("map")]
    assert names == ["map_contiguous", "map_strided", "map_strided"]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: kernels.make_arange_kernel(-1, "i4"), ValueError, "at least 0"),
        (lambda: kernels.make_arange_kernel(2**32, "i4"), ValueError, "must fit"),
        (lambda: kernels.make_unary_kernel(3, "f4", "sqroot"), ValueError, "one of"),
        (lambda: kernels.make_unary_kernel(3, "i4", "sqrt"), ValueError, "needs float32"),
        (lambda: kernels.make_unary_kernel(3, "f4", np.sqrt), TypeError, "a name"),
        (lambda: kernels.make_unary_kernel(3, "f4", "x + zed"), CompileError, "zed"),
        (lambda: kernels.make_unary_kernel(3, "f4", "x + y"), CompileError, r"\by\b"),
        (lambda: kernels.make_binary_kernel(3, 4, "f4", "add"), ValueError, "broadcast"),
        (lambda: kernels.make_unary_backward_kernel(3, "f4", "x + 1"), ValueError, "derivative"),
        (lambda: kernels.make_unary_backward_kernel(3, "i4", "abs"), ValueError, "Gradients"),
    ],
)
def test_misuse(make, error, message):
    with pytest.raises(error, match=message):
        make()
