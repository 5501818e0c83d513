"""On a GPU, the loops of k-means don't go through the host. A CPU runs them in the tiled form."""

import numpy as np
import pytest

from sklearn_gpu import KMeans, Tensor, config_context, kmeans_plusplus
from tests.conftest import FORMS
from tests.tools import random, stat

pytestmark = pytest.mark.usefixtures("in_turn")


@pytest.fixture(params=[form for form in FORMS if form != "vector"])
def X(request):
    with config_context(device=FORMS[request.param]):
        yield Tensor.from_numpy(random((3000, 9)))


def traffic():
    return np.array([stat("bytes_uploaded"), stat("bytes_downloaded")])


def test_an_iteration_moves_16_bytes(X):
    def moved(n_iterations):
        before = traffic()
        model = KMeans(20, init=X[:20], max_iter=n_iterations, tol=0).fit(X)
        assert model.n_iter_ == n_iterations
        return traffic() - before

    assert (moved(12) - moved(2)).tolist() == [0, 10 * 16]


def test_seeding_does_not_wait_for_each_centre(X, monkeypatch):
    queue, calls = X.device.queue, []

    def counted(read):
        return lambda *arguments: calls.append(read) or read(*arguments)

    def n_reads(n_clusters):
        calls.clear()
        kmeans_plusplus(X, n_clusters, random_state=0)
        return len(calls)

    for name in ("read", "read_later"):
        monkeypatch.setattr(queue, name, counted(getattr(queue, name)))
    assert n_reads(40) == n_reads(4) > 0
