import math

import numpy as np
import pytest

from sklearn_gpu import Tensor, config_context, kernels
from tests.conftest import FORMS
from tests.tools import DTYPES, assert_equal, random

OPERATIONS = ["sum", "min", "max", "argmin", "argmax"]
SHAPES = [
    ((), None),
    ((1,), 0),
    ((3, 4, 5), None),
    ((3, 4, 5), -2),
    ((5, 128), 1),
    ((3, 777), -1),
    ((2, 33000), 1),
    ((130, 259), 0),
    ((16500, 2), 0),
    ((0, 4), 1),
    ((4, 0), 0),
    ((0, 200), 1),
]


def reduce(operation, values, axis):
    factory = getattr(kernels, f"make_{operation}_kernel")
    return factory(values.shape, values.dtype, axis)(Tensor.from_numpy(values))


def check(operation, values, axis):
    assert_equal(reduce(operation, values, axis), getattr(np, operation)(values, axis))


@pytest.mark.parametrize("operation", OPERATIONS)
def test_shapes_with_ties(every_form, operation):
    for shape, axis in SHAPES:  # Whole numbers tie often, and add exactly.
        check(operation, random(shape, "int32").astype("f4"), axis)


@pytest.mark.parametrize("operation", ["sum", "min", "argmax"])
@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_dtypes_at_their_limits(every_form, operation, dtype):
    values = random((3, 300), "int32").astype(dtype)
    limits = np.iinfo(dtype) if dtype.startswith("int") else None
    values[0], values[1] = (limits.min, limits.max) if limits else (-np.inf, np.inf)
    check(operation, values, 1)
    check(operation, values.T, 0)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_nan_wins(every_form, operation):
    values = random((3, 17000), "int32").astype("f4")
    values[0, [300, 16999]] = values[1, -1] = np.nan
    check(operation, values, 1)
    check(operation, values.T, 0)


def test_empty_axis(every_form):
    for shape, axis in [((0,), 0), ((3, 0), 1), ((0, 3), 0), ((0, 3), None)]:
        check("sum", np.zeros(shape, "f4"), axis)
    with pytest.raises(ValueError, match="empty axis has no argmin"):
        kernels.make_argmin_kernel((3, 0), "f4", 1)
    with pytest.raises(ValueError, match="axis 2 is out of range"):
        kernels.make_sum_kernel((3, 2), "f4", 2)


def test_float32_adds_in_float64(every_form):
    values = np.float32([2**24, *[1] * 1000])
    assert reduce("sum", values, 0).numpy() == 2**24 + 1000


@pytest.mark.parametrize("axis", [0, 1, None])
def test_both_forms_add_in_one_order(axis):
    values, sums = random((150, 300), "f8"), []
    for device in FORMS.values():
        with config_context(device=device):
            sums.append(reduce("sum", values, axis).numpy())
    assert_equal(sums[0], sums[-1])
    exact = np.apply_along_axis(math.fsum, axis or 0, values.ravel() if axis is None else values)
    np.testing.assert_allclose(sums[0], exact, rtol=0, atol=1e-12)
