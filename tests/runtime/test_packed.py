import numpy as np
import pytest

from sklearn_gpu import PackedTensor, Tensor
from sklearn_gpu.kernels.screen.frame import Frame
from sklearn_gpu.kernels.screen.pack import make_pack_kernel
from sklearn_gpu.kernels.screen.screens import screen_for
from tests.plans import (
    budget,
)
from tests.tools import allocations_in, assert_equal, random, strided


@pytest.mark.parametrize("shape", [(8, 4), (9, 3), (1, 1), (0, 3)])
@pytest.mark.parametrize("packed_dim", [0, 1])
def test_layout_and_transpose(shape, packed_dim):
    values = random(shape)
    packed = PackedTensor.from_tensor(strided(values), packed_dim, 4)
    assert allocations_in(lambda: packed.T) == 0
    assert packed.T.storage is packed.storage
    for view, matrix in [(packed, values), (packed.T, values.T), (packed.T.T, values)]:
        assert (view.shape, view.pack_width) == (matrix.shape, 4)
        assert_equal(view.numpy(), matrix)
        storage = view.storage.numpy()
        for index in np.ndindex(matrix.shape):
            along, across = (index[view.axis_map.index(axis)] for axis in (0, 1))
            assert along == index[view.packed_dim]
            assert storage[along // 4, across, along % 4] == matrix[index]
    assert np.count_nonzero(storage) == values.size


def test_interleaved_packs():
    values = random((6, 8))
    stored = np.pad(values, [(0, 2), (0, 0)]).reshape(2, 4, 2, 4).transpose(0, 2, 1, 3)
    packed = PackedTensor(Tensor.from_numpy(stored.reshape(2, 8, 4)), 6, interleave=4)
    assert_equal(packed.T.numpy(), values.T)


def test_it_is_the_storage_that_the_search_reads(every_form):
    values, screen = random((300, 21)), screen_for(every_form)
    rows, origin = Tensor.from_numpy(values), Tensor.from_numpy(np.zeros(21))
    packed = make_pack_kernel(rows.shape, "f4", screen, "panels", budget=budget())(
        rows, Frame(origin, 2.0**45)
    )
    assert packed.matrix.storage is packed.words
    assert packed.matrix.pack_width == screen.panel_rows
    code_dtype = {"vector": "int16", "tiled": "float32", "tensor": "float16"}[screen.form]
    codes = packed.matrix.T.numpy().T.view(code_dtype)[:, :21].astype(float)
    decoded = codes * packed.units.numpy()[:300, None] / 2.0**45
    np.testing.assert_allclose(decoded, values, atol=4e-3)


def test_misuse():
    with pytest.raises(ValueError, match="can't hold 9"):
        PackedTensor(Tensor.empty((2, 3, 4), "f4"), 9)
    with pytest.raises(ValueError, match="interleave must divide 3"):
        PackedTensor(Tensor.empty((2, 3, 4), "f4"), 8, interleave=2)
    with pytest.raises(ValueError, match="needs a matrix"):
        PackedTensor.from_tensor(Tensor.empty(3, "f4"), 0, 4)
