"""Sparse k-means whose centres take turns on the device has the bits of dense rows."""

import re

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpu import KMeans, MiniBatchKMeans, OutOfMemoryError, SphericalKMeans, config_context
from tests import hostile
from tests.estimators.test_sparse_kmeans import SPARSE, X, both_ways, everything, fitting, texts
from tests.plans import planned, recording
from tests.tools import assert_equal, cpu_only, outcome_of, stat

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
CLASSES = [KMeans, SphericalKMeans, MiniBatchKMeans]


def in_turns_of(size):
    def revise(plan):
        k = plan.job.rows.n_rows if plan.job.task == "label" else plan.job.k
        return plan._replace(centres_per_turn=size * (size < k))

    return SPARSE.revised(revise)


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("dtype", hostile.DTYPES)
def test_fits_and_queries(every_form, cls, dtype):
    both_ways(everything, cls, X.astype(dtype), 7, planner=in_turns_of(3), max_iter=4)


@pytest.mark.parametrize("cls", CLASSES[:2])
@pytest.mark.parametrize("seed", range(8))
def test_ties_and_empty_clusters(cls, seed):
    """Few rows are distinct, some cancel, and centres repeat or lie far away."""
    rng = np.random.default_rng(seed)
    distinct = rng.integers(-1, 2, (rng.integers(2, 12), 19)) * (rng.random(19) < 0.3)
    distinct[:, 0] = 1
    rows = np.r_[distinct, -distinct][rng.integers(2 * len(distinct), size=60)].astype("f8")
    init = rows[:9] * rng.choice([1, 1, 50], (9, 1))
    weights = rng.integers(3, size=60).astype("f8") if seed % 2 else None
    both_ways(
        lambda model, rows: fitting(model, rows, weights),
        *(cls, sparse.csr_array(rows), 9),
        planner=in_turns_of(int(rng.integers(2, 9))),
        init=init,
        max_iter=5,
    )


def test_parallel_seeding_and_what_is_printed(capsys):
    def printed(model, rows):
        return *fitting(model, rows), np.array(capsys.readouterr().out)

    options = {"init": "k-means||", "tol": 500, "verbose": 1}
    assert "center shift" in str(
        both_ways(printed, KMeans, X, 7, planner=in_turns_of(4), **options)[-1]
    )


def test_a_mean_that_underflows_keeps_its_sign():
    rows = sparse.csr_array(np.float32([[1, -1e-45], [1, 0], [1, 0], [9, 0], [20, 0]]))
    init = rows[[1, 3, 4]].toarray()
    both_ways(fitting, KMeans, rows, 3, planner=in_turns_of(2), init=init)


@pytest.mark.parametrize("cls", CLASSES)
def test_a_limit_far_below_the_size_of_the_centres(cls):
    rows, limit = texts(900, 6000), 2**22
    options = {"init": "random", "n_init": 1, "max_iter": 2, "random_state": 0}
    expected, (planner, plans) = cls(120, **options).fit(rows), recording()
    assert 120 * len(np.unique(rows.indices)) * 36 > 2 * limit
    with config_context(memory_limit=limit):
        model = planned(cls, planner)(120, **options).fit(rows)
        assert_equal(model.predict(rows), expected.labels_)
    assert_equal(outcome_of(model), outcome_of(expected))
    assert "the host keeps the centres" in str(plans[-1])


def test_centres_that_fit_beside_smaller_slices_take_no_turns():
    rows, (planner, plans) = sparse.vstack([texts(900, 3000)] * 40, "csr"), recording()
    rows.indices, rows.indptr = rows.indices.astype("i8"), rows.indptr.astype("i8")
    with config_context(memory_limit=int(1.45 * 30 * 60 * len(np.unique(rows.indices)))):
        planned(KMeans, planner)(
            30, init="random", n_init=1, max_iter=1, tol=0, random_state=0
        ).fit(rows)
    assert not any(plan.centres_per_turn for plan in plans)
    assert not plans[-1].rows.stays


def hashed(n_rows=400, n_features=2**17):
    rng = np.random.default_rng(0)
    columns = rng.choice(rng.choice(n_features, 6000), 20 * n_rows)
    entries = rng.random(len(columns)), (np.arange(n_rows).repeat(20), columns)
    return sparse.csr_array(entries, (n_rows, n_features))


def advised(job, limit):
    with config_context(memory_limit=limit), pytest.raises(OutOfMemoryError) as error:
        job()
    return int(re.search(r"needs up to ([\d,]+) bytes", str(error.value))[1].replace(",", ""))


@pytest.mark.parametrize("limit", [2000, 2**18], ids=["for the rows", "for the centres"])
@pytest.mark.parametrize("method", ["fit", "predict", "transform"])
@pytest.mark.parametrize("cls", CLASSES)
def test_a_limit_that_is_too_small_advises_one_that_is_close(cls, method, limit):
    rows, options = hashed(), {"init_size": 30} if cls is MiniBatchKMeans else {}
    model = cls(9, n_init=1, max_iter=2, random_state=0, **options).fit(rows)
    needed = advised(lambda: getattr(model, method)(rows), limit)
    assert needed < 2**22 + stat("in_use")
    with config_context(memory_limit=needed):
        getattr(model, method)(rows)


@pytest.mark.parametrize("cls", [KMeans, MiniBatchKMeans])
def test_centres_in_other_columns_raise_the_advice(cls):
    rows = hashed()
    model = cls(2, init=np.random.default_rng(0).random((2, rows.shape[1])), n_init=1, max_iter=1)
    needed = advised(lambda: model.fit(rows), advised(lambda: model.fit(rows), 2000))
    with config_context(memory_limit=needed):
        model.fit(rows)


@cpu_only  # A GPU has no room for one dense row, so it doesn't get as far.
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_array.toarray])
def test_a_mini_batch_fit_that_runs_out_of_memory_seeds_once(form, capsys):
    model = MiniBatchKMeans(9, n_init=1, verbose=True)
    advised(lambda: model.fit(form(hashed(40))), 2**20 - 2**18)
    assert capsys.readouterr().out.count("Init 1/1") == 1
