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


@pytest.mark.parametrize("n_features", [64, 192])
def test_a_tile_never_gets_the_next_ones_norms(n_features):
    """At these widths, each tile's norms replace the last one's in shared memory. Without a fence
    between the two, about one pass in a hundred at 192 features has a wrong label on an H200."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    X = torch.randn((2**20, n_features), device="cuda")
    centres = 0.3 * torch.randn((4096, n_features), device="cuda")
    centres[torch.arange(4096) // 128 % 2 == 0] *= 6
    model = KMeans(2, max_iter=1).fit(X[:99])
    model.cluster_centers_ = centres
    first = model.predict(X)
    expected = nearest(X[:200].cpu().numpy(), centres.cpu().numpy(), 1)[1][:, 0]
    np.testing.assert_array_equal(first[:200].cpu().numpy(), expected)
    assert all(torch.equal(model.predict(X), first) for _ in range(600))


def test_copies_that_go_through_the_pinned_buffers():
    values = np.random.default_rng(0).integers(2**62, size=9_000_001)
    tensor = Tensor.from_numpy(values)
    expected = values.copy()
    values[:] = 0  # The upload must not still be reading it.
    np.testing.assert_array_equal(tensor.numpy(), expected)
