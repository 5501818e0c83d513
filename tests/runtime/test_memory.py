import gc

import numpy as np
import pytest

from sklearn_gpu import OutOfMemoryError, Tensor, clear_caches, config_context, memory_stats
from sklearn_gpu.kernels import make_arange_kernel
from sklearn_gpu.runtime import memory, resolve_device
from tests.tools import allocations_in, assert_equal, stat

MIB = 2**20


@pytest.fixture
def changes():
    """Gives a function that returns the figures which differ from those at the start."""
    gc.collect()
    memory.pool_of(resolve_device()).release_caches()  # Other tests' models may still hold rows.
    clear_caches()
    gc.collect()
    clear_caches()
    start = memory_stats()
    return lambda: {k: v - start[k] for k, v in memory_stats().items() if v != start[k]}


def test_blocks_return_to_the_pool_with_their_last_view(changes):
    tensor = Tensor.empty(MIB // 4, "float32")
    assert changes() == {"in_use": MIB, "peak": MIB, "n_allocations": 1}
    view, block = tensor[5:], tensor._memory.block
    del tensor
    assert "pooled" not in changes()
    del view
    assert changes() == {"pooled": MIB, "peak": MIB, "n_allocations": 1}
    assert Tensor.empty(MIB // 8 - 3, "int64")._memory.block is block
    clear_caches()
    assert changes() == {"n_allocations": 2}


def test_slow_allocation_is_exact_zeroed_and_freed_at_once(changes):
    for _ in range(3):
        with config_context(fast_alloc=False):
            tensor = Tensor.empty(1001, "int32")
        assert changes()["in_use"] == 4004
        assert not tensor.numpy().any()
        tensor.upload(np.full(1001, 7))
        del tensor
        assert not {"in_use", "pooled"} & set(changes())


def test_transfers_count_only_what_moves(changes):
    tensor = Tensor.from_numpy(np.zeros((10, 10)))
    tensor[:, 3].numpy()
    assert (changes()["bytes_uploaded"], changes()["bytes_downloaded"]) == (800, 80)


@pytest.mark.parametrize("fast_alloc", [True, False])
@pytest.mark.parametrize("size", [2**48, 2**70])
def test_out_of_memory_gives_the_sizes(changes, fast_alloc, size):
    with pytest.raises(MemoryError, match=f"{4 * size:,} bytes.* of [0-9,]+ bytes") as error:
        Tensor.empty(size, "float32", fast_alloc=fast_alloc)
    assert isinstance(error.value, OutOfMemoryError)
    assert changes() == {}


def test_failed_allocation_releases_idle_memory_and_tries_again(changes, monkeypatch):
    arange = make_arange_kernel(MIB, "int32", reuse_result_buffer=True)
    arange()
    Tensor.empty(MIB, "int64")
    queue = resolve_device().queue
    allocate = queue.allocate

    def only_when_empty(*request):
        if {"in_use", "pooled"} & set(changes()):
            raise MemoryError
        return allocate(*request)

    with monkeypatch.context() as patch:
        patch.setattr(queue, "allocate", only_when_empty)
        Tensor.empty(10, "int32")
    assert_equal(arange(), np.arange(MIB, dtype=np.int32))


def test_idle_closures_and_the_pool_pin_a_bounded_amount(changes, monkeypatch):
    monkeypatch.setattr(memory.pool_of(resolve_device()), "idle_bytes", 4 * MIB)
    for n in range(20):
        make_arange_kernel(MIB // 4 - n, "int32", reuse_result_buffer=True)()
    assert 3 * MIB <= changes()["in_use"] <= 5 * MIB
    tensors = [Tensor.empty(MIB, "int32") for _ in range(3)]
    del tensors
    assert stat("pooled") == 4 * MIB


def test_clear_caches_releases_closures_and_leaves_them_usable(changes):
    arange = make_arange_kernel(100, "int64", reuse_result_buffer=True)
    result = arange()
    clear_caches()
    assert make_arange_kernel(100, "int64", reuse_result_buffer=True) is not arange
    assert arange() is result
    assert_equal(result, np.arange(100))
    del result
    clear_caches()
    assert allocations_in(arange) == 1
