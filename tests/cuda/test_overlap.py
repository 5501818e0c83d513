"""Uploads run beside kernels, and still in order with those that use the same block."""

import ctypes
import threading

import numpy as np
import pytest

from sklearn_gpu import Tensor
from sklearn_gpu.runtime import build_program, resolve_device
from sklearn_gpu.runtime.exchange import as_tensor
from sklearn_gpu.runtime.replay import Replayed
from sklearn_gpu.runtime.transfer import download_later, write_in_pieces

SIZE = 2**21  # Large enough for the uploads' own stream.
# Reads `x` only after `n_steps` of waiting for nothing.
SOURCE = """
kernel void read_late(global const int* x, long n_steps, global int* seen) {
    uint state = 1;
    for (long i = 0; i < n_steps; i++) state = state * state + 2;
    *seen = x[state % 2];
}
"""


@pytest.mark.parametrize("reader", ["launch", "replay", "another library's view"])
@pytest.mark.parametrize("n_buffers", [1, 2, 12])
def test_an_upload_waits_for_the_kernels_that_read_its_block(n_buffers, reader):
    program = build_program(resolve_device(), SOURCE)
    buffers = [Tensor.empty(SIZE, "int32") for _ in range(n_buffers)]
    views = buffers
    if reader == "another library's view":
        views = [as_tensor(pytest.importorskip("cupy").from_dlpack(block)) for block in buffers]
    last, seen = Tensor.empty(1, "int32"), Tensor.empty(7 * n_buffers, "int32")
    n_steps = 3 * 10**6 // n_buffers
    reads = [lambda x=x: program.launch("read_late", 1, x, n_steps, last) for x in views]
    if reader == "replay":
        reads = [*map(Replayed, reads)]
    for turn in range(len(seen)):
        buffers[turn % n_buffers].upload(np.full(SIZE, turn, np.int32))
        reads[turn % n_buffers]()
        last.copy_to(seen[turn : turn + 1])
    assert seen.numpy().tolist() == list(range(len(seen)))


@pytest.mark.parametrize("size", [SIZE + 3, 30 * SIZE + 3], ids=["short chunks", "long chunks"])
def test_every_chunk_arrives_in_its_place(size):
    values = np.arange(size + 1, dtype=np.int32)[1:]
    np.testing.assert_array_equal(Tensor.from_numpy(values).numpy(), values)


def test_kernels_finish_with_a_piece_before_the_last_leaves_the_host(monkeypatch):
    rows = np.arange(30 * SIZE, dtype=np.int32).reshape(-1, 3)
    target, step = Tensor.empty(rows.shape, "int32"), len(rows) // 4 + 1
    may_leave, memmove = threading.Event(), ctypes.memmove

    def keep_back_the_end(to, source, size):
        if source + size == rows.ctypes.data + rows.nbytes:
            assert may_leave.wait(30)
        memmove(to, source, size)

    monkeypatch.setattr(ctypes, "memmove", keep_back_the_end)
    stops = []
    for stop in write_in_pieces(target, rows, step):
        # The column is strided, so a kernel gathers it.
        np.testing.assert_array_equal(target[:stop, 2].numpy(), rows[:stop, 2])
        stops.append(stop)
        if len(stops) == 3:
            may_leave.set()
    assert stops == [step, 2 * step, 3 * step, len(rows)]


def test_an_upload_that_is_given_up_does_not_land_on_later_work():
    rows = np.ones((60, SIZE), np.int32)
    target = Tensor.empty(rows.shape, "int32")
    for _ in range(5):
        pieces = write_in_pieces(target, rows, 1)
        next(pieces)
        pieces.close()
        target._zero()
        assert not target.numpy().any()


def test_a_read_that_is_never_finished_gives_its_pinned_buffer_back():
    tensor, slots = Tensor.from_numpy(np.arange(4)), resolve_device().queue._stager._small_slots
    assert download_later(tensor)().tolist() == [0, 1, 2, 3]
    n_slots = slots.qsize()
    for _ in range(n_slots + 3):
        download_later(tensor)
    assert slots.qsize() == n_slots > 0


def test_catching_up_waits_for_all_but_the_latest_work():
    source = """
    kernel void finish_when_told(global volatile int* flags, int own, long most_steps) {
        for (long i = 0; i < most_steps && !flags[2]; i++);
        flags[own] = 1;
    }
    """
    device, flags = resolve_device(), Tensor.empty(3, "int32", memory="host")
    flags.upload(np.zeros(3, np.int32))
    seen, program = flags.numpy(), build_program(device, source)
    for own, most_steps in enumerate([10**4, 2 * 10**7]):
        program.launch("finish_when_told", 1, flags, own, most_steps)
        device.queue.catch_up()
    finished, seen[2] = seen[:2].tolist(), 1
    assert (finished, flags.numpy()[:2].tolist()) == ([1, 0], [1, 1])
