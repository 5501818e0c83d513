"""Sizes that only a large GPU reaches."""

import numpy as np
import pytest

import sklearn_gpu
from sklearn_gpu import KMeans, NearestNeighbors, Tensor
from tests.reference import nearest


def test_past_two_billion_elements():
    torch = pytest.importorskip("torch")
    if torch.cuda.mem_get_info()[0] < 50 * 2**30:
        pytest.skip("it needs 50 GiB of free device memory")
    torch.manual_seed(0)
    X = torch.randn((12_500_000, 256), device="cuda")
    last = X[-500:].cpu().numpy()
    model = KMeans(16, max_iter=2, random_state=0).fit(X)
    expected = nearest(last, model.cluster_centers_.cpu().numpy(), 1)[1][:, 0]
    np.testing.assert_array_equal(model.labels_[-500:].cpu().numpy(), expected)

    from_host = KMeans(16, max_iter=2, random_state=0).fit(X.cpu().numpy())
    np.testing.assert_array_equal(from_host.labels_, model.labels_.cpu().numpy())

    distances, indices = NearestNeighbors(n_neighbors=2).fit(X).kneighbors(last)
    np.testing.assert_array_equal(indices[:, 0], np.arange(len(X) - 500, len(X)))
    assert not distances[:, 0].any()
    del X, model
    torch.cuda.empty_cache()
    sklearn_gpu.clear_caches()


def test_copies_that_go_through_the_pinned_buffers():
    values = np.random.default_rng(0).integers(2**62, size=9_000_001)
    tensor = Tensor.from_numpy(values)
    expected = values.copy()
    values[:] = 0  # The upload must not still be reading it.
    np.testing.assert_array_equal(tensor.numpy(), expected)
