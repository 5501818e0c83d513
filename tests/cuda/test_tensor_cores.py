"""The tensor-core loop's cases: queries that stay or stream, and part steps, tiles and panels."""

import dataclasses

import numpy as np
import pytest

from sklearn_gpu import KMeans, NearestNeighbors, config_context
from sklearn_gpu.algorithms.kmeans.dataset import Dataset
from sklearn_gpu.algorithms.kmeans.lloyd import start_run
from sklearn_gpu.runtime import resolve_device
from tests.plans import (
    PRUNED,
    UNPRUNED,
)
from tests.reference import assert_same, nearest

pytestmark = pytest.mark.usefixtures("every_form", "in_turn")
every_width = pytest.mark.parametrize("n_features", [5, 24, 80, 192, 330])


@every_width
def test_search(n_features):
    X = np.random.default_rng(0).standard_normal((2500, n_features), dtype=np.float32)
    X[::300] *= 1e5  # Their tiles have more than one unit.
    assert_same(NearestNeighbors().fit(X).kneighbors(X[:140]), nearest(X[:140], X, 5))


@every_width
@pytest.mark.parametrize("factor", [1, 6, 1e-6], ids=["plain", "discounted", "two units"])
def test_assignment_with_near_ties(every_form, n_features, factor):
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((300, n_features))
    centres[100:103] *= factor
    centres[200:210] = centres[95:105]
    first, second = centres[rng.integers(90, 300, (2, 700))]
    shares = 0.5 + rng.standard_normal((700, 1)) * 10.0 ** -rng.integers(1, 12, (700, 1))
    X = shares * first + (1 - shares) * second
    model = KMeans(2, max_iter=1).fit(X)
    model.cluster_centers_ = centres
    # With few multiprocessors, each work-group takes several panels.
    with config_context(device=dataclasses.replace(every_form, compute_units=1)):
        labels = model.predict(np.tile(X, (3, 1))).reshape(3, -1)
    assert (labels == nearest(X, centres, 1)[1][:, 0]).all()


@pytest.mark.parametrize("n_features", [24, 330, 1100])
@pytest.mark.parametrize("long_share", [0.02, 0.4, 0.7])
def test_discounted_near_ties_of_short_centres_beside_long_ones(n_features, long_share):
    """Wide noise gives such centres: short ones for large clusters, and long ones for small."""
    rng = np.random.default_rng(0)
    lengths = np.where(rng.random(300) < long_share, 1, 2 ** rng.uniform(-7, -2, 300))
    centres = rng.standard_normal((300, n_features)) * lengths[:, None]
    X = rng.standard_normal((1500, n_features))
    X[1::6] *= 300  # Their discount reaches its cap.
    X[::3] = X[::3] * 0.1 + centres[rng.integers(300, size=500)] / 2
    # Each row moves to nearly the same distance from its two nearest centres.
    first, second = centres[nearest(X, centres, 2)[1].T]
    apart = second - first
    excess = ((X - (first + second) / 2) * apart).sum(1) / (apart * apart).sum(1)
    X -= apart * (excess + rng.standard_normal(len(X)) * 10 ** rng.uniform(-7, -2, len(X)))[:, None]
    expected = nearest(X, centres, 1)[1][:, 0]
    for planner in UNPRUNED, PRUNED:
        run = start_run(Dataset(X, None, resolve_device(), planner), centres)
        for _ in range(2):  # With bounds, the second pass gathers the rows in doubt.
            run.assign_to(centres)
            assert (run.labels.numpy() == expected).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n_centres", [260, 1000])
def test_rows_whose_lists_overflow_beside_others(dtype, n_centres):
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((n_centres + 300, 40)).astype(dtype)
    centres[300:] = 50 + centres[300:] / 1000
    centres[-5:] = centres[300:305]
    X = centres[rng.integers(len(centres), size=2000)] + rng.standard_normal((2000, 40)) / 2000
    X, model = X.astype(dtype), KMeans(2, max_iter=1).fit(centres)
    model.cluster_centers_ = centres = np.r_[centres, -centres[300:]]
    assert (model.predict(X) == nearest(X, centres, 1)[1][:, 0]).all()
