"""Under a memory limit, `peak` keeps to it and results keep their bits."""

import gc
import re
import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import cluster as stock_cluster
from sklearn import neighbors as stock_neighbors
from sklearn.base import clone

from sklearn_gpu import (
    KMeans,
    NearestNeighbors,
    OutOfMemoryError,
    Tensor,
    clear_caches,
    config_context,
    engine,
    get_config,
    kmeans_plusplus,
    memory_stats,
)
from sklearn_gpu.algorithms.plan import PLANNER
from sklearn_gpu.algorithms.rows.matrix import Converted
from sklearn_gpu.algorithms.rows.staging import Staging
from sklearn_gpu.engine.kmeans_engine import KMeansEngine
from sklearn_gpu.kernels.budget import Budget
from sklearn_gpu.runtime import resolve_device
from sklearn_gpu.runtime.threads import thread_limit
from tests import reference
from tests.plans import (
    IN_TURN,
    in_slices,
    index_plan,
    planned,
)
from tests.tools import (
    assert_equal,
    cpu_only,
    host_peak,
    left_open_by_interrupt,
    random,
    stat,
    variant,
)

MIB = 2**20
# Few values, so that distances tie across slices. In order of the first feature, so that some
# slices hold far more than their share of a query's candidates.
PIXELS = np.random.default_rng(0).integers(0, 6, (24_000, 8), np.uint8)
PIXELS = PIXELS[np.argsort(PIXELS[:, 0], kind="stable")]
X = PIXELS.astype(np.float32)
Q = np.vstack([X[::2000], random((5, 8)).astype(np.float32)])
WEIGHTS = np.random.default_rng(1).uniform(size=len(X))
LIMIT = MIB


@contextmanager
def limited(n_bytes):
    """Set a limit, above whatever other tests still hold, and check the peak at the end."""
    gc.collect()
    with config_context(memory_limit=1):
        clear_caches()
    limit = n_bytes + stat("in_use")
    with config_context(memory_limit=limit):
        yield
    assert memory_stats().peak <= limit


def mapped(array, folder):
    np.save(folder / "rows.npy", array)
    return np.load(folder / "rows.npy", mmap_mode="r")


def search(rows, metric="euclidean"):
    model = NearestNeighbors(metric=metric).fit(rows)
    distances, indices = model.kneighbors(Q, 7)
    radius = np.median(distances[:, -1])
    within = map(np.concatenate, model.radius_neighbors(Q, radius))
    return distances, indices, *within, *model.kneighbors(Q[:3], 300)


def cluster(rows):
    # No row is near the last, so its cluster starts empty.
    model = KMeans(5, init=np.vstack([X[::6000], X[:1] + 100]), max_iter=3)
    model.fit(rows, sample_weight=WEIGHTS)
    fitted = model.cluster_centers_, model.labels_, model.inertia_, model.n_iter_
    return *fitted, model.predict(rows), model.transform(rows), model.score(rows)


def seed(rows):
    weighted = kmeans_plusplus(rows, 9, sample_weight=WEIGHTS, random_state=0)
    return weighted[1], kmeans_plusplus(rows, 3, random_state=1, n_local_trials=11)[1]


every_job = pytest.mark.parametrize("job", [search, cluster, seed])


@every_job
def test_same_bits_from_a_mapped_file(every_form, job, tmp_path):
    expected = job(X)
    with limited(LIMIT):
        assert not index_plan(X).rows.stays
        assert_equal(job(mapped(X, tmp_path)), expected)


@pytest.mark.parametrize("metric", ["cosine", "manhattan", "chebyshev"])
def test_same_bits_under_other_metrics(metric):
    expected = search(X, metric)
    with limited(LIMIT):
        assert_equal(search(X, metric), expected)


def test_streamed_neighbours_are_those_of_float64():
    with limited(LIMIT):
        found = NearestNeighbors(n_neighbors=4).fit(X).kneighbors(Q)
    assert_equal(found, reference.nearest(Q, X, 4))


def test_rows_find_each_other_in_several_blocks_of_queries(set_slice_bytes):
    rows = random((3500, 200))
    expected = NearestNeighbors(n_neighbors=80).fit(rows).kneighbors()
    set_slice_bytes(MIB)
    with limited(2 * MIB):
        assert not index_plan(rows).rows.stays
        assert_equal(NearestNeighbors(n_neighbors=80).fit(rows).kneighbors(), expected)


@pytest.mark.parametrize(
    "container",
    [
        np.asarray,
        np.asfortranarray,
        pd.DataFrame,
        lambda rows: rows.astype(">i2"),
        lambda rows: rows.astype(np.float16),
        lambda rows: sparse.csr_array(rows.astype(np.float64)),
    ],
    ids=["uint8", "columns", "frame", "swapped", "float16", "sparse"],
)
def test_other_input_is_converted_in_slices(container):
    def job(rows):
        model = KMeans(3, max_iter=2, random_state=0).fit(rows)
        return model.cluster_centers_, model.labels_, *NearestNeighbors().fit(rows).kneighbors(Q)

    expected = job(PIXELS.astype(np.float64))
    with limited(LIMIT):
        assert_equal(job(container(PIXELS)), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "uint32"])
def test_narrow_integers_are_widened_exactly(dtype):
    info = np.iinfo(dtype)
    rows = np.random.default_rng(0).integers(info.min, info.max, (51, 3), dtype, endpoint=True)
    rows[0] = info.min, info.max, 0
    with in_slices(Converted(rows), 7).segments() as segments:
        assert_equal(np.vstack([x.rows.numpy() for x in segments]), rows.astype(np.float64))


@pytest.mark.parametrize(("given", "read"), [("float32", "float32"), ("int64", "float64")])
def test_a_conversion_that_threads_share_puts_every_value_in_its_place(given, read):
    source = np.arange(2**23 + 24, dtype=given).reshape(8, -1).T
    rows = Converted(source)[1:]
    assert rows.flags.c_contiguous
    assert_equal(rows, source[1:].astype(read))


def test_device_input_and_its_results_are_outside_the_limit():
    centres = X[:: len(X) // 50].copy()
    model = KMeans(50, init=centres, max_iter=1).fit(X)
    expected, rows = (model.predict(X), model.transform(X)), Tensor.from_numpy(X)
    with limited(LIMIT):
        found = model.predict(rows), model.transform(rows)
    assert_equal([part.numpy() for part in found], expected)


def test_eight_mib_hold_64_features_and_256_centres_or_neighbours():
    rows = random((40_000, 64)).astype(np.float32)

    def job():
        model = KMeans(256, init=rows[:256], max_iter=2).fit(rows)
        found = NearestNeighbors(n_neighbors=256).fit(rows).kneighbors(rows[:20])
        seeds = kmeans_plusplus(rows[:3000], 256, random_state=0)[1]
        return model.labels_, model.predict(rows), model.transform(rows[:5000]), *found, seeds

    expected = job()
    with limited(8 * MIB):
        assert_equal(job(), expected)


@cpu_only
def test_many_cores_need_no_more():
    rows = random((3000, 64))
    model = KMeans(256, init=rows[:256], max_iter=1).fit(rows)
    with config_context(device=variant(compute_units=512)), limited(8 * MIB):
        assert_equal(model.predict(rows), model.labels_)
        assert_equal(clone(model).fit(rows).labels_, model.labels_)


@cpu_only
def test_images_are_not_all_float64_at_once(set_slice_bytes):
    images = np.tile(PIXELS, (1, 32))
    set_slice_bytes(MIB)
    before = stat("in_use")
    KMeans(2, max_iter=1, random_state=0).fit(images)
    assert NearestNeighbors().fit(images)._fit_X.nbytes == images.nbytes
    assert stat("peak") - before < images.nbytes


@cpu_only
@pytest.mark.parametrize(
    ("limit", "dtype", "order"), [("auto", "f4", "C"), ("auto", "f4", "F"), (8 * MIB, "u1", "C")]
)
def test_a_mapped_file_is_never_copied(tmp_path, set_slice_bytes, limit, dtype, order):
    rows = mapped(np.tile(PIXELS, (1, 32)).astype(dtype, order), tmp_path)
    set_slice_bytes(2 * MIB)
    with limited(2**40), config_context(memory_limit=limit), host_peak() as peak:
        model = NearestNeighbors().fit(rows)
        assert model.kneighbors(rows[-1:], 1)[0] == 0
        assert np.shares_memory(model._fit_X, rows)
        del model
        KMeans(2, max_iter=1, tol=0, random_state=0).fit(rows).predict(rows)
        on_host = peak()
    assert on_host < rows.size / 2
    assert stat("peak") < (0.75 if (dtype, order) == ("f4", "C") else 0.3) * 4 * rows.size


def test_a_model_still_owns_rows_that_are_in_memory():
    for rows in X.copy(), PIXELS.copy(), X.view(np.memmap).copy():
        with limited(LIMIT):
            model = NearestNeighbors().fit(rows)
            expected = model.kneighbors(Q)
            rows[:] = 0
            assert_equal(model.kneighbors(Q), expected)


def test_models_give_up_their_device_copies_to_each_other():
    models = [NearestNeighbors().fit(X + shift) for shift in range(3)]
    expected = [model.kneighbors(Q) for model in models]
    assert stat("in_use") > 2 * LIMIT
    for limit in (LIMIT, 4 * LIMIT):
        with limited(limit):
            assert_equal([model.kneighbors(Q) for model in models], expected)


@every_job
def test_a_limit_that_is_too_small_says_what_will_do(job):
    with limited(2000), pytest.raises(OutOfMemoryError, match="memory_limit is too small") as error:
        job(X)
    needed = int(re.search(r"needs up to ([\d,]+) bytes", str(error.value))[1].replace(",", ""))
    del error
    assert needed < 8 * MIB + stat("in_use")
    with config_context(memory_limit=needed):
        job(X)


@pytest.mark.parametrize("fit", [KMeans.fit, lambda model, X: KMeansEngine(model).prepare_fit(X)])
def test_a_limit_too_small_for_the_sums_is_refused_before_seeding(fit):
    def init(*arguments, **options):
        pytest.fail("Seeding began.")

    with limited(LIMIT // 2), pytest.raises(OutOfMemoryError, match="one slice needs up to"):
        fit(KMeans(10_000, init=init, n_init=1), X)


@every_job
def test_a_device_that_runs_out_gets_smaller_slices(job, monkeypatch):
    expected, queue = job(X), resolve_device().queue
    allocate, refused = queue.allocate, []

    def scarcely(n_bytes, host_visible):
        if n_bytes > MIB // 4:
            refused.append(n_bytes)
            raise MemoryError
        return allocate(n_bytes, host_visible)

    clear_caches()
    monkeypatch.setattr(queue, "allocate", scarcely)
    assert_equal(job(X), expected)
    assert refused


def test_a_full_gpu_keeps_the_numbers_per_row_on_the_host(monkeypatch):
    device, allocate = variant(kind="gpu"), resolve_device().queue.allocate

    def on_host_only(n_bytes, host_visible):
        if not host_visible:
            raise MemoryError
        return allocate(n_bytes, host_visible)

    clear_caches()
    monkeypatch.setattr(device.queue, "allocate", on_host_only)
    before, labels = stat("in_use"), Budget.of(device).per_row(10_000, "int32")
    assert labels._memory.host_visible
    assert stat("in_use") <= before


def test_a_gpu_takes_the_next_slice_while_this_one_is_in_use():
    is_read = [threading.Event() for _ in range(4)]

    class Watched(Converted):
        def __getitem__(self, rows):
            is_read[rows.start // 10].set()
            return super().__getitem__(rows)

    with in_slices(Watched(X[:40]), 10, variant(kind="gpu")).segments() as segments:
        for start, part, _ in segments:
            assert all(event.wait(30) for event in is_read[: start // 10 + 2])
            assert not any(event.is_set() for event in is_read[start // 10 + 2 :])
            assert_equal(part.numpy(), X[start : start + 10])


def test_leaving_the_block_ends_an_upload_whose_iterator_is_kept():
    reads = []

    class Watched(Converted):
        def __getitem__(self, rows):
            time.sleep(0.1)
            reads.append(rows.start)
            return super().__getitem__(rows)

    with in_slices(Watched(X[:40]), 10, variant(kind="gpu")).segments() as segments:
        next(segments)
    assert reads == [0, 10]
    assert list(segments) == []


@pytest.mark.parametrize("n_launches", [0, 1, 9])
@pytest.mark.parametrize("job", ["search", "seeding", "predict"])
def test_an_interrupt_ends_a_gpus_stream_though_its_traceback_is_kept(job, n_launches, monkeypatch):
    depth = 2 if job == "search" else 1  # A search streams its queries within its stream of rows.
    monkeypatch.setattr(resolve_device().queue, "borrow", lambda array: None)
    with config_context(device=variant(kind="gpu")), limited(LIMIT):
        run = {
            "search": NearestNeighbors(algorithm="brute").fit(X).kneighbors,
            "seeding": lambda rows: kmeans_plusplus(rows, 3),
            "predict": KMeans(3, init=Q[:3], max_iter=1).fit(Q).predict,
        }[job]
        assert not left_open_by_interrupt(lambda: run(X), Staging, "slices", n_launches, depth)


def test_the_thread_that_converts_slices_knows_the_callers_limit_on_threads():
    limits = []

    class Watched(Converted):
        def __getitem__(self, rows):
            limits.append(thread_limit())
            return super().__getitem__(rows)

    with config_context(n_threads=1):
        in_slices(Watched(X[:40]), 10, variant(kind="gpu")).extent()
    assert limits == [1] * 4


@pytest.mark.parametrize("job", [search, cluster])
def test_a_bad_value_in_the_last_slice_is_refused(job, tmp_path):
    rows = X.copy()
    rows[-1, -1] = np.nan
    with limited(LIMIT), pytest.raises(ValueError, match="contains NaN"):
        job(mapped(rows, tmp_path))


def test_tensors_keep_to_the_limit_too():
    with limited(MIB):
        held = Tensor.empty(MIB // 8, "float32")
        with pytest.raises(OutOfMemoryError, match=r"at least [\d,]+ bytes are needed"):
            Tensor.empty(MIB // 4, "float32")
        del held
        Tensor.empty(MIB // 4, "float32")


@pytest.mark.parametrize("limit", [0, -1, 0.5, True, "8GB", np.nan, np.inf, [1]])
def test_a_limit_is_a_number_of_bytes(limit):
    with pytest.raises(ValueError, match="memory_limit must be"):
        config_context(memory_limit=limit).__enter__()


def test_a_limit_can_be_lifted():
    with config_context(memory_limit=8e9):
        assert get_config()["memory_limit"] == 8_000_000_000
        with config_context(memory_limit="auto"):
            assert get_config()["memory_limit"] == "auto"


def test_the_plugin_streams_a_mapped_file(tmp_path):
    def job(rows):
        model = stock_cluster.KMeans(3, max_iter=2, random_state=0).fit(rows)
        found = stock_neighbors.NearestNeighbors(algorithm="brute").fit(rows).kneighbors(rows[:9])
        return model.labels_, model.predict(rows), model.transform(rows), *found

    with engine.enabled(force=True, strict=True, verify=True):
        expected = job(PIXELS)
        with limited(LIMIT):
            assert_equal(job(mapped(PIXELS, tmp_path)), expected)
            assert stat("peak") > LIMIT / 4


def test_a_seeding_that_runs_out_of_memory_frees_the_rows_that_stayed(set_slice_bytes):
    held = []

    def fail_first_seeding(job, given, facts):
        if facts.placement:
            held.append(stat("in_use"))
            if not given.halvings and len(held) == 1:
                raise OutOfMemoryError("Once.")
        return IN_TURN.decide(job, given, facts)

    set_slice_bytes(MIB // 8)
    model = planned(KMeans, PLANNER._replace(decide=fail_first_seeding))(3, max_iter=1, tol=0)
    model.fit(sparse.csr_array(X[:8000]))
    assert held[1] < held[0] - X[:8000].nbytes / 2
