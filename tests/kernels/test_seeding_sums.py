"""k-means++ adds in one order, so that a draw on the border of two rows is the same everywhere."""

import numpy as np
import pytest

from sklearn_gpu import Tensor
from sklearn_gpu.algorithms.kmeans.dataset import Dataset
from sklearn_gpu.kernels.codecs import Segment
from sklearn_gpu.kernels.kmeans.seeding import BLOCK, SeedingState, make_seeding_kernels
from sklearn_gpu.kernels.kmeans.seeding_streamed import make_visit_kernel
from sklearn_gpu.kernels.screen.screens import screen_for
from tests.plans import (
    budget,
    packed_rows,
)
from tests.reference import squared_distances
from tests.tools import assert_equal, random

SEGMENTS = 256


def sums_in_order(values, length):
    return values.reshape(*values.shape[:-1], -1, length).cumsum(axis=-1)[..., -1]


def new_state(shape, n_trials):
    return SeedingState(shape, "float64", Tensor.from_numpy(np.ones(shape[0])), n_trials, budget())


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_block_adds_its_rows_in_order(every_form, is_streamed):
    X = random((8 * BLOCK, 3), "float64")
    state = new_state(X.shape, 4)
    state.trials.upload(X[:4])
    if is_streamed:
        visit = make_visit_kernel(state.trials.shape, X.dtype)
        visit(state, [Segment(0, Tensor.from_numpy(X))], None, state.trials)
    else:
        packed = packed_rows(Dataset(X, None, every_form))
        kernels = make_seeding_kernels(3, X.dtype, packed.screen, budget=budget())
        kernels.try_trials(state, 4, packed)
    assert_equal(state.totals, sums_in_order(squared_distances(X[:4], X), BLOCK))


@pytest.mark.parametrize("blocks_per_segment", [1, 24])
def test_draws_on_the_borders_of_segments(every_form, blocks_per_segment):
    segment_rows = blocks_per_segment * BLOCK
    nearest = np.exp(3 * random(SEGMENTS * segment_rows, "float64"))
    totals = sums_in_order(nearest, BLOCK)
    borders = sums_in_order(totals, blocks_per_segment).cumsum()
    shares = borders[:-1] / borders[-1]
    uniforms = np.concatenate([np.nextafter(shares, 0), shares, np.nextafter(shares, 1)])

    state = new_state((len(nearest), 3), 1)
    state.nearest.upload(nearest)
    state.totals.upload(totals)
    state.winner.upload(0)
    state.trial_rows = Tensor.from_numpy(np.zeros(len(uniforms), "int32"))
    kernels = make_seeding_kernels(3, "float64", screen_for(every_form, 3), budget=budget())
    kernels.draw_trials(state, Tensor.from_numpy(uniforms), Tensor.empty(1, "int32"))
    drawn = state.trial_rows.numpy().astype("int64")
    assert_equal(drawn // segment_rows, borders.searchsorted(uniforms * borders[-1]))
