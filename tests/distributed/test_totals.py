"""Sums and rankings that don't depend on how rows are shared out."""

import numpy as np
import pytest

pytest.importorskip("distributed")

from sklearn_gpu import Tensor
from sklearn_gpu.algorithms.kmeans.race import greatest_positions
from sklearn_gpu.distributed.arrays import spans_of
from sklearn_gpu.distributed.shards import Shard, group_chunks
from sklearn_gpu.distributed.totals import PartialTotal
from sklearn_gpu.kernels import make_sum_kernel
from tests.distributed.common import uneven

BLOCK = 16384


@pytest.mark.parametrize(
    "n", [5, 128, 129, BLOCK, BLOCK + 1, BLOCK + 100, 3 * BLOCK, 130 * BLOCK + 7]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_total_has_the_devices_bits(n, seed):
    terms = np.random.default_rng(seed).lognormal(sigma=3, size=n)
    chunks = [
        (span, terms[span.start : span.stop]) for span in spans_of(uneven(n, 9, seed)) if span
    ]
    a, b, c = (PartialTotal.of(chunks[i::3]) for i in range(3))
    total = PartialTotal.combine(b, PartialTotal.combine(c, a))
    assert total.total() == make_sum_kernel(n, "f8", 0)(Tensor.from_numpy(terms)).numpy()
    assert sum(map(len, total.pieces.values())) == n % BLOCK


@pytest.mark.parametrize("n", [1, 7, 49, 50, 60])
def test_the_greatest_are_those_of_a_stable_sort(n):
    values = np.random.default_rng(n).integers(8, size=50).astype(float)
    assert greatest_positions(values, n).tolist() == np.argsort(-values, kind="stable")[:n].tolist()


def test_a_shard_knows_its_rows():
    shard = Shard([range(2, 4), range(4, 5), range(8, 10)], np.zeros((5, 1)), None)
    assert shard.row_numbers(np.arange(5)).tolist() == [2, 3, 4, 8, 9]
    found, positions = shard.locate(np.array([10, 9, 0, 5, 4, 2, 7]))
    assert (found.tolist(), positions.tolist()) == ([1, 4, 5], [4, 2, 0])


def test_chunks_are_grouped_by_worker_up_to_a_size():
    holders = {0: ["a"], 1: ["a", "b"], 2: ["a"], 3: ["a"], 4: []}
    assert group_chunks(holders, [6] * 5, 10) == [
        ("a", [0, 2]),
        ("b", [1]),
        ("a", [3]),
        (None, [4]),
    ]
