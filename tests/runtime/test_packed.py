import numpy as np
import pytest

from sklearn_gpu import PackedTensor, Tensor
from sklearn_gpu.kernels.screen.frame import Frame
from sklearn_gpu.kernels.screen.pack import make_pack_kernel
from sklearn_gpu.kernels.screen.screens import FLOAT32_SCREEN
from tests.tools import allocations_in, assert_equal, random, strided, variant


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


def test_it_is_the_storage_that_the_search_reads():
    values, device = random((300, 5)), variant(kind="gpu")
    rows, origin = (Tensor.from_numpy(array, device=device) for array in (values, np.zeros(5)))
    pack = make_pack_kernel(rows.shape, "f4", FLOAT32_SCREEN, "panels", device=device)
    packed = PackedTensor(pack(rows, Frame(origin, 1.0)).words, len(rows))
    assert packed.pack_width == FLOAT32_SCREEN.panel_rows
    assert_equal(packed.T.numpy(), values.T)


def test_misuse():
    with pytest.raises(ValueError, match="can't hold 9"):
        PackedTensor(Tensor.empty((2, 3, 4), "f4"), 9)
    with pytest.raises(ValueError, match="needs a matrix"):
        PackedTensor.from_tensor(Tensor.empty(3, "f4"), 0, 4)
