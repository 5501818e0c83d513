"""Runs over parts of a matrix have sums that add up to the whole's, which a cluster relies on."""

import numpy as np
import pytest

from sklearn_gpu import KMeans
from sklearn_gpu.algorithms.kmeans.dataset import Dataset
from sklearn_gpu.algorithms.kmeans.lloyd import start_run
from sklearn_gpu.algorithms.kmeans.means import limbs_for
from sklearn_gpu.kernels.no_float64.means import HostSums
from tests import hostile, reference


@pytest.mark.parametrize("weights", [None, np.repeat([0.1, 3e9], 20_000)])
def test_centres_that_the_host_moves_have_the_devices_bits(every_form, weights):
    X = hostile.make("gaussian", 40_000, 24, "float32")
    whole, centres, runs = Dataset(X, weights, every_form), X[::1000].copy(), []
    for part in (slice(20_000), slice(20_000, None)):
        data = Dataset(X[part], None if weights is None else weights[part], every_form)
        data.extent, data.weights.extent = whole.extent, whole.weights.extent
        runs.append(start_run(data, centres))
    limbs, before = limbs_for(whole.extent, X.dtype, whole.weights.extent), -1
    for _ in range(4):
        n_changed = sum(run.assign_to(centres) for run in runs)
        labels = np.concatenate([run.labels.numpy() for run in runs])
        assert n_changed == np.count_nonzero(labels != before)
        distances = reference.assign(X[-500:], centres)[1]
        reference.assert_same(runs[1].own_distances()[-500:], distances)
        centres, _ = HostSums(sum(run.means.totals() for run in runs), limbs).moved(centres)
        before = labels
    model = KMeans(40, init=X[::1000], max_iter=4, tol=0).fit(X, sample_weight=weights)
    reference.assert_same(centres, model.cluster_centers_)
