"""What every public factory promises, whatever it computes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sklearn_gpu import Tensor, kernels
from tests.tools import allocations_in, assert_equal, on_host, poison, random, strided, variant

LONG, X, Y = (2, 17000), (5, 3), (1100, 3)

# Each factory's shapes, its arguments after the dtype, and the shapes of any further operands.
CASES = {
    "arange": ([9], (), None),
    "topk": ([LONG], (3,), []),
    **dict.fromkeys(["sum", "min", "max", "argmin", "argmax"], ([LONG], (1,), [])),
    "pairwise_distance": ([X, Y], ("euclidean",), []),
    "search": ([X, Y], (3,), []),
    "unary": ([X], ("square",), []),
    "binary": ([X, (3,)], ("add",), []),
    "unary_backward": ([X], ("square",), [X]),
    "binary_backward": ([X, (3,)], ("multiply",), [X]),
    "astype": ([X], ("float64",), []),
    "zeros": ([X], (), None),
    "gather": ([Y, X], (), []),
    "matmul": ([Y, (3, 5)], (), []),
    "group_sum": ([Y], (4,), [Y[:1]]),
}
INDEX_DTYPES = {"gather": "int64", "group_sum": "int32"}  # Of their second operands.


class Case:
    def __init__(self, name):
        self.factory = getattr(kernels, f"make_{name}_kernel")
        self.shapes, self.rest, further = CASES[name]
        self.operands = [] if further is None else self.shapes + further
        self.index_dtype = INDEX_DTYPES.get(name)

    def make(self, **options):
        return self.factory(*self.shapes, "float32", *self.rest, **options)

    def inputs(self, seed, place=Tensor.from_numpy):
        arrays = [random(shape, seed=(seed, i)) for i, shape in enumerate(self.operands)]
        if self.index_dtype:
            arrays[1] = (np.abs(arrays[1]) * 100 % 3).astype(self.index_dtype)
        return [place(array) for array in arrays]


@pytest.fixture(params=CASES)
def case(request):
    return Case(request.param)


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def scribble(result):
    for tensor in parts(result):
        tensor.upload(np.full(tensor.shape, -7))


def test_every_factory_has_a_case():
    factories = {name for name in kernels.__all__ if name.startswith("make_")}
    assert factories == {f"make_{name}_kernel" for name in CASES}


def test_equivalent_arguments_share_a_closure(case):
    shapes = [list(shape) if np.iterable(shape) else np.int64(shape) for shape in case.shapes]
    closure = case.factory(*shapes, np.float32, *case.rest, device=variant())
    assert closure is case.make(reuse_result_buffer=False)
    assert closure is not case.make(reuse_result_buffer=True)


@pytest.mark.parametrize("place", [Tensor.from_numpy, strided])
def test_results_stay_intact_unless_their_buffer_is_reused(every_form, case, place):
    fresh, reusing = case.make(), case.make(reuse_result_buffer=True)
    expected = [on_host(fresh(*case.inputs(seed))) for seed in range(3)]
    results, kept = [], reusing(*case.inputs(9, place))
    for seed, byte in enumerate([0xFF, 0x7F, 0]):
        inputs = case.inputs(seed, place)
        poison(byte)
        results.append(fresh(*inputs))
        poison(byte)
        scribble(kept)
        assert allocations_in(lambda: reusing(*inputs)) == 0  # noqa: B023
        assert_equal(kept, expected[seed])
    scribble(fresh(*inputs))
    assert allocations_in(lambda: fresh(*inputs)) == len(parts(kept))
    for result, values in zip(results, expected, strict=True):
        assert_equal(result, values)
        assert all(tensor.is_contiguous for tensor in parts(result))


def test_threads_have_their_own_buffers(case):
    closure = case.make(reuse_result_buffer=True)
    inputs = [case.inputs(seed, strided) for seed in range(4)]
    expected = [on_host(closure(*given)) for given in inputs]
    mine = closure(*inputs[0])
    scribble(mine)

    def repeat(seed):
        for _ in range(5):
            assert_equal(closure(*inputs[seed]), expected[seed])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(repeat, range(4)))
    assert all((tensor.numpy() == -7).all() for tensor in parts(mine))


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda t: t[1:], ValueError, "shape"),
        (lambda t: t[None], ValueError, "shape"),
        (lambda t: Tensor.empty(t.shape, "f8"), ValueError, "dtype"),
        (lambda t: Tensor.empty(t.shape, t.dtype, device=variant(name="")), ValueError, "device"),
        (lambda t: t.numpy(), TypeError, "must be a Tensor"),
    ],
)
def test_wrong_operands_are_refused(case, spoil, error, message):
    if not case.operands:
        with pytest.raises(error, match=message):
            case.make()(out=spoil(case.make()()))
    inputs = case.inputs(0)
    for i, tensor in enumerate(inputs):
        with pytest.raises(error, match=message):
            case.make()(*inputs[:i], spoil(tensor), *inputs[i + 1 :])
