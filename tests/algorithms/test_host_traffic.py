"""On a GPU, the loops of k-means don't go through the host. A CPU runs them in the tiled form."""

import numpy as np
import pytest

from sklearn_gpu import KMeans, SphericalKMeans, Tensor, config_context, kmeans_plusplus
from sklearn_gpu.algorithms.kmeans.dataset import Dataset
from sklearn_gpu.algorithms.kmeans.lloyd import start_run
from sklearn_gpu.kernels.screen.frame import Frame
from tests.conftest import FORMS
from tests.reference import assert_same
from tests.tools import launches, random, stat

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


def test_the_host_needs_only_the_verdicts_on_rows_and_centres_to_start_a_fit(X, monkeypatch):
    before, queue, reads = traffic(), X.device.queue, []
    with launches() as seen:
        read = queue.read
        monkeypatch.setattr(queue, "read", lambda *args: reads.append(seen[-1][0]) or read(*args))
        run = start_run(Dataset(X, None, X.device), X[:200])
        run.assign(counts_rows=True)
    assert reads == ["find_extent"] * 2
    moved = traffic() - before
    KMeans(200, init=X[:200], max_iter=1, tol=0).fit(X)
    assert moved.sum() < (traffic() - before).sum() < X[:200].nbytes / 10


@pytest.mark.parametrize("n_rows", [1, 2, 255, 3000])
def test_the_device_finds_the_origin(X, n_rows):
    rows = X.numpy()[:n_rows].round()
    origin = Tensor.from_numpy(np.full(9, np.nan))
    Frame.among(Tensor.from_numpy(rows), 9.0, origin)
    sample = np.sort(rows[:: max(1, n_rows // 255)][:255], axis=0)
    assert origin.numpy().tolist() == sample[len(sample) // 2].tolist()


def test_centres_on_the_device_are_checked_and_left_as_they_are(X):
    given = X[:20].numpy().copy()
    model = KMeans(20, init=(init := Tensor.from_numpy(given))).fit(X)
    assert_same(init.numpy(), given)
    assert_same(model.labels_.numpy(), KMeans(20, init=given).fit(X).labels_.numpy())
    with pytest.raises(ValueError, match="does not match the number of clusters"):
        KMeans(19, init=init).fit(X)
    with pytest.raises(ValueError, match="Expected 2D array"):
        KMeans(20, init=init[0]).fit(X)
    on_sphere = (SphericalKMeans(20, init=each, max_iter=2).fit(X) for each in (init, given))
    assert_same(*(each.labels_.numpy() for each in on_sphere))
    given[3, 3] = np.nan
    with pytest.raises(ValueError, match="init contains NaN"):
        KMeans(20, init=Tensor.from_numpy(given)).fit(X)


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
