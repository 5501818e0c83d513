"""Eight threads at once get the serial results."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sklearn_gpu import KMeans, NearestNeighbors, clear_caches, config_context, get_config
from tests.production.jobs import JOBS, data
from tests.reference import assert_same

N_THREADS = 8


@pytest.fixture
def together():
    """Gives a function that calls a job with each thread's number, in threads that switch often."""
    start, interval = threading.Barrier(N_THREADS), sys.getswitchinterval()

    def run(job):
        def after_the_others(number):
            start.wait()
            return job(number)

        with ThreadPoolExecutor(N_THREADS) as pool:
            return list(pool.map(after_the_others, range(N_THREADS)))

    sys.setswitchinterval(1e-5)
    yield run
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_fits_and_queries_of_equal_shapes(together, job):
    expected = tuple(map(job, range(N_THREADS)))
    clear_caches()
    assert_same(together(job), expected)


@pytest.mark.parametrize("n_features", [2, 19])
def test_sharing_fitted_models_while_caches_are_cleared(together, n_features):
    X, Q = data(n_features=n_features)
    search, clusters = NearestNeighbors().fit(X), KMeans(40, max_iter=2, random_state=0).fit(X)

    def job(number):
        answers = []
        for queries in (Q[number : number + 2], Q[number::2], Q[number + 2 : number + 4]):
            answers += [*search.kneighbors(queries), clusters.predict(queries)]
            answers.append(search.radius_neighbors(queries, 4.5)[1][0])
            if number == 0:
                clear_caches()
        return tuple(answers)

    assert_same(together(job), tuple(map(job, range(N_THREADS))))


def test_each_thread_keeps_its_own_configuration(together):
    X, Q = data()
    model, inside = NearestNeighbors().fit(X), threading.Barrier(N_THREADS, timeout=60)
    before, expected = get_config(), model.kneighbors(Q)

    def job(number):
        own = {"n_threads": number + 1, "memory_limit": 2**32 + number, "fast_alloc": number < 4}
        with config_context(**own):
            inside.wait()
            assert_same(model.kneighbors(Q), expected)
            assert get_config() == before | own
            inside.wait()
        return get_config()

    assert together(job) == [before] * N_THREADS
