"""Rows that pass by in slices get the seeds of rows that stay."""

import numpy as np
import pytest

from sklearn_gpu.algorithms.dataset import Dataset
from sklearn_gpu.algorithms.seeding import choose_seeds
from sklearn_gpu.runtime import resolve_device
from tests import hostile


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("name", hostile.NAMES)
def test_rough_distances_rule_out_no_winner(name, dtype):
    kept, streamed = (
        Dataset(hostile.make(name, 700, 33, dtype), None, resolve_device()) for _ in range(2)
    )
    streamed.rows.place(capacity=300)
    for n_trials in (3, 7, 11):
        seeds = [choose_seeds(d, 6, np.random.RandomState(0), n_trials) for d in (streamed, kept)]
        np.testing.assert_array_equal(*seeds)
