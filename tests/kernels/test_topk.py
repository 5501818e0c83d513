import numpy as np
import pytest

from sklearn_gpu import Tensor
from sklearn_gpu.kernels import make_topk_kernel
from tests.tools import DTYPES, assert_equal, random

pytestmark = pytest.mark.usefixtures("every_form")


def check(values, k, largest=False):
    keys = values if not largest else -values if values.dtype.kind == "f" else ~values
    order = np.argsort(keys, axis=-1, kind="stable")[..., :k]
    topk = make_topk_kernel(values.shape, values.dtype, k, largest=largest)
    assert_equal(topk(Tensor.from_numpy(values)), (np.take_along_axis(values, order, -1), order))


@pytest.mark.parametrize(
    ("shape", "k"),
    [
        ((1,), 1),
        ((2, 3, 17), 17),
        ((70, 300), 1),
        ((3, 5000), 10),
        ((2, 5000), 1000),
        ((2, 6001), 2500),
        ((40001,), 33),
        ((0, 5), 2),
        ((3, 0), 0),
        ((3, 5), 0),
    ],
)
def test_shapes(shape, k):
    check(random(shape), k)


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_ties_and_extremes(dtype, largest):
    if dtype.startswith("float"):
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).tiny, 1, -1]
    else:
        special = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, -1]
    values = np.random.default_rng(0).choice(np.array(special, dtype), (3, 1500))
    values[1], values[2] = special[0], special[1]
    for k in (4, 700, 1500):
        check(values[:, :k].copy() if k == 700 else values, k, largest)


@pytest.mark.parametrize("shape", [(3, 4000), (20000,)])
def test_orders_that_defeat_a_threshold(shape):
    descending = -np.arange(np.prod(shape), dtype="f4").reshape(shape)
    mostly_nan = np.where(descending % 1999 == 1, descending, np.nan)
    for values in (descending, descending // 1500, np.zeros_like(descending), mostly_nan):
        check(values, 20)


@pytest.mark.parametrize(("shape", "k"), [((3,), 4), ((3,), -1), ((), 1)])
def test_bad_k(shape, k):
    with pytest.raises(ValueError, match="k must be"):
        make_topk_kernel(shape, "f4", k)
