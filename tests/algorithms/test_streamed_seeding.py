"""Rows that pass by in slices get the seeds of rows that stay."""

import numpy as np
import pytest

from sklearn_gpu.algorithms.plan import PLANNER
from sklearn_gpu.algorithms.rows import Placement
from sklearn_gpu.kernels.codecs import Segment
from sklearn_gpu.kernels.kmeans.seeding import SeedingState
from sklearn_gpu.kernels.kmeans.seeding_streamed import make_visit_kernel
from sklearn_gpu.runtime import Tensor
from tests import hostile
from tests.plans import (
    budget,
    forcing,
    seeds,
)
from tests.reference import squared_distances


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("name", hostile.NAMES)
def test_rough_distances_rule_out_no_winner(name, dtype):
    X, streamed = (
        hostile.make(name, 700, 33, dtype),
        forcing("kmeans", rows=Placement(False, 75), seeding="streamed"),
    )
    for n_trials in (3, 7, 11):
        found, expected = (seeds(X, 6, planner, None, n_trials) for planner in (streamed, PLANNER))
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", hostile.DTYPES)
@pytest.mark.parametrize("n_features", [1, 2, 7, 301])
def test_a_trial_wins_by_the_last_bit_but_not_on_a_tie(n_features, dtype):
    n_rows, n_trials = 259, 7
    visit = make_visit_kernel((n_trials, n_features), dtype)
    state = SeedingState(
        (n_rows, n_features), dtype, Tensor.from_numpy(np.ones(n_rows)), n_trials, budget()
    )
    for name in hostile.NAMES:
        X = hostile.make(name, n_rows, n_features, dtype)
        distances = squared_distances(X, X[:n_trials])
        ties = distances[np.arange(n_rows), np.arange(n_rows) % n_trials]
        for nearest in (ties, np.nextafter(ties, np.inf)):
            state.nearest.upload(nearest)
            rows = Tensor.from_numpy(X)
            visit(state, [Segment(0, rows)], None, rows[:n_trials])
            expected = (distances < nearest[:, None]) @ (1 << np.arange(n_trials))
            np.testing.assert_array_equal(state.masks.numpy()[0, :n_rows], expected, name)
